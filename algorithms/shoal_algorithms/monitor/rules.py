"""Alarms that need no baseline: a reading beyond a hard limit, or too long a stay under a label."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from shoal_algorithms.arrays import Bools, Floats
from shoal_algorithms.compiling import kernel
from shoal_algorithms.errors import Refused
from shoal_algorithms.inputs import Names
from shoal_algorithms.monitor.alarms import Alarm, Change, Reading, switched
from shoal_algorithms.online.answers import Answers
from shoal_algorithms.online.table import Records
from shoal_algorithms.settings import Rule
from shoal_algorithms.signal.clock import NO_TIME, Ticks

_STATE = np.dtype(
    [
        ("on", "?"),
        ("samples", "<i8"),  # in a row that broke the rule
        ("since", "<f8"),
        ("peak", "<f8"),  # how many times `for` that has lasted
        ("worst", "<f8"),  # the reading that was farthest beyond
    ],
    align=True,
)


class Watch:
    """One rule, and for how long it has been broken."""

    def __init__(self, rule: Rule, saved: bytes | None = None) -> None:
        self.rule, self.key, self.column = rule, str(rule.model_dump()), -1
        self.states = np.frombuffer(bytearray(saved or _STATE.itemsize), _STATE).reshape(1)
        low = -math.inf if rule.below is None else rule.below
        high = math.inf if rule.above is None else rule.above
        if rule.label:  # it is watched as a reading that is 1 under the label, and else 0
            high = 0.0
        self._limits = low, high, *rule.lasting

    def follow(
        self, x: Floats, answers: Answers | None, ticks: Ticks, alarms: Bools
    ) -> Iterator[Change]:
        """Take the next samples, and add to their `alarms`."""
        column = self.column
        if self.rule.label and answers is not None:
            # A novel sample may be a spike, which ends no stay.
            under = [label == self.rule.label for label in answers.label]
            x, column = np.where(answers.novel, np.nan, under)[:, None].copy(), 0
        if column < 0:
            return
        given, row = (self.states, *self._limits, x, column, ticks, alarms), -1
        while (row := _follow(*given, row + 1)) < len(x):
            alarm = switched("rule", self.states["on"][0], ticks[row])
            yield alarm.start_seq, self.explain(alarm)

    def explain(self, alarm: Alarm) -> Alarm:
        rule, state = self.rule, self.states[0]
        alarm = replace(alarm, peak=float(state["peak"]), rule=rule.model_dump())
        reading = Reading(self.column, float(state["worst"]), (rule.below, rule.above))
        return alarm.with_readings([reading] if self.column >= 0 else [])


def column_of(rule: Rule, names: Names | None, n_features: int) -> int:
    """Of the rule's feature, or -1. Features without names go by their numbers."""
    names = names or tuple(map(str, range(n_features)))
    return names.index(rule.feature) if rule.feature in names else -1


def check_rules(rules: Sequence[Rule], names: Names | None, n_features: int) -> None:
    for rule in rules:
        if rule.feature and n_features and column_of(rule, names, n_features) < 0:
            known_ones = ", ".join(map(repr, names[:8])) if names else f"0 to {n_features - 1}"
            raise Refused(f"a rule names {rule.feature!r}, which is no feature; try {known_ones}")


@kernel
def _follow(
    states: Records,
    low: float,
    high: float,
    samples: float,
    seconds: float,
    x: Floats,
    column: int,
    ticks: Ticks,
    alarms: Bools,
    start: int,
) -> int:
    """Returns the first row from `start` on that starts or ends the alarm, or len(x)."""
    state = states[0]
    for i in range(start, len(x)):
        value, time, was = x[i, column], ticks[i]["time"], state["on"]
        if low <= value <= high:
            state["on"], state["samples"] = False, 0
        elif not math.isnan(value):
            if not state["samples"]:
                state["since"], state["peak"], state["worst"] = time, 0.0, value
            if time < state["since"] or state["since"] == NO_TIME:  # its start had no true time
                state["since"] = time
            if max(value - high, low - value) > max(state["worst"] - high, low - state["worst"]):
                state["worst"] = value
            state["samples"] += 1
            lasted = (time - state["since"]) / seconds if seconds else state["samples"] / samples
            state["peak"] = max(state["peak"], lasted)
            state["on"] = state["peak"] >= 1
        alarms[i] |= state["on"]
        if state["on"] != was:
            return i
    return len(x)
