"""What critiques do to a model, whatever its learner."""

import numpy as np
import pytest
from sklearn.datasets import make_circles

from shoal_algorithms.errors import Refused
from shoal_algorithms.model import Critique, Model, Span
from shoal_algorithms.online.learners import LEARNERS
from tests.algorithms.online.made_up import model_for

CENTERS = np.array([[0.0, 0.0], [30.0, 0.0], [0.0, 30.0]])

every_learner = pytest.mark.parametrize("algorithm", LEARNERS)


def blobs(n, seed=0):
    """Sample i is of blob i % 3."""
    return CENTERS[np.arange(n) % 3] + np.random.default_rng(seed).normal(size=(n, 2))


def two_groups(noise=0.0, **settings):
    """Twenty samples at 0 and twenty at 0.8, in one cluster."""
    x = np.repeat([[0.0], [0.8]], 20, axis=0) + np.random.default_rng(0).normal(0, noise, (40, 1))
    model = Model(algorithm="leader_follower", threshold=1, scaling="none", **settings)
    assert set(model.partial_fit(x).cluster) == {0}
    return model, x


def labels_for(x, seqs, names):
    return [Critique(x[seq], label=str(names[seq]), seq=seq) for seq in seqs]


def taught(algorithm):
    model, x = Model(algorithm=algorithm), blobs(600)
    model.partial_fit(x)
    model.critique(labels_for(x, range(570, 600), np.array(list("abc") * 200)))
    return model


def label_error(model, x, truth, share=0.02, mistaken=0.0):
    """Over the second half of the stream."""
    rng, answers = np.random.default_rng(1), []
    said = np.where(rng.random(len(x)) < mistaken, (truth + 1) % (truth.max() + 1), truth)
    for start in range(0, len(x), 50):
        answers += model.partial_fit(x[start : start + 50]).label
        model.critique(labels_for(x, start + np.flatnonzero(rng.random(50) < share), said))
    return np.mean((np.array(answers) != truth.astype(str))[len(x) // 2 :])


@pytest.mark.parametrize(("noise", "verdicts"), [(0, 20), (0, 1), (0.02, 20), (0.02, 1)])
def test_a_group_marked_wrong_gets_one_id_of_its_own(noise, verdicts):
    model, x = two_groups(noise)
    model.critique([Critique(x[seq], "wrong", seq=seq) for seq in range(20, 20 + verdicts)])
    for _ in range(30):
        assert model.partial_fit(x).cluster.tolist() == [0] * 20 + [1] * 20
    left = 0.8 * (20 - verdicts) / (640 - verdicts)  # by the samples that nobody judged
    assert [each.center[0] for each in model.clusters()] == pytest.approx([left, 0.8], abs=0.02)


@pytest.mark.parametrize("label", [None, "fault"])
def test_wrong_at_the_edge_of_a_blob_takes_only_the_edge(label):
    x = np.random.default_rng(0).normal(size=(500, 2))
    model = Model(algorithm="kmeans", k=1)
    model.partial_fit(x)
    (outcome,) = model.critique([Critique(x[x[:, 0].argmax()], "wrong", label)])
    assert outcome == ("moved", 0, 1, label)
    assert 0 < np.mean(model.predict(x).cluster == 1) < 0.2


def test_an_approved_cluster_is_not_swallowed_by_named_neighbours():
    x = np.random.default_rng(0).normal(size=(500, 2))
    model, order = Model(algorithm="kmeans", k=1), x[:, 0].argsort()
    model.partial_fit(x)
    model.critique([Critique(x[row], "right") for row in order[150:350:40]])
    model.critique([Critique(x[row], "wrong", "low") for row in order[:5]])
    model.critique([Critique(x[row], "wrong", "high") for row in order[-5:]])
    assert np.mean(model.predict(x[order[150:350]]).cluster == 0) > 0.9


def test_a_later_verdict_undoes_the_earlier_one():
    model, x = two_groups()
    wrong, right = (Critique(x[30], verdict, seq=30) for verdict in ("wrong", "right"))
    model.critique([wrong])
    saved = model.to_bytes()
    assert model.critique([wrong])[0].effect == "unchanged"
    assert model.to_bytes() == saved
    assert model.critique([right])[0].cluster == 0
    assert [(each.id, each.count, each.approval) for each in model.clusters()] == [(0, 40, 1)]
    assert model.resolve(1) == 0


def test_a_misspelt_label_can_be_put_right():
    model, x = two_groups()
    for label in ("idel", "idle"):
        model.critique([Critique(x[0], label=label, seq=0)])
    assert [(each.id, each.label) for each in model.clusters()] == [(0, "idle")]


def test_labellers_outvote_each_other():
    model, x = two_groups()
    model.critique([Critique(x[0], label="low")])
    for labeller, label in zip("abc", ["high", "high", "low"], strict=True):
        model.critique([Critique(x[30], label=label, labeller=labeller, seq=30)])
    assert model.predict([[0], [0.8]]).label == ["low", "high"]


def test_right_pulls_and_wrong_takes_the_pull_back():
    centers = {}
    for verdict in ("right", "wrong"):
        model, x = two_groups()
        model.critique([Critique(x[30], verdict, seq=30)])
        centers[verdict] = model.clusters()[0].center[0]
    assert centers == pytest.approx({"right": 0.41, "wrong": 0.39}, abs=1e-3)


def test_gated_learning_waits_for_approval():
    model, x = two_groups(critic="gated", rate=0.5)
    model.critique([Critique(x[30], "wrong", seq=30, labeller="a")])
    assert model.clusters()[0].center[0] == 0
    model, x = two_groups(critic="gated", rate=0.5)
    model.critique([Critique(x[30], "right", seq=30)])
    assert model.clusters()[0].center[0] == pytest.approx(0.4)


def test_a_verdict_follows_its_cluster_into_a_merge():
    model, x = Model(algorithm="kmeans", k=3), blobs(300)
    first, second = model.partial_fit(x).cluster[-3:-1].tolist()
    survivor = model.merge([first, second])
    gone, seq = (second, 298) if survivor == first else (first, 297)
    (outcome,) = model.critique([Critique(x[seq], "wrong", seq=seq, cluster=gone)])
    assert outcome.cluster != survivor
    assert {each.id: each.approval for each in model.clusters()}[survivor] == 0


def test_a_cluster_that_verdicts_drew_can_be_named_merged_and_retired():
    for end in ("merge", "retire"):
        model, x = two_groups()
        model.critique([Critique(x[30], "wrong", seq=30)])
        model.name(1, "high")
        assert model.predict([[0], [0.8]]).label == [None, "high"]
        assert model.n_clusters == len(model.prototypes()[1]) == 2
        survivor = model.merge([0, 1]) if end == "merge" else model.retire(1) or 0
        model = Model.from_bytes(model.to_bytes())
        assert set(model.partial_fit(np.tile(x, (5, 1))).cluster) == {survivor}
        assert [each.id for each in model.clusters()] == [survivor]


def test_a_correction_holds_for_a_direction_under_the_cosine_metric():
    rng = np.random.default_rng(0)
    x = np.array([[1, 0.1], [1, 0.4]] * 100) * rng.uniform(1, 100, (200, 1))
    model = Model(algorithm="kmeans", k=1, metric="cosine")
    model.partial_fit(x)
    model.critique(labels_for(x, [0, 1], "ab"))
    assert model.predict(x * 1000).label == ["a", "b"] * 100


@every_learner
def test_labels_outlast_new_data_a_refit_and_its_rollback(algorithm):
    model, x = taught(algorithm), blobs(300, 1)

    def is_right(answers):
        expected = np.where(answers.novel, None, list("abc") * 100).tolist()
        return answers.label == expected and answers.novel.mean() < 0.02

    model.partial_fit(blobs(3000, 2))
    assert is_right(model.predict(x))
    saved = model.to_bytes()
    model.adopt(x, np.arange(300) % 3 // 2)  # it joins the first two blobs
    assert is_right(model.predict(x))
    model.roll_back(saved)
    assert is_right(model.partial_fit(x))


@every_learner
def test_answers_do_not_depend_on_cuts_reads_or_restarts(algorithm):
    x = blobs(700, 3) * 1.5
    x[::13, 0] = x[::39, 1] = np.nan
    whole, pieces = taught(algorithm), taught(algorithm)
    expected, answers = whole.partial_fit(x), []
    for piece in np.split(x, [1, 2, 40, 149, 151, 500]):
        pieces.predict(x[:50])
        pieces.review(x[:50])
        pieces = Model.from_bytes(pieces.to_bytes())
        answers += pieces.partial_fit(piece).cluster.tolist()
    assert answers == expected.cluster.tolist()
    assert pieces.to_bytes() == whole.to_bytes()


@every_learner
def test_nonsense_verdicts_keep_everything_finite_and_bounded(algorithm):
    rng, model, sizes = np.random.default_rng(0), Model(algorithm=algorithm, max_clusters=12), []
    for start in range(0, 1100, 100):
        x = blobs(100, start)
        answers = model.partial_fit(x).cluster
        for rows in np.split(rng.integers(100, size=100), 2):
            said = rng.choice(5, len(rows))
            model.critique(
                [
                    Critique(x[row], *WORDS[word], None, start + row, answers[row])
                    for row, word in zip(rows.tolist(), said, strict=True)
                ]
            )
        clusters = model.clusters()
        assert len(clusters) == model.n_clusters <= 12
        assert all(np.abs(each.center).max() < 100 for each in clusters)
        assert set(model.predict(x).cluster) <= {each.id for each in clusters}
        model = Model.from_bytes(model.to_bytes())
        sizes.append(len(model.critic.examples))
    assert max(sizes) == model.critic.examples.most


WORDS = [("right", None), ("wrong", None), (None, "a"), (None, "b"), ("wrong", "c")]


def test_a_rare_correction_outlasts_thousands_of_others():
    model, x = taught("kmeans"), blobs(3000, 4)
    model.critique([Critique([33.0, 3.0], "wrong", "leak"), Critique([33.2, 3.0], "wrong", "leak")])
    model.partial_fit(x)
    model.critique([Critique(x[row], label="abc"[row % 3]) for row in range(2000) if row % 3 != 1])
    assert model.predict([[33.1, 3.0], [30, 0]]).label == ["leak", "b"]


def test_few_labels_follow_rings_that_the_learner_cannot_see():
    x, truth = make_circles(2000, noise=0.04, factor=0.5, random_state=0)
    assert label_error(Model(algorithm="kmeans", k=4), x, truth) < 0.03


def test_old_labels_give_way_under_drift():
    rng = np.random.default_rng(0)
    truth = rng.integers(4, size=6000)
    angle = np.pi * (truth / 2 + np.arange(6000) / 6000)
    x = 10 * np.c_[np.cos(angle), np.sin(angle)] + rng.normal(size=(6000, 2))
    assert label_error(Model(algorithm="kmeans", k=1), x, truth) < 0.1


def test_mistaken_labels_do_little_harm():
    model = Model(algorithm="kmeans", k=3)
    assert label_error(model, blobs(3000), np.arange(3000) % 3, 0.05, mistaken=0.1) < 0.1


def test_a_new_regime_gets_no_borrowed_label():
    model = taught("leader_follower")
    answers = model.partial_fit(np.random.default_rng(0).normal(200, 1, (300, 2)))
    assert set(answers.label) == {None}


@pytest.mark.parametrize(
    "bad",
    [
        Critique([0.0]),
        Critique([0.0], "maybe"),
        Critique([0.0, 1.0], "right"),
        Critique([np.nan], "right"),
        Critique([0.0], "right", seq=40),
        Span([[0.0]], [0], None),
        Span([[0.0], [0.1]], [0], "a"),
    ],
)
def test_a_refusal_changes_nothing(bad):
    model, _ = two_groups()
    saved = model.to_bytes()
    with pytest.raises(Refused):
        model.critique([Critique([0.0], label="first"), Critique([0.8], label="second"), bad])
    assert model.to_bytes() == saved


def machine(*stays, seed=0):
    """Readings in time order, at each of these levels for 400 samples."""
    levels = np.repeat(stays, 400)[:, None]
    return levels + np.random.default_rng(seed).normal(size=(len(levels), 3))


def test_on_readings_in_time_order_a_label_covers_its_stay():
    model, x = Model(), machine(0, 30, 0, 0)
    arrived = model.partial_fit(x[:900]).cluster
    said = {100: "batch 1", 200: "batch 1", 300: "batch 1", 850: "batch 2"}
    model.critique([Critique(x[s], None, said[s], None, s, arrived[s]) for s in said])
    answers = model.partial_fit(x[900:])
    assert answers.cluster[-1] == arrived[100]
    assert np.mean(np.equal(answers.label, "batch 2")) > 0.95
    assert model.revisit(x[:400], range(400), arrived[:400]).label[50:].count("batch 1") > 330


def test_on_readings_in_time_order_wrong_holds_for_the_stay():
    model, x = Model(), machine(30, 0, 0, 30)
    arrived = model.partial_fit(x[:800]).cluster
    (outcome,) = model.critique([Critique(x[790], "wrong", seq=790, cluster=arrived[790])])
    assert np.mean(model.predict(x[:800]).cluster == outcome.cluster) < 0.25  # a run of its own
    later = model.partial_fit(x[800:]).cluster
    assert np.mean(later[:400] == outcome.cluster) > 0.98
    assert (outcome.cluster not in arrived, later[-1]) == (True, arrived[300])


@pytest.mark.parametrize("label", [None, "leak"])
def test_a_drawn_cluster_retires_with_its_parent_unless_it_is_named(label):
    model, x = two_groups()
    model.partial_fit([[50.0]])
    (outcome,) = model.critique([Critique(x[30], "wrong", label, seq=30)])
    model.retire(0)
    assert model.resolve(outcome.cluster) == (outcome.cluster if label else None)


@every_learner
def test_a_correction_that_a_refit_makes_needless_returns_with_the_rollback(algorithm):
    model, x = model_for(algorithm), blobs(600)
    model.partial_fit(x)
    (outcome,) = model.critique([Critique([2.0, 0.0], "wrong")])
    model.partial_fit(x)
    saved, before = model.to_bytes(), [(each.id, each.count) for each in model.clusters()]
    adoption = model.adopt(
        x, np.where((np.arange(600) % 3 == 0) & (x[:, 0] > 1), 3, np.arange(600) % 3)
    )
    assert model.resolve(outcome.cluster) == adoption.ids[3]
    model.roll_back(saved)
    assert [(each.id, each.count) for each in model.clusters()] == before
    assert model.predict([[2.0, 0.0]]).cluster[0] == outcome.cluster
