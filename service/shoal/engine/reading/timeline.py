"""A stream's episodes and usage: the stored rows, then those that its model still holds."""

from collections.abc import AsyncIterator
from itertools import groupby

import numpy as np

from shoal.engine.offload import offload
from shoal.engine.span import Span
from shoal.engine.state.stream import Stream
from shoal.store import keys, timeline
from shoal.store.connection import Redis
from shoal.store.timeline import Page
from shoal_algorithms.history.episodes import JOINED, Stays
from shoal_algorithms.history.logs import EPISODE, Part, Records, cells, concatenated, row_type
from shoal_algorithms.history.packing import unpack
from shoal_algorithms.history.timeline import PAGE_ROWS
from shoal_algorithms.history.usage import Asked, Report, report
from shoal_algorithms.model import Model
from shoal_algorithms.upgrade import timeline as upgrade


async def read_episodes(
    redis: Redis, stream: Stream, span: Span, min_stay: float = 0
) -> tuple[Records, list[str | None]]:
    """Those that overlap the span, as rows of `JOINED`, and the labels that those refer to.

    The span's `last` counts episodes.
    """
    if (model := stream.model) is None:
        return np.empty(0, JOINED), []
    today = model.today
    since = -np.inf if span.since is None else span.since
    async for rows, earlier in _ever_more(redis, stream, "episodes"):
        stays = Stays.of(rows, today).lasting(min_stay, "both")
        episodes = stays.joined(today.beat)
        wanted = (episodes["end_seq"] >= (span.from_seq or 0)) & (episodes["end"] >= since)
        begun = not wanted[:1].all()  # else the oldest so far may have begun on an earlier page
        if span.to_seq is not None:
            wanted &= episodes["start_seq"] <= span.to_seq
        if span.until is not None:
            wanted &= episodes["start"] <= span.until
        passed = earlier < since or (episodes["end_seq"][:1] < (span.from_seq or 0)).any()
        if (begun and passed) or (span.last and np.count_nonzero(wanted) > span.last):
            break
    return episodes[np.flatnonzero(wanted)[-(span.last or 0) :]], today.labels


async def read_usage(redis: Redis, stream: Stream, asked: Asked) -> Report:
    if (model := stream.model) is None:
        return Model().report(asked)
    since = asked.bounds[0]
    usage = await _back_to(redis, stream, "usage", since)
    # The stays before the span decide whether its first is a start, and what a short one joins.
    episodes = await _back_to(redis, stream, "episodes", since - 2 * asked.min_stay)
    today = model.today
    size = (usage.nbytes + episodes.nbytes) // 4
    return await offload(size, lambda: report(usage, episodes, today, asked))


async def read_from(
    redis: Redis, stream: Stream, part: Part, seq: int
) -> tuple[Records, list[bytes]]:
    """The stored rows that hold the samples from `seq` on and the one before, and their pages."""
    history, ids = stream.require_model().history, []
    pieces = [history.rows(part)]
    async for page in _pages(redis, stream, part):
        if _lies_before(pieces[-1], seq):
            break
        pieces.append(_rows(stream, part, [page], pieces[-1]))
        ids.append(page.id)
    return concatenated([pieces[0][:0], *pieces[:0:-1]]), ids


async def read_story(redis: Redis, stream: Stream, seq: int) -> Records:
    """The rows of episodes that say which cluster and label the samples from `seq` on have."""
    if stream.model is None:
        return np.empty(0, EPISODE)
    async for rows, _ in _ever_more(redis, stream, "episodes"):
        if (rows["seq"][:1] <= seq).all():
            break
    return rows


def _lies_before(rows: Records, seq: int) -> bool:
    """Whether these rows reach back past the quarter of an hour that holds this sample."""
    if not len(rows):
        return False
    return bool(rows["last_seq"][rows["start"] == rows["start"][0]].max() < seq)


async def _back_to(redis: Redis, stream: Stream, part: Part, time: float) -> Records:
    async for rows, earlier in _ever_more(redis, stream, part, whole=time == -np.inf):
        if earlier < time:
            return rows
    return rows


async def _ever_more(
    redis: Redis, stream: Stream, part: Part, whole: bool = False
) -> AsyncIterator[tuple[Records, float]]:
    """A log's newest rows, then twice as many and so on, each with the time that the rest reach."""
    rows = stream.require_model().history.rows(part)
    pages: list[Page] = []
    if not whole:
        yield rows, stream.require_model().history.notes.reached
    async for page in _pages(redis, stream, part):
        if not whole and PAGE_ROWS * len(pages) > len(rows):
            rows, pages = concatenated([_rows(stream, part, pages, rows), rows]), []
            yield rows, page.reached
        pages.append(page)
    if pages or whole:
        yield concatenated([_rows(stream, part, pages, rows), rows]), -np.inf


def _pages(redis: Redis, stream: Stream, part: Part) -> AsyncIterator[Page]:
    end = stream.require_model().history.notes.taken[part]
    return timeline.read_back(redis, stream.name, keys.Part(part), end)


def _rows(stream: Stream, part: Part, pages: list[Page], following: Records) -> Records:
    """Of pages that come newest first, before the rows `following`."""
    history, pieces = stream.require_model().history, [following]
    for totals, alike in groupby(pages, lambda page: page.totals):
        blocks = [page.rows for page in alike][::-1]
        if totals is None:
            rows = upgrade.closed_rows(part, b"".join(blocks), pieces[-1])
        else:
            rows = np.empty(len(blocks) * PAGE_ROWS, row_type(part, len(totals)))
            unpack(b"".join(blocks), cells(rows), PAGE_ROWS)
        pieces.append(history.aligned(part, rows, totals or ()))
    return concatenated([following[:0], *pieces[:0:-1]])
