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

# A wave takes half of the streams that wait, so that it is written while the rest are learned.
_SMALL_WAVE, _LARGEST_WAVE = 32, 128


class Waves:
    """There is no timer: the queues that are ready when the loop comes round form a wave."""

    def __init__(self, commits: Commits, max_streams: int, cache_bytes: int) -> None:
        self.shared = Shared(commits, max_streams, self._wake, self.rest)
        self._queues: dict[str, WriteQueue] = {}  # those that are busy or cached
        self._ready: dict[WriteQueue, None] = {}  # longest waiting first
        self._cached: OrderedDict[str, int] = OrderedDict()  # bytes, least recently used first
        self._room = cache_bytes
        self._scheduled = False

    def queue(self, name: str) -> WriteQueue:
        return self._queues.get(name) or WriteQueue(name, self.shared)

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
        self._queues[name] = queue
        queue.add(request)

    def forget(self, name: str) -> None:
        self._room += self._cached.pop(name, 0)
        if (queue := self._queues.get(name)) and not queue.unanswered:
            del self._queues[name]

    def rest(self, queue: WriteQueue) -> None:
        """Cache an idle queue, and drop the least recently used ones to stay in budget."""
        if queue.unanswered or self._queues.setdefault(queue.name, queue) is not queue:
            return
        size = queue.cached_bytes()
        self._room += self._cached.pop(queue.name, 0) - size
        self._cached[queue.name] = size
        if not size:
            self.forget(queue.name)
        while self._room < 0 and len(self._cached) > 1:
            self.forget(next(iter(self._cached)))

    def _wake(self, queue: WriteQueue) -> None:
        self._ready[queue] = None
        if not self._scheduled:
            self._schedule()

    def _schedule(self) -> None:
        """Two turns on, by when earlier commits have left, so that Redis works meanwhile."""
        self._scheduled, loop = True, asyncio.get_running_loop()
        loop.call_soon(loop.call_soon, self._run_wave)

    def _run_wave(self) -> None:
        """Its commits gather in `Commits`, which sends them as one script."""
        size = min(max(len(self._ready) // 2, _SMALL_WAVE), _LARGEST_WAVE)
        wave = list(islice(self._ready, size))
        for queue in wave:
            del self._ready[queue]
        try:
            lessons = {queue: lesson for queue in wave if (lesson := queue.advance())}
            ingest.learn(lessons.values())
            for queue, lesson in lessons.items():
                queue.finish(lesson)
            for queue in lessons:
                queue.go_on()
        finally:
            self._scheduled = False
            if self._ready:
                self._schedule()
