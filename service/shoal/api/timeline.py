"""What a machine did: its stays in each regime, and the time that it spent in each."""

from collections import deque
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from typing import Annotated, Any

import numpy as np
from fastapi import Query, Request, Response
from pydantic import BaseModel, Field

from shoal.api.access import Role, needs
from shoal.api.dependencies import StreamName, StreamsDep
from shoal.api.downloads import Format, download_of, table_download
from shoal.api.routing import json_response, stream_router
from shoal.engine.background import story
from shoal.engine.reading.timeline import read_episodes, read_usage
from shoal.engine.span import Seq, WindowPart, epoch
from shoal.engine.state.stream import Stream
from shoal.engine.writing.streams import Streams
from shoal.limits import MAX_PAGE_ROWS
from shoal_algorithms.history.calendar import Calendar
from shoal_algorithms.history.logs import Records
from shoal_algorithms.history.reports import (
    Episode,
    Silence,
    Usage,
    as_episodes,
    as_silences,
    as_usage,
)
from shoal_algorithms.history.timeline import MAX_ROWS
from shoal_algorithms.history.usage import Asked, By, Report
from shoal_algorithms.settings import stay_seconds

router = stream_router("monitor")

_READ_BYTES, _SHOWN_BYTES = 250, 500  # of memory for a row
_NEXT = "Pass it as `{}` for the next page."
_ROWS_AT_ONCE = 10_000

MinStay = Annotated[
    str | None,
    Field(max_length=40, description="Such as `60s`. A shorter stay counts for the one around it."),
]


class ListPart(WindowPart):
    last: Seq | None = Field(None, ge=1, description="Only this many of the newest.")


class ListPage(ListPart):
    limit: int = Field(1000, ge=1, le=MAX_PAGE_ROWS)


class EpisodePart(ListPart):
    min_stay: MinStay = None


class EpisodePage(ListPage, EpisodePart):
    pass


class UsagePart(BaseModel):
    every: str = Field("1d", max_length=20, description="Such as `15m`, `1h`, `8h`, `1d` or `1w`.")
    timezone: str = Field("UTC", max_length=100, description="Such as `Europe/Oslo`.")
    since: datetime | None = Field(None, description="ISO 8601, or seconds since the epoch.")
    until: datetime | None = Field(None, description="Time from this moment on is left out.")
    by: By = Field("cluster", description="Under `label`, clusters without one keep their rows.")
    min_stay: MinStay = None

    def asked(self) -> Asked:
        calendar = Calendar(self.every, self.timezone)
        since, until = (epoch(moment, calendar.zone) for moment in (self.since, self.until))
        since, until = -np.inf if since is None else since, np.inf if until is None else until
        return Asked(calendar, self.by, stay_seconds(self.min_stay), since, until)


class UsagePage(UsagePart):
    limit: int = Field(10_000, ge=1, le=MAX_PAGE_ROWS, description="A period is never split.")


class Episodes(BaseModel):
    episodes: list[Episode]
    next: int | None = Field(description=_NEXT.format("from_seq"))


class UsageList(BaseModel):
    usage: list[Usage]
    silence: list[Silence]
    next: float | None = Field(description=_NEXT.format("since"))


@router.get("/episodes", dependencies=[needs(Role.READ)], response_model=Episodes)
async def list_episodes(
    request: Request, name: StreamName, streams: StreamsDep, page: Annotated[EpisodePage, Query()]
) -> Response:
    """The stays in each regime that overlap a span, oldest first, under today's ids and labels."""
    await _hold_memory(request, await streams.read(name), page.limit)
    rows, labels = await _episodes(streams, name, page)
    following = int(rows["start_seq"][page.limit]) if len(rows) > page.limit else None
    return json_response({"episodes": as_episodes(rows[: page.limit], labels), "next": following})


@router.get("/episodes.{format}", **download_of("csv", "parquet"))
async def export_episodes(
    name: StreamName, streams: StreamsDep, format: Format, part: Annotated[EpisodePart, Query()]
) -> Response:
    """The episodes as one table."""
    rows, labels = await _episodes(streams, name, part)
    rows = rows[np.argsort(rows["start"], kind="stable")]
    starts = range(0, len(rows), _ROWS_AT_ONCE)
    pages = (list(map(vars, as_episodes(rows[at : at + _ROWS_AT_ONCE], labels))) for at in starts)
    return table_download(f"{name}-episodes", format, _EPISODE_COLUMNS, pages)


@router.get("/usage", dependencies=[needs(Role.READ)], response_model=UsageList)
async def list_usage(
    request: Request, name: StreamName, streams: StreamsDep, page: Annotated[UsagePage, Query()]
) -> Response:
    """Each regime's time, starts and totals by period, and the silence that makes up the rest."""
    await _hold_memory(request, await streams.read(name), page.limit)
    report = await _report(streams, name, page.asked())
    starts, (silent, seconds) = report.sums.start, report.silence
    stop = np.searchsorted(starts, starts[: page.limit].max(initial=-np.inf), "right")
    following = float(starts[stop]) if stop < len(starts) else None
    shown = slice(None if following is None else np.searchsorted(silent, following))
    silence = as_silences(silent[shown], seconds[shown])
    return json_response(
        {"usage": as_usage(report, slice(stop)), "silence": silence, "next": following}
    )


@router.get("/usage.{format}", **download_of("csv", "parquet"))
async def export_usage(
    name: StreamName, streams: StreamsDep, format: Format, part: Annotated[UsagePart, Query()]
) -> Response:
    """The usage as one table, with `start` on the clocks of `timezone`.

    A period's silence is in the column `silence` of its first row, or of a row of its own.
    """
    report = await _report(streams, name, asked := part.asked())
    columns = _USAGE_COLUMNS | {f"total_{total}": "number" for total in report.totals}
    pages, zone = _usage_pages(report), str(asked.calendar.zone)
    return table_download(f"{name}-usage", format, columns | {"silence": "number"}, pages, zone)


_EPISODE_COLUMNS = {
    "cluster": "id",
    "label": "text",
    "start_seq": "id",
    "end_seq": "id",
    "start": "time",
    "end": "time",
    "seconds": "number",
}
_USAGE_COLUMNS = {
    "start": "time",
    "cluster": "id",
    "label": "text",
    "samples": "id",
    "seconds": "number",
    "hours": "number",
    "starts": "id",
}


async def _episodes(
    streams: Streams, name: str, part: EpisodePart
) -> tuple[Records, list[str | None]]:
    read = partial(
        read_episodes, streams.redis, span=part.span(), min_stay=stay_seconds(part.min_stay)
    )
    return await story.reading(streams, name, read)


async def _report(streams: Streams, name: str, asked: Asked) -> Report:
    return await story.reading(streams, name, partial(read_usage, streams.redis, asked=asked))


def _usage_pages(report: Report) -> Iterator[list[dict[str, Any]]]:
    silences = deque(as_silences(*report.silence))
    for at in range(0, len(report.sums.start), _ROWS_AT_ONCE):
        page: list[dict[str, Any]] = []
        for row in as_usage(report, slice(at, at + _ROWS_AT_ONCE)):
            cells = vars(row) | {"hours": round(row.seconds / 3600, 6)}
            cells |= {f"total_{name}": amount for name, amount in row.totals.items()}
            while silences and row.start is not None and silences[0].start <= row.start:
                silence = silences.popleft()
                if silence.start == row.start:
                    cells["silence"] = silence.seconds
                else:
                    page.append(_silent_row(silence))
            page.append(cells)
        yield page
    yield list(map(_silent_row, silences))


def _silent_row(silence: Silence) -> dict[str, Any]:
    return {"start": silence.start, "samples": 0, "seconds": 0, "silence": silence.seconds}


async def _hold_memory(request: Request, stream: Stream, limit: int) -> None:
    taken = stream.model.history.notes.taken if stream.model else {}
    stored = sum(min(rows, MAX_ROWS[log], stream.stats.samples_seen) for log, rows in taken.items())
    await request.scope["share"].hold(stored * _READ_BYTES + min(stored, limit) * _SHOWN_BYTES)
