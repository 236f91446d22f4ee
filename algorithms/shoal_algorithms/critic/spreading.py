"""Spreading verdicts along the links to unjudged nodes, as a harmonic function.

After Zhu, Ghahramani and Lafferty (2003), with the learner's own answer as one more voice.
"""

import math

import numpy as np
from scipy.linalg.lapack import sposv

from shoal_algorithms.arrays import Floats, Ints, Singles
from shoal_algorithms.compiling import helper, kernel
from shoal_algorithms.critic.graph import (
    EMPTY,
    LINKS,
    VOTES,
    Graph,
    crossing,
    link,
    search,
)
from shoal_algorithms.critic.threads import one_thread

_SHARPNESS = 3.0  # a node's last link weighs exp(-this)
_BORDER = 0.5  # the weight of a link between two of the learner's clusters
_JUDGED = 3.0  # and of one to a judged node
_LEAK = 0.05  # the share of a verdict that is lost at each step
_FAINT = 1e-4  # the learner's say at a node that no verdict reaches
_EVENING = 0.7


@helper
def _is_stale(graph: Graph, node: int, at: int) -> bool:
    other = graph.nodes[node]["links"][at]
    if other < 0 or graph.nodes[other]["kind"] == EMPTY:
        return True
    return bool(graph.nodes[other]["entered"] > graph.nodes[node]["linked"])


@kernel
def relink(graph: Graph, tolerated: int) -> None:
    """Link anew each node that has more than `tolerated` stale links."""
    for node in range(len(graph.nodes)):
        stale = 0
        for at in range(LINKS):
            stale += _is_stale(graph, node, at)
        if stale > tolerated and graph.nodes[node]["kind"] != EMPTY:
            for j in range(len(graph.points)):
                graph.work[1, j] = graph.points[j, node]
            search(graph, graph.nodes[node]["seq"], node)
            link(graph, node)


@helper
def _position(ordered: Ints, wanted: int) -> int:
    low, high = 0, len(ordered) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ordered[middle] < wanted else (low, middle)
    return low if high >= 0 and ordered[low] == wanted else -1


def spread(graph: Graph, clusters: Ints, voices: Floats) -> None:
    """Renew the votes of the unjudged nodes.

    `clusters` are the ids that judged nodes vote for, ascending. `voices` (pool,) is the say of
    the learner at each node, as a share of that of the node's neighbours.
    """
    matrix, given = equations(graph, clusters, voices)
    with one_thread():
        shares = sposv(matrix, given, lower=True, overwrite_a=True, overwrite_b=True)[1]
    if len(clusters):  # or those with many verdicts would drown those with few
        counts = (graph.nodes["votes"][graph.pool :, :1] == clusters).sum(axis=0)
        shares[:, :-1] *= (counts / counts.mean()) ** -_EVENING
    _keep_largest(graph, clusters, shares.T)


def equations(graph: Graph, clusters: Ints, voices: Floats) -> tuple[Singles, Singles]:
    """The lower half of the Laplacian (pool, pool), and the right sides (pool, clusters + 1)."""
    matrix = np.zeros((graph.pool, graph.pool), np.float32)
    given = np.zeros((len(clusters) + 1, graph.pool), np.float32)
    _pose(graph, clusters, voices, matrix, given)
    return matrix.T, given.T


@kernel
def _pose(graph: Graph, clusters: Ints, voices: Floats, matrix: Singles, given: Singles) -> None:
    """Write the equations: each node's shares are the mean of its neighbours', both ways."""
    nodes, pool = graph.nodes, graph.pool
    for node in range(len(nodes)):
        entry = nodes[node]
        for at in range(LINKS):
            other, gap = entry["links"][at] + 0, entry["gaps"][at]  # + 0 widens it to int64
            one, two = min(node, other), max(node, other)
            if entry["kind"] == EMPTY or one >= pool or _is_stale(graph, node, at):
                continue
            weight = math.exp(-_SHARPNESS * gap / entry["radius"])
            if nodes[other]["base"] != entry["base"]:
                weight *= _BORDER * crossing(graph, other, entry["base"], gap)
            if two < pool:
                matrix[one, two] -= weight
                matrix[two, two] += weight
            else:
                weight *= _JUDGED
                given[_position(clusters, nodes[two]["votes"][0]), one] += weight
            matrix[one, one] += weight
    for node in range(pool):
        given[-1, node] += matrix[node, node] * voices[node] + _FAINT
        matrix[node, node] += matrix[node, node] * (voices[node] + _LEAK) + _FAINT


@kernel
def _keep_largest(graph: Graph, clusters: Ints, shares: Singles) -> None:
    for node in range(graph.pool):
        entry = graph.nodes[node]
        total = 1e-30
        for column in range(len(shares)):
            total += shares[column, node]
        entry["silence"] = shares[-1, node] / total
        for at in range(VOTES):
            best, largest = -1, 1e-3 * total
            for column in range(len(clusters)):
                if shares[column, node] > largest:
                    best, largest = column, shares[column, node]
            entry["votes"][at] = clusters[best] if best >= 0 else -1
            entry["shares"][at] = largest / total if best >= 0 else 0
            if best >= 0:
                shares[best, node] = 0
