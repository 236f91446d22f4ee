"""The critic's memory as kernels see it: judged and unjudged samples, linked to their nearest."""

import math
from typing import NamedTuple

import numpy as np

from shoal_algorithms.arrays import Floats, Ints, Singles
from shoal_algorithms.compiling import helper, kernel
from shoal_algorithms.online.table import Records

LINKS = 7
VOTES = 2  # clusters that one node can speak for
EMPTY, UNJUDGED, RIGHT, WRONG, LABELLED = range(5)
NOWHERE = 1e18  # the place of an empty node
_FARTHEST = 1e6  # spreads from the centre, so that squares stay finite in single precision
_ABSENT = 1e30
_FADING = 0.2  # of a say across the learner's borders, per squared radius
PLAIN, BY_DIRECTION, BY_SHAPE = range(3)  # the last two for the cosine and correlation metrics

MIND = np.dtype(
    [
        ("entered", "i8"),  # nodes so far
        ("verdicts", "i8"),
        ("tidied_at", "i8"),  # the seq from which `Graph.when` counts
        ("tidied_verdicts", "i8"),
        ("crossed", "i8"),  # labels that have joined or cut the learner's clusters
        ("bold", "i8"),  # whether names reach into the learner's unnamed clusters
        ("view", "i8"),
        ("reach", "f8"),  # the most that time apart adds to a squared distance
        ("haste", "f8"),  # the share of `reach` that one sample apart adds
    ]
)

NODE = np.dtype(
    [
        ("seq", "i8"),
        ("base", "i8"),  # the learner's own answer
        ("votes", "i8", VOTES),
        ("shares", "f4", VOTES),
        ("silence", "f4"),  # the share that is left to the learner
        ("entered", "i8"),
        ("linked", "i8"),  # links to nodes that entered after this are stale
        ("gaps", "f4", LINKS),  # squared distances
        ("radius", "f4"),  # the last of them
        ("lonely", "f4"),  # the squared distance to the nearest judged node
        ("links", "i2", LINKS),  # -1 for none
        ("kind", "i2"),
    ]
)


class Graph(NamedTuple):
    """The first `pool` nodes are unjudged samples, and the rest are judged."""

    mind: Records  # (1,) of MIND
    nodes: Records  # (n,) of NODE
    values: Floats  # (n, d), in raw units, with missing readings filled in
    scaling: Floats  # (2, d): the centre, and the inverse of the spread
    damping: Floats  # (r, d), orthogonal: directions in which samples of one cluster differ
    pool: int
    # The rest follows from the above or is scratch.
    points: Singles  # (d rounded up to four, n), the nodes where distance is Euclidean
    when: Singles  # (n,)
    gaps: Singles  # (n,), from the latest point searched for
    columns: Floats  # (d, r), `damping` transposed
    along: Floats  # (r,)
    work: Floats  # (2, d rounded up): the latest sample filled in, and as a point
    near: Ints  # (LINKS,), its nearest nodes
    far: Floats  # (LINKS,)
    ballot: Ints  # (LINKS * VOTES,), the clusters that they vote for
    tally: Floats  # their shares, and last the learner's


@kernel
def embed(graph: Graph, x: Floats) -> None:
    """Put x (d,) into `work`. A missing reading is taken from the node most like it."""
    d = len(x)
    filled, point = graph.work[0], graph.work[1]
    total = 0.0
    for j in range(d):
        filled[j] = x[j]
        total += x[j]
    if math.isnan(total):
        _fill(graph, x)
    if graph.mind[0]["view"] == PLAIN:
        for j in range(d):
            value = (filled[j] - graph.scaling[0, j]) * graph.scaling[1, j]
            point[j] = min(max(value, -_FARTHEST), _FARTHEST)
    else:
        _normalise(graph, d)
    along = graph.along
    for axis in range(len(along)):
        along[axis] = 0.0
    for j in range(d):
        value, column = point[j], graph.columns[j]
        for axis in range(len(along)):
            along[axis] += column[axis] * value
    for axis in range(len(along)):
        value, row = along[axis], graph.damping[axis]
        for j in range(d):
            point[j] -= row[j] * value


@helper
def _normalise(graph: Graph, d: int) -> None:
    filled, point = graph.work[0], graph.work[1]
    level, squares = 0.0, 1e-300
    for j in range(d if graph.mind[0]["view"] == BY_SHAPE else 0):
        level += filled[j] / d
    for j in range(d):
        squares += (filled[j] - level) ** 2
    for j in range(d):
        point[j] = (filled[j] - level) * math.sqrt(d / squares) * graph.scaling[1, j]


@helper
def _fill(graph: Graph, x: Floats) -> None:
    best, least = -1, math.inf
    for node in range(len(graph.nodes)):
        if graph.nodes[node]["kind"] != EMPTY:
            total = 0.0
            for j in range(len(x)):
                gap = (x[j] - graph.values[node, j]) * graph.scaling[1, j]
                total += gap * gap if gap == gap else 0.0
            if total < least:
                best, least = node, total
    for j in range(len(x)):
        if math.isnan(x[j]):
            graph.work[0, j] = graph.values[best, j] if best >= 0 else graph.scaling[0, j]


@helper
def place(graph: Graph, node: int) -> None:
    """Make the latest point that of a node."""
    for j in range(len(graph.points)):
        graph.points[j, node] = graph.work[1, j]
    graph.when[node] = graph.nodes[node]["seq"] - graph.mind[0]["tidied_at"]


@kernel
def place_all(graph: Graph) -> None:
    for node in range(len(graph.nodes)):
        if graph.nodes[node]["kind"] == EMPTY:
            graph.points[0, node] = NOWHERE
        else:
            embed(graph, graph.values[node])
            place(graph, node)


@kernel
def measure(graph: Graph, seq: int, haste: float) -> None:
    """Fill `gaps` with the squared distances from the latest point, in space and in time."""
    mind, gaps, points, point = graph.mind[0], graph.gaps, graph.points, graph.work[1]
    now, reach = np.float32(seq - mind["tidied_at"]), np.float32(mind["reach"])
    rate = np.float32(haste * mind["reach"])
    for node in range(len(gaps)):
        apart = abs(now - graph.when[node]) * rate
        gaps[node] = apart if apart < reach else reach
    for j in range(0, len(points), 4):
        p, q, r, s = points[j], points[j + 1], points[j + 2], points[j + 3]
        a, b = np.float32(point[j]), np.float32(point[j + 1])
        c, d = np.float32(point[j + 2]), np.float32(point[j + 3])
        for node in range(len(gaps)):
            e, f, g, h = p[node] - a, q[node] - b, r[node] - c, s[node] - d
            gaps[node] += e * e + f * f + g * g + h * h


@kernel
def search(graph: Graph, seq: int, skipped: int) -> None:
    """Fill `near` and `far` for the latest point, nearest first and -1 past the last."""
    measure(graph, seq, graph.mind[0]["haste"])
    gaps, near, far = graph.gaps, graph.near, graph.far
    if skipped >= 0:
        gaps[skipped] = _ABSENT * 2
    for at in range(LINKS):
        near[at], far[at] = -1, _ABSENT
    worst = np.float32(_ABSENT / 2)
    for node in range(len(gaps)):
        gap = gaps[node]
        if gap < worst:
            at = LINKS - 1
            while at > 0 and far[at - 1] > gap:
                near[at], far[at] = near[at - 1], far[at - 1]
                at -= 1
            near[at], far[at] = node, gap
            worst = min(worst, np.float32(far[LINKS - 1]))


@helper
def radius(graph: Graph) -> float:
    """The squared distance to the last of `near`. Never zero."""
    widest = 1e-30
    for at in range(LINKS):
        if graph.near[at] >= 0:
            widest = max(widest, graph.far[at])
    return widest


@helper
def link(graph: Graph, node: int) -> None:
    """Make the latest search that of a node."""
    entry = graph.nodes[node]
    for at in range(LINKS):
        entry["links"][at] = graph.near[at] if graph.near[at] != node else -1
        entry["gaps"][at] = graph.far[at]
    entry["radius"], entry["linked"] = radius(graph), graph.mind[0]["entered"]
    lonely = np.float32(_ABSENT)
    for other in range(graph.pool, len(graph.nodes)):
        lonely = min(lonely, graph.gaps[other])
    entry["lonely"] = lonely


@helper
def crossing(graph: Graph, node: int, base: int, gap: float) -> float:
    """How much of a node's say reaches a sample that the learner puts in `base`."""
    entry = graph.nodes[node]
    return 1.0 if entry["base"] == base else math.exp(-_FADING * gap / entry["radius"])


@helper
def vote(graph: Graph, base: int) -> int:
    """Fill `ballot` and `tally` from `near`, largest share first, and return how many there are."""
    ballot, tally = graph.ballot, graph.tally
    widest, total, silence, count = radius(graph), 0.0, 0.0, 0
    for at in range(LINKS):
        node, gap = graph.near[at], graph.far[at]
        if node < 0:
            break
        # All but infinite at a node itself, so that a judged sample gets what was said of it.
        weight = 1 / math.sqrt(gap / widest + 1e-6)
        total += weight
        entry, heard = graph.nodes[node], crossing(graph, node, base, gap)
        silence += weight * (1 - heard * (1 - entry["silence"]))
        weight *= heard
        for rank in range(VOTES):
            if entry["shares"][rank] > 0:
                slot = 0
                while slot < count and ballot[slot] != entry["votes"][rank]:
                    slot += 1
                if slot == count:
                    ballot[slot], tally[slot] = entry["votes"][rank], 0.0
                    count += 1
                tally[slot] += weight * entry["shares"][rank]
    tally[-1] = silence / total if total else 1.0
    for slot in range(count):
        tally[slot] /= total
        while slot > 0 and tally[slot] > tally[slot - 1]:
            tally[slot], tally[slot - 1] = tally[slot - 1], tally[slot]
            ballot[slot], ballot[slot - 1] = ballot[slot - 1], ballot[slot]
            slot -= 1
    return count


@kernel
def twin(graph: Graph) -> int:
    """A node among `near` with the very values of the latest sample, unjudged if possible."""
    found = -1
    for at in range(LINKS):
        node: int = graph.near[at]
        same = node >= 0 and not 0 <= found < graph.pool
        for j in range(graph.values.shape[1]):
            same = same and graph.values[node, j] == graph.work[0, j]
        if same:
            found = node
    return found


@kernel
def enter(graph: Graph, node: int, seq: int, base: int, votes: int) -> None:
    """Keep the latest sample in a node, with the first `votes` of the latest ballot."""
    entry = graph.nodes[node]
    graph.mind[0]["entered"] += 1
    entry["seq"], entry["base"], entry["entered"] = seq, base, graph.mind[0]["entered"]
    entry["kind"], entry["silence"] = UNJUDGED, graph.tally[-1] if votes else 1.0
    for j in range(graph.values.shape[1]):
        graph.values[node, j] = graph.work[0, j]
    for at in range(VOTES):
        entry["votes"][at] = graph.ballot[at] if at < votes else -1
        entry["shares"][at] = graph.tally[at] if at < votes else 0.0
    place(graph, node)
    link(graph, node)
