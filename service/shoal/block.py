"""Samples as a body or a file brought them, before they meet a stream's features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray


@dataclass(slots=True)
class Block:
    values: NDArray[np.float64]
    """Shape (samples, fields), C order. NaN is a missing reading; infinity never occurs."""

    names: tuple[str, ...] | None = None
    """One per column, or None where the columns go by position."""

    times: NDArray[np.float64] | None = None
    """Seconds since the epoch, one per sample. NaN or None means the time of arrival."""

    left_out: dict[str, str] = field(default_factory=dict)
    """Fields that are no features, each with the reason: "text", "empty", "row counter"."""

    skipped: dict[str, int] = field(default_factory=dict)
    """How many rows of a table were no samples, by what they were: "note", "summary"."""

    source: Mapping[str, Sequence[Any] | NDArray[Any]] = field(default_factory=dict)
    """Every field's cells as they came, for writing the rows out again beside their answers."""

    def rows(self, chosen: NDArray[np.intp]) -> Self:
        return replace(
            self,
            values=self.values[chosen],
            times=None if self.times is None else self.times[chosen],
            source={name: [cells[row] for row in chosen] for name, cells in self.source.items()},
        )
