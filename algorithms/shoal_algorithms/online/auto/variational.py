"""Kernels for a Bayesian Gaussian mixture with split and merge moves.

Each component has a full covariance under an inverse-Wishart prior, and a move is kept if it
raises the evidence (Ueda and others, 2000; Hughes and Sudderth, 2013). Samples z are (n, p), and
responsibilities (k, n).
"""

import math
from typing import NamedTuple

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.compiling import helper, kernel

NEGLIGIBLE = 6.0  # in log likelihood
NEIGHBOURS = 8  # the nearest components that each is compared with


class Moments(NamedTuple):
    count: Floats  # type: ignore[assignment]  # (k,)
    mean: Floats  # (k, p)
    scatter: Floats  # (k, p, p), sums of products about the mean


class Prior(NamedTuple):
    covariance: Floats  # (p, p), what components are expected to have
    strength: float  # the samples that this counts for
    cost: float  # the negative log prior of one more component's mean


@kernel(allocates=True, fastmath=True)
def moments(z: Floats, shares: Floats) -> Moments:
    (k, n), p = shares.shape, z.shape[1]
    count, mean, scatter = np.zeros(k), np.zeros((k, p)), np.zeros((k, p, p))
    gap = np.zeros(p)
    for c in range(k):
        for i in range(n):
            if shares[c, i] > 0:
                count[c] += shares[c, i]
                for a in range(p):
                    mean[c, a] += shares[c, i] * z[i, a]
        for a in range(p):
            mean[c, a] /= count[c] + 1e-300
        for i in range(n):
            if shares[c, i] > 0:
                for a in range(p):
                    gap[a] = z[i, a] - mean[c, a]
                for a in range(p):
                    weight = shares[c, i] * gap[a]
                    for b in range(p):
                        scatter[c, a, b] += weight * gap[b]
    return Moments(count, mean, scatter)


@helper(fastmath=True)
def _factor(scatter: Floats, prior: Prior, out: Floats) -> float:
    """Write the Cholesky factor of a posterior's scale matrix, and return its log determinant."""
    total = 0.0
    for a in range(len(out)):
        for b in range(a + 1):
            whole = rest = scatter[a, b] + prior.strength * prior.covariance[a, b]
            for c in range(b):
                rest -= out[a, c] * out[b, c]
            out[a, b] = rest / out[b, b] if b < a else math.sqrt(max(rest, 1e-12 * whole, 1e-24))
        total += math.log(out[a, a])
    return 2 * total


@helper
def _evidence(count: float, scatter: Floats, prior: Prior, empty: float, work: Floats) -> float:
    """The log marginal likelihood of a component. `empty` is `_factor` of no scatter."""
    p, strength, free = len(scatter), prior.strength, max(count - 1, 0.0)
    total = strength / 2 * empty - (strength + free) / 2 * _factor(scatter, prior, work)
    for a in range(p):
        total += math.lgamma((strength + free - a) / 2) - math.lgamma((strength - a) / 2)
    total += math.lgamma(free + 1) - p / 2 * (free * math.log(math.pi) + math.log(free + 1))
    return total - prior.cost


@kernel(allocates=True)
def evidence(parts: Moments, prior: Prior) -> float:
    p = len(prior.covariance)
    work, total = np.zeros((p, p)), 0.0
    empty = _factor(np.zeros((p, p)), prior, work)
    for c in range(len(parts.count)):
        if parts.count[c] > 0.5:
            total += _evidence(parts.count[c], parts.scatter[c], prior, empty, work)
    return total


@kernel(allocates=True, fastmath=True)
def typical_covariance(parts: Moments) -> Floats:
    """The mean shape of the components at their geometric mean size, drawn toward a sphere."""
    p = parts.mean.shape[1]
    shape, total, log_size = np.zeros((p, p)), 1e-9, 0.0
    for c in range(len(parts.count)):
        free, size = parts.count[c] - 1, 1e-12
        if free > 0.5:
            for a in range(p):
                size += parts.scatter[c, a, a] / free
            total, log_size = total + free, log_size + free * math.log(size)
            for a in range(p):
                for b in range(p):
                    shape[a, b] += parts.scatter[c, a, b] / size
    size = math.exp(log_size / total) / (total + p / 2)
    for a in range(p):
        for b in range(p):
            shape[a, b] = (shape[a, b] + (a == b) / 2) * size + (a == b) * 1e-12
    return shape


@kernel(allocates=True, fastmath=True)
def gaussians(parts: Moments, prior: Prior) -> tuple[Floats, Floats]:
    """Each component's whitener (k, p, p), and the log of its peak (k,) up to a constant."""
    k, p = parts.mean.shape
    whiteners, heights, factor = np.zeros((k, p, p)), np.zeros(k), np.zeros((p, p))
    for c in range(k):
        count = parts.count[c]
        scale = (1 + 1 / max(count, 1.0)) / (prior.strength + max(count - 1, 0.0))
        volume = _factor(parts.scatter[c], prior, factor) + p * math.log(scale)
        heights[c] = math.log(count + 1e-9) - volume / 2
        for a in range(p):
            whiteners[c, a, a] = 1 / (factor[a, a] * math.sqrt(scale))
            for b in range(a):
                total = 0.0
                for m in range(b, a):
                    total -= factor[a, m] * whiteners[c, m, b]
                whiteners[c, a, b] = total / factor[a, a]
    return whiteners, heights


@kernel(allocates=True, fastmath=True)
def expect(z: Floats, means: Floats, whiteners: Floats, heights: Floats, shares: Floats) -> float:
    """Write the responsibilities, and return their entropy."""
    (k, n), p = shares.shape, z.shape[1]
    columns, white, top = np.zeros((p, n)), np.zeros(n), np.zeros(n)
    for i in range(n):
        top[i] = -1e300
        for a in range(p):
            columns[a, i] = z[i, a]
    for c in range(k):
        scores = shares[c]
        for i in range(n):
            scores[i] = heights[c]
        for a in range(p):
            offset = 0.0
            for b in range(a + 1):
                offset -= whiteners[c, a, b] * means[c, b]
            for i in range(n):
                white[i] = offset
            for b in range(a + 1):
                weight, column = whiteners[c, a, b], columns[b]
                for i in range(n):
                    white[i] += weight * column[i]
            for i in range(n):
                scores[i] -= white[i] * white[i] / 2
        for i in range(n):
            top[i] = max(top[i], scores[i])
    total, behind, entropy = np.zeros(n), np.zeros(n), 0.0
    for c in range(k):
        for i in range(n):
            gap, shares[c, i] = top[i] - shares[c, i], 0.0
            if gap < NEGLIGIBLE:
                shares[c, i] = math.exp(-gap)
                total[i] += shares[c, i]
                behind[i] += shares[c, i] * gap
    for c in range(k):
        for i in range(n):
            shares[c, i] /= total[i]
    for i in range(n):
        entropy += behind[i] / total[i] + math.log(total[i])
    return entropy


@kernel(allocates=True)
def improve(z: Floats, shares: Floats, prior: Prior, rounds: int) -> tuple[float, Moments]:
    """Run EM on `shares` until it gains under one nat. Returns the evidence bound."""
    parts, bound = moments(z, shares), -math.inf
    for _ in range(rounds):
        whiteners, heights = gaussians(parts, prior)
        entropy = expect(z, parts.mean, whiteners, heights, shares)
        parts = moments(z, shares)
        before, bound = bound, evidence(parts, prior) + entropy
        if bound < before + 0.2 or entropy < 1:
            break
    return bound, parts


@helper(fastmath=True)
def _gap(parts: Moments, a: int, b: int) -> float:
    total = 0.0
    for j in range(parts.mean.shape[1]):
        total += (parts.mean[a, j] - parts.mean[b, j]) ** 2
    return total


@helper
def _joint_scatter(parts: Moments, a: int, b: int, out: Floats) -> None:
    mean, weight = parts.mean, 1 / (1 / parts.count[a] + 1 / parts.count[b])
    for i in range(len(out)):
        for j in range(len(out)):
            between = (mean[a, i] - mean[b, i]) * (mean[a, j] - mean[b, j])
            out[i, j] = parts.scatter[a, i, j] + parts.scatter[b, i, j] + weight * between


@helper
def _join(parts: Moments, keep: int, gone: int) -> None:
    _joint_scatter(parts, keep, gone, parts.scatter[keep])
    parts.count[keep] += parts.count[gone]
    share, parts.count[gone] = parts.count[gone] / parts.count[keep], 0.0
    for j in range(parts.mean.shape[1]):
        parts.mean[keep, j] += share * (parts.mean[gone, j] - parts.mean[keep, j])


@kernel(allocates=True)
def merge(shares: Floats, parts: Moments, prior: Prior, order: Ints, near: Ints) -> float:
    """Merge each component, in `order`, with the one of `near` (k, any) that gains most, if any.

    Returns the gain in evidence. A component that has gone has a count of 0.
    """
    p, count, gained = len(prior.covariance), parts.count, 0.0
    work, joint, own = np.zeros((p, p)), np.zeros((p, p)), np.zeros(len(count))
    empty = _factor(joint, prior, work)
    for c in range(len(count)):
        own[c] = _evidence(count[c], parts.scatter[c], prior, empty, work)
    for a in order:
        best, heir = 0.0, -1
        for b in near[a]:
            if b == a or min(count[a], count[b]) <= 0.5:
                continue
            _joint_scatter(parts, a, b, joint)
            gain = _evidence(count[a] + count[b], joint, prior, empty, work) - own[a] - own[b]
            for i in range(shares.shape[1] if gain > best else 0):
                x, y = shares[a, i], shares[b, i]
                if x * y > 0:
                    gain += x * math.log(x / (x + y)) + y * math.log(y / (x + y))
            if gain > best:
                best, heir = gain, b
        if heir >= 0:
            _join(parts, heir, a)
            own[heir] = _evidence(count[heir], parts.scatter[heir], prior, empty, work)
            gained += best
            for i in range(shares.shape[1]):
                shares[heir, i], shares[a, i] = shares[heir, i] + shares[a, i], 0.0
    return gained


@kernel(allocates=True, fastmath=True)
def split(z: Floats, owners: Ints, parts: Moments, prior: Prior, across: Floats) -> Floats:
    """Try to halve each component, and return each sample's share (n,) in a new second half.

    The cut is tried across the least Gaussian of its longest axis and the directions (any, p).
    """
    (n, p), second = z.shape, np.zeros(len(z))
    for c in range(len(parts.count)):
        size = 0
        for i in range(n):
            size += owners[i] == c
        if size < 6:
            continue
        members, halves, at = np.zeros((size, p)), np.zeros((2, size)), 0
        for i in range(n):
            if owners[i] == c:
                for a in range(p):
                    members[at, a] = z[i, a] - parts.mean[c, a]
                halves[0, at], at = 1.0, at + 1
        whole = evidence(moments(members, halves), prior)
        _cut(members, parts.scatter[c], across, halves)
        bound, both = improve(members, halves, prior, 6)
        if bound > whole and min(both.count[0], both.count[1]) > 0.5:
            at = 0
            for i in range(n):
                if owners[i] == c:
                    second[i], at = halves[1, at], at + 1
    return second


@helper(allocates=True, fastmath=True)
def _cut(members: Floats, scatter: Floats, across: Floats, halves: Floats) -> None:
    n, p = members.shape
    longest, product, least = np.zeros(p), np.zeros(p), math.inf
    for step in range(9):  # power iteration
        length = 1e-300
        for a in range(p):
            product[a] = 0.0 if step else across[-1, a]
            for b in range(p):
                product[a] += scatter[a, b] * longest[b]
            length += product[a] ** 2
        for a in range(p):
            longest[a] = product[a] / math.sqrt(length)
    along = np.zeros(n)
    for m in range(-1, len(across)):
        direction, second, third, fourth = across[m] if m >= 0 else longest, 0.0, 0.0, 0.0
        for i in range(n):
            t = 0.0
            for a in range(p):
                t += members[i, a] * direction[a]
            along[i], second, third, fourth = t, second + t * t, third + t**3, fourth + t**4
        # Kurtosis less squared skewness: 3 for a Gaussian, and 1 for two points.
        score = n * (fourth - third * third / second) / second**2 - (m < 0) * 4.5 / math.sqrt(n)
        if score < least:
            least = score
            for i in range(n):
                halves[0, i], halves[1, i] = along[i] <= 0, along[i] > 0


@kernel(allocates=True, fastmath=True)
def cells(z: Floats, chances: Floats) -> Ints:
    """Each sample's cell after k-means++ and two more rounds, with one cell for each chance."""
    (n, p), k = z.shape, len(chances)
    columns, centers, owners = np.zeros((p, n)), np.zeros((k, p)), np.zeros(n, np.int64)
    least, squares, count = np.zeros(n), np.zeros(n), np.zeros(k)
    for i in range(n):
        for a in range(p):
            columns[a, i] = z[i, a]
    seed = 0
    for done in range(3):
        for c in range(k):
            for a in range(p):
                center = centers[c, a] / max(count[c], 1.0) if done else z[seed, a]
                centers[c, a], column = 0.0, columns[a]
                for i in range(n):
                    squares[i] = squares[i] * (a > 0) + (column[i] - center) ** 2
            count[c] = left = 0.0
            for i in range(n):
                if squares[i] < least[i] or not c:
                    least[i], owners[i] = squares[i], c
                left += least[i]
            left, seed = left * chances[c], 0
            while not done and seed < n - 1 and left > least[seed]:
                left, seed = left - least[seed], seed + 1
        for i in range(n):
            count[owners[i]] += 1
            for a in range(p):
                centers[owners[i], a] += z[i, a]
    return owners


@kernel(allocates=True)
def agglomerate(parts: Moments, prior: Prior, fewest: int) -> Ints:
    """Join cells by Ward's rule, and return each one's group (k,) where the evidence is highest."""
    k, count = len(parts.count), parts.count
    groups, chosen, partners = np.zeros(k, np.int64), np.zeros(k, np.int64), np.zeros(k, np.int64)
    costs, best, due, keep, gone = np.zeros(k), -math.inf, k, 0, 0
    for c in range(k):
        groups[c] = chosen[c] = c
    for left in range(k, fewest - 1, -1):
        if left <= due or left == fewest:
            due = int(0.85 * left)
            own = evidence(parts, Prior(typical_covariance(parts), prior.strength, prior.cost))
            if own > best:
                best = own
                for c in range(k):
                    chosen[c] = groups[c]
        if left == fewest:
            break
        first = -1
        for a in range(k):
            if count[a] and (a == keep or partners[a] == keep or partners[a] == gone):
                costs[a] = math.inf
                for b in range(k):
                    if b != a and count[b]:
                        cost = _gap(parts, a, b) / (1 / count[a] + 1 / count[b])
                        if cost < costs[a]:
                            costs[a], partners[a] = cost, b
            if count[a] and (first < 0 or costs[a] < costs[first]):
                first = a
        keep, gone = first, partners[first]
        _join(parts, keep, gone)
        for c in range(k):
            groups[c] = keep if groups[c] == gone else groups[c]
    return chosen
