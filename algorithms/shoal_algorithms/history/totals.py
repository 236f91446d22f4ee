"""The features that usage adds up."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from shoal_algorithms.arrays import Bools, Floats, Ints
from shoal_algorithms.compiling import kernel
from shoal_algorithms.errors import Refused


class Total(NamedTuple):
    name: str
    column: int  # -1 while there is no such feature
    per: Literal["hour", "second", "sample"] = "hour"
    """A reading counts for each hour that it stands. The rate of a running total counts for each
    second since the rate before it, or once, so that it adds up to the total's rise."""


def named_totals(wanted: Sequence[str], features: Sequence[str] | None, width: int) -> list[Total]:
    """Features without names go by their column's number."""
    known = features or [str(column) for column in range(width)]
    if unknown := [name for name in wanted if name not in known]:
        raise Refused(f"totals names {unknown[0]!r}, which is no feature")
    return [Total(name, known.index(name)) for name in wanted]


class Totals:
    def __init__(self, totals: Sequence[Total] = ()) -> None:
        self.totals = tuple(totals)
        self.names, self.columns, self.hourly, self._timed = _layout(self.totals)
        self.latest = np.full(len(totals), np.nan)  # each one's reading, or the time of its rate

    def read(self, x: Floats, times: Floats, brought: Floats) -> None:
        """Write what the next samples x (n, d) bring: a reading if `hourly`, else a rise."""
        _read(x, times, self.columns, self.hourly, self._timed, self.latest, brought)

    def read_anew(self, values: Floats, times: Floats) -> Floats:
        """The same for their own columns of past samples, taken in the order of time."""
        order, brought = np.argsort(times, kind="stable"), np.empty(values.shape)
        values, times = np.ascontiguousarray(values[order]), times[order]
        columns = np.where(self.columns < 0, -1, np.arange(len(self.totals)))
        # The first rate is taken to span as long as the second.
        before = 2 * float(times[0]) - float(times[:2][-1])
        self.latest = np.where(self._timed, before, np.nan)
        _read(values, times, columns, self.hourly, self._timed, self.latest, brought)
        brought[order] = brought.copy()
        return brought

    def selected(self, columns: Ints) -> list[Total]:
        """For features that were at these columns."""
        new = {old: column for column, old in enumerate(columns.tolist()) if old >= 0}
        return [total._replace(column=new.get(total.column, -1)) for total in self.totals]

    def aligned(self, amounts: Floats, names: Sequence[str]) -> Floats:
        """Columns that had these names, as today's. One that was not added up then is NaN."""
        padded = np.column_stack([amounts, np.full(len(amounts), np.nan)])
        return padded.take([names.index(n) if n in names else -1 for n in self.names], axis=1)


@lru_cache(maxsize=256)
def _layout(totals: tuple[Total, ...]) -> tuple[tuple[str, ...], Ints, Bools, Bools]:
    """Their names and columns, and which count by the hour and by the second."""
    per = np.array([total.per for total in totals], str)
    columns = np.array([total.column for total in totals], np.int64)
    return tuple(total.name for total in totals), columns, per == "hour", per == "second"


@kernel
def _read(
    x: Floats,
    times: Floats,
    columns: Ints,
    hourly: Bools,
    timed: Bools,
    latest: Floats,
    out: Floats,
) -> None:
    for j in range(len(columns)):
        if columns[j] < 0:
            out[:, j] = math.nan
            continue
        for i in range(len(x)):
            value = x[i, columns[j]]
            if hourly[j]:  # where a reading is missing, the one before it still stands
                value = latest[j] = latest[j] if math.isnan(value) else value
            elif timed[j] and not math.isnan(value):
                gap, latest[j] = times[i] - latest[j], times[i]
                value *= gap if 0 < gap < math.inf else 0.0
            out[i, j] = 0.0 if math.isnan(value) else value
