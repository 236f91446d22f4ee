"""The critic's part in each answer: overrule the learner where verdicts speak against it."""

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.compiling import helper, kernel
from shoal_algorithms.critic.graph import (
    Graph,
    embed,
    enter,
    place,
    search,
    twin,
    vote,
)
from shoal_algorithms.online.table import NOBODY, Records

# What the critic adds to the learner's own account of a cluster.
ENTRY = np.dtype(
    [
        ("cluster", "i8"),
        ("parent", "i8"),  # where it goes back to if its verdicts are withdrawn, or -1
        ("right", "i8"),
        ("wrong", "i8"),
        ("gained", "i8"),  # samples that the learner had put elsewhere
        ("lost", "i8"),
        ("answered", "i8"),  # samples in its moments
        ("last_seq", "i8"),
        ("last_time", "f8"),
        ("named", "?"),
        ("christened", "?"),  # its name came with a critique, and goes if that is withdrawn
        ("padding", "S6"),
    ]
)

_NAMELESS = 0.05  # what an unnamed cluster's share is worth against a named one's
_STRIDE = 4  # one sample in this many joins the recent half of the pool
_RECENT = 1000  # answers over which a cluster's moments are taken


@kernel
def entry_of(ledger: Records, cluster: int) -> int:
    for at in range(len(ledger)):
        if ledger[at]["cluster"] == cluster:
            return at
    return -1


@helper
def _is_named(ledger: Records, cluster: int) -> bool:
    at = entry_of(ledger, cluster)
    return bool(at >= 0 and ledger[at]["named"])


@helper
def _is_vouched_for(ledger: Records, cluster: int) -> bool:
    at = entry_of(ledger, cluster)
    return bool(at >= 0 and (ledger[at]["named"] or ledger[at]["right"] > 0))


@helper
def decide(graph: Graph, ledger: Records, base: int, votes: int) -> int:
    """The winner of the latest ballot, in which unclaimed shares go to the learner's answer."""
    if votes == 0 or graph.ballot[0] == base:
        return base
    standing = graph.tally[-1]
    for at in range(votes):
        standing += graph.tally[at] if graph.ballot[at] == base else 0.0
    best: int = graph.ballot[0]
    # A name is a better answer than none, so it needs less support.
    if graph.mind[0]["bold"] and _is_named(ledger, best) and not _is_vouched_for(ledger, base):
        standing *= _NAMELESS
    return best if graph.tally[0] > standing else base


@kernel
def note(ledger: Records, moments: Floats, at: int, x: Floats, step: int) -> None:
    """Add a sample to an entry's mean and variance (step 1), or take it out again (-1)."""
    answered = ledger[at]["answered"] = max(ledger[at]["answered"] + step, 0)
    share = step / min(answered, _RECENT) if answered else 0.0
    for j in range(len(x)):
        gap = x[j] - moments[at, 0, j]
        moments[at, 0, j] += share * gap
        moments[at, 1, j] = max((1 - share) * (moments[at, 1, j] + share * gap * gap), 0.0)


@helper
def _slot_for(graph: Graph, seq: int) -> int:
    """Half of the pool samples the whole stream evenly, and half its recent past."""
    fresh = graph.mind[0]["entered"] - graph.mind[0]["verdicts"]
    if fresh < graph.pool:
        return int(max(fresh, 0))
    mixed = np.uint64(seq + 1) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    draw, half = np.int64(mixed >> np.uint64(8)), graph.pool // 2
    if draw % (seq + 1) < half:
        return int(draw % (seq + 1))
    lot = (draw >> 24) % (_STRIDE * half)
    return int(half + lot) if lot < half else -1


@kernel
def follow(
    graph: Graph,
    ledger: Records,
    moments: Floats,
    x: Floats,
    times: Floats,
    first_seq: int,
    clusters: Ints,
) -> int:
    """Amend the learner's answers to arriving samples, and remember some of the samples.

    Returns how many were done: it stops at one whose cluster first needs a ledger entry.
    """
    for i in range(len(x)):
        seq, base = first_seq + i, clusters[i]
        embed(graph, x[i])
        search(graph, seq, NOBODY)
        votes = vote(graph, base)
        answer = decide(graph, ledger, base, votes)
        at = entry_of(ledger, answer)
        if answer != base and at >= 0:
            loser = entry_of(ledger, base)
            if loser < 0:
                return i
            ledger[loser]["lost"] += 1
            ledger[at]["gained"] += 1
            clusters[i] = answer
        if at >= 0:
            ledger[at]["last_seq"], ledger[at]["last_time"] = seq, times[i]
            note(ledger, moments, at, graph.work[0, : x.shape[1]], -NOBODY)
        slot = _slot_for(graph, seq)
        if slot >= 0:
            same = twin(graph)  # copies would only link to each other
            if same < 0:
                enter(graph, slot, seq, base, votes)
            elif same < graph.pool:
                graph.nodes[same]["seq"] = seq
                place(graph, same)
    return len(x)


@kernel
def amend(graph: Graph, ledger: Records, x: Floats, seq: int, clusters: Ints) -> None:
    """Amend the learner's answers, as for samples that arrive at `seq`, and change nothing else."""
    for i in range(len(x)):
        embed(graph, x[i])
        search(graph, seq, NOBODY)
        clusters[i] = decide(graph, ledger, clusters[i], vote(graph, clusters[i]))
