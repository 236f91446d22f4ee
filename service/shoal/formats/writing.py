"""Tables on their way out, as Parquet or as CSV that is safe to open in a spreadsheet."""

from collections.abc import Mapping
from typing import Any, BinaryIO, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from shoal.formats.table import Cells

TableFormat = Literal["csv", "parquet"]

_FORMULA = r"^(\s*[=+\-@\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}]|[\t\r])"
_NUMBER = r"^[+\-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+\-]?\d+)?$"


class TableWriter:
    """Writes piece after piece. The first fixes the columns and their types."""

    def __init__(self, file: BinaryIO, table_format: TableFormat) -> None:
        self._file, self._format = file, table_format
        self._writer: Any = None

    def write(self, columns: Mapping[str, Any]) -> None:
        names, arrays = pa.array(list(columns), pa.string()), list(columns.values())
        if self._format == "csv":
            names, arrays = _inert(names), [_inert(array) for array in arrays]
        table = pa.table(arrays, names.to_pylist())
        if self._writer is None:
            kind = pa.csv.CSVWriter if self._format == "csv" else pa.parquet.ParquetWriter
            self._writer = kind(self._file, table.schema)
        self._writer.write_table(table)

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()


def beside(
    data: Mapping[str, Any], before: Mapping[str, Any], after: Mapping[str, Any]
) -> dict[str, Any]:
    """The user's columns between ours. Theirs keep their names, and ours give way."""

    def free(name: str) -> str:
        return free(f"shoal_{name}") if name in data else name

    return (
        {free(n): c for n, c in before.items()}
        | dict(data)
        | {free(n): c for n, c in after.items()}
    )


def answer_columns(cluster: Cells, label: Cells, distance: Cells, novel: Cells) -> dict[str, Any]:
    return {
        "cluster": ids(cluster),
        "label": texts(label),
        "distance": numbers(distance),
        "novel": truths(novel),
    }


def truths(cells: Cells) -> Any:
    return pa.array(cells, pa.bool_())


def numbers(cells: Cells) -> Any:
    return pa.array(cells, pa.float64(), from_pandas=True)


def ids(cells: Cells) -> Any:
    """Whole numbers, of which None and -1 mean that there is none."""
    array = pa.array(cells, pa.int64())
    return pc.if_else(pc.less(array, 0), None, array)


def texts(cells: Cells) -> Any:
    try:
        return pa.array(cells, pa.string(), from_pandas=True)
    except pa.ArrowException:
        return pa.array([None if c is None or c != c else str(c) for c in cells], pa.string())


def moments(seconds: Cells) -> Any:
    microseconds = pa.array(np.round(np.array(seconds, np.float64) * 1e6), from_pandas=True)
    return microseconds.cast(pa.int64(), safe=False).cast(pa.timestamp("us", "UTC"))


def _inert(array: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets the apostrophe that marks it as text."""
    if array.type != pa.string():
        return array
    marked = pc.replace_substring_regex(array, _FORMULA, r"'\1", max_replacements=1)
    return pc.if_else(pc.match_substring_regex(array, _NUMBER), array, marked)
