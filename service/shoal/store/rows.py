"""Samples with their answers as rows of numbers, and the features that earlier rows had."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray


@lru_cache(maxsize=64)
def row_type(n_features: int) -> np.dtype[np.void]:
    return np.dtype(
        [
            ("values", "<f8", (n_features,)),
            ("time", "<f8"),
            ("cluster", "<i8"),
            ("distance", "<f8"),
            ("novel", "?"),
        ]
    )


class Layout(NamedTuple):
    """The features of the rows before `until_seq`, which are stored as they were then."""

    until_seq: int
    width: int
    columns: tuple[int, ...] | None
    """The old column of each of today's first features, or -1. None if they are the same."""

    def sources(self, n_features: int) -> list[int]:
        columns = range(self.width) if self.columns is None else self.columns
        return [*columns, *[-1] * (n_features - len(columns))]


Layouts = tuple[Layout, ...]


def layouts_after(layouts: Layouts, seq: int, width: int, columns: list[int]) -> Layouts:
    """For a change at `seq`, from `width` features to those at `columns`."""
    layouts = *layouts, Layout(seq, width, None)
    if columns[:width] == list(range(width)):  # features were only added, at the end
        return layouts

    def moved(layout: Layout) -> Layout:
        old = [*layout.sources(width), -1]
        return layout._replace(columns=tuple(old[column] for column in columns))

    return tuple(map(moved, layouts))


def selected(values: NDArray[np.float64], columns: Sequence[int]) -> NDArray[np.float64]:
    """These columns, and gaps for -1."""
    return np.column_stack([values, np.full(len(values), np.nan)]).take(columns, axis=1)


@dataclass(frozen=True, slots=True)
class Samples:
    """Samples with the answers given at their arrival, one entry for each in every column."""

    seq: NDArray[np.int64]
    rows: NDArray[np.void]
    """Of `row_type`: values, time, cluster (-1 for none), distance, novel."""
    label: NDArray[np.object_]
    tags: NDArray[np.object_]
    """A dict, or None."""

    def __len__(self) -> int:
        return len(self.seq)

    def __getitem__(self, chosen: slice | NDArray[Any]) -> Self:
        return type(self)(
            self.seq[chosen], self.rows[chosen], self.label[chosen], self.tags[chosen]
        )

    @property
    def values(self) -> NDArray[np.float64]:
        return np.array(self.rows["values"], order="C")

    @property
    def times(self) -> NDArray[np.float64]:
        return np.array(self.rows["time"])

    @classmethod
    def join(cls, pieces: Sequence[Self], n_features: int) -> Self:
        if not pieces:
            none = np.empty(0, object)
            return cls(np.empty(0, np.int64), np.empty(0, row_type(n_features)), none, none)
        return cls(
            np.concatenate([piece.seq for piece in pieces]),
            np.frombuffer(b"".join(piece.rows.data for piece in pieces), row_type(n_features)),
            np.concatenate([piece.label for piece in pieces]),
            np.concatenate([piece.tags for piece in pieces]),
        )


def as_rows(*fields: NDArray[Any]) -> bytes:
    """From the columns of `row_type`."""
    rows = np.empty(len(fields[0]), row_type(fields[0].shape[1]))
    rows["values"], rows["time"], rows["cluster"], rows["distance"], rows["novel"] = fields
    return rows.tobytes()


def in_features(old: NDArray[np.void], layout: Layout, n_features: int) -> NDArray[np.void]:
    rows = np.empty(len(old), row_type(n_features))
    for name in "time", "cluster", "distance", "novel":
        rows[name] = old[name]
    rows["values"] = selected(old["values"], layout.sources(n_features))
    return rows
