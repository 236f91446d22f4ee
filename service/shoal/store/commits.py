"""Loading a stream with one atomic script, and committing a wave of changes with another."""

import asyncio
import itertools
import secrets
import struct
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from importlib.resources import files
from operator import length_hint
from typing import Any, NamedTuple

import msgspec

from shoal.errors import Unavailable
from shoal.store import checkpoints
from shoal.store.connection import NO_REPLY, Redis
from shoal.store.idempotency import IdempotencyKey, IdempotencyRecord
from shoal.store.keys import Part, Write, keys
from shoal.store.pipeline import Pipeline
from shoal.store.snapshot import Snapshot, read_head

_PARTS = (Part.HEAD, Part.MODEL, Part.HANDOVERS, Part.LOCK, Part.WAITER, Part.WINDOW)
_KEYED_PARTS = (*_PARTS, Part.RECORDS, Part.OLD_RECORDS, Part.REPLIES, Part.OLD_REPLIES)
_HEADER = struct.Struct("<IIII?d")  # a commit's numbers, as each argument takes time to send
_RESEND_PAUSES = 0.05, 0.2
_LOCK_POLL_SECONDS = 0.002
_WHOLE_LOADS = 128


class Commit(msgspec.Struct):
    """A move from `base` to `new`. When they have one token, only the checks are made."""

    base: Snapshot
    new: Snapshot
    writes: Sequence[Write]
    window_age: float | None
    replies: list[tuple[IdempotencyKey, bytes | None]] = []
    """A reply of None has its key looked up but not recorded."""
    keep_lock: float = 0
    """If another writer waits for the lock, this one keeps it for so many seconds."""
    resent: int = 0


class Outcome(NamedTuple):
    """Unless it is `done`, nothing was written."""

    done: bool = False
    lock_kept: bool = False
    repeats: dict[bytes, IdempotencyRecord] | None = None
    """Those of its keys that are known already."""
    too_many_keys: bool = False


Conclude = Callable[[Outcome | Exception], None]

_OUTCOMES = {
    b"done": Outcome(done=True),
    b"kept": Outcome(done=True, lock_kept=True),
    b"full": Outcome(too_many_keys=True),
    b"stale": Outcome(),  # another writer committed first
    b"unsure": Outcome(),  # or has the lock
}


class Loaded(NamedTuple):
    snapshot: Snapshot
    entries: list[bytes]
    """For `window.rows_in`: the whole tail, or what follows a known state that `continues`."""
    continues: bool


def new_token() -> bytes:
    return secrets.token_hex(12).encode()


class Commits:
    def __init__(self, redis: Redis) -> None:
        self.redis = redis
        scripts = files("shoal.store")
        self._load = redis.register_script((scripts / "load.lua").read_text())
        self._commit = redis.durable.register_script((scripts / "commit.lua").read_text())
        self._writer = secrets.token_urlsafe(9).encode()
        self._count = itertools.count()
        self._lanes: dict[int, Pipeline[Any]] = defaultdict(lambda: Pipeline(self._run))  # by slot
        self.whole_loads = asyncio.Semaphore(_WHOLE_LOADS)
        """A fleet that returns after a restart would have Redis buffer all its tails at once."""

    def next_token(self) -> bytes:
        """Never used before by any writer. A stream's own count could recur after a failover."""
        return b"%s%x" % (self._writer, next(self._count))

    async def load(
        self, stream: str, known: Snapshot, seq: int, last_entry: str, lease: float
    ) -> Loaded | None:
        """What has changed since the `known` state, which has seen `seq` samples, or else None.

        With a `lease` in seconds, waits for the stream's lock and holds it until the next commit.
        """
        arguments = [self._writer, int(lease * 1000), known.token, known.checkpoint.id, seq]
        arguments += last_entry, 1 if known.checkpoint.model else 0
        while True:
            kind, *reply = await self._load(keys(stream, _PARTS), arguments)
            if kind != b"wait":
                break
            await asyncio.sleep(_LOCK_POLL_SECONDS)
        if kind == b"same":
            return None
        model = known.checkpoint.model if kind == b"tail" else checkpoints.read(reply[2] or b"")
        return Loaded(read_head(stream, _paired(reply[0]), model), reply[1], kind == b"tail")

    def send(self, stream: str, commit: Commit, conclude: Conclude) -> None:
        """Commit it with all others that wait for its hash slot. Each succeeds or fails alone."""
        call = _for_script(stream, commit)
        size = sum(map(length_hint, call[1]))  # which is 0 for a number
        deliver = partial(self._deliver, stream, commit, conclude)
        self._lanes[self.redis.slot(stream)].send(call, size, deliver)

    async def _run(self, wave: list[tuple[list[str], list[Any]]]) -> list[Any]:
        all_keys, all_arguments = [], [self._writer, int(time.time() * 1000)]
        for own_keys, arguments in wave:
            all_keys += own_keys
            all_arguments += arguments
        return list(await self._commit(all_keys, all_arguments))

    def _deliver(self, stream: str, commit: Commit, conclude: Conclude, reply: Any) -> None:
        if isinstance(reply, bytes) and not (commit.resent and reply == b"unsure"):
            conclude(_OUTCOMES[reply])
        elif isinstance(reply, list):
            conclude(Outcome(repeats={key: IdempotencyRecord(*rest) for key, *rest in reply}))
        elif isinstance(reply, NO_REPLY) and commit.resent < len(_RESEND_PAUSES):
            # The script recognises a commit that did land.
            pause, commit.resent = _RESEND_PAUSES[commit.resent], commit.resent + 1
            asyncio.get_running_loop().call_later(pause, self.send, stream, commit, conclude)
        else:
            conclude(_unconfirmed() if isinstance(reply, (bytes, *NO_REPLY)) else reply)


def _for_script(stream: str, commit: Commit) -> tuple[list[str], list[Any]]:
    """The keys and the arguments of one commit, as commit.lua describes them."""
    base, new, replies = commit.base, commit.new, commit.replies
    parts = [*(_KEYED_PARTS if replies else _PARTS)]
    arguments: list[Any] = [b"", base.token, new.token, new.stats]
    for key, reply in replies:
        arguments += key.key, b"" if reply is None else key.fingerprint, reply or b""
    for write in commit.writes:
        parts.append(write.part)
        arguments += len(write.arguments), write.command
        arguments += write.arguments
    counts = len(arguments), len(parts), len(replies)
    keep_ms, age_ms = int(commit.keep_lock * 1000), int((commit.window_age or 0) * 1000)
    arguments[0] = _HEADER.pack(*counts, keep_ms, bool(base.checkpoint.model), age_ms)
    return keys(stream, parts), arguments


def _unconfirmed() -> Unavailable:
    return Unavailable(
        "Redis did not confirm the commit, so the request may or may not have been applied",
        "Send it again with the same Idempotency-Key, and it will count exactly once.",
    )


def _paired(flat: list[bytes]) -> dict[bytes, bytes]:
    return dict(zip(flat[::2], flat[1::2], strict=True))
