"""The older rows of a stream's episodes and usage, which have left its model.

Each log is a Redis Stream of pages of packed rows. A page's id is the number of the row after its
last, so a reader can stop exactly where the model that it holds takes over.
"""

from collections.abc import AsyncIterator

import numpy as np
from numpy.typing import NDArray

from shoal.store.connection import Redis
from shoal.store.keys import Part, key
from shoal.store.snapshot import Write

_PAGE_BYTES = 32 * 1024 - 256  # just under an allocator size class
_FIRST_PAGES, _MOST_PAGES = 4, 1024


def append(part: Part, rows: NDArray[np.void], end: int, most: int) -> list[Write]:
    """Store the rows that come before row number `end`, and keep about the newest `most`."""
    step, first = _PAGE_BYTES // rows.itemsize, end - len(rows)
    pages = ((at, rows[at : at + step]) for at in range(0, len(rows), step))
    writes = [Write("XADD", part, (first + at + len(p), "r", p.tobytes())) for at, p in pages]
    if end > most:
        writes.append(Write("XTRIM", part, ("MINID", end - most + 1)))
    return writes


async def read_back(redis: Redis, stream: str, part: Part, end: int) -> AsyncIterator[bytes]:
    """The rows before number `end` in ever larger pieces, the newest piece first."""
    before, count = b"%d" % end, _FIRST_PAGES
    while end:
        command = "XREVRANGE", key(stream, part), before, "-", "COUNT", count
        pages = await redis.execute_command(*command)
        yield b"".join(fields[b"r"] for _, fields in reversed(pages))
        if len(pages) < count:
            return
        before, count = b"(" + pages[-1][0], min(4 * count, _MOST_PAGES)
