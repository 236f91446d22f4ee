"""Loading a stream and committing a change to it, each as one atomic script."""

import asyncio
import secrets
import time
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from shoal.errors import Unavailable
from shoal.store.connection import NO_REPLY, Redis
from shoal.store.idempotency import IdempotencyKey, IdempotencyRecord
from shoal.store.keys import Part, key
from shoal.store.snapshot import Snapshot, Write, check_format

_LOAD_PARTS = (Part.HEAD, Part.MODEL, Part.TURN, Part.NEXT)
_COMMIT_PARTS = (
    Part.HEAD,
    Part.HANDOVERS,
    Part.TURN,
    Part.WINDOW,
    Part.RECEIPTS,
    Part.RECEIPT_ORDER,
    Part.REPLIES,
    Part.REPLY_ORDER,
)
_RESEND_PAUSES = (0.0, 0.05, 0.2)


class Stale(Exception):
    """Another writer committed first, or has the turn. Nothing was written."""


def new_token() -> bytes:
    """Random, not a count: after a failover two histories could share a number."""
    return secrets.token_hex(12).encode()


class Commits:
    def __init__(self, redis: Redis) -> None:
        scripts = files("shoal.store")
        self._load = redis.register_script((scripts / "load.lua").read_text())
        self._commit = redis.durable.register_script((scripts / "commit.lua").read_text())
        self._writer = new_token()

    async def load(self, stream: str, known: Snapshot, lease: float = 0) -> Snapshot:
        """The current state, which is `known` itself if that still holds.

        With a `lease` in seconds, waits for the turn and keeps it until the next commit.
        """
        keys = [key(stream, part) for part in _LOAD_PARTS]
        arguments = (known.token, self._writer, int(lease * 1000))
        while (reply := await self._load(keys, arguments))[0] == b"wait":
            await asyncio.sleep(0.001)
        if reply[0] == b"same":
            return known
        _, token, version, *fields = reply
        check_format(stream, version)
        return Snapshot(token, *(field or b"" for field in fields))

    async def commit(
        self,
        stream: str,
        expected: bytes,
        token: bytes,
        writes: Sequence[Write],
        replies: Sequence[tuple[IdempotencyKey, bytes | None]],
        window_age: float | None,
    ) -> dict[bytes, IdempotencyRecord]:
        """Move from token `expected` to `token`; when they are equal, only make the checks.

        If any receipt's key is known already, nothing is written and those are returned.
        A reply of None has its key looked up but not recorded.
        """
        parts = list(_COMMIT_PARTS)
        now_ms, age_ms = int(time.time() * 1000), int((window_age or 0) * 1000)
        arguments: list[Any] = [expected, token, self._writer, now_ms, age_ms, len(replies)]
        for receipt, reply in replies:
            arguments += receipt.key, b"" if reply is None else receipt.fingerprint, reply or b""
        for command, part, values in writes:
            if part not in parts:
                parts.append(part)
            arguments += len(values), command, parts.index(part) + 1, *values
        outcome, *repeats = await self._send([key(stream, part) for part in parts], arguments)
        if outcome in (b"stale", b"unsure"):
            raise Stale
        return {
            found: IdempotencyRecord(fingerprint, reply) for found, fingerprint, reply in repeats
        }

    async def _send(self, keys: list[str], arguments: list[Any]) -> list[Any]:
        """Sends again when a reply is lost; the script recognises a commit that did land."""
        for attempt, pause in enumerate(_RESEND_PAUSES):
            if pause:
                await asyncio.sleep(pause)
            try:
                reply: list[Any] = await self._commit(keys, arguments)
            except NO_REPLY:
                continue
            if attempt and reply[0] == b"unsure":
                break
            return reply
        raise Unavailable(
            "Redis did not confirm the commit, so the request may or may not have been applied",
            "Send it again with the same Idempotency-Key, and it will count exactly once.",
        )
