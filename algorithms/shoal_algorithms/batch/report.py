"""What a refit says about its clusters, and about the live model on the same rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.batch.drawings import Drawings
from shoal_algorithms.batch.method import Data, Reduction
from shoal_algorithms.validity.agreement import Verdict, adjusted_rand, overlaps, verdicts_held
from shoal_algorithms.validity.choice import Choice
from shoal_algorithms.validity.criteria import Criteria, squared_error
from shoal_algorithms.validity.partition import NOISE, by_first_appearance, means_of, sizes_of
from shoal_algorithms.validity.silhouette import silhouettes

MAX_LISTED = 200
_MAX_OVERLAPS = 400
_PROFILE = 21


class FoundCluster(BaseModel):
    id: int = Field(description="The refit's own number for it, as in the labels.")
    size: int
    center: list[float] = Field(description="The mean, in raw units.")
    spread: list[float] = Field(description="The standard deviation, in raw units.")
    silhouette: float | None
    silhouettes: list[float] = Field(description="Evenly spaced quantiles, falling.")


class Overlap(BaseModel):
    live: int = Field(description="A cluster id of the live model; -1 for no answer.")
    refit: int = Field(description="A cluster of the refit; -1 for noise.")
    count: int


class Live(BaseModel):
    """The live model, as it was when the refit began, on the same rows."""

    k: int
    rows: int | None = Field(
        None, description="Those behind both silhouettes and squared errors: all but the noise."
    )
    adjusted_rand: float = Field(description="Agreement with the refit: 1 is full, 0 is chance.")
    silhouette: float | None
    squared_error: float | None
    overlaps: list[Overlap] = Field(description=f"The largest {_MAX_OVERLAPS}.")


class CritiquesHeld(BaseModel):
    """How many of the window's critiques each partition honours."""

    total: int
    refit: int
    live: int


class Report(BaseModel):
    method: str
    options: dict[str, Any] = Field({}, description="As it ran, with defaults; no starting values.")
    rows: int
    k: int = Field(description="The clusters found, which can be fewer than were asked for.")
    noise: int = Field(description="Rows in no cluster.")
    clusters: list[FoundCluster] = Field(description=f"The largest {MAX_LISTED}, by id.")
    criteria: Criteria | None
    silhouette: float | None = Field(description="From -1 to 1, on a sample, without noise.")
    cophenetic_correlation: float | None = Field(description="For trees, on a sample.")
    choice: Choice | None = Field(description="Present when k was chosen.")
    live: Live | None
    critiques: CritiquesHeld | None
    reduction: Reduction | None = Field(description="Present past the method's row limit.")
    details: dict[str, bool | int | float] = Field(description="The method's own figures.")
    notes: list[str]
    drawings: Drawings


class Silhouettes:
    """The silhouettes of a partition on some `rows`, whose `distances` are known."""

    def __init__(self, labels: Ints, rows: Ints, distances: Floats, weights: Floats) -> None:
        self._labels = labels[rows]
        self._scores = silhouettes(distances, self._labels)
        self.mean: float | None = None
        if self._scores is not None:
            clustered = self._labels != NOISE
            self.mean = float(np.average(self._scores, weights=weights * clustered))

    def of(self, cluster: int) -> Floats:
        return np.empty(0) if self._scores is None else self._scores[self._labels == cluster]


def describe_clusters(raw: Floats, labels: Ints, scores: Silhouettes) -> list[FoundCluster]:
    sizes = sizes_of(labels)
    if not len(sizes):
        return []
    centers = means_of(raw, labels)
    residuals = centers.take(labels, axis=0)
    np.subtract(raw, residuals, out=residuals)
    # The corrected two-pass algorithm, as the sums of large readings lose digits.
    correction = means_of(residuals, labels)
    spreads = np.sqrt(
        (means_of(np.square(residuals, out=residuals), labels) - correction**2).clip(0)
    )
    clusters = []
    for i in np.sort(np.argsort(-sizes, kind="stable")[:MAX_LISTED]).tolist():
        own = scores.of(i)
        profile = np.quantile(own, np.linspace(1, 0, _PROFILE)) if len(own) else own
        clusters.append(
            FoundCluster(
                id=i,
                size=sizes[i],
                center=(centers[i] + correction[i]).tolist(),
                spread=spreads[i].tolist(),
                silhouette=own.mean() if len(own) else None,
                silhouettes=profile.round(3).tolist(),
            )
        )
    return clusters


def compare(data: Data, labels: Ints, live: Ints, sample: tuple[Ints, Floats, Floats]) -> Live:
    """The refit's scores leave out its noise, so the live model's leave out the same rows."""
    table, compared = overlaps(live, labels), np.where(labels == NOISE, NOISE, live)
    compact, ids = by_first_appearance(compared)
    cells = np.column_stack(table)[:_MAX_OVERLAPS].tolist()
    return Live(
        k=len(np.unique(live[live != NOISE])),
        rows=np.count_nonzero(compared != NOISE),
        adjusted_rand=adjusted_rand(table),
        silhouette=Silhouettes(compared, *sample).mean,
        squared_error=squared_error(data.x, compact) if len(ids) else None,
        overlaps=[Overlap(live=old, refit=new, count=count) for old, new, count in cells],
    )


def critiques_held(verdicts: Sequence[Verdict], labels: Ints, live: Ints) -> CritiquesHeld:
    return CritiquesHeld(
        total=len(verdicts),
        refit=verdicts_held(verdicts, labels, live),
        live=verdicts_held(verdicts, live, live),
    )
