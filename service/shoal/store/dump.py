"""Any key of a stream as pages of plain commands, which unlike DUMP suit any version of Redis."""

from collections.abc import AsyncIterator
from itertools import compress
from typing import Literal

import msgspec

from shoal.store.connection import Redis
from shoal.store.keys import Part, Write, key, keys

# Returns the next cursor, or nothing at the end, the key's type, and about a megabyte of it.
_PAGE = """
local key, cursor = KEYS[1], ARGV[1]
local kind, rows, size = redis.call('TYPE', key).ok, {}, 0
local function add(row)
  rows[#rows + 1] = row
  for _, word in ipairs(row) do size = size + #word + 64 end
end
local function scan(command, width, make)
  local found = redis.call(command, key, cursor, 'COUNT', 16)
  for at = 1, #found[2], width do add(make(found[2][at], found[2][at + 1])) end
  return found[1] ~= '0' and found[1]
end
local steps = {
  hash = function() return scan('HSCAN', 2, function(name, value) return {name, value} end) end,
  zset = function() return scan('ZSCAN', 2, function(name, score) return {score, name} end) end,
  set = function() return scan('SSCAN', 1, function(name) return {name} end) end,
  string = function() add({redis.call('GET', key)}) end,
  list = function()
    local found = redis.call('LRANGE', key, cursor, cursor + 15)
    for _, item in ipairs(found) do add({item}) end
    return #found > 0 and tostring(cursor + 16)
  end,
  stream = function()
    local found = redis.call('XRANGE', key, '(' .. cursor, '+', 'COUNT', 16)
    for _, entry in ipairs(found) do add({entry[1], unpack(entry[2])}) end
    return #found > 0 and found[#found][1]
  end,
  none = function() end,
}
repeat cursor = steps[kind]() until not cursor or size > 2 ^ 20
return {cursor or false, kind, rows}
"""
_COMMANDS = {
    "hash": "HSET",
    "zset": "ZADD",
    "set": "SADD",
    "string": "SET",
    "list": "RPUSH",
    "stream": "XADD",
}


class Page(msgspec.Struct):
    kind: Literal["hash", "zset", "set", "string", "list", "stream"]
    rows: list[tuple[bytes, ...]]
    """For each field, member or entry, the arguments of the command that adds it."""

    def writes(self, part: Part) -> list[Write]:
        return [Write(_COMMANDS[self.kind], part, row) for row in self.rows]


async def pages(redis: Redis, stream: str, parts: list[Part]) -> AsyncIterator[tuple[Part, Page]]:
    read = redis.register_script(_PAGE)
    found = await redis.read_many([("EXISTS", name) for name in keys(stream, parts)])
    for part in compress(parts, found):
        cursor = b"0"
        while cursor:
            cursor, kind, rows = await read([key(stream, part)], [cursor])
            if rows:
                yield part, Page(kind.decode(), rows)


async def lifetimes(redis: Redis, stream: str, parts: list[Part]) -> dict[str, int]:
    """The milliseconds that are left to those of the parts that expire."""
    found = await redis.read_many([("PTTL", name) for name in keys(stream, parts)])
    return {part.value: left for part, left in zip(parts, found, strict=True) if left > 0}
