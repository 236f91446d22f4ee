"""The likeliest label of a sample, among those of its cluster or else of the samples near it."""

import math
from typing import NamedTuple

import numpy as np

from shoal_algorithms.arrays import TINY, Floats, Ints, Singles
from shoal_algorithms.compiling import helper, kernel
from shoal_algorithms.critic import process
from shoal_algorithms.critic.examples import BY_SEQ, BY_VALUES, Examples, fingerprint
from shoal_algorithms.critic.metric import learn_metric
from shoal_algorithms.critic.process import Pairs, similarity
from shoal_algorithms.errors import Refused
from shoal_algorithms.online.learner import Learner
from shoal_algorithms.online.scaling import next_growth, robust_moments
from shoal_algorithms.online.table import Arrays, Records, own_rows, weights

REACH = 10.0  # deviations within clusters, in any feature, past which no label is lent
TIGHTEST = 0.01  # of the stream's spread, that a cluster's is taken to be at least
SPIKE = 6.0  # spreads past which a reading has no further say in the metric
FARTHEST = 1e6  # spreads, so that squares stay finite in single precision
TRIAL = 128  # the latest labels, on which the parameters are chosen
TRIALS_APART = 8  # they are chosen anew about once in this share of the labels

CENTER, INVERSE_SCALE, WEIGHT, RADIUS = range(4)  # rows of `Fit.scaling`
SEQ, CLUSTER, LABEL = range(3)  # rows of `Fit.facts`


class Fit(NamedTuple):
    """All that answering needs, for m labelled samples in the order of their seqs."""

    parameters: Floats  # (5,), of the process
    scaling: Floats  # (4, d)
    directions: Floats  # (r, d), in which samples of one label differ
    standard: Singles  # (m, d), the samples on the scale, without gaps
    facts: Ints  # (3, m)
    weights: Singles  # (labels, m), of each sample's similarity in each label's score


class Samples(NamedTuple):
    """Samples to be labelled."""

    x: Floats  # (n, d)
    seqs: Ints  # (n,)
    clusters: Ints  # (n,)


class Labeller:
    def __init__(self, n_features: int, metric: str) -> None:
        d, self.metric = n_features, metric
        self.arrays: Arrays = {
            "parameters": process.PRIOR,
            "scaling": np.zeros((4, d)),
            "directions": np.zeros((0, d)),
            "standard": np.zeros((0, d), np.float32),
            "facts": np.zeros((3, 0), np.int64),
            "weights": np.zeros((0, 0), np.float32),
        }
        self.labels: list[str] = []
        self.trial = 0  # a digest of the labels on which the parameters were chosen
        self._prepared: tuple[Fit, Singles, Singles] | None = None

    @property
    def fit(self) -> Fit:
        return self._prepare()[0]

    def learn(self, learner: Learner, examples: Examples) -> None:
        """Start afresh from these labelled samples."""
        order = np.lexsort((examples.records["key"], examples.records["seq"]))
        records, said = examples.records[order], [str(examples.labels[at]) for at in order]
        self.labels = list(dict.fromkeys(said))
        codes = np.array(list(map(self.labels.index, said)), np.int64)
        facts = np.array([records["seq"], records["cluster"], codes])
        with process.one_thread():
            self.arrays |= self._space(learner, examples.values[order], codes) | {"facts": facts}
            self.arrays["weights"] = np.ones((len(self.labels), len(codes)), np.float32)
            self._prepared = None
            if len(self.labels) <= 1:
                self.arrays["parameters"], self.trial = _prior(learner), 0
                return
            pairs = self.own_pairs()
            self._choose_parameters(learner, records, said, pairs)
            targets = 1.0 * (codes[:, None] == np.arange(len(self.labels)))
            solution = process.solve(self.arrays["parameters"], pairs, targets)
        self.arrays["weights"] = np.ascontiguousarray(solution.T, np.float32)
        self._prepared = None

    def _space(self, learner: Learner, x: Floats, codes: Ints) -> Arrays:
        """The learner's scale, reshaped by the labels, and such that a cluster's radius is 1."""
        table = learner.table
        center, spread = robust_moments(self._viewed(table.reservoir))
        inverse_scale = table.inverse_scale / np.median(table.inverse_scale * spread)
        mass = weights(table) / max(weights(table).sum(), TINY)
        within = np.sqrt(mass @ table.variance[own_rows(table)])
        within = within.clip(TIGHTEST * spread, spread) * inverse_scale
        standard = ((self._viewed(x) - center) * inverse_scale).clip(-FARTHEST, FARTHEST)
        _fill_by_label(standard, codes)
        weight, directions = np.ones(len(center)), np.zeros((0, len(center)))
        if len(codes):
            weight, directions = learn_metric(standard.clip(-SPIKE, SPIKE), codes)
        # The squared length that is left of a step along each feature.
        damping = directions**2 * (2 - np.sum(directions**2, axis=1, keepdims=True))
        radius = math.sqrt((within * weight) ** 2 @ (1 - damping.sum(axis=0)))
        scaling = np.array([center, inverse_scale, weight / radius, REACH * within])
        return {"scaling": scaling, "directions": directions, "standard": standard.astype("f4")}

    def _choose_parameters(
        self, learner: Learner, records: Records, said: list[str], pairs: Pairs
    ) -> None:
        """Anew only if the labels of the trial have changed, or the stream has grown much."""
        used, head = _trial_rows(records), learner.table.head[0]
        era = next_growth(int(head["seen"] + head["inherited"]))
        keys, labels = records["key"][used].tolist(), [said[at] for at in used]
        trial = fingerprint(keys, labels, era, learner.uses_context)
        if trial != self.trial:
            part = Pairs._make(each[np.ix_(used, used)] for each in pairs)
            chosen = process.choose_parameters(_prior(learner), part, self.fit.facts[LABEL, used])
            self.arrays["parameters"], self.trial = chosen, trial

    def answer(self, samples: Samples, lent: bool = False) -> tuple[Ints, Floats]:
        """Each sample's place in `labels` or -1, and the margin by which that label wins.

        With `lent`, it may be the label of a near sample in another cluster.
        """
        fit, points, terms = self._prepare()
        codes, margins = np.empty(len(samples.x), np.int64), np.empty(len(samples.x))
        viewed = samples._replace(x=self._viewed(samples.x))
        _answer(fit, points, terms, viewed, lent, codes, margins)
        return codes, margins

    def embed(self, x: Floats) -> Singles:
        """Samples (n, d) in the space where distance is Euclidean."""
        return _embed_all(self.fit, self._viewed(x))

    def pairs(self, points: Singles, samples: Samples) -> Pairs:
        """How samples, with their `embed`, stand to the labelled ones."""
        fit, own, _ = self._prepare()
        return pairs_of(points, samples, own.T, fit.facts[SEQ], fit.facts[CLUSTER])

    def own_pairs(self) -> Pairs:
        fit, points, _ = self._prepare()
        return self.pairs(points.T, Samples(np.empty(0), fit.facts[SEQ], fit.facts[CLUSTER]))

    def load(self, labels: list[str], trial: int) -> None:
        """Once `arrays` were filled."""
        self.labels, self.trial = list(map(str, labels)), int(trial)
        fit = Fit(**self.arrays)
        m, codes = len(fit.standard), fit.facts[-1]
        if not (
            (fit.facts.shape, fit.weights.shape) == ((3, m), (len(self.labels), m))
            and (len(fit.parameters), len(fit.scaling)) == (len(process.PRIOR), 4)
            and np.all((codes >= 0) & (codes < len(self.labels)))
        ):
            raise Refused("its labels are inconsistent")

    def _prepare(self) -> tuple[Fit, Singles, Singles]:
        """Built on first use, as most who load a model only list its clusters."""
        if self._prepared is None:
            fit = Fit(**self.arrays)
            self._prepared = fit, _rotate_all(fit), process.terms_of(fit.parameters)
        return self._prepared

    def _viewed(self, x: Floats) -> Floats:
        """Without what the metric ignores: a sample's length, and for correlation its mean."""
        if self.metric not in ("cosine", "correlation"):
            return x
        if self.metric == "correlation":
            x = x - (np.nansum(x, axis=1) / np.maximum((~np.isnan(x)).sum(axis=1), 1))[:, None]
        viewed: Floats = x / np.maximum(np.sqrt(np.nansum(x**2, axis=1)), TINY)[:, None]
        return viewed


def _prior(learner: Learner) -> Floats:
    return process.ORDERED_PRIOR if learner.uses_context else process.PRIOR


def _trial_rows(records: Records) -> Ints:
    """The latest labels, up to one that is picked by its key so that they seldom change.

    A count would do as well, but would remember critiques that have been replaced.
    """
    # The samples of a span or an outline would predict each other all too well.
    singles = np.flatnonzero(np.isin(records["source"], [BY_SEQ, BY_VALUES]))
    period = 1 << (len(singles) // (2 * TRIALS_APART)).bit_length()
    picked = np.flatnonzero(records["key"][singles] % period == 0)
    return singles[: picked.max(initial=len(singles) // 2) + 1][-TRIAL:]


def _fill_by_label(x: Floats, codes: Ints) -> None:
    """Put in each gap of x (m, d) the mean reading of the samples with that label."""
    for code in np.unique(codes[np.isnan(x).any(axis=1)]).tolist():
        own = x[codes == code]
        mean = np.nansum(own, axis=0) / np.maximum((~np.isnan(own)).sum(axis=0), 1)
        x[codes == code] = np.where(np.isnan(own), mean, own)


def _squared_distances(points: Singles, others: Singles) -> Singles:
    a, b = points.astype(np.float64), others.astype(np.float64)
    squares = np.sum(a**2, axis=1)[:, None] + np.sum(b**2, axis=1) - 2 * a @ b.T
    return np.asarray(np.maximum(squares, 0), np.float32)


def pairs_of(
    points: Singles, samples: Samples, others: Singles, seqs: Ints, clusters: Ints
) -> Pairs:
    return Pairs(
        _squared_distances(points, others),
        np.abs(samples.seqs[:, None] - seqs).astype(np.float32),
        samples.clusters[:, None] == clusters,
    )


@helper
def _standardise(fit: Fit, x: Floats, z: Singles) -> None:
    """A missing reading is taken from the labelled sample that is nearest in the others."""
    gaps = 0
    for j in range(len(x)):
        value = (x[j] - fit.scaling[CENTER, j]) * fit.scaling[INVERSE_SCALE, j]
        z[j] = 0.0 if math.isnan(value) else min(max(value, -FARTHEST), FARTHEST)
        gaps += math.isnan(value)
    if gaps and len(fit.standard):
        nearest = fit.standard[_nearest_with_gaps(fit, x, z)]
        for j in range(len(x)):
            z[j] = nearest[j] if math.isnan(x[j]) else z[j]


@helper
def _nearest_with_gaps(fit: Fit, x: Floats, z: Singles) -> int:
    nearest, least = 0, math.inf
    for at in range(len(fit.standard)):
        square = 0.0
        for j in range(len(x)):
            square += 0.0 if math.isnan(x[j]) else (z[j] - fit.standard[at, j]) ** 2
        if square < least:
            nearest, least = at, square
    return nearest


@helper(fastmath=True)
def _rotate(fit: Fit, z: Singles, point: Singles) -> None:
    weight = fit.scaling[WEIGHT]
    for j in range(len(z)):
        point[j] = z[j] * weight[j]
    for axis in range(len(fit.directions)):
        direction, along = fit.directions[axis], 0.0
        for j in range(len(z)):
            along += direction[j] * z[j] * weight[j]
        for j in range(len(z)):
            point[j] -= along * direction[j]


@kernel(allocates=True)
def _rotate_all(fit: Fit) -> Singles:
    points = np.empty_like(fit.standard)
    for i in range(len(points)):
        _rotate(fit, fit.standard[i], points[i])
    return np.ascontiguousarray(points.T)


@kernel(allocates=True)
def _embed_all(fit: Fit, x: Floats) -> Singles:
    points, z = np.empty(x.shape, np.float32), np.empty(x.shape[1], np.float32)
    for i in range(len(x)):
        _standardise(fit, x[i], z)
        _rotate(fit, z, points[i])
    return points


@helper
def _reaches(fit: Fit, label: int, z: Singles, cluster: int, lent: bool) -> bool:
    """Whether some sample with this label is in the cluster, or near enough to lend it."""
    for at in range(len(fit.standard) - 1, -1, -1):
        if fit.facts[LABEL, at] != label:
            continue
        if fit.facts[CLUSTER, at] == cluster or (lent and _is_near(fit, z, at)):
            return True
    return False


@helper
def _is_near(fit: Fit, z: Singles, at: int) -> bool:
    near = True
    for j in range(len(z)):
        near &= abs(z[j] - fit.standard[at, j]) <= fit.scaling[RADIUS, j]
    return near


@kernel(allocates=True, fastmath=True)
def _answer(
    fit: Fit,
    points: Singles,
    terms: Singles,
    samples: Samples,
    lent: bool,
    codes: Ints,
    margins: Floats,
) -> None:
    """Score each label by the posterior mean, and take the best of those that reach the sample."""
    d, m = points.shape
    z, point = np.empty(d, np.float32), np.empty(d, np.float32)
    alike, scores = np.empty(m, np.float32), np.empty(len(fit.weights))
    seqs, clusters = fit.facts[SEQ], fit.facts[CLUSTER]
    # Ages count from the latest label, since seqs themselves are too large for single precision.
    ago = (seqs[-1] - seqs).astype(np.float32)
    for i in range(len(codes)):
        _standardise(fit, samples.x[i], z)
        _rotate(fit, z, point)
        alike[:] = 0  # it holds the squared distances first
        for j in range(d):
            row, value = points[j], point[j]
            for at in range(m):
                alike[at] += (row[at] - value) ** 2
        late, cluster = np.float32(samples.seqs[i] - seqs[-1]), samples.clusters[i]
        for at in range(m):
            alike[at] = similarity(terms, alike[at], ago[at] + late, clusters[at] == cluster)
        for label in range(len(scores)):
            row, total = fit.weights[label], np.float32(0)
            for at in range(m):
                total += row[at] * alike[at]
            scores[label] = total
        codes[i], margins[i] = -1, 0.0
        for _ in range(len(scores)):
            best = int(scores.argmax())
            score, scores[best] = scores[best], -math.inf
            if _reaches(fit, best, z, cluster, lent):
                codes[i], margins[i] = best, score - max(scores.max(), 0.0)
                break
