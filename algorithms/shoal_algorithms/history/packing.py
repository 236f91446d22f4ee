"""Rows of a log as few bytes, quickly: a byte that is the same in every row is kept only once.

A block is a flag for each byte of a row, the first row, and then each flagged column of bytes.
Columns also suit a compressor, since their neighbouring bytes are alike.
"""

import numpy as np
from numpy.typing import NDArray

from shoal_algorithms.arrays import Floats
from shoal_algorithms.compiling import kernel
from shoal_algorithms.errors import Refused

Bytes = NDArray[np.uint8]


def pack(table: Floats) -> bytes:
    """One block, of the `cells` of some rows."""
    block = np.empty(table.nbytes + 2 * table.strides[0], np.uint8)
    return block[: _pack(table, block)].tobytes() if len(table) else b""


def unpack(blocks: bytes, table: Floats, rows: int) -> None:
    """Fill a table of `cells` from blocks that each have so many rows."""
    if _unpack(np.frombuffer(blocks, np.uint8), table, rows or 1) != len(blocks):
        raise Refused("its history is damaged")


@kernel
def _pack(table: Floats, block: Bytes) -> int:
    words, rows = table.view(np.uint64), table.view(np.uint8)
    count, width = rows.shape
    differs = block[:width].view(np.uint64)
    for j in range(len(differs)):
        bits = np.uint64(0)
        for i in range(count):
            bits |= words[i, j] ^ words[0, j]
        differs[j] = bits
    end: int = 2 * width
    for j in range(width):
        block[width + j] = rows[0, j]
        if block[j]:
            for i in range(count):
                block[end + i] = rows[i, j]
            end += count
    return end


@kernel
def _unpack(blocks: Bytes, table: Floats, count: int) -> int:
    """Returns how many bytes that took, or -1 if there were too few."""
    end, width = 0, 8 * table.shape[1]
    for first in range(0, len(table), count):
        cells, flags = table[first : first + count], blocks[end : end + width]
        rows, end = cells.view(np.uint8), end + 2 * width
        if end > len(blocks):
            return -1
        for j in range(width):
            rows[0, j] = blocks[end - width + j]
        for i in range(1, len(cells)):
            for j in range(cells.shape[1]):
                cells[i, j] = cells[0, j]
        for j in range(width):
            if flags[j]:
                if end + len(rows) > len(blocks):
                    return -1
                for i in range(len(rows)):
                    rows[i, j] = blocks[end + i]
                end += len(rows)
    return end
