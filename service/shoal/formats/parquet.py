"""Parquet files, a batch of rows at a time. Their columns are told apart as a CSV file's are."""

from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from shoal.block import Block
from shoal.errors import Invalid, Malformed
from shoal.formats.blocks import Cells, check_shape
from shoal.formats.options import ReadOptions
from shoal.formats.table.columns import Columns

_BATCH_VALUES = 250_000


def parquet_blocks(file: BinaryIO, options: ReadOptions) -> Iterator[Block]:
    columns = None
    try:
        source = pq.ParquetFile(file, buffer_size=2**16, pre_buffer=False)
        rows = max(1, min(20_000, _BATCH_VALUES // max(1, source.metadata.num_columns)))
        for batch in source.iter_batches(rows, use_threads=False):
            found = zip(batch.schema.names, batch.columns, strict=True)
            cells = [pair for name, array in found for pair in _flat(name, array)]
            names = [name for name, _ in cells]
            columns = columns or Columns(names, True, options)
            if names != columns.names or len(set(names)) < len(names):
                raise Invalid("Lists differ in length, or columns share a name.", "Mend them.")
            yield columns.block([column for _, column in cells])
    except (pa.ArrowException, OSError) as error:
        raise Malformed(f"The Parquet file cannot be read: {error}", "Write it again.") from None


def _flat(name: str, array: Any) -> Iterator[tuple[str, Cells]]:
    """Numbers as an array and all else as text, under the names that nested JSON would give."""
    kind = array.type
    if pa.types.is_struct(kind):
        for field, inner in zip(kind, array.flatten(), strict=True):
            yield from _flat(f"{name}.{field.name}", inner)
    elif (
        pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    ):
        lengths = pc.min_max(pc.list_value_length(array)).as_py()
        if lengths["min"] != lengths["max"] or not lengths["max"]:
            yield name, ["(list)"] * len(array)
            return
        check_shape(1, lengths["max"])
        for index in range(lengths["max"]):
            yield from _flat(f"{name}.{index}", pc.list_element(array, index))
    elif pa.types.is_integer(kind) and not array.null_count:
        yield name, array.to_numpy()
    elif pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        yield name, array.cast(pa.float64(), safe=False).fill_null(np.nan).to_numpy()
    elif (
        pa.types.is_nested(kind) or pa.types.is_binary(kind) or pa.types.is_fixed_size_binary(kind)
    ):
        yield name, [f"({kind})"] * len(array)
    else:
        yield name, array.cast(pa.string()).fill_null("").to_pylist()
