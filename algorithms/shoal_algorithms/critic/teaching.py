"""What verdicts teach the learner, as in learning with a critic (Duda, Hart and Stork, 10.11.2).

`right` pulls a prototype toward the sample. `wrong` takes the sample's pull back, and gives the
sample to a prototype of another cluster. On readings in time order, that cluster also gets the
rest of the stay.
"""

from typing import NamedTuple

import numpy as np

from shoal_algorithms.arrays import Floats
from shoal_algorithms.critic import prototypes
from shoal_algorithms.critic.memory import Examples
from shoal_algorithms.critic.prototypes import drawn, own_row, row_of
from shoal_algorithms.online.driving import locate
from shoal_algorithms.online.learner import Learner
from shoal_algorithms.online.table import all_rows, weights

MAX_APPROVALS = 1000
LARGEST_PUSH = 0.25  # of the gap between a prototype and a sample
OWN_SPREAD = 3.0  # deviations within which a sample pushes, so that verdicts drive nothing off


class Lesson(NamedTuple):
    """What a verdict did, which its example keeps so that it can be undone."""

    cluster: int  # that has the sample now, or -1 if there was nowhere for it to go
    share: float = 0.0
    prototype: int = 0


def approve(
    learner: Learner, examples: Examples, x: Floats, seq: int | None, cluster: int
) -> Lesson:
    table, rows = learner.table, drawn(learner.table)
    if _is_present(learner, seq, cluster):  # so the stay is right, whatever was said of its start
        earlier = examples.records["prototype"][examples.records["seq"] > seq]
        rows["holds"] &= (rows["cluster"] == cluster) | np.isin(rows["key"], earlier)
    row = own_row(table, x, cluster)
    if row < 0:
        key = prototypes.key_of_nearest(table, x, _parent_of(learner, x, cluster), cluster)
        return Lesson(cluster, prototype=key)
    share = _share(learner, row)
    table.rows["approvals"][row] += table.rows["approvals"][row] < MAX_APPROVALS
    learner.shift(x, row, share)
    return Lesson(cluster, share)


def correct(
    learner: Learner, examples: Examples, x: Floats, seq: int | None, denied: int, label: str | None
) -> Lesson:
    parent, present = _parent_of(learner, x, denied), _is_present(learner, seq, denied)
    rows = drawn(learner.table)
    holding = rows["cluster"][rows["holds"] & (rows["cluster"] != denied)]
    if present and len(holding) and label is None:
        cluster = int(holding[0])
    elif (cluster := prototypes.choose_cluster(learner, examples, x, denied, parent, label)) < 0:
        return Lesson(-1)
    key = prototypes.key_of_nearest(learner.table, x, parent, cluster)
    if not (key and _would_take(learner, examples, x, key, denied)):
        key = prototypes.add(learner, x, parent, cluster)
    table, rows = learner.table, drawn(learner.table)
    if present:
        rows["holds"] = (rows["key"] == key) & (cluster != parent)
    share, row = 0.0, own_row(table, x, denied)
    if row >= 0 and learner.settings.critic != "gated":
        excess = (x - table.center[row]) ** 2 - OWN_SPREAD**2 * table.variance[row]
        if np.nansum(excess * table.inverse_scale**2) <= 0:
            pull = _share(learner, row)
            share = -min(pull / max(1 - pull, 1e-9), LARGEST_PUSH)
            learner.shift(x, row, share)
    if row < 0:
        row = row_of(table, prototypes.key_of_nearest(table, x, parent, denied))
    if seq is not None and table.rows["count"][row] > 1:
        prototypes.move_samples(table, row, row_of(table, key), 1)
    return Lesson(cluster, share, key)


def undo(learner: Learner, x: Floats, judged: int, lesson: Lesson, counted: bool) -> None:
    """Take back a verdict's pull, or as much of it as later samples have left."""
    table, share = learner.table, lesson.share
    row, approvals = own_row(table, x, judged), table.rows["approvals"]
    if counted and lesson.cluster != judged:
        prototypes.move_samples(table, row_of(table, lesson.prototype), row, 1)
    if row >= 0 and 0 < abs(share) < 1:
        approvals[row] -= share > 0 and approvals[row] > 0
        back, most = -share / (1 - share), 2 * _share(learner, row)
        learner.shift(x, row, float(np.clip(back, -most, most)))


def _would_take(learner: Learner, examples: Examples, x: Floats, key: int, denied: int) -> bool:
    """Whether a prototype, once x (d,) has joined it, would be nearer to x than `denied` is."""
    table = learner.table
    members = min(int(np.sum(examples.records["prototype"] == key)) + 1, prototypes.FOLLOWED)
    apart = prototypes.nearest_row(table, x, np.array([row_of(table, key)]))[1]
    index = all_rows(table)
    rival = prototypes.nearest_row(table, x, index[table.rows["cluster"][index] == denied])[1]
    return bool(apart * (1 - 1 / members) <= rival)


def _parent_of(learner: Learner, x: Floats, cluster: int) -> int:
    """The learner's own answer for a sample x (d,) that was answered with `cluster`."""
    table, rows = learner.table, drawn(learner.table)
    own = int(table.rows["cluster"][locate(learner, x[None]).cluster[0]])
    parents = rows["parent"][rows["cluster"] == cluster].tolist()
    if own in parents or (own_row(table, x, cluster) < 0 and max(parents) < 0):
        return own
    return cluster if own_row(table, x, cluster) >= 0 else int(max(parents))


def _is_present(learner: Learner, seq: int | None, cluster: int) -> bool:
    """Whether a sample is part of the stay that the stream is still in."""
    head = learner.table.head[0]
    within = seq is not None and seq >= head["stay_start"] and cluster == head["stay_cluster"]
    return bool(within and learner.uses_context)


def _share(learner: Learner, row: int) -> float:
    """How far one more sample would pull a row."""
    weight, entry = float(weights(learner.table)[row]), learner.table.rows[row]
    if learner.settings.critic == "gated" and not entry["adopted"]:
        weight = min(weight, entry["approvals"] + 2.0)  # the others have moved nothing
    return learner.settings.rate or 1 / max(weight, 2.0)
