import numpy as np
import pytest
from scipy.spatial.distance import cdist

from shoal_algorithms import Model
from shoal_algorithms.errors import BadSample
from tests.algorithms.online.made_up import TEXTBOOK, textbook_model


def by_scipy(metric, p, model, x, centers):
    x, centers = x / model.scale, centers / model.scale
    if metric == "tanimoto":
        dots = x @ centers.T
        return 1 - dots / ((x**2).sum(axis=1)[:, None] + (centers**2).sum(axis=1) - dots)
    if metric == "mahalanobis":
        return cdist(x @ model.whitening, centers @ model.whitening)
    return cdist(x, centers, metric.replace("manhattan", "cityblock"), **({"p": p} if p else {}))


@pytest.mark.parametrize("d", [3, 16, 41])
@pytest.mark.parametrize(
    ("metric", "p"),
    [
        *((name, None) for name in ("euclidean", "manhattan", "mahalanobis")),
        *((name, None) for name in ("cosine", "correlation", "tanimoto")),
        *(("minkowski", p) for p in (1.5, 3, 8)),
    ],
)
def test_the_search_finds_what_measuring_every_prototype_does(metric, p, d):
    rng = np.random.default_rng(d)
    x = rng.normal(size=(500, d)) * rng.uniform(1, 9, d) + 3
    model = Model(algorithm="kmeans", k=37, metric=metric, p=p)
    model.partial_fit(x[:300])
    centers, ids, _ = model.prototypes()
    expected, answers = by_scipy(metric, p, model, x[300:], centers), model.predict(x[300:])
    assert answers.distance == pytest.approx(expected.min(axis=1), rel=1e-6, abs=1e-12)
    assert (answers.cluster == ids[expected.argmin(axis=1)]).all()


def test_the_search_tells_apart_what_32_bits_cannot():
    points = np.array([[0], *([1e12 + 3 * i] for i in range(40)), [-1e30]])
    model = textbook_model()
    model.partial_fit(points)
    assert model.predict(points + 0.4).cluster.tolist() == list(range(42))


def test_distance_is_in_raw_units_without_scaling_and_makes_up_for_gaps():
    model = textbook_model()
    model.partial_fit([[0, 0]])
    assert model.predict([[3, 4], [3, np.nan]]).distance == pytest.approx([5, 18**0.5])


def test_a_given_scale_divides_each_feature():
    model = textbook_model(scaling=(10, 100))
    model.partial_fit([[0, 0]])
    assert model.predict([[30, 400]]).distance == pytest.approx([5])


def test_the_textbook_tanimoto_similarity():
    example, model = TEXTBOOK["tanimoto"], textbook_model(metric="tanimoto")
    model.partial_fit([example["u"]])
    assert round(1 - model.predict([example["v"]]).distance[0], 2) == example["similarity"]


def test_mahalanobis_distance_is_short_along_a_correlation():
    x = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.98], [0.98, 1]], 500)
    model = Model(algorithm="kmeans", k=1, metric="mahalanobis")
    model.partial_fit(x)
    assert model.predict([[2, 2], [1, -1]]).distance == pytest.approx([2, 10], rel=0.25)


@pytest.mark.parametrize(("metric", "flat"), [("cosine", [0, 0]), ("correlation", [4, 4])])
def test_a_sample_without_a_direction_is_refused(metric, flat):
    with pytest.raises(BadSample, match="row 1"):
        textbook_model(metric=metric).partial_fit([[1, 2], flat])
