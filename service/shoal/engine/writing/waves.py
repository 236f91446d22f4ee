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

_WAVE_STREAMS = 64  # few enough that one wave is written while the next is learned


class Waves:
    """There is no timer: the queues that become ready during one turn of the loop form a wave."""

    def __init__(self, commits: Commits, max_streams: int, cache_bytes: int) -> None:
        self.shared = Shared(commits, max_streams, self._wake, self.rest)
        self._queues: dict[str, WriteQueue] = {}  # those that are busy or cached
        self._ready: dict[WriteQueue, None] = {}  # longest waiting first
        self._cached: OrderedDict[str, int] = OrderedDict()  # bytes, least recently used first
        self._room = cache_bytes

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
