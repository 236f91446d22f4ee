"""Digests of the points that a stream has lately taken, by which a resent one is known.

An entry's id starts with the latest time, in ms, of any point up to it. So a point can only be in
the entries from its own time on, and points that come in order need no look at all.
"""

from shoal.formats.readers.points import DIGEST_BYTES
from shoal.store.connection import Redis
from shoal.store.keys import Part, Write, key

KEPT_ENTRIES = 1024
_ENTRY_POINTS = 128

_READ = """
local digests = redis.call('XRANGE', KEYS[1], ARGV[1], '+')
for at, entry in ipairs(digests) do digests[at] = entry[2][2] end
return table.concat(digests)
"""


def append(digests: bytes, latest_ms: int, first_seq: int) -> list[Write]:
    writes, step = [], _ENTRY_POINTS * DIGEST_BYTES
    for at in range(0, len(digests), step):
        entry = f"{latest_ms}-{first_seq + at // DIGEST_BYTES + 1}"
        arguments = "MAXLEN", KEPT_ENTRIES, entry, "d", digests[at : at + step]
        writes.append(Write("XADD", Part.POINTS, arguments))
    return writes


async def read(redis: Redis, stream: str, from_ms: int) -> set[bytes]:
    """By a script, as those of many streams share a round trip."""
    packed = await redis.register_script(_READ)([key(stream, Part.POINTS)], [from_ms])
    return {packed[at : at + DIGEST_BYTES] for at in range(0, len(packed), DIGEST_BYTES)}
