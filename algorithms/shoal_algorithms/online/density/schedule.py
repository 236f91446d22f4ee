"""When the next search comes: as a young stream doubles, and after that if the fit worsens."""

import math

import numpy as np

from shoal_algorithms.online.clusters import ESTABLISHED
from shoal_algorithms.online.density.constants import (
    FIRST_SEARCH,
    GROWTH,
    LEAST_PAUSE,
    LONGEST_PAUSE,
    MISFIT,
)
from shoal_algorithms.online.density.memory import Census
from shoal_algorithms.online.density.state import State


def schedule(state: State, before: Census, after: Census, k: int | None) -> None:
    """Call after a search, with the clusters on either side of it."""
    progress, now = state.progress[0], int(state.progress["rows"][0])
    span = min(now, len(state.samples))
    least = max(int(LEAST_PAUSE * span), FIRST_SEARCH)
    # The pause doubles while each search is soon followed by another, since they do not help.
    idle = max(now - int(progress["soonest"]), 0)
    filling = before.held.sum() < (1 - LEAST_PAUSE) * len(state.samples)
    doubled = min(max(2 * int(progress["pause"]) - idle, least), LONGEST_PAUSE)
    pause = least if filling else doubled

    changed = before.ids.tolist() != after.ids.tolist()
    lacking = np.count_nonzero(after.counts >= ESTABLISHED) < (k or 1)
    # A misfit may have had too few samples to show, but far ones that made no cluster were spikes.
    spikes = progress["strays"] >= 1 and progress["misfit"] <= MISFIT and not changed
    follow_up = progress["hastened"] and pause == least and not spikes
    progress["routine"] = not (follow_up or filling or changed or lacking)
    if progress["routine"]:
        wait = (GROWTH - 1) * now
    elif filling and not follow_up:
        wait = span
    else:
        wait = pause
    progress["due"], progress["soonest"], progress["pause"] = now + wait, now + pause, pause
    progress["misfit"] = progress["strays"] = progress["hastened"] = 0
    # A fit may be poor from the start, so samples are compared with a Gaussian's at first.
    progress["usual"], progress["measured"] = math.sqrt(2 * progress["dimensions"]), span
