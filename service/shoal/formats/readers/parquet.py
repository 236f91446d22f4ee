"""Parquet files, a batch of rows at a time."""

from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from shoal.errors import Invalid, Malformed
from shoal.formats.readers.npy import cells_of
from shoal.formats.readers.records import table_from_columns
from shoal.formats.size import check_shape, check_text
from shoal.formats.table import Cells, Table
from shoal.limits import MAX_TEXT_BYTES

_BATCH_ROWS, _BATCH_VALUES, _BATCH_BYTES = 30_000, 500_000, 2**24
_REPEATED = "the text that this file repeats", "Drop the column of long texts."


def parquet_tables(file: BinaryIO) -> Iterator[Table]:
    try:
        metadata = pq.read_metadata(file)
        groups = [metadata.row_group(at) for at in range(metadata.num_row_groups)]
        # Text that is stored once stays so, until it has been counted.
        shared = {c.path_in_schema for g in groups for c in _chunks(g) if c.has_dictionary_page}
        source = pq.ParquetFile(
            file, metadata=metadata, read_dictionary=shared, buffer_size=2**16, pre_buffer=False
        )
        rows = min((_batch_rows(group) for group in groups if group.num_rows), default=1)
        _check_prefixes(source, groups, rows)
        _refuse_periods(source.schema_arrow)
        for batch in source.iter_batches(rows, use_threads=False):
            check_text(sum(map(_shared_text, batch.columns)), *_REPEATED)
            columns = dict(zip(batch.schema.names, map(_cells, batch.columns), strict=True))
            if len(columns) < batch.num_columns:
                raise Invalid("Two columns have the same name.", "Rename one.")
            yield table_from_columns(columns, len(batch))
    except (pa.ArrowException, OSError) as error:
        raise Malformed(f"The Parquet file cannot be read: {error}", "Write it again.") from None


def _chunks(group: Any) -> list[Any]:
    return [group.column(at) for at in range(group.num_columns)]


def _batch_rows(group: Any) -> int:
    """By the values in a row, where a list counts by its length, and by its bytes."""
    values = sum(chunk.num_values for chunk in _chunks(group)) // group.num_rows
    check_shape(1, values)
    size = sum(chunk.total_uncompressed_size for chunk in _chunks(group)) // group.num_rows
    check_text(size, *_REPEATED)
    return max(1, min(_BATCH_ROWS, _BATCH_VALUES // max(values, 1), _BATCH_BYTES // max(size, 1)))


def _check_prefixes(source: Any, groups: list[Any], rows: int) -> None:
    """Text that is stored as a change to the row before is measured a few rows at a time."""
    chunks = [c for group in groups for c in _chunks(group) if "DELTA_BYTE_ARRAY" in c.encodings]
    if chunks:
        longest = max(chunk.total_uncompressed_size for chunk in chunks)  # that a text can be
        names = list({chunk.path_in_schema for chunk in chunks})
        step = max(1, min(rows, MAX_TEXT_BYTES // (longest * len(names))))
        size = 0
        for at, batch in enumerate(source.iter_batches(step, columns=names, use_threads=False)):
            size = batch.get_total_buffer_size() + (size if at % (rows // step) else 0)
            check_text(size, *_REPEATED)


def _refuse_periods(schema: Any) -> None:
    """They are stored as counts of their own step, which would pass for seconds."""
    for field in schema:
        if "pandas.period" in f"{field.type} {field.metadata}":
            remedy = "Convert them with to_timestamp()."
            raise Invalid("The column holds pandas' periods.", remedy, field=field.name)


def _shared_text(array: Any) -> int:
    """The bytes that it would take with each row's text spelt out."""
    if pa.types.is_struct(array.type):
        return sum(map(_shared_text, array.flatten()))
    if pa.types.is_nested(array.type):
        return _shared_text(array.values)
    if not pa.types.is_dictionary(array.type):
        return 0
    return int(pc.sum(pc.binary_length(array.dictionary).take(array.indices), min_count=0).as_py())


def _cells(array: Any) -> Cells:
    """Numbers as an array, what is nested as a dictionary of columns, and all else as text."""
    kind, types = array.type, pa.types
    if types.is_dictionary(kind):
        return _cells(array.dictionary_decode())
    if types.is_struct(kind):
        return dict(zip(kind.names, map(_cells, array.flatten()), strict=True))
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        lengths = pc.min_max(pc.list_value_length(array)).as_py()
        if lengths["min"] != lengths["max"] or not lengths["max"]:
            return ["(list)"] * len(array)
        check_shape(1, lengths["max"])
        return {at: _cells(pc.list_element(array, at)) for at in range(lengths["max"])}
    if types.is_integer(kind):
        return array.to_pylist() if array.null_count else cells_of(array.to_numpy())
    if types.is_duration(kind):
        return array.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s")
    if types.is_floating(kind) or types.is_boolean(kind) or types.is_decimal(kind):
        return array.cast(pa.float64()).to_numpy(zero_copy_only=False)
    if isinstance(kind, pa.BaseExtensionType) or "binary" in str(kind) or types.is_nested(kind):
        cells = (f"0x{c.hex()}" if c and type(c) is bytes else c for c in array.to_pylist())
        return [str(cell) if cell else None for cell in cells]
    return array.cast(pa.string())
