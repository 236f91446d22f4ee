"""Samples for many models at once. A lone model is a wave of one.

Each layer takes the whole wave in turn, so that most models cost no Python of their own.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shoal_algorithms.arrays import Bools, Floats, Ints
from shoal_algorithms.errors import Refused
from shoal_algorithms.history.stays import MARK
from shoal_algorithms.history.timeline import own_labels, update_all
from shoal_algorithms.layers import Layers
from shoal_algorithms.learning import Labels, learn, learn_again
from shoal_algorithms.monitor.monitor import MonitorEvent
from shoal_algorithms.online.answers import Answers, Assignments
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

    edges, out = np.array(bounds), Assignments.empty(n)
    ticks = read_all([model.clock for model in models], heard, edges)
    labels: Labels = [None] * n
    labelled, failed = learn([model.critic for model in models], x, ticks, edges, out, labels)
    wave = Wave(Answers(out.cluster, out.distance, out.novel, labels), bounds, {}, failed)
    marks = _marks(models, labelled, wave) if labelled else None
    _record(models, x, ticks, out.cluster, out.lag, marks, edges)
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


def _marks(models: Sequence[Layers], labelled: list[int], wave: Wave) -> Records:
    """For the history: the labels that are not those of their clusters."""
    marks = np.zeros(len(wave.answers.label), MARK)
    for m in labelled:
        rows = slice(wave.bounds[m], wave.bounds[m + 1])
        clusters = wave.answers.cluster[rows]
        own = own_labels(clusters, wave.answers.label[rows], models[m].registry.names)
        if any(own) or models[m].history.notes.brief:
            marks[rows] = models[m].history.marks(clusters, own)
    return marks


def _record(
    models: Sequence[Layers],
    x: Floats,
    ticks: Ticks,
    clusters: Ints,
    lags: Ints,
    marks: Records | None,
    bounds: Ints,
) -> None:
    histories = [model.history for model in models]
    for m, changes in update_all(histories, x, ticks, clusters, lags, marks, bounds).items():
        for seq, when, new, old, since in changes:
            event = MonitorEvent("regime", seq, known(when), new, old, since)
            models[m].monitor.events.append(event)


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
    _record([model], x, ticks, clusters, lags, None, np.array([0, len(x)]))
    model.monitor.update(x, ticks)
