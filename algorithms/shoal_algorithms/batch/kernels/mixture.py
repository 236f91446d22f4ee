"""A Gaussian mixture by expectation-maximisation (Dempster, Laird and Rubin, 1977)."""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.batch.kernels.centres import starting_centres
from shoal_algorithms.batch.kernels.cores import Progress, during, in_parts, unwatched
from shoal_algorithms.batch.kernels.gaussians import Densities, Moments
from shoal_algorithms.batch.kernels.neighbours import nearest_centres
from shoal_algorithms.batch.kernels.rows import checked
from shoal_algorithms.errors import Refused

Covariance = Literal["full", "diagonal", "tied", "spherical"]
Parameter = Literal["priors", "means", "covariances"]

MAX_COVARIANCE_VALUES = 2**25
_LARGEST = 1e100
_EMPTY = 1e-8  # a component with less responsibility than this explains nothing
_ROUNDING = 1e-11  # this share of a variance, added to it, outweighs the rounding in its matrix
_START = 0.1  # the share of a run's time that goes on its start


@dataclass(frozen=True)
class Mixture:
    priors: Floats
    means: Floats
    covariances: Floats
    """The covariances (k, d, d), or only their diagonals (k, d) where the rest is zero."""
    trace: list[float]
    """The log-likelihood of all rows at the start and after each iteration."""
    converged: bool
    bic: float
    """Lower is better. Known parameters cost nothing, and collapsed components gain nothing."""

    @property
    def log_likelihood(self) -> float:
        return self.trace[-1]

    @property
    def matrices(self) -> Floats:
        """The covariances as (k, d, d), whatever the kind."""
        if self.covariances.ndim == 3:
            return self.covariances
        return self.covariances[:, None] * np.eye(self.means.shape[1])

    def memberships(self, x: Floats) -> Floats:
        """Shape (n, k): the probability that each row came from each component."""
        return np.concatenate(self._of_shares(x, lambda shares: shares))

    def labels(self, x: Floats) -> Ints:
        """The likeliest component for each row."""
        return np.concatenate(self._of_shares(x, lambda shares: shares.argmax(axis=1)), dtype=int)

    def _of_shares(self, x: Floats, keep: Callable[[Floats], Floats | Ints]) -> list[Floats | Ints]:
        x = checked(x)[0]
        k, d = self.means.shape
        if x.shape[1] != d:
            raise Refused(f"the mixture has {d} features and these rows have {x.shape[1]}")
        densities = Densities.of(self.priors, self.means, self.covariances)

        def work(part: slice) -> list[Floats | Ints]:
            blocks = (x[block] for block in _blocks(part, k, d))
            return [keep(densities.responsibilities(rows)[0].T[: len(rows)]) for rows in blocks]

        return [kept for part in in_parts(work, len(x), 8192, unwatched) for kept in part]


def row_limit(d: int, k: int) -> int:
    """The most rows for which 100 iterations with full covariances take about half a minute."""
    return max(10 * k, 2000, int(1.5e10 / (k * (d * d + 16 * d + 400))) // 1000 * 1000)


def fit_mixture(
    x: Floats,
    k: int,
    *,
    covariance: Covariance = "full",
    priors: Floats | None = None,
    means: Floats | None = None,
    covariances: Floats | None = None,
    known: Collection[Parameter] = (),
    max_iter: int = 100,
    tol: float = 1e-4,
    restarts: int = 1,
    ridge: float = 1e-6,
    seed: int = 0,
    progress: Progress = unwatched,
) -> Mixture:
    """Fit k components to x (n, d), until log-likelihood per row changes by less than `tol`.

    `priors` (k,), `means` (k, d) and `covariances` (k, d, d) are where to start, and stay as given
    if named in `known`. Without `means`, the likeliest of `restarts` k-means++ starts wins.
    Against collapse, each variance gains `ridge` times its feature's typical variance.
    """
    x, largest = checked(x)
    d = x.shape[1]
    if largest > _LARGEST:
        raise Refused(f"the variance of readings past ±{_LARGEST:g} would overflow; rescale them")
    if k < 1 or restarts < 1:
        raise Refused("k and restarts must be at least 1")
    if covariance in ("full", "tied") and k * d * d > MAX_COVARIANCE_VALUES:
        raise Refused(
            f"{k} covariance matrices of {d} features are too large; lower k to "
            f"{MAX_COVARIANCE_VALUES // d**2} or use diagonal covariances"
        )
    priors = _given("priors", priors, (k,), known)
    means = _given("means", means, (k, d), known)
    covariances = _given("covariances", covariances, (k, d, d), known)
    if priors is not None and not (np.all(priors > 0) and math.isclose(priors.sum(), 1)):
        raise Refused("priors must be positive and add up to 1")
    if covariances is not None:
        _check_covariances(covariances)

    ridge = max(ridge, _ROUNDING)
    em = _Em(x, covariance, known, ridge, np.maximum(ridge * _typical_variances(x), 1e-300))
    rng = np.random.default_rng(seed)
    runs = restarts if means is None else 1

    def run(number: int) -> Mixture:
        watch = during(progress, number / runs, (number + 1) / runs)
        centres = starting_centres(x, k, rng, during(watch, 0, _START)) if means is None else means
        start = em.start(priors, centres, covariances, during(watch, _START, _START))
        return em.iterate(*start, max_iter, tol, during(watch, _START, 1))

    return max(map(run, range(runs)), key=lambda mixture: mixture.log_likelihood)


def _given(
    name: Parameter, value: Floats | None, shape: tuple[int, ...], known: Collection[Parameter]
) -> Floats | None:
    if value is None:
        if name in known:
            raise Refused(f"{name} cannot be known unless given; add {name}")
        return None
    value = np.array(value, np.float64, order="C")
    if value.shape != shape or not np.isfinite(value).all():
        raise Refused(f"{name} must be finite and of shape {shape}")
    return value


def _check_covariances(covariances: Floats) -> None:
    for number, matrix in enumerate(covariances):
        try:
            factor = np.linalg.cholesky(matrix)
        except np.linalg.LinAlgError:
            raise Refused(f"covariance {number} must be positive definite") from None
        sizes = np.linalg.norm(factor, axis=1)
        if np.any(abs(matrix - matrix.T) > 1e-6 * np.outer(sizes, sizes)):
            raise Refused(f"covariance {number} must be symmetric")


def _typical_variances(x: Floats) -> Floats:
    """Per feature, a variance that neither outliers nor the gaps between clusters inflate."""
    ranked = np.sort(x[:: 1 + len(x) // 2048].T)
    lag = 1 + ranked.shape[1] // 20
    variances = np.zeros(x.shape[1])
    for f, values in enumerate(ranked):
        spans = values[lag:] - values[:-lag]
        spans = np.sort(spans[spans > 0])
        # A twentieth of a normal sample typically spans a sixth of its deviation.
        typical = (6 * spans[len(spans) // 2]) ** 2 if len(spans) else np.inf
        variances[f] = min(typical, (values if len(spans) else x[:, f] - values[0]).var())
    varying = variances[variances > 0]
    return np.where(variances > 0, variances, varying.min() if len(varying) else 1.0)


def _blocks(part: slice, k: int, d: int) -> Iterator[slice]:
    """Runs of rows that fit in the processor's cache with their shares."""
    size = 64 * max(4, 1024 // (k + d))
    return (slice(at, min(at + size, part.stop)) for at in range(part.start, part.stop, size))


@dataclass(frozen=True)
class _Em:
    x: Floats
    covariance: Covariance
    known: Collection[Parameter]
    ridge: float
    floor: Floats

    def start(
        self, priors: Floats | None, means: Floats, covariances: Floats | None, progress: Progress
    ) -> tuple[Floats, Floats, Floats]:
        """Fill in what was not given from the rows nearest to each mean."""
        if priors is None or covariances is None:
            labels, every = nearest_centres(self.x, means, progress)[0], np.arange(len(means))
            moments = self._sum(
                lambda rows: 1.0 * (labels[rows] == every[:, None]), means, progress
            )
            if priors is None:
                priors = np.maximum(moments.counts, 1) / np.maximum(moments.counts, 1).sum()
            if covariances is None:
                covariances = self._covariances(moments, about_means=False)
        return priors, means, covariances

    def iterate(
        self,
        priors: Floats,
        means: Floats,
        covariances: Floats,
        max_iter: int,
        tol: float,
        progress: Progress,
    ) -> Mixture:
        n = len(self.x)
        trace: list[float] = []
        likelihoods, may_reseed = np.empty(n), np.full(len(means), "means" not in self.known)
        while True:
            step = during(progress, len(trace) / (max_iter + 1), (len(trace) + 1) / (max_iter + 1))
            moments = self._expect(Densities.of(priors, means, covariances), likelihoods, step)
            trace.append(float(likelihoods.sum()))
            converged = len(trace) > 1 and abs(trace[-1] - trace[-2]) < tol * n
            if converged or len(trace) > max_iter:
                log_likelihood = trace[-1] - self._gain_from_collapse(moments.counts)
                bic = self._free_parameters(len(means)) * math.log(n) - 2 * log_likelihood
                return Mixture(priors, means, covariances, trace, converged, bic)
            counts = np.maximum(moments.counts, _EMPTY)
            if "covariances" not in self.known:
                covariances = self._covariances(moments, about_means="means" not in self.known)
            if "means" not in self.known:
                means = moments.anchors + moments.shifts()
            # A component that explains nothing starts again, once, at the row explained worst.
            empty = np.flatnonzero(may_reseed & (counts == _EMPTY))[:n]
            if len(empty):
                means[empty] = self.x[np.argsort(likelihoods)[: len(empty)]]
                counts[empty], may_reseed[empty] = 1, False
            if "priors" not in self.known:
                priors = counts / counts.sum()

    def _expect(self, densities: Densities, likelihoods: Floats, progress: Progress) -> Moments:
        def shares_of(rows: slice) -> Floats:
            shares, likelihoods[rows] = densities.responsibilities(self.x[rows])
            return shares

        moments = self._sum(shares_of, densities.means, progress)
        # A variance summed about a far anchor is lost in rounding, so sum again about the mean.
        while "means" not in self.known:
            shifts = moments.shifts()
            squares = moments.mean_squares()
            anchors = moments.anchors + shifts
            far = shifts**2 > 1e3 * (squares - shifts**2 + self.floor)
            if not np.any(far & (abs(shifts) > 4 * np.spacing(abs(anchors)))):
                break
            moments = self._sum(shares_of, anchors, during(progress, 1, 1))
        return moments

    def _sum(
        self, shares_of: Callable[[slice], Floats], anchors: Floats, progress: Progress
    ) -> Moments:
        (n, d), k = self.x.shape, len(anchors)
        diagonal = self.covariance in ("diagonal", "spherical") or "covariances" in self.known
        values = k * d * (1 if diagonal else d)

        def work(part: slice) -> Moments:
            moments = Moments(anchors, diagonal)
            for block in _blocks(part, k, d):
                moments.add_rows(self.x[block], shares_of(block))
            return moments

        # A part must be worth a thread, and all parts' sums must fit in little memory.
        least = max(1024, 2**23 // (values + 200 * k), -(-n // max(2, 2**20 // values)))
        total, *others = in_parts(work, n, least, progress)
        for other in others:
            total.add(other)
        return total

    def _covariances(self, moments: Moments, about_means: bool) -> Floats:
        covariances = moments.covariances(about_means)
        borrows = (moments.counts <= _EMPTY) | (self.covariance == "tied")
        if borrows.any():
            covariances[borrows] = np.average(covariances, axis=0, weights=moments.counts)
        variances = (
            covariances if covariances.ndim == 2 else np.einsum("kii->ki", covariances)
        )  # a view
        variances[:] = np.maximum(variances, 0) * (1 + _ROUNDING) + self.floor
        if self.covariance == "spherical":
            variances[:] = variances.mean(axis=1, keepdims=True)
        return covariances

    def _gain_from_collapse(self, counts: Floats) -> float:
        """The log-likelihood owed to directions in which a component has too few rows to vary."""
        if self.covariance == "tied" or "covariances" in self.known:
            return 0.0
        d, rows = self.x.shape[1], counts.round()
        flat = np.maximum(d + 1 - rows, 0) if self.covariance == "full" else d * (rows == 1)
        return float((rows * flat).sum()) * -math.log(min(self.ridge, 1)) / 2

    def _free_parameters(self, k: int) -> int:
        d = self.x.shape[1]
        matrix = d * (d + 1) // 2
        shapes = {"full": k * matrix, "tied": matrix, "diagonal": k * d, "spherical": k}
        free = {"priors": k - 1, "means": k * d, "covariances": shapes[self.covariance]}
        return sum(count for name, count in free.items() if name not in self.known)
