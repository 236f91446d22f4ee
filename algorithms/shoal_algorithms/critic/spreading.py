"""Spreading verdicts along the links to unjudged nodes, as a harmonic function.

After Zhu, Ghahramani and Lafferty (2003), with the learner's own answer as one more voice.
"""

import math

import numpy as np

from shoal_algorithms.arrays import Ints
from shoal_algorithms.compiling import REORDER_SUMS, kernel
from shoal_algorithms.critic.graph import EMPTY, LINKS, VOTES, Graph, crossing, link, search
from shoal_algorithms.online.table import lean

_SWEEPS = 40
_SETTLED = 0.01
_OVERSHOOT = 1.4


@lean
def _is_stale(graph: Graph, node: int, at: int) -> bool:
    other = graph.nodes[node]["links"][at]
    if other < 0 or graph.nodes[other]["kind"] == EMPTY:
        return True
    return bool(graph.nodes[other]["entered"] > graph.nodes[node]["linked"])


@lean
def relink(graph: Graph, tolerated: int) -> None:
    """Link anew each node that has more than `tolerated` stale links."""
    for node in range(len(graph.nodes)):
        stale = 0
        for at in range(LINKS):
            stale += _is_stale(graph, node, at)
        if stale > tolerated and graph.nodes[node]["kind"] != EMPTY:
            for j in range(len(graph.points)):
                graph.work[2, j] = graph.points[j, node]
            search(graph, graph.nodes[node]["seq"], node)
            link(graph, node)


@lean
def _position(ordered: Ints, wanted: int) -> int:
    low, high = 0, len(ordered) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ordered[middle] < wanted else (low, middle)
    return low if high >= 0 and ordered[low] == wanted else -1


@kernel(fastmath=REORDER_SUMS)
def spread(graph: Graph, clusters: Ints, group: Ints) -> None:
    """Renew the votes of the unjudged nodes.

    `clusters` are the ids that judged nodes vote for, ascending. `group` (pool,) numbers the
    learner's clusters from 0.
    """
    nodes, pool, width = graph.nodes, graph.pool, len(clusters)
    shares = np.zeros((len(nodes), width), np.float32)
    for node in range(len(nodes)):
        for at in range(VOTES):
            column = _position(clusters, nodes[node]["votes"][at])
            if column >= 0 and nodes[node]["kind"] != EMPTY:
                shares[node, column] = nodes[node]["shares"][at]

    # Each link counts in both directions. Judged nodes never change, so their say is summed once.
    most = 4 * LINKS
    given = np.zeros((pool + 1, width), np.float32)
    weights = np.zeros((pool, most), np.float32)
    others = np.zeros((pool, most + 1), np.int32)  # the last column counts them
    degree = np.zeros((2, pool), np.float32)
    for node in range(len(nodes)):
        entry = nodes[node]
        for at in range(LINKS):
            other, gap = np.int64(entry["links"][at]), entry["gaps"][at]
            if entry["kind"] == EMPTY or min(node, other) >= pool or _is_stale(graph, node, at):
                continue
            whole = math.exp(-graph.P[3] * gap / entry["radius"])
            weight = whole * crossing(graph, other, entry["base"], gap)
            if nodes[other]["base"] != entry["base"]:
                weight *= graph.P[4]
            for one, two in ((node, other), (other, node)):
                if one >= pool or others[one, most] == most:
                    continue
                degree[0, one] += weight
                if two >= pool:
                    for column in range(width):
                        given[one, column] += weight * shares[two, column]
                else:
                    others[one, others[one, most]], weights[one, others[one, most]] = two, weight
                    others[one, most] += 1

    # The learner's voice in each of its clusters is that of a few verdicts, and is loudest where
    # real ones are farthest away.
    for node in range(pool):
        if nodes[node]["kind"] != EMPTY:
            degree[1, group[node]] += nodes[node]["lonely"]
    for node in range(pool):
        voice = graph.P[5] * nodes[node]["lonely"] / (degree[1, group[node]] + 1e-30)
        degree[0, node] = 1 / (degree[0, node] * (1 + voice + graph.P[6]) + 1e-3)

    sums = given[pool]
    for _ in range(_SWEEPS):
        change = np.float32(0)
        for node in range(pool):
            for column in range(width):
                sums[column] = given[node, column]
            for at in range(others[node, most]):
                weight32, row = weights[node, at], shares[others[node, at]]
                for column in range(width):
                    sums[column] += weight32 * row[column]
            for column in range(width):
                step = sums[column] * degree[0, node] - shares[node, column]
                shares[node, column] += np.float32(_OVERSHOOT) * step
                change = max(change, abs(step))
        if change < _SETTLED:
            break

    for node in range(pool):
        for at in range(VOTES):
            best, largest = -1, np.float32(1e-3)
            for column in range(width):
                if shares[node, column] > largest:
                    best, largest = column, shares[node, column]
            nodes[node]["votes"][at] = clusters[best] if best >= 0 else -1
            nodes[node]["shares"][at] = min(largest, 1) if best >= 0 else 0
            if best >= 0:
                shares[node, best] = 0
