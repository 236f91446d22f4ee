"""Choosing the number of clusters, with the curve behind the choice."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.validity.criteria import squared_error
from shoal_algorithms.validity.partition import NOISE, by_first_appearance, sizes_of
from shoal_algorithms.validity.silhouette import silhouettes
from shoal_algorithms.validity.split import SplitTest, split_test

Curve = Literal["silhouette", "squared_error", "bic", "pac", "eigenvalue", "edge_length"]


class Choice(BaseModel):
    """Why this many clusters. Curves are taken on a sample, and have one value per `ks`."""

    k: int
    by: Curve = Field(description="The curve that decided.")
    ks: list[int]
    curves: dict[Curve, list[float | None]]
    elbow: int | None = Field(None, description="Where the squared error bends most.")
    split_test: SplitTest | None = Field(None, description="The test that can overrule with k=1.")


def choose_by_silhouette(
    x: Floats,
    distances: Floats,
    partition: Callable[[int], Ints],
    k_max: int,
    rng: np.random.Generator,
) -> Choice:
    """The best silhouette among `partition(k)`, or 1 if one cluster could score as well."""
    ks = list(range(1, max(1, min(k_max, len(x) - 1)) + 1))
    partitions = [np.zeros(len(x), np.int64), *(partition(k) for k in ks[1:])]
    each = [silhouettes(distances, _without_strays(labels)) for labels in partitions]
    scores = [None if found is None else float(found.mean()) for found in each]
    errors = [squared_error(x, labels) for labels in partitions]
    best = int(np.argmax([-2 if score is None else score for score in scores]))
    choice = Choice(
        k=ks[best],
        by="silhouette",
        ks=ks,
        curves={"silhouette": scores, "squared_error": list(errors)},
        elbow=_elbow(np.array(errors)),
    )
    return unless_one_cluster(choice, x, partitions[best], rng)


def unless_one_cluster(choice: Choice, x: Floats, labels: Ints, rng: np.random.Generator) -> Choice:
    """Put the partition that was chosen to the split test."""
    labels, clusters = by_first_appearance(_without_strays(labels))
    if len(clusters) < 2:
        return choice.model_copy(update={"k": 1})
    test = split_test(x[labels != NOISE], labels[labels != NOISE], rng)
    return choice.model_copy(update={"k": 1 if test.one_cluster else choice.k, "split_test": test})


def _without_strays(labels: Ints) -> Ints:
    """One wild reading, split from all the rest, would otherwise have the best silhouette."""
    least = max(2, len(labels) // 400)
    return np.where(sizes_of(labels)[labels] < least, NOISE, labels)


def _elbow(errors: Floats) -> int | None:
    """The k whose error lies farthest below the chord of the curve."""
    if len(errors) < 3 or errors[0] == errors[-1]:
        return None
    return int(np.argmax(np.linspace(errors[0], errors[-1], len(errors)) - errors)) + 1
