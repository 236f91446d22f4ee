"""Learning from pushes: each stream admits its own, and a wave of streams is learned at once."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from itertools import accumulate
from typing import Any

import msgspec
import numpy as np

from shoal.block import Block
from shoal.engine.state.monitoring import update_status
from shoal.engine.state.stream import Stream, Transaction
from shoal.engine.writing import features
from shoal.engine.writing.features import Admitted
from shoal.engine.writing.options import authorised_changes
from shoal.engine.writing.replies import Replies, encode
from shoal.engine.writing.tags import make_room_for_tags
from shoal.engine.writing.totals import follow_settings
from shoal.errors import ShoalError
from shoal.formats import DEFAULT_OPTIONS, ReadOptions
from shoal.formats.schema.totals import to_rates
from shoal.formats.table import Table
from shoal.store import window
from shoal.store.rows import as_rows, row_type
from shoal_algorithms.arrays import Bools, Floats
from shoal_algorithms.errors import Refused
from shoal_algorithms.wave import learn_wave

_WAVE_ROWS = 32  # a stream with more gains nothing by sharing a call, and may need a thread
_TRIM_EVERY = 16  # samples; readers pass over those that wait to be trimmed


class Push(msgspec.Struct, frozen=True):
    table: Table
    arrival: float
    memberships: bool = False
    options: ReadOptions = DEFAULT_OPTIONS
    read: Admitted | None = None
    """The table as the stream reads it now, if that is known."""
    by_admin: bool = False
    """Whether its options may change how the stream is read."""


class Lesson(msgspec.Struct):
    """What one stream has admitted."""

    transaction: Transaction
    replies: list[Any]
    """For each request its reply, or the error for which it alone was refused."""
    answered: bool = True
    """If not, its replies are left as they are."""
    waiting: list[tuple[int, Push, Block]] = []
    """The pushes that are yet to be learned, with their places among the replies."""
    rows: int = 0
    """Of those."""
    failure: Exception | None = None
    """It was learned in part, so its stream must be thrown away."""


class WaveFailed(Exception):
    """By the fault of one of several streams, which only learning each alone can tell."""


def start(stream: Stream, rows: int, admitting: Callable[[], Lesson]) -> Lesson | Awaitable[Lesson]:
    """A few samples are left to their wave. Others are learned alone, in a thread if it is slow."""
    if stream.definition.settings.baseline_after and _may_fit_baseline(stream, rows):
        return asyncio.to_thread(lambda: learn_now(admitting()))
    if rows < _WAVE_ROWS:
        return admitting()
    return stream.pace.start(rows, lambda: learn_now(admitting()))


async def started(stream: Stream, rows: int, admitting: Callable[[], Lesson]) -> Lesson:
    lesson = start(stream, rows, admitting)
    return lesson if isinstance(lesson, Lesson) else await lesson


def _may_fit_baseline(stream: Stream, rows: int) -> bool:
    return stream.model is None or stream.model.monitor.may_fit(rows, time.time())


def admit(transaction: Transaction, pushes: Sequence[Push], answered: bool = True) -> Lesson:
    """Read each push by the stream's schema. A bad one is refused alone."""
    lesson = Lesson(transaction, [b""] * len(pushes), answered)
    for place, push in enumerate(pushes):
        try:
            add(lesson, place, push)
        except (ShoalError, Refused) as error:
            if error is lesson.failure:
                raise
            lesson.replies[place] = error
    return lesson


def add(lesson: Lesson, place: int, push: Push) -> None:
    """Admit one push, or raise."""
    stream = lesson.transaction.stream
    seen = stream.stats.samples_seen + lesson.rows
    read = push.read or features.read_for(stream, push.table, push.options, seen)
    block, schema, model = read.block, read.schema, read.model
    totals = schema.rates and to_rates(block, schema, stream.extras.get("totals"))
    if not model.admitted:  # or else it refuses nothing that a schema lets through
        features.check(model, block, push.table)
    if push.memberships:
        model.memberships(block.values[:1])  # refuses, if this learner has none
    if schema is not stream.definition.stored_schema:
        changes = authorised_changes(stream, schema, push.options, seen, push.by_admin)
        if changes or model is not stream.model:
            learn_now(lesson)  # the pushes before this one, as they were read
        features.set_schema(stream, schema)
        if changes:
            lesson.transaction.record("schema", changes=changes)
    if totals:
        stream.extras["totals"] = totals
    if stream.definition.settings.totals:
        lesson.transaction.checkpoint |= follow_settings(stream)
    if push.table.mark:
        features.mark_file(stream, push.table.mark)
    lesson.waiting.append((place, push, block))
    lesson.rows += len(block.values)


def learn_now(lesson: Lesson) -> Lesson:
    """A wave of one."""
    if lesson.waiting:
        learn([lesson])
    if lesson.failure:
        raise lesson.failure
    return lesson


def learn(lessons: Iterable[Lesson]) -> None:
    """Learn, store and answer what waits in the lessons, each of which is of another stream."""
    by_width: dict[int, list[Lesson]] = defaultdict(list)
    for lesson in lessons:
        by_width[len(lesson.transaction.stream.features)].append(lesson)
    for alike in by_width.values():
        try:
            _learn_alike(alike)
        except Exception as error:
            for lesson in alike:
                lesson.failure = WaveFailed() if len(alike) > 1 else error
        for lesson in alike:
            lesson.waiting, lesson.rows = [], 0


def _learn_alike(lessons: list[Lesson]) -> None:
    """Each step takes the whole wave in turn.

    A call of NumPy costs more than a sample does, and short loops stay in the processor's caches.
    """
    models = [lesson.transaction.stream.require_model() for lesson in lessons]
    waiting = [each for lesson in lessons for each in lesson.waiting]
    x, times = np.concatenate([block.values for _, _, block in waiting]), _times(waiting)
    bounds = [0, *accumulate([lesson.rows for lesson in lessons])]
    wave = learn_wave(models, x, times, bounds)
    for m, error in wave.failed.items():
        lessons[m].failure = error
    learned = [m for m in range(len(lessons)) if m not in wave.failed]
    if not learned:
        return

    answers, size = wave.answers, row_type(x.shape[1]).itemsize
    if answered := [m for m in learned if lessons[m].answered]:
        replies = Replies(answers, len(waiting))
        for m in answered:
            _answer(lessons[m], replies, bounds[m], wave.scores.get(m))
    rows = as_rows(x, times, answers.cluster, answers.distance, answers.novel)
    for m in learned:
        first, stop = bounds[m], bounds[m + 1]
        _store(lessons[m], rows[first * size : stop * size], answers.label[first:stop])
    novel = answers.novel.tobytes()
    for m in learned:
        _count(lessons[m], novel[bounds[m] : bounds[m + 1]])
    stats = [lessons[m].transaction.stream.stats for m in learned]
    update_status(stats, [models[m] for m in learned])


def _times(waiting: list[tuple[int, Push, Block]]) -> Floats:
    """Each sample's own, or else that of its arrival."""
    sizes = [len(block.values) for _, _, block in waiting]
    times = np.array([push.arrival for _, push, _ in waiting], np.float64).repeat(sizes)
    if given := [block.times for _, _, block in waiting if block.times is not None]:
        has_times = np.array([block.times is not None for _, _, block in waiting]).repeat(sizes)
        own = np.concatenate(given)
        times[has_times] = np.where(np.isnan(own), times[has_times], own)
    return times


def _answer(
    lesson: Lesson, replies: Replies, first: int, scores: tuple[Floats, Bools] | None
) -> None:
    """The lesson's rows begin at `first` in its wave."""
    stream, at = lesson.transaction.stream, 0
    for place, push, block in lesson.waiting:
        stop = at + len(block.values)
        columns = replies.of(slice(first + at, first + stop))
        reply = {"first_seq": stream.stats.samples_seen + at, **columns}
        if scores:
            reply["score"], reply["alarm"] = (column[at:stop] for column in scores)
        lesson.replies[place] = encode(reply, stream, block, push.memberships)
        at = stop


def _store(lesson: Lesson, rows: bytes, labels: list[str | None]) -> None:
    transaction, now = lesson.transaction, lesson.waiting[-1][1].arrival
    stream, stats, tags = transaction.stream, transaction.stream.stats, None
    if stream.definition.stored_schema.tags:
        blocks = (block for _, _, block in lesson.waiting)
        tags = [row for block in blocks for row in block.tags or [None] * len(block.values)]
        make_room_for_tags(stream, tags)
    entries = window.append(stats.samples_seen, rows, labels, now, tags)
    transaction.writes += entries
    stream.tail_entries += len(entries)
    # Rows that were not packed in time stay as they are, or one entry could get any number of them.
    fits = lesson.rows < window.LOOSE_ROWS and stats.loose_rows < stream.definition.most_loose_rows
    stats.loose_rows = stats.loose_rows + lesson.rows if fits else 0


def _count(lesson: Lesson, novel: bytes) -> None:
    """Add its samples to the stream's stats, and do what falls due by their number."""
    stream, stats = lesson.transaction.stream, lesson.transaction.stream.stats
    stats.record(novel, lesson.waiting[-1][1].arrival)
    if stats.samples_seen % _TRIM_EVERY < lesson.rows and stream.window_start:
        lesson.transaction.writes.append(window.trim(stream.window_start))
    if stats.samples_seen >= stats.next_drift_check:
        anchors = stream.extras.get("anchors", b"")
        stream.extras["anchors"] = stats.check_drift(stream.require_model(), anchors)
