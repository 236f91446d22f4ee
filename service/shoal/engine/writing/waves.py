"""A process's write queues: the busy ones take turns in waves, and the idle ones are cached."""

import asyncio
from collections import OrderedDict
from itertools import islice

from shoal import limits
from shoal.engine.writing import ingest
from shoal.engine.writing.attempt import Request
from shoal.engine.writing.write_queue import Shared, WriteQueue
from shoal.errors import Overloaded
from shoal.store.commits import Commits

_WAVE_STREAMS = 32  # few enough that one wave is written while the next is learned


class Waves:
    """There is no timer: the queues that become ready during one turn of the loop form a wave."""

    def __init__(self, commits: Commits, max_streams: int, cache_bytes: int) -> None:
        self.shared = Shared(commits, max_streams, self._wake, self.rest)
        self._busy: dict[str, WriteQueue] = {}
        self._ready: dict[WriteQueue, None] = {}  # longest waiting first
        self._idle: OrderedDict[str, tuple[WriteQueue, int]] = OrderedDict()  # oldest first
        self._room = cache_bytes

    def queue(self, name: str) -> WriteQueue:
        if held := self._idle.get(name):
            return held[0]
        return self._busy.get(name) or WriteQueue(name, self.shared)

    def add(self, name: str, request: Request) -> None:
        queue, shared = self.queue(name), self.shared
        if (
            len(queue.waiting) >= limits.MAX_WAITING_PER_STREAM
            or queue.unanswered_bytes >= limits.MAX_WAITING_BYTES_PER_STREAM
            or shared.unanswered >= limits.MAX_WAITING
            or shared.unanswered_bytes >= limits.MAX_WAITING_BYTES
        ):
            raise Overloaded(
                "too many requests are waiting, so this one was not applied",
                "Send it again in a moment, or send fewer and larger batches.",
            )
        if not queue.unanswered:
            self.forget(name)
            self._busy[name] = queue
        queue.add(request)

    def forget(self, name: str) -> None:
        if held := self._idle.pop(name, None):
            self._room += held[1]

    def rest(self, queue: WriteQueue) -> None:
        """Cache an idle queue, and drop the least recently used ones to stay in budget."""
        if self._busy.get(queue.name, queue).unanswered:
            return
        self._busy.pop(queue.name, None)
        self.forget(queue.name)
        if size := queue.cached_bytes():
            self._idle[queue.name] = queue, size
            self._room -= size
        while self._room < 0 and len(self._idle) > 1:
            self.forget(next(iter(self._idle)))

    def _wake(self, queue: WriteQueue) -> None:
        if not self._ready:
            asyncio.get_running_loop().call_soon(self._run_wave)
        self._ready[queue] = None

    def _run_wave(self) -> None:
        """Their commits gather in `Commits`, which sends them as one script."""
        wave = list(islice(self._ready, _WAVE_STREAMS))
        for queue in wave:
            del self._ready[queue]
        if self._ready:
            asyncio.get_running_loop().call_soon(self._run_wave)
        lessons = {queue: lesson for queue in wave if (lesson := queue.advance())}
        ingest.learn(lessons.values())
        for queue, lesson in lessons.items():
            queue.finish(lesson)
