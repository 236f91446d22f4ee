"""Slow drift: remembered samples are moved along with their cluster, so it leaves no smear."""

import math

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.compiling import kernel

FEWEST_FOR_TREND = 16
SIGNIFICANT = 12.0  # the squared t statistic of a trend in one feature
WHITE = 0.6  # the share of what a trend leaves that must be noise from one sample to the next


def find_drift(x: Floats, when: Floats, group: Ints) -> tuple[Floats, Floats]:
    """Each group's movement per sample (k, d), and the same in its standard deviations (k,).

    Both are 0 unless a straight line in time explains the group as well as a jump does, and
    leaves only noise. A regime that wanders or steps keeps the places where it has been.
    """
    sizes = np.bincount(group)
    velocity, pace = np.zeros((len(sizes), x.shape[1])), np.zeros(len(sizes))
    order = np.argsort(group, kind="stable")
    _fit(x[order], when[order], np.cumsum(sizes), np.empty((3, x.shape[1])), velocity, pace)
    return velocity, pace


@kernel
def _fit(x: Floats, when: Floats, ends: Ints, work: Floats, velocity: Floats, pace: Floats) -> None:
    d = x.shape[1]
    mean, cross, score = work[0], work[1], work[2]
    for g in range(len(ends)):
        start, end = ends[g - 1] if g else 0, ends[g]
        n = end - start
        if n < FEWEST_FOR_TREND:
            continue
        middle = span = 0.0
        for j in range(d):
            mean[j] = cross[j] = score[j] = 0.0
        for i in range(start, end):
            middle += when[i] / n
            for j in range(d):
                mean[j] += x[i, j] - x[start, j]
        for j in range(d):
            mean[j] = x[start, j] + mean[j] / n
        for i in range(start, end):
            span += (when[i] - middle) ** 2
            for j in range(d):
                cross[j] += (when[i] - middle) * (x[i, j] - mean[j])
                score[j] += (x[i, j] - mean[j]) ** 2
        top, best = 0, 0.0
        for j in range(d):
            explained = cross[j] ** 2 / span
            score[j] = (n - 2) * explained / max(score[j] - explained, 1e-9 * score[j], 1e-300)
            if score[j] > best:
                top, best = j, score[j]
        if not (span > 1 and best > SIGNIFICANT + 2 * math.log(d)):
            continue
        slope, explained = cross[top] / span, cross[top] ** 2 / span
        noise = explained / best
        running = jump = jitter = 0.0
        for i in range(start, end - 1):
            running += x[i, top] - mean[top]
            jump = max(jump, running**2 * n / ((i + 1 - start) * (end - i - 1)))
            jitter += (x[i + 1, top] - x[i, top] - slope * (when[i + 1] - when[i])) ** 2 / (2 * n)
        if jump - explained < SIGNIFICANT * noise and jitter > WHITE * noise:
            pace[g] = abs(slope) / math.sqrt(noise)
            for j in range(d):
                velocity[g, j] = cross[j] / span * max(1 - 1 / score[j], 0.0)
