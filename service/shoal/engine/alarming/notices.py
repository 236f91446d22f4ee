"""Telling receivers of alarms: at least once, in each stream's order, and with no push waiting."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

from prometheus_client import Counter

from shoal.engine.alarming.alarms import open_alarms
from shoal.engine.alarming.receivers import receivers_in
from shoal.engine.alarming.receivers.base import TIMEOUT_SECONDS, Receiver, Refusal
from shoal.engine.state.stream import Stream, Transaction
from shoal.engine.writing.streams import Streams
from shoal.errors import Conflict, NotFound
from shoal.logs import log
from shoal.settings import ServerSettings
from shoal.store import catalogue, notices
from shoal.store.connection import Redis, RedisError
from shoal.store.notices import Notice, Queues

_ROUND_PAUSE, _PAGE_PAUSE = 5.0, 0.25  # seconds, for each worker that shares the work
_PAGE = 1000
_WAVE = 16  # attempts that start together
_PATIENCE_SECONDS = 0.2  # after which the next wave starts, though some of the last one hang
_IDLE_SECONDS = 0.5
_LEASE_SECONDS = TIMEOUT_SECONDS + 5
_SHORTEST_WAIT, _LONGEST_WAIT = 1.0, 60.0

_SENT = Counter("shoal_notices_sent", "Notices that were taken.", ["receiver"])
_FAILED = Counter("shoal_notice_failures", "Attempts to send one that failed.", ["receiver"])


@asynccontextmanager
async def sending(streams: Streams, settings: ServerSettings) -> AsyncIterator[None]:
    """A server without receivers still relays, for those that others have or that it once had."""
    senders = [_Sender(streams.redis, receiver) for receiver in receivers_in(settings)]
    relay = _Relay(streams, senders, settings.workers)
    with suppress(RedisError):
        await relay.enrol()  # before any request, as deleting a stream relays too
    work = _forever(relay.follow), _forever(relay.go_round), *(each.run() for each in senders)
    tasks = [asyncio.create_task(each) for each in work]
    try:
        yield
    finally:
        await _cancel(tasks)


async def delete_stream(streams: Streams, name: str) -> None:
    """The alarms that were on end with it."""
    endings = []
    with suppress(NotFound, Conflict):  # a damaged stream must be deletable too
        stream = await streams.read(name)
        endings = [Notice.of(_ending(stream, alarm)) for alarm in open_alarms(stream)]
    await streams.delete(name, endings)


def _ending(stream: Stream, alarm: dict[str, Any]) -> dict[str, Any]:
    now = time.time()
    end = now if alarm["kind"] == "silent" else stream.require_model().latest_time or now
    ended = alarm | {"end_seq": stream.stats.samples_seen - 1, "end": end, "stream_deleted": True}
    return {"kind": "alarm_end", "recorded_at": now, "alarm": ended}


class _Relay:
    """Empties outboxes: at once after a commit, and in rounds for what another process left."""

    def __init__(self, streams: Streams, senders: list["_Sender"], workers: int) -> None:
        self._redis, self._senders, self._workers = streams.redis, senders, workers
        self._committed: asyncio.Queue[str] = asyncio.Queue()
        streams.watch(self._after_commit)

    def _after_commit(self, transaction: Transaction) -> None:
        if transaction.has_notices:
            self._committed.put_nowait(transaction.stream.name)

    async def follow(self) -> None:
        names = [await self._committed.get()]
        while len(names) < _PAGE and not self._committed.empty():
            names.append(self._committed.get_nowait())
        await self._relay(list(dict.fromkeys(names)))

    async def go_round(self) -> None:
        async for names in catalogue.scan(self._redis, "", _PAGE):
            await self._relay(await notices.not_relayed(self._redis, names))
            await asyncio.sleep(_PAGE_PAUSE * self._workers)
        await asyncio.sleep(_ROUND_PAUSE * self._workers)

    async def enrol(self) -> None:
        await notices.enrol(self._redis, [sender.receiver.name for sender in self._senders])

    async def _relay(self, names: list[str]) -> None:
        await self.enrol()
        for at in range(0, len(names), _WAVE):
            await asyncio.gather(*(notices.relay(self._redis, n) for n in names[at : at + _WAVE]))
            for sender in self._senders:
                sender.has_work.set()


class _Sender:
    def __init__(self, redis: Redis, receiver: Receiver) -> None:
        self.receiver = receiver
        self.has_work = asyncio.Event()
        self._queues = Queues(redis, receiver.name)
        self._attempts: set[asyncio.Task[None]] = set()
        self._sent, self._failed = _SENT.labels(receiver.name), _FAILED.labels(receiver.name)

    async def run(self) -> None:
        try:
            with suppress(RedisError):
                await self._queues.resume()  # its URL may have been mended
            await _forever(self._send_wave)
        finally:
            await _cancel(list(self._attempts))
            await self.receiver.close()

    async def _send_wave(self) -> None:
        self.has_work.clear()
        room = min(_WAVE, self.receiver.at_once - len(self._attempts))
        streams = await self._queues.lease(room, _LEASE_SECONDS) if room else []
        wave = [asyncio.create_task(self._attempt(stream)) for stream in streams]
        for attempt in wave:
            self._attempts.add(attempt)
            attempt.add_done_callback(self._ended)
        if wave:
            await asyncio.wait(wave, timeout=_PATIENCE_SECONDS)
        else:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.has_work.wait(), _IDLE_SECONDS)

    def _ended(self, attempt: asyncio.Task[None]) -> None:
        self._attempts.remove(attempt)
        self.has_work.set()

    async def _attempt(self, stream: str) -> None:
        with suppress(RedisError):  # then the lease runs out
            notice, taken, wait = await self._queues.oldest(stream), None, 0.0
            try:
                if notice and (refusal := await self._send(stream, notice)):
                    wait = min(max(notice.age / 2, _SHORTEST_WAIT), _LONGEST_WAIT)
                    if refusal.pause:
                        await self._queues.pause(refusal.pause)
                else:
                    taken = notice
            finally:
                await self._queues.release(stream, taken, wait)

    async def _send(self, stream: str, notice: Notice) -> Refusal | None:
        name = self.receiver.name
        try:
            refusal = await self.receiver.send(stream, notice)
        except Exception:
            log.exception("a notice could not be made", extra={"fields": {"receiver": name}})
            refusal = Refusal("a fault in Shoal")
        (self._failed if refusal else self._sent).inc()
        if refusal:
            fields = {"receiver": name, "stream": stream, "webhook_id": notice.id}
            fields["error"] = refusal.reason
            log.warning("a receiver did not take an alarm", extra={"fields": fields})
        return refusal


async def _forever(step: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await step()
        except Exception as error:
            if not isinstance(error, RedisError):
                log.exception("the sending of notices failed")
            await asyncio.sleep(_SHORTEST_WAIT)


async def _cancel(tasks: list[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
