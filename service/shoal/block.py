"""Samples in a stream's features, as its schema read them from a table."""

from typing import Annotated, Any, NamedTuple, Self

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

Tags = dict[str, Any] | None
_Seconds = Annotated[float, msgspec.Meta(ge=-1e10, le=1e10)]


class FileMark(NamedTuple):
    """How far a file with times has been pushed, by which its rows are known if they come again."""

    earliest: _Seconds
    latest: _Seconds
    time: _Seconds
    digest: Annotated[str, msgspec.Meta(max_length=32)]
    """With `time`, of the last sample that was pushed."""
    file: Annotated[str, msgspec.Meta(max_length=32)]
    """The same for all batches of one push."""


class Block(msgspec.Struct):
    values: NDArray[np.float64]
    """Shape (samples, features), C order. NaN is a missing reading; infinity never occurs."""

    names: tuple[str, ...]

    times: NDArray[np.float64] | None = None
    """Seconds since the epoch, one per sample. NaN or None means the time of arrival."""

    left_out: dict[str, str] = {}
    """Fields that are no features, each with the reason: "text", "empty", "row counter"."""

    skipped: dict[str, int] = {}
    """How many rows of a table were no samples, by what they were: "note", "summary"."""

    tags: list[Tags] | None = None

    kept: NDArray[np.intp] | None = None
    """The table's rows that these samples are, if not all."""

    def rows(self, chosen: NDArray[np.intp]) -> Self:
        return replace(
            self,
            values=self.values[chosen],
            times=None if self.times is None else self.times[chosen],
            tags=self.tags and [self.tags[row] for row in chosen],
            kept=chosen if self.kept is None else self.kept[chosen],
        )
