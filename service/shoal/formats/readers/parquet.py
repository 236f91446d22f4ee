"""Parquet files, a batch of rows at a time."""

from collections.abc import Iterator
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from shoal.errors import Invalid, Malformed
from shoal.formats.readers.npy import cells_of
from shoal.formats.readers.records import positions
from shoal.formats.table import Cells, Table, check_shape

_BATCH_VALUES = 500_000


def parquet_tables(file: BinaryIO) -> Iterator[Table]:
    try:
        source = pq.ParquetFile(file, buffer_size=2**16, pre_buffer=False)
        rows = max(1, min(30_000, _BATCH_VALUES // _width(source.metadata)))
        for batch in source.iter_batches(rows, use_threads=False):
            found = zip(batch.schema.names, batch.columns, strict=True)
            cells = [pair for name, array in found for pair in _flat(name, array)]
            if len(columns := dict(cells)) < len(cells):
                raise Invalid("Two columns have the same name.", "Rename one.")
            yield Table.of(columns, len(batch))
    except (pa.ArrowException, OSError) as error:
        raise Malformed(f"The Parquet file cannot be read: {error}", "Write it again.") from None


def _width(metadata: Any) -> int:
    """The values in a row, where a list counts by its length."""
    if not metadata.num_row_groups or not (group := metadata.row_group(0)).num_rows:
        return 1
    values = sum(group.column(at).num_values for at in range(group.num_columns))
    return max(1, int(values // group.num_rows))


def _flat(name: str, array: Any) -> Iterator[tuple[str, Cells]]:
    """Numbers as an array and all else as text, under the names that nested JSON would give."""
    kind, types = array.type, pa.types
    if types.is_struct(kind):
        for field, inner in zip(kind, array.flatten(), strict=True):
            yield from _flat(f"{name}.{field.name}", inner)
    elif types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        lengths = pc.min_max(pc.list_value_length(array)).as_py()
        if lengths["min"] != lengths["max"] or not lengths["max"]:
            yield name, ["(list)"] * len(array)
            return
        check_shape(1, lengths["max"])
        for at, inner in enumerate(positions(lengths["max"], f"{name}.")):
            yield from _flat(inner, pc.list_element(array, at))
    elif types.is_integer(kind) or types.is_floating(kind):
        exact = types.is_integer(kind) and array.null_count
        yield name, array.to_pylist() if exact else cells_of(array.to_numpy(zero_copy_only=False))
    elif types.is_boolean(kind) or types.is_decimal(kind):
        yield name, array.cast(pa.float64()).to_numpy(zero_copy_only=False)
    elif isinstance(kind, pa.BaseExtensionType) or "binary" in str(kind) or types.is_nested(kind):
        cells = (f"0x{c.hex()}" if c and type(c) is bytes else c for c in array.to_pylist())
        yield name, [str(cell) if cell else None for cell in cells]
    else:
        yield name, array.cast(pa.string())
