"""Learning a wave's models one by one."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from shoal_algorithms.arrays import Floats
from shoal_algorithms.model import Answers, Model


class Wave(NamedTuple):
    answers: Answers
    scores: dict[int, Any]
    failed: dict[int, Exception]


def learn_wave(models: list[Model], x: Floats, times: Floats, bounds: list[int]) -> Wave:
    n = len(x)
    whole = Answers(np.zeros(n, np.int64), np.zeros(n), np.zeros(n, np.bool_), [None] * n)
    wave = Wave(whole, {}, {})
    for number, (model, (first, stop)) in enumerate(zip(models, pairwise(bounds), strict=True)):
        try:
            answers = model.partial_fit(x[first:stop], times=times[first:stop])
        except Exception as error:
            wave.failed[number] = error
            continue
        whole.cluster[first:stop], whole.distance[first:stop] = answers.cluster, answers.distance
        whole.novel[first:stop], whole.label[first:stop] = answers.novel, answers.label
        if answers.score is not None:
            wave.scores[number] = answers.score, answers.alarm
    return wave
