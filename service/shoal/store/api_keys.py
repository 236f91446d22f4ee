"""API keys, of which Redis holds only a hash."""

import hashlib
from collections.abc import Mapping, Sequence

import orjson

from shoal.store.connection import Redis
from shoal.store.idempotency import KEPT_SECONDS, IdempotencyKey, IdempotencyRecord
from shoal.store.keys import API_KEYS, REVOKED_KEYS, key_request
from shoal.store.version import FORMAT, check_format

Record = dict[str, object]

_REMOVE = """
local kept = #ARGV == 1
for at = 2, #ARGV do kept = kept or redis.call('HEXISTS', KEYS[1], ARGV[at]) == 1 end
if kept then
  redis.call('HDEL', KEYS[1], ARGV[1])
  redis.call('SADD', KEYS[2], ARGV[1])
end
return kept
"""
_ADD = """
local count = 0
for at = 1, #ARGV, 2 do
  if redis.call('SISMEMBER', KEYS[2], ARGV[at]) == 0 then
    redis.call('HSETNX', KEYS[1], ARGV[at], ARGV[at + 1])
    count = count + 1
  end
end
return count
"""


def digest_of(secret: str) -> str:
    """Keys are random and long, so a salt or a slow hash would add nothing."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


async def add(redis: Redis, records: Mapping[str, Record]) -> int:
    """Add and count those that were never revoked here, so no repeat or restore revives one."""
    words = [word for digest, record in records.items() for word in (digest, _encode(record))]
    return int(await redis.durable.register_script(_ADD)([API_KEYS, REVOKED_KEYS], words))


async def remove(redis: Redis, digest: str, keep_one_of: Sequence[str]) -> bool:
    """Refuses if all of `keep_one_of`, where any are given, have meanwhile been removed."""
    remove = redis.durable.register_script(_REMOVE)
    return bool(await remove([API_KEYS, REVOKED_KEYS], [digest, *keep_one_of]))


async def recall(redis: Redis, key: IdempotencyKey) -> bytes | None:
    """What was noted of an earlier request with this key. Refuses if that was another request."""
    stored = await redis.execute_command("GET", key_request(key.key))
    return IdempotencyRecord(stored).require_answer(key) if stored else None


async def note(redis: Redis, key: IdempotencyKey, text: bytes) -> bytes:
    """Returns the first note that was made for this key."""
    command = "SET", key_request(key.key), b"%s=%s" % (key.fingerprint, text), "EX", KEPT_SECONDS
    earlier = await redis.durably(*command, "NX", "GET")
    return IdempotencyRecord(earlier).require_answer(key) if earlier else text


async def count(redis: Redis) -> int:
    return int(await redis.hlen(API_KEYS))


async def find(redis: Redis, digest: str) -> Record | None:
    stored = await redis.execute_command("HGET", API_KEYS, digest)
    return _decode(stored) if stored else None


async def read_all(redis: Redis) -> dict[str, Record]:
    stored = await redis.execute_command("HGETALL", API_KEYS)
    return {digest.decode(): _decode(record) for digest, record in stored.items()}


def _encode(record: Record) -> bytes:
    return orjson.dumps(record | {"format": FORMAT})


def _decode(stored: bytes) -> Record:
    record = orjson.loads(stored)
    check_format(API_KEYS, record.pop("format"))
    return dict(record)
