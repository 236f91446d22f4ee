"""A baseline's timers, for what may last too long although every single sample looks normal.

Each reading has three: for how long it has been frozen, missing, and heading one way. Each regime
has two: for how long the machine has been in it, and away from it. A timer that passes its limit is
an alarm. The limits come from running the same timers on the baseline itself.
"""

import math
from collections.abc import Iterable

import numpy as np

from shoal_algorithms.arrays import Floats
from shoal_algorithms.compiling import helper, inline
from shoal_algorithms.monitor.alarms import Alarm, Kind
from shoal_algorithms.monitor.baseline import LIMIT, Baseline, if_needed
from shoal_algorithms.monitor.charts import CLIP, SMOOTHING, rounding_of
from shoal_algorithms.native import Native
from shoal_algorithms.online.table import Records
from shoal_algorithms.signal.clock import NO_TIME

FROZEN, MISSING, TURN, STAY, ABSENCE = range(5)  # places in `Timers.by_kind`
KINDS: dict[Kind, list[int]] = {
    "stuck": [FROZEN],
    "missing": [MISSING],
    "stay": [STAY, ABSENCE, TURN],  # the most telling first
}

_SETTLING = 3  # samples in a row that make a stay
_ACCEPTED = 2.0  # times a stay or a silence that was accepted, which is allowed from then on

_STATE = np.dtype(
    [
        *[(kind, "?") for kind in KINDS],  # whether each alarm is on
        ("silent", "?"),  # by the wall clock, until the next sample
        ("leapt", "?"),  # the latest sample's time is in doubt
        ("excused", "?"),  # and its silence has had its alarm
        ("overruns", "<f8", (len(KINDS),)),  # of each kind at the latest sample, or 0
        ("overrun", "<f8"),  # the largest, as a score
        ("silence", "<i8"),  # how many samples ago one ended that the latest has shown, or -1
        ("regime", "<i8"),  # the settled one, or -1
        ("entering", "<i8"),
        ("run", "<i8"),  # samples in a row in that one
        ("seqs", "<i8", (3,)),  # of the last samples with readings, the latest first
        ("times", "<f8", (3,)),
        ("pace", "<f8"),  # as in the baseline
        ("longest_gap", "<f8"),  # its `silent_after`
        ("silent_after", "<f8"),  # with what is accepted
    ],
    align=True,
)
_TIMER = np.dtype(
    [
        ("lasted", "<f8"),
        ("limit", "<f8"),
        ("peak", "<f8"),  # in limits, once that is passed
        ("value", "<f8"),  # of the reading then
        ("since_seq", "<i8"),
        ("since", "<f8"),
        ("whole", "<i8"),  # whether it was seen to begin
        ("longest", "<f8"),  # of those that have ended
        ("powers", "<f8", (3,)),  # the sums of the whole ones, their squares and their cubes
    ]
)
# A reading's last two values, and its smoothed level on the way to a turn.
_TREND = np.dtype([(name, "<f8") for name in ("last", "former", "level", "extreme", "heading")])


class Timers(Native):
    """For k points, r regimes and d features."""

    # As in the baseline
    regime: Floats
    frozen_after: Floats
    rest: Floats
    digit: Floats
    swing: Floats
    ranges: Floats  # (d, 2)
    # As the latest samples have left them
    states: Records
    trends: Records  # (d,)
    frozen_at: Floats  # (k, d), samples for which the reading was stuck at each point
    frozen: Records  # (d,), in shares of `frozen_after` of each point that it was at
    missing: Records
    turn: Records
    stay: Records  # (r,)
    absence: Records

    @property
    def by_kind(self) -> tuple[Records, ...]:
        return self.frozen, self.missing, self.turn, self.stay, self.absence


def new_timers(baseline: Baseline) -> Timers:
    """Their limits are for `allow` to set."""
    (k, d), r = baseline.center.shape, baseline.n_regimes
    states, trends = np.zeros(1, _STATE), np.zeros(d, _TREND)
    state = states[0]
    state["regime"], state["times"] = -1, NO_TIME
    state["pace"], state["longest_gap"] = baseline.pace, baseline.silent_after
    trends["last"] = trends["former"] = math.nan
    return Timers(
        regime=baseline.regime,
        frozen_after=np.empty((k, d)),
        rest=baseline.rest,
        digit=baseline.digit,
        swing=if_needed(baseline.swing, np.isfinite(baseline.swing).any()),
        ranges=baseline.normal_ranges(),
        states=states,
        trends=trends,
        frozen_at=np.zeros((k, d)),
        frozen=np.zeros(d, _TIMER),
        missing=np.zeros(d, _TIMER),
        turn=np.zeros(d, _TIMER),
        stay=np.zeros(r, _TIMER),
        absence=np.zeros(r, _TIMER),
    )


def allow(timers: Timers, baseline: Baseline, alarms: Iterable[Alarm], hold: float) -> None:
    """Take these as normal, in the place of those before. No silence is shorter than `hold`."""
    timers.frozen["limit"], timers.missing["limit"] = 1, baseline.missing_after
    timers.turn["limit"] = baseline.turns[LIMIT]
    timers.stay["limit"], timers.absence["limit"] = baseline.stays[LIMIT], baseline.absences[LIMIT]
    timers.frozen_after[:], silent_after = baseline.frozen_after, max(baseline.silent_after, hold)
    for alarm in alarms:
        if alarm.kind == "silent":
            silent_after = max(silent_after, _ACCEPTED * ((alarm.end or 0) - (alarm.start or 0)))
        for cover in alarm.covers:
            regime = int(baseline.regime[baseline.nearest(np.array(cover.center))])
            for j, kind, lasted in cover.timers:
                if kind == FROZEN:
                    timers.frozen_after[baseline.regime == regime, j] = math.inf
                else:
                    timer = timers.by_kind[kind][regime if j < 0 else j]
                    timer["limit"] = max(timer["limit"], _ACCEPTED * lasted)
    timers.states["silent_after"] = silent_after


def switch_off(timers: Timers, kind: Kind) -> None:
    """Forget what an alarm has seen."""
    timers.states[kind] = False
    for each in KINDS.get(kind, ()):
        timers.by_kind[each]["peak"] = 0
    if kind == "stuck":
        timers.frozen_at[:] = 0


@inline
def time_sample(timers: Timers, sample: Floats, tick: np.void, point: int, astray: bool) -> bool:
    """Take the next sample. Returns whether it starts or ends an alarm, or shows a silence."""
    state = timers.states[0]
    _note_time(state, tick)
    after_silence = tick["elapsed"] > state["longest_gap"]
    if astray or after_silence:
        _interrupt(timers)
    is_timed = state["pace"] > 0 and tick["elapsed"] > 0 and not after_silence
    step = tick["elapsed"] if is_timed else state["pace"] or 1.0
    stuck, missing = _time_frozen(timers, sample, tick, point), _time_missing(timers, sample, tick)
    stay = max(_time_turns(timers, sample, step), _time_stays(timers, point, step))
    state["overruns"][0], state["overruns"][1], state["overruns"][2] = stuck, missing, stay
    state["overrun"] = min(max(stuck, missing, stay), CLIP)
    were_on = state["stuck"], state["missing"], state["stay"]
    return bool(were_on != (stuck > 0, missing > 0, stay > 0) or state["silence"] >= 0)


@inline
def _note_time(state: np.void, tick: np.void) -> None:
    """Remember the sample, and find whether it shows that a silence has ended."""
    seqs, times, silent_after = state["seqs"], state["times"], state["silent_after"]
    seqs[2], seqs[1], seqs[0] = seqs[1], seqs[0], tick["seq"]
    times[2], times[1], times[0] = times[1], times[0], tick["time"]
    if tick["amends"]:
        times[1] = times[2]
    # The clock believes a leap only once the sample after it has carried on from there.
    ago = int(state["leapt"] and not tick["amends"])
    shown = tick["elapsed"] > silent_after and times[ago] - times[ago + 1] > silent_after
    if state["silent"]:
        state["silence"] = 0
    elif shown and not (ago and state["excused"]):
        state["silence"] = ago
        # After a step back in time, only what the clock had not yet seen was silent.
        times[ago + 1] = max(times[ago + 1], times[ago] - tick["elapsed"])
    else:
        state["silence"] = -1
    state["leapt"], state["excused"], state["silent"] = tick["leapt"], state["silent"], False


@inline
def _run(timer: np.void, step: float, value: float) -> float:
    """Returns how many limits it has lasted if that is over 1, and else 0."""
    timer["lasted"] += step
    if timer["lasted"] <= timer["limit"]:
        return 0.0
    overrun: float = timer["lasted"] / timer["limit"]
    timer["peak"], timer["value"] = max(timer["peak"], overrun), value
    return overrun


@inline
def _stop(timer: np.void) -> None:
    """Set it back to 0. Fitting takes the limit from what is noted here."""
    lasted = timer["lasted"]
    if not lasted:
        return
    if timer["whole"]:
        for power in range(3):
            timer["powers"][power] += lasted ** (power + 1)
    timer["longest"], timer["whole"], timer["lasted"] = max(timer["longest"], lasted), True, 0.0


@helper
def _interrupt(timers: Timers) -> None:
    """A fault or a silence has its own alarm, and what the machine does after it starts anew."""
    for each in timers.turn, timers.stay, timers.absence:
        for timer in each:
            timer["whole"] = False
            if timer["lasted"] <= timer["limit"]:
                timer["lasted"] = 0.0


@inline
def _time_frozen(timers: Timers, sample: Floats, tick: np.void, point: int) -> float:
    overrun = 0.0
    for j in range(len(sample)):
        value, timer, trend = sample[j], timers.frozen[j], timers.trends[j]
        if math.isnan(value):
            overrun = max(overrun, _run(timer, 0.0, trend["last"]))
        elif value != trend["last"]:
            trend["former"], trend["last"] = trend["last"], value
            timer["lasted"], timer["since_seq"], timer["since"] = 0.0, tick["seq"], tick["time"]
        elif value != timers.rest[j] and not _is_coarse(trend, timers.digit[j]):
            overrun = max(overrun, _run(timer, 1 / timers.frozen_after[point, j], value))
    if overrun:
        for j in range(len(sample)):
            timers.frozen_at[point, j] += timers.frozen[j]["lasted"] > timers.frozen[j]["limit"]
    return overrun


@helper
def _is_coarse(trend: np.void, digit: float) -> bool:
    """Whether the reading is now rounded so that it must repeat."""
    return rounding_of(trend["last"], digit) > 0 and rounding_of(trend["former"], digit) > 0


@inline
def _time_missing(timers: Timers, sample: Floats, tick: np.void) -> float:
    overrun = 0.0
    for j in range(len(sample)):
        timer = timers.missing[j]
        if not math.isnan(sample[j]):
            timer["lasted"] = 0.0
            continue
        if not timer["lasted"]:
            timer["since_seq"], timer["since"] = tick["seq"], tick["time"]
        overrun = max(overrun, _run(timer, 1.0, math.nan))
    return overrun


@inline
def _time_turns(timers: Timers, sample: Floats, step: float) -> float:
    """A reading has turned once it has come back from an extreme by its `swing`."""
    overrun = 0.0
    for j in range(len(timers.swing)):
        trend, swing = timers.trends[j], timers.swing[j]
        if math.isinf(swing) or math.isnan(sample[j]):
            continue
        value = min(max(sample[j], timers.ranges[j, 0]), timers.ranges[j, 1])
        if not trend["heading"]:
            trend["level"], trend["extreme"], trend["heading"] = value, value, 1
        trend["level"] += SMOOTHING * (value - trend["level"])
        back = (trend["extreme"] - trend["level"]) * trend["heading"]
        if not 0 < back <= swing:
            trend["extreme"] = trend["level"]
        if back > swing:
            trend["heading"] *= -1
            _stop(timers.turn[j])
        overrun = max(overrun, _run(timers.turn[j], step, sample[j]))
    return overrun


@inline
def _time_stays(timers: Timers, point: int, step: float) -> float:
    state, entering, overrun = timers.states[0], int(timers.regime[point]), 0.0
    state["run"] = state["run"] + 1 if entering == state["entering"] else 1
    state["entering"] = entering
    if state["run"] >= _SETTLING:
        state["regime"] = entering
    if state["regime"] < 0:
        return overrun
    for regime in range(len(timers.stay)):
        stay, absence = timers.stay[regime], timers.absence[regime]
        running, ended = (stay, absence) if regime == state["regime"] else (absence, stay)
        _stop(ended)
        overrun = max(overrun, _run(running, step, math.nan))
    return overrun
