"""One stream's write queue in one process: take what waits, apply it, commit, then answer."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass, field
from functools import partial
from types import CoroutineType
from typing import Any, TypeGuard

from shoal.engine.state import kernels, replay
from shoal.engine.state.stream import Stream, Transaction
from shoal.engine.writing.attempt import Attempt, Request, no_such_stream
from shoal.engine.writing.contention import Contention
from shoal.engine.writing.ingest import Lesson, WaveFailed
from shoal.errors import Overloaded, ShoalError
from shoal.limits import MAX_FEATURES
from shoal.logs import log
from shoal.store import catalogue
from shoal.store.commits import Commit, Commits, Outcome
from shoal.store.pipeline import settle
from shoal_algorithms.errors import Refused

_GROUP_BYTES = 4 * 2**20
_LEARN_AHEAD_BYTES = 16 * 1024  # smaller groups gain more by waiting for others to join them
_ENTRY_BYTES = 24 * 1024  # what a cached stream takes besides its model


@dataclass(slots=True)
class Shared:
    """What all queues of a process have in common."""

    commits: Commits
    max_streams: int
    wake: Callable[["WriteQueue"], None]
    """Gives a queue its turn in the next wave."""
    rest: Callable[["WriteQueue"], None]
    """Takes a queue that has answered all its requests."""
    watchers: list[Callable[[Transaction], None]] = field(default_factory=list)
    unanswered: int = 0
    unanswered_bytes: int = 0
    tasks: set[asyncio.Task[None]] = field(default_factory=set)

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self.tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self.tasks.discard)


class WriteQueue:
    """It has a task only while it waits for a load, a thread or an operation."""

    def __init__(self, name: str, shared: Shared) -> None:
        self.name = name
        self.waiting: deque[Request] = deque()
        self.unanswered = self.unanswered_bytes = 0
        self._shared = shared
        self._idle: Stream | None = None  # as last committed; None while it is being changed
        self._readable: Stream | None = None
        self._loading = self._just_loaded = False
        self._next: Attempt | None = None  # being applied, or waiting for the one that was sent
        self._awaited: Lesson | None = None  # that attempt's, which came too late for its wave
        self._sent: Attempt | None = None
        self._learns_alone = False  # since a wave failed with it, until it commits
        self._contention = Contention()

    def add(self, request: Request) -> None:
        self.waiting.append(request)
        self.unanswered += 1
        self.unanswered_bytes += request.size
        self._shared.unanswered += 1
        self._shared.unanswered_bytes += request.size
        self._shared.wake(self)

    def cached_bytes(self) -> int:
        """Each stream holds a model and its saved form."""
        size = 0
        for stream in self._idle, self._readable:
            if stream:
                size += _ENTRY_BYTES + 2 * len(stream.stored.checkpoint.model)
        return size

    async def read(self) -> Stream:
        """The committed state: shared between readers, and never the one that is being changed."""
        known = self._readable
        if self._idle and (known is None or known.token != self._idle.token):
            known = self._idle.copy(read_only=True)
        commits, token = self._shared.commits, self._idle and self._idle.token
        self._readable = stream = await replay.current(commits, self.name, known, read_only=True)
        if self._idle and self._idle.token == token and stream is not known:
            # Another writer has moved on, and `stream` is nearer to it.
            self._idle, self._just_loaded = None, False
        if stream is None:
            raise no_such_stream(self.name)
        return stream

    # Applying

    def advance(self) -> Lesson | None:
        """Start on the next group. What this returns, its wave must learn, `finish` and `go_on`."""
        if lesson := self._awaited:
            self._awaited = None
            return lesson
        if self._loading or self._next or not self.waiting:
            return None
        stream, self._idle = self._idle, None
        if self._sent:
            return self._start(self._sent.stream) if self._may_learn_ahead(self._sent) else None
        if self._just_loaded or (stream and not self._contention.must_load):
            self._just_loaded = False
            return self._start(stream)
        self._loading = True
        self._shared.spawn(self._load(stream or self._readable))
        return None

    def _may_learn_ahead(self, sent: Attempt) -> bool:
        """The next pushes may be learned while a large commit is written."""
        if not (sent.stream and self._contention.may_go_on and self.waiting[0].joins_others):
            return False
        return sum([request.size for request in sent.group]) >= _LEARN_AHEAD_BYTES

    async def _load(self, known: Stream | None) -> None:
        token, lease = known and known.token, self._contention.lease
        try:
            stream = await replay.current(self._shared.commits, self.name, known, lease=lease)
            if stream is None and (settings := self.waiting[0].create):
                await kernels.ready(settings.algorithm)
        except Exception as error:
            self._fail(self._next_group(None), error)
        else:
            self._idle, self._just_loaded = stream, True
            if lease:
                self._contention.loaded(unchanged=token == (stream and stream.token))
        self._loading = False
        self.go_on()

    def _next_group(self, stream: Stream | None) -> list[Request]:
        """An operation alone, or as many pushes as wait, with no key twice."""
        group = [self.waiting.popleft()]
        if not (self.waiting and group[0].joins_others):
            return group
        # A push of few fields takes the stream's whole width once it is learned.
        row_bytes = 8 * (len(stream.features) if stream and stream.features else MAX_FEATURES)
        # Of large pushes half are left, to be learned while the others are written.
        half = max(self.unanswered_bytes // 2, _LEARN_AHEAD_BYTES)
        keys, sent, learned = set(), 0, 0
        while self.waiting and self.waiting[0].joins_others:
            last, key = group[-1], self.waiting[0].conditions.key
            sent, learned = sent + last.size, learned + max(last.size, last.rows * row_bytes)
            keys.add(last.conditions.key and last.conditions.key.key)
            if sent >= half or learned >= _GROUP_BYTES or (key and key.key in keys):
                break
            group.append(self.waiting.popleft())
        return group

    def _start(self, stream: Stream | None) -> Lesson | None:
        self._next = attempt = Attempt(self._next_group(stream), stream)
        try:
            result = attempt.start(self.name, self._shared.commits)
        except Exception as error:
            result = error
        if self._is_for_wave(result):
            return result
        if isinstance(result, CoroutineType):
            self._shared.spawn(self._await(result))
        else:
            self.finish(result)
            self.go_on()
        return None

    async def _await(self, rest: Awaitable[Any]) -> None:
        try:
            result = await rest
        except Exception as error:
            result = error
        if self._is_for_wave(result):
            self._awaited = result
            self._shared.wake(self)
        else:
            self.finish(result)
            self.go_on()

    def _is_for_wave(self, result: Any) -> TypeGuard[Lesson]:
        return isinstance(result, Lesson) and bool(result.waiting) and not self._learns_alone

    def finish(self, result: Any) -> None:
        """Make the commit of the attempt under way, from its result or its error."""
        attempt = self._next
        assert attempt is not None
        if isinstance(result, Exception):
            self._abandon(attempt, result)
            return
        try:
            attempt.finish(result)
        except Exception as error:
            self._abandon(attempt, error)

    def _abandon(self, attempt: Attempt, error: Exception) -> None:
        if isinstance(error, ShoalError | Refused):
            attempt.refuse(error)
            return
        self._next = None
        if self._sent:
            self._sent.stream = None  # this attempt had begun to change it
        if attempt.void:
            return
        if isinstance(error, WaveFailed):
            self._learns_alone = True
            self.waiting.extendleft(reversed(attempt.group))
        else:
            self._fail(attempt.group, error)

    # Committing

    def go_on(self) -> None:
        """Send the next commit if its turn has come. Then ask for another turn, or rest."""
        attempt = self._next
        if attempt and attempt.commit and not self._sent:
            self._next = None
            if not attempt.void:
                self._send(attempt, attempt.commit)
        if self.waiting:
            self._shared.wake(self)
        elif not self.unanswered:
            self._shared.rest(self)

    def _send(self, attempt: Attempt, commit: Commit) -> None:
        self._sent = attempt
        if self._contention.lease:
            commit.keep_lock = self._contention.keep_for(len(attempt.group), attempt.seconds)
        if commit.new.token and not commit.base.token:
            self._shared.spawn(self._create(commit))
        else:
            self._shared.commits.send(self.name, commit, self._conclude)

    async def _create(self, commit: Commit) -> None:
        commits, reply = self._shared.commits, asyncio.get_running_loop().create_future()
        try:
            await catalogue.enter(commits.redis, self.name, self._shared.max_streams)
            commits.send(self.name, commit, partial(settle, reply))
            if (outcome := await reply).done:
                await catalogue.confirm(commits.redis, self.name)
        except Exception as error:
            outcome = error
        self._conclude(outcome)

    def _conclude(self, outcome: Outcome | Exception) -> None:
        """Each request of the commit that was sent is now answered, or else waits again."""
        attempt, self._sent = self._sent, None
        assert attempt is not None
        if isinstance(outcome, Outcome) and outcome.done:
            self._acknowledge(attempt, outcome)
        else:
            if self._next:
                self._next.void = True
                self.waiting.extendleft(reversed(self._next.group))
            if isinstance(outcome, Exception):
                self._fail(attempt.group, outcome)
            else:
                self._try_again(attempt, outcome)
        self.go_on()

    def _acknowledge(self, attempt: Attempt, outcome: Outcome) -> None:
        if self._contention.lease:
            self._contention.committed(outcome.lock_kept)
        self._idle, self._learns_alone = None if self._next else attempt.stream, False
        for place, request in enumerate(attempt.group):
            self._answer(request, attempt.outcomes[place])
        if attempt.transaction:
            try:
                for watcher in self._shared.watchers:
                    watcher(attempt.transaction)
            except Exception:  # or the requests that wait would do so for ever
                log.exception("a commit could not be followed up")

    def _try_again(self, attempt: Attempt, outcome: Outcome) -> None:
        if not (outcome.repeats or outcome.too_many_keys):
            self._contention.overtaken(attempt.seconds)
        for request in reversed(attempt.group):
            key = request.conditions.key
            if key and outcome.repeats and key.key in outcome.repeats:
                self._answer(request, outcome.repeats[key.key].answer(key))
            elif key and outcome.too_many_keys:
                self._answer(request, _too_many_keys())
            else:
                self.waiting.appendleft(request)

    def _fail(self, group: list[Request], error: Exception) -> None:
        for request in group:
            self._answer(request, error)

    def _answer(self, request: Request, answer: Any) -> None:
        self.unanswered -= 1
        self.unanswered_bytes -= request.size
        self._shared.unanswered -= 1
        self._shared.unanswered_bytes -= request.size
        settle(request.answer, answer)


def _too_many_keys() -> Overloaded:
    return Overloaded(
        "this stream cannot remember more idempotency keys for now, so this was not applied",
        "Send fewer and larger batches.",
    )
