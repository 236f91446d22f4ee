"""Bounded extracts of a refit, ready to draw. Clusters are numbered as in the report."""

import numpy as np
from pydantic import BaseModel, Field

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.batch.kernels.spanning_tree import spanning_tree
from shoal_algorithms.batch.method import Data, Fit, Gaussians, Hierarchy
from shoal_algorithms.projections.cloud import Cloud
from shoal_algorithms.validity.hierarchy import Layout, lay_out
from shoal_algorithms.validity.partition import sample_by_cluster

_POINTS = 600
_LEAVES = 60
_HEAT_ROWS = 120
_HEAT_FEATURES = 48
_COVARIANCE_VALUES = 100_000


class Points(BaseModel):
    """A sample of the window on its first two principal axes, with spikes clipped."""

    x: list[float]
    y: list[float]
    cluster: list[int] = Field(description="-1 is noise.")
    edges: list[tuple[int, int]] | None = Field(
        None, description="`mst` and `single`: the spanning tree of these points, by index."
    )


class Dendrogram(BaseModel):
    """The top of the tree. Nodes 0 to m-1 are its leaves, left to right; m+i is merge i.

    In a spanning tree, pieces under `min_size` are folded into the branch that they hang from.
    """

    sizes: list[int] = Field(description="The samples under each leaf.")
    cluster: list[int] = Field(description="The cluster of most samples under each leaf.")
    merges: list[tuple[int, int, float]] = Field(description="Left node, right node and height.")
    cut: float | None = Field(
        description="The height that crosses one branch for each cluster; null if there is none."
    )


class Component(BaseModel):
    cluster: int | None = Field(description="Null if it is the likeliest for no sample.")
    prior: float
    mean: list[float] = Field(description="In raw units.")
    covariance: list[list[float]] | None = Field(description="In raw units; null when very large.")
    plane_mean: list[float] = Field(description="On the axes of `points`.")
    plane_covariance: list[list[float]]


class Heatmap(BaseModel):
    """Rows of a sample, grouped by cluster."""

    cluster: list[int]
    values: list[list[float]]
    features: list[int] | None = Field(None, description="Which feature each column is.")


class Drawings(BaseModel):
    points: Points
    heatmap: Heatmap = Field(description="Readings, in standard deviations from their mean.")
    dendrogram: Dendrogram | None = None
    components: list[Component] | None = Field(None, description="`em`: the mixture.")
    log_likelihoods: list[float] | None = Field(None, description="`em`: by iteration, from 0.")
    consensus: Heatmap | None = Field(None, description="`consensus`: the square matrix.")


def draw(data: Data, raw: Floats, fit: Fit, renumbered: Ints, layout: Layout | None) -> Drawings:
    """`fit.labels` are final; `renumbered` holds the method's own label for each."""
    rows = sample_by_cluster(fit.labels, _POINTS, data.rng)
    x, labels = data.x[rows], fit.labels[rows]
    cloud = Cloud(x, np.ones(x.shape[1]))
    across, up = cloud.principal @ cloud.z.T
    edges = spanning_tree(x).ends.tolist() if fit.has_spanning_tree else None
    drawings = Drawings(
        points=Points(x=across.tolist(), y=up.tolist(), cluster=labels.tolist(), edges=edges),
        heatmap=_heatmap(raw[rows], labels, across),
    )
    final = {old: new for new, old in enumerate(renumbered.tolist())}
    if fit.hierarchy and layout:
        drawings.dendrogram = _dendrogram(fit.hierarchy, layout, fit.labels)
    if fit.gaussians:
        drawings.components = _components(fit.gaussians, data, cloud, final)
        drawings.log_likelihoods = fit.gaussians.trace
    if fit.consensus:
        matrix, own = fit.consensus
        labels = np.array([final.get(label, -1) for label in own.tolist()])
        shown = _grouped(labels, -matrix.sum(axis=1))
        values = matrix[np.ix_(shown, shown)].round(2).tolist()
        drawings.consensus = Heatmap(cluster=labels[shown].tolist(), values=values)
    return drawings


def _grouped(labels: Ints, within: Floats) -> Ints:
    """Evenly spaced rows of the order by cluster, then by `within`."""
    order = np.lexsort((within, labels))
    spaced = np.linspace(0, len(order) - 1, min(len(order), _HEAT_ROWS)).round()
    rows: Ints = order[spaced.astype(np.int64)]
    return rows


def _heatmap(raw: Floats, labels: Ints, across: Floats) -> Heatmap:
    spread = raw.std(axis=0)
    shown = _grouped(labels, across)
    scores = (raw[shown] - raw.mean(axis=0)) / np.where(spread > 0, spread, 1)
    # Neighbouring rows share a cluster, so the features that part clusters change least.
    roughness = np.where(spread > 0, (np.diff(scores, axis=0) ** 2).sum(axis=0), np.inf)
    features = np.sort(np.argsort(roughness, kind="stable")[:_HEAT_FEATURES])
    values = scores[:, features].round(2).tolist()
    return Heatmap(cluster=labels[shown].tolist(), values=values, features=features.tolist())


def _dendrogram(hierarchy: Hierarchy, layout: Layout, labels: Ints) -> Dendrogram:
    linkage, n = hierarchy.linkage, len(layout.place)
    k = int(labels.max()) + 1
    m = min(n, max(_LEAVES, min(k, 200)))
    if hierarchy.condensed is not None:
        linkage, layout = hierarchy.condensed, lay_out(hierarchy.condensed)
        m = min(m, max(2, int(np.count_nonzero(linkage[:, 2])) + 1))
    breaks = np.flatnonzero(layout.joins >= n - m)  # where the top m-1 merges part the leaves
    places = layout.place if hierarchy.members is None else layout.place[hierarchy.members]
    leaf = np.searchsorted(breaks, places)
    votes = np.bincount(leaf * (k + 1) + labels + 1, minlength=m * (k + 1)).reshape(m, k + 1)
    sizes = votes.sum(axis=1)
    votes[:, 0] = 0  # a leaf is noise only if it holds nothing else
    cluster = votes.argmax(axis=1) - 1

    node = list(range(m))  # the highest node so far over each leaf
    merges: list[tuple[int, int, float]] = []
    for at in np.argsort(layout.joins[breaks]).tolist():
        left, right = node[at], node[at + 1]
        node = [m + len(merges) if top in (left, right) else top for top in node]
        merges.append((left, right, float(linkage[layout.joins[breaks[at]], 2])))
    cut = _cut_height(np.array([height for *_, height in merges]), layout.joins[breaks], cluster, k)
    return Dendrogram(sizes=sizes.tolist(), cluster=cluster.tolist(), merges=merges, cut=cut)


def _cut_height(heights: Floats, joins: Ints, cluster: Ints, k: int) -> float | None:
    """Midway under the last k - 1 merges, if undoing just those leaves one cluster to a branch."""
    below = len(heights) - (k - 1)
    if k < 2 or below < 0:
        return None
    starts = np.sort(np.argsort(joins)[below:]) + 1
    low, high = heights[:below].max(initial=0), heights[below:].min()
    leading = {np.bincount(branch + 1).argmax() for branch in np.split(cluster, starts)}
    return float(low + high) / 2 if low < high and len(leading) == k else None


def _components(
    found: Gaussians, data: Data, cloud: Cloud, final: dict[int, int]
) -> list[Component]:
    to_raw, axes = data.space.to_raw, cloud.principal.T
    small = found.covariances.size <= _COVARIANCE_VALUES
    return [
        Component(
            cluster=final.get(i),
            prior=found.priors[i],
            mean=(data.space.origin + mean @ to_raw).tolist(),
            covariance=(to_raw.T @ covariance @ to_raw).tolist() if small else None,
            plane_mean=((mean - cloud.origin) @ axes).tolist(),
            plane_covariance=(axes.T @ covariance @ axes).tolist(),
        )
        for i, (mean, covariance) in enumerate(zip(found.means, found.covariances, strict=True))
    ]
