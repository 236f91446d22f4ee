"""Today's answers for samples, whatever the learner. Nothing is learned."""

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.online import table as tables
from shoal_algorithms.online.answers import Assignments
from shoal_algorithms.online.following import redirect_all
from shoal_algorithms.online.learner import Learner


def assign(learner: Learner, x: Floats, *, run: bool = False, now: bool = False) -> Assignments:
    """The cluster of each sample of x (n, d), none of them blank, changing nothing.

    The samples are each taken alone, or as a `run`; and as past ones, or as if they came `now`.
    """
    table, out = learner.table, Assignments.empty(len(x))
    head = table.head[0]
    if not head["size"]:
        out.leave_unanswered(slice(None))
        return out
    (learner.locate_run if run else learner.locate)(x, out)
    if head["verdicts"]:
        # A verdict holds for the present stay, which ends where the run first leaves it.
        drawn = table.rows[tables.verdict_rows(table)]
        within = np.isin(table.rows["cluster"][out.cluster], drawn["parent"][drawn["holds"] & now])
        end = int(np.append(within, False).argmin())
        for part, present in ((slice(end), True), (slice(end, None), False)):
            redirect_all(table, x[part], present, out.part(part))
    out.cluster[:] = table.rows["cluster"][out.cluster]
    return out


def assign_run(learner: Learner, x: Floats, blank: Ints, *, now: bool) -> Assignments:
    """The same for a run in which the `blank` rows, having no readings, get no answer."""
    if not len(blank):
        return assign(learner, x, run=True, now=now)
    rows, out = np.delete(np.arange(len(x)), blank), Assignments.empty(len(x))
    out.leave_unanswered(blank)
    for column, part in zip(out, assign(learner, x[rows], run=True, now=now), strict=True):
        np.put(column, rows, part)
    return out


def reassign(learner: Learner, x: Floats, blank: Ints, seqs: Ints, arrived: Ints) -> Assignments:
    """Today's cluster of past samples x (n, d) that had got the clusters `arrived`.

    It is -1 for one whose cluster has retired and that fits no other.
    """
    out, heirs = assign_run(learner, x, blank, now=False), learner.registry.resolve_all(arrived)
    if learner.uses_context:  # the first answer knew the samples before it, and this may not
        stands = learner.registry.unchanged_since(heirs, seqs)
        out.cluster[stands], out.novel[stands] = heirs[stands], False
    out.cluster[(heirs < 0) & out.novel] = -1
    return out


def locate(learner: Learner, x: Floats) -> Assignments:
    """The learner's own row for each sample taken alone, whatever verdicts say. Rows exist."""
    out = Assignments.empty(len(x))
    learner.locate(np.ascontiguousarray(x), out)
    return out
