"""A request's body, within the limits on its size and time and on the worker's memory."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import orjson
from fastapi import Request
from starlette.requests import ClientDisconnect

from shoal import limits
from shoal.api.memory import SMALL, Share
from shoal.errors import TimedOut, TooLarge
from shoal.formats.bodies import decompressed
from shoal.formats.size import SEND_LESS

_MOST_INFLATION = 1032  # of deflate
_COPIES_OF_BODY = 4  # as it arrived, parsed, as numbers, and answered
_INLINE_BYTES = 2**20


def header(request: Request, name: bytes) -> str:
    """As `request.headers.get(name, "")`, at a fifth of the cost."""
    for each, value in request.scope["headers"]:
        if each == name:
            return str(value, "latin-1")
    return ""


class BoundedRequest(Request):
    most = limits.MAX_BODY_BYTES

    async def body(self) -> bytes:
        if not hasattr(self, "_body"):
            share: Share = self.scope["share"]
            body = await (self._whole_body() if "arrived" in self.scope else self._streamed_body())
            if encoding := header(self, b"content-encoding"):
                body = await self._inflated(body, encoding, share)
            if (size := _COPIES_OF_BODY * len(body)) > SMALL:
                await share.hold(size)
            share.resize(size)
            self._body = body
        return self._body

    async def _whole_body(self) -> bytes:
        """One that has arrived is small, and cannot stall."""
        message = await self.receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        return bytes(message["body"])

    async def _streamed_body(self) -> bytes:
        chunks: list[bytes] = []
        await self.receive_body(chunks.append, held=True)
        return b"".join(chunks)

    async def receive_body(self, write: Callable[[bytes], object], held: bool) -> None:
        """Pass the body on as it arrives. Unless `write` keeps it `held`, it may take any time."""
        seconds, loop = limits.MAX_BODY_SECONDS, asyncio.get_running_loop()
        self._check(int(self.headers.get("content-length", 0)))
        share, size = self.scope["share"], 0
        try:
            async with share.transfer(seconds) as timeout:
                async for chunk in self.stream():
                    self._check(size := size + len(chunk))
                    write(chunk)
                    if not held:
                        timeout.reschedule(loop.time() + seconds)
                    elif size > SMALL:
                        share.moved(len(chunk))
                        await share.hold(size)
        except TimeoutError:
            raise TimedOut(
                f"the body stalled, or did not arrive within {seconds:g} s",
                "Send it again, or send less.",
            ) from None

    async def _inflated(self, body: bytes, encoding: str, share: Share) -> bytes:
        most = min(_MOST_INFLATION * len(body), limits.MAX_BODY_BYTES)
        if most <= _INLINE_BYTES:
            body = decompressed(body, encoding)
        else:
            await share.hold(_COPIES_OF_BODY * most)
            body = await asyncio.to_thread(decompressed, body, encoding)
        self._check(len(body))
        self.scope["headers"] = [h for h in self.scope["headers"] if h[0] != b"content-encoding"]
        vars(self).pop("_headers", None)
        return body

    async def json(self) -> Any:
        """Strict JSON: no NaN, no broken Unicode, and no nesting without end."""
        return orjson.loads((await self.body()).removeprefix(b"\xef\xbb\xbf"))

    async def check_document(self) -> None:
        """Validation lists every fault, which for millions of entries takes gigabytes."""
        self.most, room = limits.MAX_DOCUMENT_BYTES, limits.MAX_DOCUMENT_ENTRIES
        unread = []
        if (await self.body()).count(b",") >= room:
            with suppress(orjson.JSONDecodeError):  # FastAPI reports that
                unread.append(await self.json())
        while unread:
            if isinstance(part := unread.pop(), dict):
                part.pop("values", None)  # a critique's readings, which are read as samples are
                part = list(part.values())
            if isinstance(part, list):
                if (room := room - len(part)) < 0:
                    raise TooLarge(
                        f"the body has over {limits.MAX_DOCUMENT_ENTRIES:,} entries", "Send less."
                    )
                unread += part

    def _check(self, size: int) -> None:
        if size > self.most:
            raise TooLarge(f"the body is over the limit of {self.most:,} bytes", SEND_LESS)
