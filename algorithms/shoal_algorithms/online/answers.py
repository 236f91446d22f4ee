"""What a model says about a block of samples."""

from typing import Any, NamedTuple

import numpy as np

from shoal_algorithms.arrays import Bools, Floats, Ints


class Assignments(NamedTuple):
    """The columns that a learner's kernel fills, one entry per sample."""

    cluster: Ints
    distance: Floats
    novel: Bools
    lag: Ints  # how many samples earlier its stay began, where the learner noticed that late

    @classmethod
    def empty(cls, n: int) -> "Assignments":
        return cls(np.empty(n, np.int64), np.empty(n), np.empty(n, np.bool_), np.zeros(n, np.int64))

    def part(self, where: slice | Ints) -> "Assignments":
        columns: list[Any] = [column[where] for column in self]
        return Assignments(*columns)

    def leave_unanswered(self, where: int | slice | Ints) -> None:
        self.cluster[where], self.distance[where], self.novel[where] = -1, np.nan, False


class _Columns(NamedTuple):
    cluster: Ints  # -1 where there is no answer yet
    distance: Floats  # to the nearest prototype known at that moment; NaN where there is none
    novel: Bools  # unlike anything known at that moment
    label: list[str | None]


class Answers(_Columns):
    """One entry per sample in each column. It unpacks as the first four."""

    score: Floats | None = None  # with a baseline: over 1 is abnormal, and NaN is not judged
    alarm: Bools | None = None

    def to_frame(self, index: Any = None) -> Any:
        """A pandas DataFrame with a row for each sample, such as `to_frame(samples.index)`."""
        import pandas as pd

        monitored = {} if self.score is None else {"score": self.score, "alarm": self.alarm}
        return pd.DataFrame(self._asdict() | monitored, index)
