"""The older rows of a stream's episodes and usage, which have left its model.

Each log is a Redis Stream of pages of packed rows. A page's id is the number of rows that had ever
left the model with it, so a reader can stop exactly where the model that it holds takes over. When
history is rewritten, the newest pages go back to the model and leave it again under new ids.
"""

from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from shoal.store import columns, upgrade
from shoal.store.connection import Redis
from shoal.store.keys import Part, Write, key

_FIRST_PAGES, _MOST_PAGES = 8, 2048
_MOST_PACKED = 16

_decode_about = msgspec.msgpack.Decoder(tuple[tuple[str, ...], float, int]).decode


class Page(NamedTuple):
    id: bytes
    rows: bytes
    totals: tuple[str, ...] | None
    """The names of those that its rows end with. None if an earlier release wrote it."""
    reached: float
    """No row of this page or an earlier one reaches past this time."""


def append(
    part: Part, pages: NDArray[np.void], end: int, totals: Sequence[str], reached: list[float]
) -> list[Write]:
    """Store pages (n, rows in each), with which `end` rows have left the model."""
    writes, size = [], pages.shape[1]
    # A sensor's pages come a few at a time, and are worth packing. In bulk, that would slow pushes.
    width = pages.itemsize if len(pages) <= _MOST_PACKED else 0
    for n, page in enumerate(pages):
        rows = columns.compress(page.tobytes(), width) if width else page.tobytes()
        about = msgspec.msgpack.encode((tuple(totals), reached[n], width))
        entry = end - pages.size + size * (n + 1)
        writes.append(Write("XADD", part, (entry, "rows", rows, "about", about)))
    return writes


def _page(entry: bytes, fields: dict[bytes, bytes]) -> Page:
    if former := upgrade.history_rows(fields):
        return Page(entry, former, None, np.inf)
    (totals, reached, width), rows = _decode_about(fields[b"about"]), fields[b"rows"]
    return Page(entry, columns.expand(rows, width) if width else rows, totals, reached)


def trim(part: Part, pages: int) -> Write:
    return Write("XTRIM", part, ("MAXLEN", pages))


def remove(part: Part, ids: Sequence[bytes]) -> list[Write]:
    starts = range(0, len(ids), _MOST_PAGES)
    return [Write("XDEL", part, tuple(ids[at : at + _MOST_PAGES])) for at in starts]


async def read_back(redis: Redis, stream: str, part: Part, end: int) -> AsyncIterator[Page]:
    """The pages up to id `end`, the newest first."""
    before, count = b"%d" % end, _FIRST_PAGES
    while end:
        command = "XREVRANGE", key(stream, part), before, "-", "COUNT", count
        entries = await redis.execute_command(*command)
        for entry, fields in entries:
            yield _page(entry, fields)
        if len(entries) < count:
            return
        before, count = b"(" + entries[-1][0], min(8 * count, _MOST_PAGES)
