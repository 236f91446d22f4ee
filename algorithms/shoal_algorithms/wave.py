"""Samples for many models at once. A lone model is a wave of one.

Each layer takes the whole wave in turn, so that most models cost no Python of their own.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from shoal_algorithms.arrays import Bools, Floats, Ints
from shoal_algorithms.errors import Refused
from shoal_algorithms.history.timeline import own_labels
from shoal_algorithms.layers import Layers
from shoal_algorithms.learning import learn, learn_alone
from shoal_algorithms.monitor.monitor import MonitorEvent
from shoal_algorithms.online.answers import Answers, Assignments
from shoal_algorithms.online.checking import as_floats, screen
from shoal_algorithms.signal.clock import TICK, Ticks, known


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
    x, times, (n, width) = as_floats(x, "samples"), as_floats(times, "times"), x.shape
    fits = len(bounds) == len(models) + 1 and bounds[0] == 0 and bounds[-1] == n == len(times)
    if not (fits and sorted(bounds) == list(bounds)):
        raise ValueError("bounds must cut the samples into a run for each model")
    out, (heard, sound) = Assignments.empty(n), screen(x, times)
    wave = Wave(Answers(out.cluster, out.distance, out.novel, [None] * n), bounds, {}, {})
    for m, model in enumerate(models):
        if model.admitted != width or not sound:
            rows = slice(bounds[m], bounds[m + 1])
            try:
                model.admit(x[rows], times[rows], model.feature_names)
            except Refused as error:
                wave.failed[m] = error
                out.leave_unanswered(rows)
    for before, end in pairwise([-1, *wave.failed, len(models)]):
        if (first := before + 1) < end:
            _pass_through(models[first:end], first, x, heard, out, wave)
    return wave


def _pass_through(
    models: Sequence[Layers], first: int, x: Floats, times: Floats, out: Assignments, wave: Wave
) -> None:
    """For the wave's models from place `first` on, all of which have admitted their samples."""
    edges = wave.bounds[first : first + len(models) + 1]
    bounds, labels, ticks = np.array(edges), wave.answers.label, np.empty(len(x), TICK)
    for model, (start, stop) in zip(models, pairwise(edges), strict=True):
        ticks[start:stop] = model.clock.read(times[start:stop])
    errors = learn([model.critic for model in models], x, ticks, bounds, out, labels)
    wave.failed.update({first + m: error for m, error in errors.items() if error})
    for m, model in enumerate(models):
        rows, marks = slice(edges[m], edges[m + 1]), None
        if m in errors and model.registry.watching:
            own = own_labels(out.cluster[rows], labels[rows], model.registry.names)
            marks = model.history.marks(out.cluster[rows], own)
        _record(model, x[rows], ticks[rows], out.cluster[rows], out.lag[rows], marks)
        if first + m not in wave.failed:
            score, alarm = model.monitor.update(x[rows], ticks[rows], wave.of(first + m))
            if score is not None and alarm is not None:
                wave.scores[first + m] = score, alarm


def _record(
    model: Layers, x: Floats, ticks: Ticks, clusters: Ints, lags: Ints, marks: Any = None
) -> None:
    for seq, when, new, old, since in model.history.update(x, ticks, clusters, lags, marks):
        model.monitor.events.append(MonitorEvent("regime", seq, known(when), new, old, since))


def replay(
    model: Layers, x: Floats, times: Floats, clusters: Ints, lags: Ints, learned: int
) -> None:
    """See `Model.replay`."""
    shown, ticks = x.copy(), model.clock.read(screen(x, times)[0])
    shown[learned:] = np.nan
    learn_alone(model.critic, shown, ticks)
    _record(model, x, ticks, clusters, lags)
    model.monitor.update(x, ticks)
