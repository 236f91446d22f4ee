"""The names that a cluster shows are the labels that its samples get."""

from pathlib import Path

import numpy as np
import pytest

from shoal_algorithms.model import Critique, Model, Span
from tests.algorithms.critic import saved_names
from tests.algorithms.critic.test_labels_as_annotations import (
    CENTERS,
    NAMES,
    either_way,
    fitted,
    label_regimes,
    regimes,
)
from tests.algorithms.online.made_up import model_for
from tests.algorithms.saved_models import load

some_learners = pytest.mark.parametrize("algorithm", ["auto", "kmeans"])
X, TRUTH = regimes(600), np.arange(600) % 4
JOINED = np.maximum(TRUTH, 1)


def shown(model):
    return sorted(sorted(each.labels) for each in model.clusters() if each.labels)


def answered(model):
    return model.predict(CENTERS[:4]).label


def with_a_stop(algorithm):
    """Idle but for one run, in stays of 100 samples."""
    x = regimes(1000, k=1) + CENTERS[1 * (np.arange(1000) // 100 == 2)]
    model = model_for(algorithm, k=2)
    return model, x, model.partial_fit(x).cluster


def past_labels(model, x, arrived):
    return model.revisit(x, range(len(x)), arrived).label


@some_learners
@pytest.mark.parametrize(("name", "scope"), [(None, "span"), ("idle", "span"), ("idle", "similar")])
def test_a_span_alone_or_in_a_named_cluster_labels_only_its_own_samples(algorithm, name, scope):
    model, x, arrived = with_a_stop(algorithm)
    model.name(arrived[-1], name)
    stop = Span(x[600:650], range(600, 650), "bearing change", scope=scope)
    assert [model.critique([stop])[0].effect for _ in range(2)] == ["noted", "unchanged"]
    model = Model.from_bytes(model.to_bytes())
    expected = [name] * 100 + ["bearing change"] * 50 + [name] * 350
    assert past_labels(model, x, arrived)[500:] == expected
    assert set(model.partial_fit(x[600:650]).label) == {name}
    assert shown(model) == ([[name]] if name else [])


@some_learners
def test_a_span_can_change_its_scope_and_be_withdrawn(algorithm):
    model, x, arrived = with_a_stop(algorithm)
    outer, inner = (Span(x[a:b], range(a, b), f"from {a}") for a, b in ((500, 700), (600, 650)))
    model.critique([outer])
    assert shown(model) == [["from 500"]]
    model.critique([outer._replace(scope="span"), inner._replace(scope="span")])
    assert (shown(model), past_labels(model, x, arrived).count("from 500")) == ([], 150)
    gone = inner._replace(label=None, withdraw=True)
    assert [model.critique([gone])[0].effect for _ in range(2)] == ["withdrawn", "unchanged"]
    assert past_labels(model, x, arrived) == [None] * 500 + ["from 500"] * 200 + [None] * 300


@some_learners
@pytest.mark.parametrize("verdict", [None, "right"])
def test_a_withdrawn_label_is_gone(algorithm, verdict):
    model, _ = fitted(algorithm)
    label_regimes(model)
    model.critique([Critique(X[500], label="b", seq=500)])
    (outcome,) = model.critique([Critique(X[500], verdict, seq=500, withdraw=True)])
    assert (outcome.label, model.predict(X[[500]]).label) == ("a", ["a"])
    assert shown(model) == [["a"], ["b"], ["c"], ["d"]]


@some_learners
@either_way
def test_joined_names_stay_in_view_and_return_when_a_refit_parts_them(algorithm, teach):
    model, _ = fitted(algorithm)
    teach(model)
    for _ in range(2):
        joined = model.adopt(X, JOINED).ids[1]
        assert (shown(model), answered(model)) == ([["a", "b"], ["c"], ["d"]], NAMES)
    for name in "ab":  # typing one back renames none of the other's samples
        model.name(joined, name)
        assert (model.registry.names[joined], answered(model)) == (name, NAMES)
    ids = model.adopt(X, TRUTH).ids.tolist()
    assert (list(map(model.registry.names.get, ids)), answered(model)) == (NAMES, NAMES)
    assert shown(model) == [["a"], ["b"], ["c"], ["d"]]


@some_learners
@either_way
@pytest.mark.parametrize("first", [TRUTH, JOINED])
@pytest.mark.parametrize("name", ["both", None])
def test_a_name_for_a_joined_cluster_goes_with_the_rollback(algorithm, teach, first, name):
    model, _ = fitted(algorithm)
    teach(model)
    model.adopt(X, first)
    saved, before = model.to_bytes(), shown(model)
    model.name(model.adopt(X, JOINED).ids[1], name)
    assert name in answered(model)
    model = Model.from_bytes(model.to_bytes())
    model.roll_back(saved)
    assert (shown(model), answered(model)) == (before, NAMES)


@some_learners
@either_way
def test_a_refit_that_moves_most_of_a_name_into_another_says_so(algorithm, teach):
    model, ids = fitted(algorithm)
    teach(model)
    groups = np.where((TRUTH == 1) & (X[:, 0] < 20.7), 0, TRUTH)
    ((old, new, share),) = model.adopt(X, groups).strays
    assert (old, new, share) == (ids[1], ids[0], pytest.approx(0.76, abs=0.06))
    assert (shown(model), answered(model)) == ([["a", "b"], ["b"], ["c"], ["d"]], NAMES)


@some_learners
@either_way
@pytest.mark.parametrize("chosen", [None, "a", "b", "new"])
def test_a_merge_leaves_one_name(algorithm, teach, chosen):
    model, ids = fitted(algorithm)
    teach(model)
    label_regimes(model, count=2)
    survivor = model.merge(ids[:2], chosen)
    name = chosen or NAMES[ids.index(survivor)]
    assert answered(model) == [name, name, "c", "d"]
    assert model.revisit(X[-4:], range(596, 600), ids).label == answered(model)
    assert [each.labels for each in model.clusters() if each.id == survivor] == [[name]]


def test_a_name_for_a_regime_that_came_after_the_adoption_outlasts_the_rollback():
    model, _ = fitted("leader_follower")
    saved, later = model.to_bytes(), regimes(50, k=1) - 40
    model.adopt(X, TRUTH)
    model.name(model.partial_fit(later).cluster[-1], "leak")
    model.roll_back(saved, later)
    assert model.predict([[-40, -40, -40], CENTERS[0]]).label == ["leak", None]
    assert [each.label for each in model.clusters() if each.labels] == ["leak"]


@pytest.mark.parametrize("named", ["by hand", "by labels"])
def test_joined_names_and_spans_open_from_format_2(named):
    kept, x = load(Path(__file__).parents[2] / "data/names-2.msgpack.gz")[named], saved_names.X
    model = Model.from_bytes(kept["joined"])
    assert [each.label for each in model.clusters()] == kept["names"]
    assert shown(model) == [["hall", "kitchen"], ["leak"]]
    assert past_labels(model, x, kept["arrived"]) == kept["labels"]
    model.roll_back(kept["before"])
    assert shown(model) == [["hall"], ["kitchen"], ["leak"]]
    model.critique([Span(x[310:390], range(310, 390), None, "log", withdraw=True)])
    assert "leak" not in past_labels(model, x, kept["arrived"])


def test_a_named_cluster_never_borrows():
    x = np.random.default_rng(0).uniform(0, 3, (900, 1))
    model = model_for("kmeans", k=3)
    model.partial_fit(x)
    model.adopt(x, x[:, 0].astype(int))
    said = {0.1: "low", 0.2: "low", 1.1: "mid", 1.2: "mid", 2.9: "high"}
    model.critique([Critique([value], label=label) for value, label in said.items()])
    assert model.predict([[0.9]]).label == ["low"]
    model.critique([Critique([2.1], label="mid")])
    assert model.predict([[0.9]]).label == ["low"]


def rooms(sizes, **settings):
    """A model of shuffled groups that are six deviations apart, with labels in the first two."""
    rng = np.random.default_rng(0)
    room = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    x = rng.normal(size=(len(room), 5)) + 4.3 * np.eye(5)[room]
    model = Model(**settings)
    model.partial_fit(x)
    model.adopt(x, room)
    for at, label in enumerate(["kitchen", "hall"]):
        typical = x[room == at][:30].reshape(3, 10, 5).mean(axis=1)
        model.critique([Critique(values, label=label) for values in typical])
    return model, x, room


def lists_what_it_answers(model, x):
    answers, held = model.predict(x), {each.id: each.labels for each in model.clusters()}
    pairs = zip(answers.cluster, answers.label, strict=True)
    return all(label in held[cluster] for cluster, label in pairs if label)


@pytest.mark.parametrize("settings", [{}, {"algorithm": "kmeans", "k": 4}])
@pytest.mark.parametrize("size", [60, 500])
def test_an_established_cluster_without_a_label_answers_none(size, settings):
    model, x, room = rooms([size] * 4, **settings)
    labels = np.array(model.predict(x).label)
    assert np.mean(labels[room == 0] == "kitchen") > 0.9
    assert np.mean(np.equal(labels[room > 1], None)) > 0.97
    assert sorted(each.labels for each in model.clusters()) == [[], [], ["hall"], ["kitchen"]]


def test_a_young_cluster_lists_the_label_that_it_borrows_until_labelling_stops():
    model, x, _ = rooms([400, 400, 40], algorithm="kmeans", k=3)
    model = Model.from_bytes(model.to_bytes())
    young = 4.3 * np.eye(5)[[2]]
    assert model.predict(young).label != [None]
    assert lists_what_it_answers(model, x)
    assert [each.label for each in model.clusters() if each.borrowed] == [None]
    model.partial_fit(x[:250])
    assert model.predict(young).label == [None]
    assert sorted(each.labels for each in model.clusters()) == [[], ["hall"], ["kitchen"]]


def test_an_unnamed_cluster_that_takes_in_a_small_named_one_loses_no_name():
    x = np.random.default_rng(0).normal(size=(600, 1)) + np.tile([0] * 9 + [20], 60)[:, None]
    model = model_for("kmeans", k=2)
    model.partial_fit(x)
    model.name(model.predict([[20.0]]).cluster[0], "leak")
    model.take_events()
    model.adopt(x, np.zeros(600, int))
    assert [(each.label, each.labels) for each in model.clusters()] == [(None, ["leak"])]
    assert [event.kind for event in model.take_events()] == ["merge"]
