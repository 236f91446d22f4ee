"""What the review queue has lately handed out, so that labellers do not get the same samples."""

import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec

from shoal.store.connection import Redis
from shoal.store.keys import Part, key

LEASE_SECONDS = 15 * 60
_KEPT_SECONDS = 24 * 3600  # for which a verdict is taken to be about the answer that was shown
_MOST = 4096

# ARGV is seconds to live, then seq, the value that was read or "", and the new value or "".
_SWAP = """
for at = 2, #ARGV, 3 do
  if (redis.call('HGET', KEYS[1], ARGV[at]) or '') ~= ARGV[at + 1] then return 0 end
end
for at = 2, #ARGV, 3 do
  if ARGV[at + 2] == '' then redis.call('HDEL', KEYS[1], ARGV[at])
  else redis.call('HSET', KEYS[1], ARGV[at], ARGV[at + 2]) end
end
redis.call('EXPIRE', KEYS[1], ARGV[1])
return 1
"""


class Lease(NamedTuple):
    at: float
    labeller: str | None
    cluster: int  # the answer that was shown

    def excludes(self, labeller: str | None) -> bool:
        return self.labeller not in (None, labeller) and time.time() < self.at + LEASE_SECONDS


_decode = msgspec.msgpack.Decoder(Lease).decode


async def read_all(redis: Redis, stream: str) -> dict[int, Lease]:
    stored = await redis.execute_command("HGETALL", key(stream, Part.REVIEWS))
    return {int(seq): _decode(lease) for seq, lease in stored.items()}


async def shown(redis: Redis, stream: str, seqs: Sequence[int]) -> dict[int, int]:
    """The cluster that the queue showed for each of these samples that it has handed out."""
    stored = await redis.execute_command("HMGET", key(stream, Part.REVIEWS), *seqs) if seqs else []
    return {seq: _decode(lease).cluster for seq, lease in zip(seqs, stored, strict=True) if lease}


async def grant(
    redis: Redis, stream: str, known: Mapping[int, Lease], new: Mapping[int, Lease]
) -> bool:
    """Store all the new leases, or none if any has changed since `known` was read."""
    oldest = sorted(known.keys() - new.keys(), key=lambda seq: known[seq].at)
    arguments: list[int | bytes] = [_KEPT_SECONDS]
    for seq in (*new, *oldest[: max(len(oldest) + len(new) - _MOST, 0)]):
        leases = (each.get(seq) for each in (known, new))
        arguments += seq, *(msgspec.msgpack.encode(lease) if lease else b"" for lease in leases)
    return bool(await redis.register_script(_SWAP)([key(stream, Part.REVIEWS)], arguments))
