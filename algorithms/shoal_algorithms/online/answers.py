"""What a model says about a block of samples."""

from typing import NamedTuple

import numpy as np

from shoal_algorithms.arrays import Bools, Floats, Ints


class Found(NamedTuple):
    """The columns that a learner's kernel fills, one entry per sample."""

    cluster: Ints
    distance: Floats
    novel: Bools

    @classmethod
    def empty(cls, n: int) -> "Found":
        return cls(np.empty(n, np.int64), np.empty(n), np.empty(n, np.bool_))

    def leave_unanswered(self, where: int | slice | Ints) -> None:
        self.cluster[where], self.distance[where], self.novel[where] = -1, np.nan, False


class Answers(NamedTuple):
    """One entry per sample in each column."""

    cluster: Ints  # -1 where there is no answer yet
    distance: Floats  # to the nearest prototype known at that moment; NaN where there is none
    novel: Bools  # unlike anything known at that moment
    label: list[str | None]
