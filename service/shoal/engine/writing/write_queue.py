"""One stream's write queue in one process: take what waits, apply it, commit, then answer."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from itertools import repeat
from operator import attrgetter
from typing import Any

import msgspec

from shoal.engine.state import replay
from shoal.engine.state.stream import Stream, Transaction
from shoal.engine.state.stream_settings import StreamSettings
from shoal.engine.writing.contention import Contention
from shoal.engine.writing.ingest import Push, learn
from shoal.errors import NotFound, Overloaded, ShoalError
from shoal.limits import MAX_FEATURES
from shoal.store import catalogue
from shoal.store.commits import Commit, Commits, Outcome
from shoal.store.connection import Redis
from shoal.store.idempotency import Conditions
from shoal.store.pipeline import settle
from shoal.store.snapshot import Snapshot
from shoal_algorithms.errors import Refused

Operation = Callable[[Transaction], Awaitable[Any]]
Describe = Callable[[Stream, bool], bytes]
"""An answer from the stream as a commit leaves it, and whether that commit makes it."""

_GROUP_BYTES = 4 * 2**20
_LEARN_AHEAD_BYTES = 16 * 1024  # smaller groups gain more by waiting for others to join them
_ENTRY_BYTES = 24 * 1024  # what a cached stream takes besides its model

_key_of = attrgetter("conditions.key")


class Request(msgspec.Struct, eq=False):
    work: Push | Operation
    conditions: Conditions
    create: StreamSettings | None
    """The settings with which to make the stream, if it is missing."""
    size: int
    answer: asyncio.Future[Any]
    only_learns: bool = True
    """Whether the window's new rows say all that it does to the model."""
    describe: Describe | None = None

    @property
    def rows(self) -> int:
        return len(self.work.table) if isinstance(self.work, Push) else 0

    @property
    def joins_others(self) -> bool:
        work = self.work
        return isinstance(work, Push) and not (work.memberships or self.conditions.if_match)


class Attempt(msgspec.Struct, frozen=True):
    """A group that is applied, and not yet committed."""

    group: list[Request]
    outcomes: list[Any]
    commit: Commit
    stream: Stream | None
    """As the commit leaves it. None if there is none, or if a refusal may have spoilt it."""
    seconds: float
    size: int


@dataclass(slots=True)
class Backlog:
    """Requests that are not yet answered, and the bytes of their samples."""

    requests: int = 0
    size: int = 0


@dataclass(frozen=True, slots=True)
class Storage:
    redis: Redis
    commits: Commits
    max_streams: int
    watchers: list[Callable[[Stream], None]] = field(default_factory=list)
    backlog: Backlog = field(default_factory=Backlog)


def no_such_stream(name: str) -> NotFound:
    return NotFound(f"there is no stream {name!r}", "Push samples to it, or create it with PUT.")


class WriteQueue:
    def __init__(self, name: str, storage: Storage) -> None:
        self.name = name
        self.waiting: deque[Request] = deque()
        self.unanswered_bytes = 0
        self._storage = storage
        self._idle: Stream | None = None  # as last committed; None while it is being changed
        self._readable: Stream | None = None
        self._arrival: asyncio.Future[None] | None = None
        self._contention = Contention()

    def add(self, request: Request) -> None:
        self.waiting.append(request)
        self._count(1, request.size)
        if self._arrival:
            settle(self._arrival, None)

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
        commits, token = self._storage.commits, self._idle and self._idle.token
        self._readable = stream = await replay.current(commits, self.name, known, read_only=True)
        if self._idle and self._idle.token == token and stream is not known:
            self._idle = None  # another writer has moved on, and `stream` is nearer to it
        if stream is None:
            raise no_such_stream(self.name)
        return stream

    async def drain(self) -> None:
        attempt = None
        while attempt or self.waiting:
            attempt = attempt or await self._begin()
            if attempt is None:
                continue
            if attempt.stream and attempt.size >= _LEARN_AHEAD_BYTES:
                attempt = await self._commit_and_learn_ahead(attempt, attempt.stream)
            else:
                self._idle = attempt.stream if await self._commit(attempt) else None
                attempt = None

    async def _begin(self) -> Attempt | None:
        """Apply the next group to the current state, which is loaded only if in doubt."""
        stream, self._idle = self._idle, None
        if stream is None or self._contention.must_load:
            try:
                stream = await self._load(stream)
            except Exception as error:
                self._fail(self._next_group(None), error)
                return None
        return await self._apply(stream, self._next_group(stream))

    async def _load(self, known: Stream | None) -> Stream | None:
        known = known or self._readable
        token, lease = known and known.token, self._contention.lease
        stream = await replay.current(self._storage.commits, self.name, known, lease=lease)
        if lease:
            self._contention.loaded(unchanged=token == (stream and stream.token))
        return stream

    def _next_group(self, stream: Stream | None) -> list[Request]:
        """An operation alone, or as many pushes as wait, with no key twice."""
        group = [self.waiting.popleft()]
        if not (self.waiting and group[0].joins_others):
            return group
        # A push of few fields takes the stream's whole width once it is learned.
        row_bytes = 8 * (len(stream.features) if stream and stream.features else MAX_FEATURES)
        keys, size = set(), 0
        while self.waiting and self.waiting[0].joins_others:
            last, key = group[-1], self.waiting[0].conditions.key
            size += max(last.size, last.rows * row_bytes)
            keys.add(last.conditions.key and last.conditions.key.key)
            if size >= _GROUP_BYTES or (key and key.key in keys):
                break
            group.append(self.waiting.popleft())
        return group

    async def _apply(self, stream: Stream | None, group: list[Request]) -> Attempt | None:
        """Refusals go to Redis too, as they may rest on an outdated state."""
        first, started = group[0], time.monotonic()
        base = stream.stored if stream else Snapshot()
        token, writes = base.token, []
        try:
            first.conditions.check(base.token)
            if stream is None:
                if first.create is None:
                    raise no_such_stream(self.name)
                stream = Stream.new(self.name, first.create)
            transaction = Transaction(stream, self._storage.commits.next_token())
            outcomes = await _run(transaction, group)
            if not all(map(isinstance, outcomes, repeat(Exception))):
                stream = transaction.stream
                writes = transaction.finish(base, any(map(_key_of, group)))
                token = stream.token
                if first.describe:
                    outcomes = [first.describe(stream, not base.token)]
        except (ShoalError, Refused) as error:
            stream, outcomes = None, [error] * len(group)
        except Exception as error:
            self._fail(group, error)
            return None
        replies, size = [], 0
        for request, outcome in zip(group, outcomes, strict=True):
            size += request.size
            if key := request.conditions.key:
                replies.append((key, None if isinstance(outcome, Exception) else outcome or b""))
        age = stream.settings.window_age if stream else None
        commit = Commit(base, token, writes, replies, age)
        seconds = time.monotonic() - started
        return Attempt(group, outcomes, commit, stream if token else None, seconds, size)

    async def _commit_and_learn_ahead(self, attempt: Attempt, stream: Stream) -> Attempt | None:
        """Learn the next pushes while this commit is written. They are dropped if it fails."""
        may_go_on = self._contention.may_go_on
        writing, ahead = asyncio.create_task(self._commit(attempt)), None
        for _ in range(2):  # one step to reach the pipeline, and one to be sent
            await asyncio.sleep(0)
        if not self.waiting:
            self._arrival = arrival = asyncio.get_running_loop().create_future()
            writing.add_done_callback(lambda _: settle(arrival, None))
            await arrival
            self._arrival = None
        learns = may_go_on and not writing.done() and self.waiting[0].joins_others
        if learns:
            ahead = await self._apply(stream, self._next_group(stream))
        if await writing:
            self._idle = None if learns else stream
            return ahead
        if ahead:
            self.waiting.extend(ahead.group)
        return None

    async def _commit(self, attempt: Attempt) -> bool:
        """Whether it was committed. Each request is then answered, or else waits again."""
        group, commit, stream = attempt.group, attempt.commit, attempt.stream
        storage, creating = self._storage, commit.token and not commit.base.token
        keep_lock = self._contention.keep_for(len(group), attempt.seconds)
        try:
            if creating:
                await catalogue.enter(storage.redis, self.name, storage.max_streams)
            outcome = await storage.commits.commit(self.name, commit, keep_lock)
        except Exception as error:
            self._fail(group, error)
            return False
        if not outcome.done:
            self._try_again(attempt, outcome)
            return False
        self._contention.committed(outcome.lock_kept)
        if creating:
            await catalogue.confirm(storage.redis, self.name)
        for request, answer in zip(group, attempt.outcomes, strict=True):
            self._answer(request, answer)
        if stream:
            for watcher in storage.watchers:
                watcher(stream)
        return True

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
        self._count(-1, -request.size)
        settle(request.answer, answer)

    def _count(self, requests: int, size: int) -> None:
        self.unanswered_bytes += size
        self._storage.backlog.requests += requests
        self._storage.backlog.size += size


async def _run(transaction: Transaction, group: list[Request]) -> list[Any]:
    first, stream = group[0], transaction.stream
    if isinstance(first.work, Push):
        pushes = [request.work for request in group if isinstance(request.work, Push)]
        rows = sum([len(push.table.numbers) for push in pushes])
        return await stream.pace.run(rows, lambda: learn(transaction, pushes))
    if first.only_learns:
        return [await first.work(transaction)]
    before = stream.model_bytes()
    outcome = await first.work(transaction)
    transaction.checkpoint = transaction.checkpoint or transaction.stream.model_bytes() != before
    return [outcome]


def _too_many_keys() -> Overloaded:
    return Overloaded(
        "this stream cannot remember more idempotency keys for now, so this was not applied",
        "Send fewer and larger batches.",
    )
