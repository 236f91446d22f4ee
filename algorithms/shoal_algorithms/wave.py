"""Samples for many models at once. A lone model is a wave of one.

Each layer takes the whole wave in turn, so that most models cost no Python of their own.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from shoal_algorithms.arrays import Bools, Floats, Ints
from shoal_algorithms.errors import Refused
from shoal_algorithms.history.stays import MARK, Change
from shoal_algorithms.history.timeline import update_all
from shoal_algorithms.layers import Layers
from shoal_algorithms.learning import Block, learn, learn_again
from shoal_algorithms.monitor.monitor import MonitorEvent
from shoal_algorithms.online.answers import Answers
from shoal_algorithms.online.checking import as_samples, as_times, screen
from shoal_algorithms.online.table import Records
from shoal_algorithms.signal.clock import Ticks, known, read_all


class Wave(NamedTuple):
    """What became of a wave. Models go by their place m in it."""

    answers: Answers  # for all of its samples, without scores
    bounds: Sequence[int]
    scores: dict[int, tuple[Floats, Bools]]  # and alarms, of models with a baseline or rules
    failed: dict[int, Exception]  # after a `Refused` the model is unchanged, and else unusable

    def of(self, m: int) -> Answers:
        """One model's answers. Raises its error, if it has one."""
        if m in self.failed:
            raise self.failed[m]
        answers, rows = self.answers, slice(self.bounds[m], self.bounds[m + 1])
        if rows.stop - rows.start < len(answers.label):
            answers = Answers._make(column[rows] for column in answers)
        if m in self.scores:
            answers.score, answers.alarm = self.scores[m]
        return answers


def learn_wave(models: Sequence[Layers], x: Floats, times: Floats, bounds: Sequence[int]) -> Wave:
    """Answer and learn x (n, d) at `times` (n,). Model m has rows bounds[m] to bounds[m + 1].

    No model may come twice. Each succeeds or fails alone.
    """
    x = as_samples(x)
    times, (n, width) = as_times(times, len(x)), x.shape
    spans = len(bounds) == len(models) + 1 and bounds[0] == 0 and bounds[-1] == n
    if not (spans and sorted(bounds) == list(bounds)):
        raise ValueError("bounds must cut the samples into a run for each model")
    heard, sound = screen(x, times)
    refused: dict[int, Exception] = {}
    for m, model in enumerate(models):
        if model.admitted != width or not sound:
            rows = slice(bounds[m], bounds[m + 1])
            try:
                model.admit(x[rows], times[rows], model.feature_names)
            except Refused as error:
                refused[m] = error
    if refused or not models:
        return _without(refused, models, x, times, bounds)

    edges = np.array(bounds)
    block = Block.of(x, ticks := read_all([model.clock for model in models], heard, edges))
    errors, out = learn([model.critic for model in models], block, edges), block.out
    failed = {m: error for m, error in errors.items() if error} if errors else {}
    wave = Wave(Answers(out.cluster, out.distance, out.novel, block.labels), bounds, {}, failed)
    marks = _marks(models, errors, block, bounds) if errors else None
    histories = [model.history for model in models]
    for m, changes in update_all(histories, x, ticks, out.cluster, out.lag, marks, edges).items():
        _announce(models[m], changes)
    for m, model in enumerate(models):
        if not model.monitor.idle:
            _judge(model, m, x, ticks, wave)
    return wave


def _without(
    refused: dict[int, Exception],
    models: Sequence[Layers],
    x: Floats,
    times: Floats,
    bounds: Sequence[int],
) -> Wave:
    """Let the other models learn as a wave of their own."""
    n, sizes = len(x), np.diff(bounds)
    answers = Answers(np.full(n, -1), np.full(n, np.nan), np.zeros(n, np.bool_), [None] * n)
    wave, others = Wave(answers, bounds, {}, refused), sorted({*range(len(models))} - {*refused})
    if others:
        rows = np.flatnonzero(np.repeat(np.isin(range(len(models)), others), sizes))
        edges = [0, *np.cumsum(sizes[others]).tolist()]
        part = learn_wave([models[m] for m in others], x[rows], times[rows], edges)
        answers.cluster[rows], answers.distance[rows], answers.novel[rows], labels = part.answers
        for row, label in zip(rows.tolist(), labels, strict=True):
            answers.label[row] = label
        wave.scores.update({others[m]: each for m, each in part.scores.items()})
        wave.failed.update({others[m]: each for m, each in part.failed.items()})
    return wave


def _marks(
    models: Sequence[Layers], among: Iterable[int], block: Block, bounds: Sequence[int]
) -> Records:
    """For the history: the samples that have a label of their own, or must count as no blip."""
    marks = np.zeros(len(block.x), MARK)
    for m in among:
        rows, history = slice(bounds[m], bounds[m + 1]), models[m].history
        if any(own := block.own_labels[rows]) or (
            history.notes.brief and models[m].registry.watching
        ):
            marks[rows] = history.marks(block.out.cluster[rows], own)
    return marks


def _announce(model: Layers, changes: list[Change]) -> None:
    for seq, when, new, old, since in changes:
        model.monitor.events.append(MonitorEvent("regime", seq, known(when), new, old, since))


def _judge(model: Layers, m: int, x: Floats, ticks: Ticks, wave: Wave) -> None:
    rows = slice(wave.bounds[m], wave.bounds[m + 1])
    try:
        score, alarm = model.monitor.update(x[rows], ticks[rows], wave.of(m))
    except Exception as error:
        wave.failed[m] = error
        return
    if score is not None and alarm is not None:
        wave.scores[m] = score, alarm


def replay(
    model: Layers, x: Floats, times: Floats, clusters: Ints, lags: Ints, learned: int
) -> None:
    """See `Model.replay`."""
    shown, ticks = x.copy(), model.clock.read(screen(x, times)[0])
    shown[learned:] = np.nan
    learn_again(model.critic, shown, ticks)
    changes = update_all([model.history], x, ticks, clusters, lags, None, np.array([0, len(x)]))
    _announce(model, changes.get(0, []))
    model.monitor.update(x, ticks)
