"""What every refit method takes and gives."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from shoal_algorithms.arrays import Bools, Floats, Ints
from shoal_algorithms.batch.kernels.cores import Progress, during
from shoal_algorithms.batch.kernels.rows import distinct
from shoal_algorithms.batch.space import EUCLIDEAN, Space
from shoal_algorithms.errors import Refused
from shoal_algorithms.settings import Metric, Reading
from shoal_algorithms.validity.choice import USUAL_K, Choice, choose_by_silhouette
from shoal_algorithms.validity.k_means import threads_for
from shoal_algorithms.validity.partition import sample_rows
from shoal_algorithms.validity.silhouette import SILHOUETTE_ROWS

MAX_K = 1000
MIN_ROWS = 2
_OUTLIER = 5  # times as far from the origin as 99% of the rows are

Rows = tuple[tuple[Reading, ...], ...]
Details = dict[str, bool | int | float]


class Reduction(BaseModel):
    """How a window past the method's row limit was brought under it. Every row gets a label."""

    kind: Literal["summary", "sample"] = Field(
        description="`summary`: the method ran on the centres of small groups of rows. "
        "`sample`: it ran on rows drawn at random."
    )
    rows: int = Field(description="How many centres or rows it ran on.")
    row_limit: int


@dataclass(frozen=True)
class Data:
    """The window as a method sees it."""

    x: Floats
    """Shape (n, d): embedded, finite and complete."""
    space: Space
    rng: np.random.Generator
    progress: Progress
    raw: Floats
    """The same rows as they were read, with NaN for a missing reading."""
    exact: Floats | None = None
    """Where `x` is dithered to hide rounding, the same rows without that."""
    context: int | None = None
    """The samples that describe the present, where the stream was given that."""

    def seed(self) -> int:
        return int(self.rng.integers(2**31))

    def during(self, start: float, end: float) -> "Data":
        """The same, for a step that takes this part of the time."""
        return replace(self, progress=during(self.progress, start, end))

    def sample_rows(self, size: int) -> Ints:
        """A uniform sample, with a few outliers added, as they would upset a fit made without."""
        rows = sample_rows(len(self.x), size, self.rng)
        squares = np.einsum("ij,ij->i", self.x, self.x)
        outliers = np.flatnonzero(squares > _OUTLIER**2 * np.quantile(squares[rows], 0.99))
        outliers = np.setdiff1d(outliers[sample_rows(len(outliers), size // 300, self.rng)], rows)
        rows[sample_rows(len(rows), len(outliers), self.rng)] = outliers
        return np.sort(rows)

    def sample(self, size: int) -> Floats:
        return self.x if len(self.x) <= size else self.x[self.sample_rows(size)]

    def sampled(self, limit: int) -> tuple[Floats, Reduction | None]:
        """At most `limit` rows, and what to report if those are not all."""
        reduction = Reduction(kind="sample", rows=limit, row_limit=limit)
        return self.sample(limit), reduction if len(self.x) > limit else None

    def nearest_limit(self, limit: int) -> int:
        """Lower a row limit until finding every row's nearest among so many takes seconds."""
        n, d = self.x.shape
        if d <= 4:
            return limit
        effort = 1e11 if self.space.exponent == 2 else 1e10 if self.space.exponent == 1 else 1e9
        return min(limit, max(500, int(effort / (n * (d + 16)))))

    def given_points(self, rows: Rows) -> Floats:
        """Embed points that the user gave in raw units."""
        return self.space.embed(np.array(rows, np.float64))


@dataclass(frozen=True)
class Hierarchy:
    linkage: Floats
    """SciPy's linkage matrix over `points`."""
    points: Floats
    members: Ints | None = None
    """Each row's leaf, where the leaves are a summary."""
    condensed: Floats | None = None
    """The linkage to draw instead, in which outliers have already joined their neighbours."""


@dataclass(frozen=True)
class Gaussians:
    priors: Floats
    means: Floats
    covariances: Floats
    trace: list[float]


@dataclass
class Fit:
    labels: Ints
    """From 0, with -1 for noise; gaps are allowed."""
    choice: Choice | None = None
    reduction: Reduction | None = None
    details: Details = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    hierarchy: Hierarchy | None = None
    has_spanning_tree: bool = False
    by_stay: bool = False
    """Whether a row's label depends on its neighbours in time, so that equal rows may differ."""
    gaussians: Gaussians | None = None
    memberships: Callable[[Floats], Floats] | None = None
    """Points (m, d) to their share (m, k) in each label."""
    consensus: tuple[Floats, Ints] | None = None
    """The consensus matrix of some rows, and their labels."""
    uncertain: Bools | None = None


class Method(BaseModel):
    """A refit method is its options and `fit`. Heavy libraries are imported inside `fit`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
    metrics: ClassVar[frozenset[Metric]] = EUCLIDEAN
    finds_k: ClassVar[bool] = False

    method: str
    k: int | None = Field(
        None, ge=1, le=MAX_K, title="Clusters", description="Clusters; chosen if left out."
    )
    k_max: int = Field(
        100,
        ge=2,
        le=100,
        title="Most clusters to try",
        description="The most clusters to try when choosing.",
    )
    seed: int = Field(
        0, ge=0, lt=2**63, title="Random seed", description="The same seed gives the same result."
    )

    def fit(self, data: Data) -> Fit:
        raise NotImplementedError

    @property
    def given_k(self) -> int | None:
        """k, or the number of starting values that stands for it."""
        return self.k

    @property
    def chooses_k(self) -> bool:
        """Whether no option says how many clusters there are, or at what distance they part."""
        return self.finds_k or self.given_k is None

    @property
    def min_rows(self) -> int:
        return max(MIN_ROWS, 0 if self.finds_k else self.given_k or 0)

    def check_rows(self, rows: int) -> None:
        if rows < self.min_rows:
            raise Refused(
                f"this refit needs at least {self.min_rows} samples and the window has {rows}; "
                "push more or widen the window" + (", or lower k" if rows >= MIN_ROWS else "")
            )

    def check_metric(self, metric: Metric) -> None:
        if metric not in self.metrics:
            raise Refused(
                f"{self.method} cannot use the {metric} metric, only "
                f"{', '.join(sorted(self.metrics))}; average and complete take every metric"
            )

    def check_features(self, d: int) -> None:
        """Raise `Refused` if an option does not suit rows of d features."""

    def choose(self, data: Data, partition: Callable[[Ints, int], Ints]) -> Choice:
        """Choose k by silhouette; `partition(rows, k)` labels some of the rows."""
        rows = data.sample_rows(SILHOUETTE_ROWS)
        x = data.x[rows]

        def step(k: int) -> Ints:
            data.progress(k / (k + USUAL_K / 2))
            return partition(rows, k)

        k_max = at_most_distinct(x, self.k_max)
        with threads_for(len(x)):
            choice = choose_by_silhouette(x, data.space.distances(x), step, k_max, data.rng)
        errors = np.array(choice.curves["squared_error"]) * len(data.x) / len(x)
        choice.curves["squared_error"] = errors.tolist()
        return choice


def check_width(name: str, rows: Rows | None, d: int) -> None:
    if any(len(row) != d for row in rows or ()):
        raise Refused(f"each of {name} needs {d} values, one per feature")


def at_most_distinct(x: Floats, k: int) -> int:
    """k, or the number of different rows if that is fewer."""
    for rows in (x[: 4 * k], x):
        found = len(distinct_rows(rows)[0])
        if found >= k:
            return k
    return found


def distinct_rows(x: Floats) -> tuple[Floats, Ints, Ints]:
    """The different rows in order of appearance, which of them each row is, and their counts."""
    firsts, which = distinct(x)
    return x[firsts], which, np.bincount(which)
