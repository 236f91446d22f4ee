"""Run a method over a window and judge what it found."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from shoal_algorithms.arrays import Bools, Floats, Ints
from shoal_algorithms.batch.drawings import draw
from shoal_algorithms.batch.kernels.cores import Progress, unwatched
from shoal_algorithms.batch.kernels.rows import distinct
from shoal_algorithms.batch.kernels.warm_up import warm_up as warm_up_kernels
from shoal_algorithms.batch.method import Data, Fit, Method
from shoal_algorithms.batch.methods import METHODS
from shoal_algorithms.batch.report import (
    Report,
    Silhouettes,
    compare,
    critiques_held,
    describe_clusters,
)
from shoal_algorithms.batch.space import SPHERICAL, Space
from shoal_algorithms.errors import Refused
from shoal_algorithms.imputation import fill_missing
from shoal_algorithms.inputs import by_name
from shoal_algorithms.online.regimes.learner import Regimes
from shoal_algorithms.settings import MAX_MAGNITUDE
from shoal_algorithms.signal.readings import typical_row
from shoal_algorithms.signal.rounding import dither, rounding_steps
from shoal_algorithms.validity.agreement import Verdict, overlaps
from shoal_algorithms.validity.criteria import scatter_criteria
from shoal_algorithms.validity.hierarchy import Layout, cophenetic_correlation, lay_out
from shoal_algorithms.validity.k_means import threads_for
from shoal_algorithms.validity.partition import by_first_appearance, sample_by_cluster, sample_rows
from shoal_algorithms.validity.silhouette import SILHOUETTE_ROWS

if TYPE_CHECKING:
    from shoal_algorithms.model import Model

MAX_MEMBERSHIPS = 4_000_000
_COPHENETIC_LEAVES = 1000
_STARTING_VALUES = {"centers", "priors", "means", "covariances"}


@dataclass(frozen=True)
class Refit:
    report: Report
    labels: Ints
    """One per row: 0 to k-1 in order of appearance, or -1 for noise."""
    linkage: Floats | None
    """SciPy's linkage matrix, for the methods that build a tree."""
    leaves: Ints | None
    """Each row's leaf of `linkage`, where the window was summarised."""
    memberships: Floats | None
    """Shape (m, k), for the last m rows: all of them up to `MAX_MEMBERSHIPS` values."""
    uncertain: Bools | None


def refit(
    x: Floats,
    method: Method,
    model: "Model | None" = None,
    verdicts: Sequence[Verdict] = (),
    progress: Progress = unwatched,
) -> Refit:
    """Cluster raw rows (n, d), where NaN is a missing reading.

    With a `model`, its scaling and metric are used and its answers are compared with the result.
    Without one, distance is Euclidean in raw units.
    """
    x = np.ascontiguousarray(by_name(x, model.feature_names if model else None)[0], np.float64)
    method.check_rows(len(x))
    if x.ndim != 2 or not x.size or not _largest_magnitude(x) <= MAX_MAGNITUDE:
        raise Refused(f"a refit takes a 2-D array of readings within ±{MAX_MAGNITUDE:g}")
    method.check_features(x.shape[1])
    method.check_metric(model.settings.metric if model else "euclidean")
    rng = np.random.default_rng(method.seed)
    space = _space(x, model)
    raw, incomplete = fill_missing(x, space.scale, rng)
    context = model.learner.context if model and isinstance(model.learner, Regimes) else None
    data = Data(space.embed(raw), space, rng, progress, x, context=context)
    with warnings.catch_warnings(), threads_for(x.size):
        # Repeated rows leave k-means short of k, which the report says in its own words.
        warnings.filterwarnings("ignore", "Number of distinct clusters")
        fit = _fit(method, data.during(0.02, 0.9), raw)
    progress(0.9)
    fit.labels, renumbered = by_first_appearance(fit.labels)
    fit.notes += _notes(method, fit, len(renumbered), incomplete)
    live = model.predict(x).cluster if model else None
    with threads_for(SILHOUETTE_ROWS):
        report = _report(method, data, raw, fit, renumbered, live, verdicts)

    memberships = None
    if fit.memberships:
        latest = data.x[-(MAX_MEMBERSHIPS // report.k) :]
        memberships = fit.memberships(latest)[:, renumbered]
    tree = fit.hierarchy
    linkage, leaves = (tree.linkage, tree.members) if tree else (None, None)
    return Refit(report, fit.labels, linkage, leaves, memberships, fit.uncertain)


def warm_up() -> None:
    """Import and compile all that a refit can reach, so that no job waits for it."""
    warm_up_kernels()
    x = np.random.default_rng(0).normal(size=(40, 2))
    for name, method in METHODS.items():
        refit(x, method(method=name, k=None if name == "ward" else 2, k_max=2))


def _fit(method: Method, data: Data, raw: Floats) -> Fit:
    """A method that chooses k sees rounded readings dithered, so that it finds no steps."""
    if not method.chooses_k or not (steps := rounding_steps(raw)).any():
        return method.fit(data)
    dithered = data.space.embed(dither(raw, steps, data.rng))
    fit = method.fit(replace(data, x=dithered, exact=data.x))
    if fit.by_stay:
        return fit
    # Equal rows go together, where most of them went.
    which = distinct(raw).which
    votes = overlaps(which, fit.labels)
    fit.labels = votes.new[np.unique(votes.old, return_index=True)[1]][which]
    fit.notes.append(
        f"{np.count_nonzero(steps)} of {len(steps)} features are rounded. They were dithered, so "
        "that their steps do not pass for clusters."
    )
    return fit


def _options(method: Method) -> dict[str, object]:
    """The method's own options, less starting values, which can be large."""
    own = set(METHODS.get(method.method, type(method)).model_fields)
    return method.model_dump(mode="json", include=own - _STARTING_VALUES - {"method"})


def _largest_magnitude(x: Floats) -> float:
    return float(max(np.fmax.reduce(x, axis=None), -np.fmin.reduce(x, axis=None)))


def _space(x: Floats, model: "Model | None") -> Space:
    if model is None:
        return Space(typical_row(x), np.ones(x.shape[1]))
    metric = model.settings.metric
    # Centring keeps the digits that a huge offset would cost, but it would change angles.
    angular = metric in SPHERICAL or metric == "tanimoto"
    origin = np.zeros(x.shape[1]) if angular else typical_row(x)
    return Space(origin, model.scale, metric, model.settings.p or 3, model.whitening)


def _notes(method: Method, fit: Fit, k: int, incomplete: int) -> list[str]:
    notes = []
    if incomplete:
        notes.append(f"{incomplete:,} samples had missing readings, filled from similar samples.")
    if fit.reduction:
        notes.append(
            f"The window is past this method's limit of {fit.reduction.row_limit:,} rows, so it "
            f"ran on a {fit.reduction.kind} of {fit.reduction.rows:,}; every sample has a label."
        )
    if k == 0:
        notes.append("Every sample is noise, so this refit cannot be adopted.")
    if method.k and method.finds_k:
        notes.append("This method finds its own number of clusters, so k was not used.")
    elif method.given_k and k < method.given_k:
        notes.append(f"Only {k} of the {method.given_k} clusters asked for could be told apart.")
    if fit.choice and fit.choice.k == 1:
        notes.append("The window looks like one cluster.")
    elif fit.choice and 2 < fit.choice.k == fit.choice.ks[-1] and fit.choice.by != "gap":
        notes.append("The best k is the largest tried, so there may be more clusters; give k.")
    return notes


def _report(
    method: Method,
    data: Data,
    raw: Floats,
    fit: Fit,
    renumbered: Ints,
    live: Ints | None,
    verdicts: Sequence[Verdict],
) -> Report:
    labels, k = fit.labels, len(renumbered)
    rows = sample_by_cluster(labels, SILHOUETTE_ROWS, data.rng)
    drawn = labels[rows] + 1
    weights = np.bincount(labels + 1)[drawn] / np.bincount(drawn)[drawn]
    sample = rows, data.space.distances(data.x[rows]), weights
    scores = Silhouettes(labels, *sample)
    layout = lay_out(fit.hierarchy.linkage) if fit.hierarchy else None
    criteria = scatter_criteria(data.x, labels) if k else None
    if criteria and fit.choice and (errors := fit.choice.curves.get("squared_error")):
        errors[fit.choice.k - 1] = criteria.squared_error
    return Report(
        method=method.method,
        options=_options(method),
        rows=len(labels),
        k=k,
        noise=np.count_nonzero(labels < 0),
        clusters=describe_clusters(raw, labels, scores),
        criteria=criteria,
        silhouette=scores.mean,
        cophenetic_correlation=_cophenetic(data, fit, layout),
        choice=fit.choice,
        live=None if live is None else compare(data, labels, live, sample),
        critiques=critiques_held(verdicts, labels, live) if verdicts and live is not None else None,
        reduction=fit.reduction,
        details=fit.details,
        notes=fit.notes,
        drawings=draw(data, raw, fit, renumbered, layout),
    )


def _cophenetic(data: Data, fit: Fit, layout: Layout | None) -> float | None:
    if fit.hierarchy is None or layout is None:
        return None
    leaves = sample_rows(len(layout.place), _COPHENETIC_LEAVES, data.rng)
    distances = data.space.distances(fit.hierarchy.points[leaves])
    return cophenetic_correlation(fit.hierarchy.linkage, layout, leaves, distances)
