"""The older rows of a stream's episodes and usage, which have left its model.

Each log is a Redis Stream of pages of packed rows. A page's id is the number of rows that had ever
left the model with it, so a reader can stop exactly where the model that it holds takes over. When
history is rewritten, the newest pages go back to the model and leave it again under new ids.
"""

import math
from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple

import msgspec

from shoal.store import columns, upgrade
from shoal.store.connection import Redis
from shoal.store.keys import Part, Write, key

_FIRST_PAGES, _MOST_PAGES = 8, 2048
_MOST_COMPRESSED = 16

_decode_about = msgspec.msgpack.Decoder(tuple[tuple[str, ...], float, bool]).decode


class Page(NamedTuple):
    id: bytes
    rows: bytes
    totals: tuple[str, ...] | None
    """The names of those that its rows end with. None if an earlier release wrote it."""
    reached: float
    """No row of this page or an earlier one reaches past this time."""


def append(part: Part, pages: Sequence[Page]) -> list[Write]:
    # A sensor's pages come a few at a time, and are worth compressing. In bulk, that is too slow.
    writes, compressed = [], len(pages) <= _MOST_COMPRESSED
    for entry, rows, totals, reached in pages:
        about = msgspec.msgpack.encode((totals, reached, compressed))
        stored = columns.compress(rows, 1) if compressed else rows
        writes.append(Write("XADD", part, (entry, "rows", stored, "about", about)))
    return writes


def _page(entry: bytes, fields: dict[bytes, bytes]) -> Page:
    if former := upgrade.history_rows(fields):
        return Page(entry, former, None, math.inf)
    (totals, reached, compressed), rows = _decode_about(fields[b"about"]), fields[b"rows"]
    return Page(entry, columns.expand(rows, 1) if compressed else rows, totals, reached)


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
