"""Compressing rows of numbers, byte column by byte column, in which neighbours are alike."""

import numpy as np
import zstandard

_MOST_BYTES = 2**20  # an import may bring anything


def compress(rows: bytes, row_bytes: int) -> bytes:
    return zstandard.compress(_transposed(rows, row_bytes), 1)


def expand(compressed: bytes, row_bytes: int) -> bytes:
    """Rows of another size come out as they are, for the caller to refuse."""
    columns = zstandard.ZstdDecompressor().stream_reader(compressed).read(_MOST_BYTES)
    return columns if len(columns) % row_bytes else _transposed(columns, len(columns) // row_bytes)


def _transposed(table: bytes, width: int) -> bytes:
    return np.frombuffer(table, np.uint8).reshape(-1, width).T.tobytes()
