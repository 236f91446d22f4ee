"""Bounds on a web worker's connections: how many, how long silent, and how long unread."""

import asyncio
import resource
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from shoal import limits

_OTHER_FILES = 256  # Redis connections, libraries, and what one turn of the loop accepts

_idle: dict["Connection", None] = {}  # those with no request under way, longest idle first


class Connection(HttpToolsProtocol):
    """Uvicorn times only the pause after a reply, and lets a request's head grow without end."""

    _unread = 0
    _head_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._read_at = time.monotonic()
        self._rest(limits.MAX_SILENT_SECONDS)
        if len(self.connections) > _most_connections():
            self._least_needed()._drop()

    def connection_lost(self, exc: Exception | None) -> None:
        _idle.pop(self, None)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        begun = self._head_bytes
        super().data_received(data)
        if begun and self._head_bytes >= begun:  # all of it belongs to one unfinished head
            self._head_bytes += len(data)
            if self._head_bytes > limits.MAX_HEAD_BYTES:
                self._drop()

    def on_message_begin(self) -> None:
        self._head_bytes = 1
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        _idle.pop(self, None)
        self._head_bytes = 0
        super().on_headers_complete()
        if self.scope["method"] == "POST" and self.scope.get("path", "").endswith("/samples"):
            self.cycle.__class__ = _PushCycle

    def on_message_complete(self) -> None:
        cast(dict[str, Any], self.scope)["arrived"] = True  # so its body needs no timeout
        super().on_message_complete()

    def on_response_complete(self) -> None:
        if self.pipeline:
            super().on_response_complete()
        elif not self.transport.is_closing():  # `check` does the work of Uvicorn's timer
            self._rest(limits.MAX_IDLE_SECONDS)
            self.flow.resume_reading()

    def check(self, now: float) -> None:
        unread = self.transport.get_write_buffer_size()
        if not unread or unread != self._unread:
            self._unread, self._read_at = unread, now
        stalled = now > self._read_at + limits.MAX_UNREAD_SECONDS
        if stalled or (not unread and self in _idle and now > self._idle_until):
            self._drop()

    def resume_writing(self) -> None:
        self._read_at = time.monotonic()
        super().resume_writing()

    def _rest(self, seconds: float) -> None:
        self._idle_until, _idle[self] = time.monotonic() + seconds, None

    def _least_needed(self) -> "Connection":
        """The longest idle, else one whose body has yet to arrive, else this new one."""
        if (oldest := next(iter(_idle))) is not self:
            return oldest
        others = (each for each in self.connections if isinstance(each, Connection))
        return next((each for each in others if each.cycle and each.cycle.more_body), self)

    def _drop(self) -> None:
        _idle.pop(self, None)
        self.connections.discard(self)
        self.transport.abort()


class _PushCycle(RequestResponseCycle):
    """Sends the usual reply to a push with one system call, where Uvicorn makes two."""

    _start: Any = None

    async def send(self, message: Any) -> None:
        start, self._start = self._start, None
        is_open = self.keep_alive and not (self.disconnected or self.flow.write_paused)
        if message.get("status") == 200:  # a body always follows
            self._start = message
        elif start and is_open and not message.get("more_body"):
            head = b"\r\n".join(map(b": ".join, self.default_headers + start["headers"]))
            self.transport.write(b"HTTP/1.1 200 OK\r\n%b\r\n\r\n%b" % (head, message["body"]))
            self.response_started = self.response_complete = True
            self.on_response()
        else:
            for each in filter(None, (start, message)):
                await super().send(each)


def drop_stalled(connections: Iterable[object]) -> None:
    now = time.monotonic()
    for connection in list(connections):
        if isinstance(connection, Connection):
            connection.check(now)


def allow_more_files() -> None:
    """The usual soft limit of 1,024 is there for `select`, which nothing here uses."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = limits.MAX_CONNECTIONS + _OTHER_FILES
    if 0 < soft < wanted:
        with suppress(ValueError, OSError):
            most = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))


@cache
def _most_connections() -> int:
    files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return min(limits.MAX_CONNECTIONS, max(files - _OTHER_FILES, files // 2))
