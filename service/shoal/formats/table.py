"""Named columns, which is all that a format makes of its bytes, and the limits on their size."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from shoal.block import FileMark
from shoal.errors import Invalid, ShoalError
from shoal_algorithms.arrays import Floats
from shoal_algorithms.settings import MAX_MAGNITUDE

Cells = Any
"""A column: a list of JSON's plain values, a NumPy array, or an Arrow array of text."""

EXACT_BELOW = 2**53  # a larger whole number, such as an id, loses digits as a float


class Table(msgspec.Struct):
    names: tuple[str, ...]
    numeric: tuple[str, ...]
    """The columns that are in `numbers`. The others are in `cells`."""
    numbers: Floats
    cells: dict[str, Cells] = {}
    named: bool = True
    """False where the names are only positions."""
    typed: bool = True
    """False where numbers are written as text, as in CSV."""
    times: Floats | None = None
    """Where the format has its own place for the time. NaN is the time of arrival."""
    skipped: dict[str, int] = {}
    left_out: dict[str, str] = {}
    """Columns that were dropped when it was pivoted, and why."""
    lines: Sequence[int] | None = None
    """Each row's line in the text, from 0."""
    starts: Mapping[str, int] | None = None
    """The first row that names a column, where not all rows do."""
    units: Mapping[str, tuple[str, str]] | None = None
    """A column's bare name and its unit, where the format states units."""
    series: tuple[str, ...] = ()
    """The columns by which the format itself tells series apart."""
    other: Callable[[], "Table"] | None = None
    """Another way to read the same bytes, for a stream whose features are named that way."""
    mark: FileMark | None = None
    is_log: bool = False
    """Its rows were written down before, so that their arrival is no time for one of them."""
    starts_file: bool = False
    """So times of day with no date count from its own first day, and not from the stream's."""
    offsets: Floats | None = None
    """Seconds that the sender adds to elapsed times, or gives to rows that have none."""
    in_range: bool = False
    """Its reader has seen that none of `numbers` is too large."""

    @classmethod
    def of(cls, columns: Mapping[str, Cells], rows: int, **details: Any) -> Self:
        numeric = {name: cells for name, cells in columns.items() if is_numeric(cells)}
        numbers = np.empty((rows, len(numeric)))
        with np.errstate(all="ignore"):  # what overflows becomes infinite, and is refused by row
            for at, cells in enumerate(numeric.values()):
                numbers[:, at] = cells
        others = {name: cells for name, cells in columns.items() if name not in numeric}
        return cls(tuple(columns), tuple(numeric), numbers, others, **details)

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def nbytes(self) -> int:
        """Roughly, as a cell of text is taken to need 64 bytes."""
        return self.numbers.nbytes + 64 * len(self.cells) * len(self.numbers)

    def columns(self) -> dict[str, Cells]:
        found = dict(zip(self.numeric, self.numbers.T, strict=True)) | self.cells
        return {name: found[name] for name in self.names}

    def with_columns(self, columns: Mapping[str, Cells], **details: Any) -> Self:
        new = self.of(columns, len(self))
        parts = {part: getattr(new, part) for part in ("names", "numeric", "numbers", "cells")}
        return replace(self, **parts, **details, in_range=False)

    def take(self, rows: NDArray[np.intp]) -> Self:
        """These rows, which ascend. Skipped rows stay with the whole table."""
        return replace(
            self,
            numbers=self.numbers[rows],
            cells={name: take(cells, rows) for name, cells in self.cells.items()},
            times=None if self.times is None else self.times[rows],
            offsets=None if self.offsets is None else self.offsets[rows],
            lines=None if self.lines is None else [self.lines[row] for row in rows.tolist()],
            starts={n: int(rows.searchsorted(row)) for n, row in (self.starts or {}).items()},
            skipped={},
            other=None,
        )


def is_numeric(cells: Cells) -> bool:
    return isinstance(cells, np.ndarray) and cells.dtype.kind in "fiub"


def is_arrow(cells: Cells) -> bool:
    return not isinstance(cells, list | np.ndarray)


def listed(cells: Cells) -> list[Any]:
    """Plain values, with None for a gap."""
    if isinstance(cells, list):
        return cells
    if is_arrow(cells):
        return list(cells.to_pylist())
    if cells.dtype.kind == "M":
        texts = cells.astype("M8[us]").astype(str)
        return [None if text == "NaT" else f"{text}Z" for text in texts]
    return [
        None if x != x else int(x) if x % 1 == 0 and abs(x) < EXACT_BELOW else x
        for x in cells.tolist()
    ]


def texts_of(cells: Cells) -> list[str]:
    """For dates and their parts, which are short."""
    return ["" if cell is None else str(cell)[:100].strip() for cell in listed(cells)]


def text_size(cells: Cells) -> int:
    """In characters, with a text that many rows share counted for each."""
    if isinstance(cells, list):
        return sum(len(cell) for cell in cells if type(cell) is str)
    return int(cells.nbytes)


def each_of(cells: Cells) -> Iterator[Any]:
    """As `listed`, for a search that mostly ends within the first few."""
    start = 0
    while start < len(cells):
        yield from listed(cells[start : (start := 8 * start + 20)])


def distinct(cells: Cells) -> list[Any]:
    """In the order in which they first occur."""
    return listed(cells.unique()) if is_arrow(cells) else list(dict.fromkeys(listed(cells)))


def take(cells: Cells, rows: NDArray[np.intp]) -> Cells:
    """The cells of these rows, and a gap for -1."""
    if isinstance(cells, list):
        return [None if row < 0 else cells[row] for row in rows.tolist()]
    if is_arrow(cells):
        from shoal.formats.arrow import taken

        return taken(cells, rows)
    gap: Any = np.datetime64("NaT") if cells.dtype.kind == "M" else np.nan
    return np.where(rows < 0, gap, cells[rows])


class Ambiguous(Invalid):
    """A date or a number reads two ways, and nothing so far shows which. A later one may."""


def on_line(error: ShoalError, line: int) -> ShoalError:
    """`line` counts from 0, and the message from 1, as editors do."""
    error.detail = f"Line {line + 1}: {error.detail}"
    return error


def not_finite(shown: object, row: int | None, field: str | None) -> Invalid:
    return Invalid(
        f"{shown} is not a finite number within ±{MAX_MAGNITUDE:g}.",
        "Send null for a missing reading, or declare the number with the option `missing`.",
        row=row,
        field=field,
    )
