"""The learners' own arrays in formats 1 and 2, in which `auto` was one learner."""

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.critic.critic import Critic
from shoal_algorithms.online import table as tables
from shoal_algorithms.online.density.learner import Density
from shoal_algorithms.online.learner import Learner
from shoal_algorithms.online.learners import load_learner, saved_state
from shoal_algorithms.online.regimes.constants import HOPS, LEVEL_FLOOR
from shoal_algorithms.online.regimes.learner import Regimes
from shoal_algorithms.online.regimes.separation import find_telling
from shoal_algorithms.online.regimes.slots import slots_of
from shoal_algorithms.online.regimes.state import NONE, with_context
from shoal_algorithms.online.table import Arrays, Records

_STORED, _MIXED, _CURRENT, _BLOCK = 2, 9, 15, 20  # places in format 2's `run`
_FILLED = 0  # and in format 1's `state`
_UNSURE = 0.15  # for each octave, how far log activity by the earlier filters may be from today's
_TRUSTED = 4 * HOPS  # windows that an earlier profile counts for, so that it is soon relearned


def records(fields: str) -> Records:
    """An empty array, from `name:type` for each field."""
    return np.zeros(0, [tuple(field.split(":")) for field in fields.split()])


def _empty(dimensions: int, dtype: str = "f8") -> Records:
    return np.zeros((0,) * dimensions, dtype)


def blanks1(algorithm: str, d: int) -> tuple[Arrays, int]:
    """Blanks of the learner's own arrays in format 1, and the width of its `extra`."""
    one, wide = np.zeros(0), np.zeros((0, d))
    auto = {"state": np.zeros((0, 10), np.int64), "slots": np.zeros((0, 5), np.int64)}
    layouts: dict[str, tuple[Arrays, int]] = {
        "auto": (auto | {"samples": wide, "previous": one, "constants": one}, 5),
        "leader_follower": ({"threshold": one}, 0),
        "art": ({"threshold": one, "inverse_range": one, "binary": one > 0}, 2 * d + 1),
        "mixture": ({"trial": one, "variances": wide}, 2 + d),
    }
    own, extra_columns = layouts.get(algorithm, ({"trial": one}, 1))
    return own, extra_columns


def restore1(critic: Critic, table: Arrays, saved: Arrays) -> None:
    """Give a blank critic the learner of these arrays. `auto` goes on as `density`."""
    blank, is_auto = critic.learner, critic.learner.settings.algorithm == "auto"
    extra = table["extra"][:, : blank.extra_columns(blank.n_features)]
    table["extra"] = np.zeros(extra.shape) if is_auto else extra.copy()
    load(critic, table, saved)
    if is_auto:
        filled = saved["state"][0, _FILLED]
        critic.learner = density = Density(blank.settings, critic.registry)
        density.take_over(saved["samples"][:filled], saved["slots"][:filled, 0])


def load(critic: Critic, table: Arrays, saved: Arrays) -> None:
    """Put the table in place, and the state of any learner but `auto`."""
    blank, rows = critic.learner, np.zeros(len(table["rows"]), tables.ROW)
    today = {"head": blank.table.head, "rows": rows}
    for part, new in today.items():
        for name in set(new.dtype.names or ()).intersection(table[part].dtype.names or ()):
            new[name] = table[part][name]
    state = None if blank.settings.algorithm == "auto" else saved
    table = tables.saved_arrays(blank.table) | table | today
    critic.learner = load_learner(blank.settings, blank.n_features, type(blank), table, state)
    critic.registry = critic.learner.registry


def blanks2(learner: Learner) -> Arrays:
    """The same in format 2. Only those of `auto` have changed since."""
    if learner.settings.algorithm != "auto":
        return saved_state(learner)
    run = {"run": _empty(1, "V248"), "readings": _empty(1, "V216"), "row": _empty(1)}
    windows = {"filters": _empty(2), "sums": _empty(4), "window": _empty(3), "pooled": _empty(3)}
    memory = {"anchors": _empty(2), "samples": _empty(2, "f4"), "members": _empty(1, "i2")}
    space = {"clusters": _empty(1, "i8"), "origin": _empty(1), "basis": _empty(2)}
    scratch = {"point": _empty(2), "gaps": _empty(1), "components": _empty(1, "V40")}
    mixture = {"means": _empty(2), "whiteners": _empty(3), "pulls": _empty(2)}
    return run | windows | {"profiles": _empty(4)} | memory | space | scratch | mixture


def restore2(critic: Critic, saved: Arrays) -> None:
    """Once `load` has run, `auto` goes on as the learner that its answers came from."""
    learner = critic.learner
    if not isinstance(learner, Regimes):
        return
    run, table = saved["run"].view(np.int64), learner.table
    slots = tables.slots_of(table)
    if run[_MIXED]:
        ring = np.arange(max(run[_STORED] - len(saved["members"]), 0), run[_STORED])
        members = saved["members"][ring % len(saved["members"])]
        ids = np.full(len(saved["anchors"]), -1)
        ids[slots] = tables.living(table)["cluster"]
        x = saved["samples"][ring % len(saved["members"])] + saved["anchors"][members]
        critic.learner = density = Density(learner.settings, learner.registry)
        density.take_over(x, ids[members])
        return
    if learner.settings.context_seconds and table.head["seen"][0]:
        learner.state = with_context(learner.state, HOPS * int(run[_BLOCK]))
    learner.take_over()
    own = slots_of(learner.table) != NONE
    _carry_windows(learner, saved["profiles"][slots[own]], HOPS * int(run[_BLOCK]))
    learner.state.progress["slot"] = _place(slots[own], run[_CURRENT])


def _carry_windows(learner: Regimes, old: Floats, shortest: int) -> None:
    """So that regimes which only windows tell apart are known when they come again.

    `old` (k, 3, 1 + 2 f, d) has counts, means and variances for spans that grow fourfold.
    """
    state, features = learner.state, old.shape[2] // 2
    bands = features - 1 if shortest < 64 else (features - 1) // 2
    for length, first, end, *_ in state.scales[1:].tolist():
        span = old[:, int(np.clip(np.log(length / shortest) / np.log(4), 0, 2))]
        count = min(end - first, 1 + bands)
        new = state.profiles[:, first : first + count]
        new["count"] = np.minimum(np.rint(HOPS * span[:, :1]), _TRUSTED)
        new["mean"] = span[:, 1 : 1 + count]
        new["variance"] = span[:, 1 + features : 1 + features + count]
        new["mean"][:, 0] -= state.readings["origin"]
        floor = LEVEL_FLOOR * state.readings["span"]  # which activity did not include then
        sizes = np.exp(new["mean"][:, 1:]) + floor
        np.log(sizes, new["mean"][:, 1:], where=sizes > 0)
        new["variance"][:, 1:] += (_UNSURE * np.arange(1, count)[:, None]) ** 2
    find_telling(state)


def _place(slots: Ints, slot: int) -> int:
    return int(np.argmax(slots == slot)) if slot in slots else NONE
