"""What is normal, and when a machine was not."""

from typing import Annotated

from fastapi import Path, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from shoal.api.access import Role, needs
from shoal.api.dependencies import StreamName, StreamsDep
from shoal.api.downloads import Format, download_of, table_download
from shoal.api.routing import json_response, stream_router
from shoal.api.timeline import ListPage, ListPart
from shoal.engine.alarming import alarms
from shoal.engine.span import WindowPart
from shoal_algorithms.monitor.alarms import Kind
from shoal_algorithms.monitor.sampler import MOST_VALUES

router = stream_router("monitor")

_FITTING_BYTES = 40  # of memory for each value, while a baseline is fitted
_COLUMNS = {
    "id": "id",
    "kind": "text",
    "start_seq": "id",
    "end_seq": "id",
    "start": "time",
    "end": "time",
    "peak": "number",
    "feature": "text",
    "value": "number",
    "normal_low": "number",
    "normal_high": "number",
}


class BaselineRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", json_schema_extra={"examples": [{}]})

    class Part(WindowPart):
        model_config = ConfigDict(extra="forbid", title="BaselineWindow")

    window: Part = Field(Part(), description="The normal samples; by default all that are stored.")


class NormalRange(BaseModel):
    feature: str
    normal: tuple[float, float] | None = Field(
        description="Over all regimes; `null` if not judged."
    )


class BaselineState(BaseModel):
    samples: int
    from_seq: int | None = Field(description="`null` if it was copied from another stream.")
    to_seq: int | None
    start: float | None
    end: float | None
    regimes: int
    accepted: int = Field(description="How many alarms have joined it.")
    silent_after: float = Field(description="Seconds without a sample that raise an alarm.")
    readings: list[NormalRange]


class Reading(BaseModel):
    feature: str
    value: float = Field(description="Its mean during the alarm, or its typical swing.")
    normal: tuple[float, float] = Field(description="In that regime, given the other readings.")


class Alarm(BaseModel):
    id: int
    kind: Kind
    start_seq: int
    end_seq: int | None = Field(description="`null` while it lasts.")
    start: float | None
    end: float | None
    peak: float = Field(description="The highest score, or how many times too long it lasted.")
    readings: list[Reading] = Field(description="The most telling first.")
    accepted: bool


class Alarms(BaseModel):
    alarms: list[Alarm]
    next: int | None = Field(description="Pass it as `from_seq` for the next page.")


@router.put("/baseline", dependencies=[needs(Role.LABEL)], response_model=BaselineState)
async def set_baseline(
    request: Request, name: StreamName, streams: StreamsDep, asked: BaselineRequest | None = None
) -> Response:
    """Say that these stored samples are normal. Pushes then answer `score` and `alarm` too."""
    stream = await streams.read(name)
    stored = min(stream.stats.samples_seen, stream.definition.window_capacity)
    values = min(stored * (len(stream.features) + 1), MOST_VALUES)
    await request.scope["share"].hold(values * _FITTING_BYTES)
    span = (asked or BaselineRequest()).window.span()
    return json_response(await alarms.set_baseline(streams, name, span))


@router.get("/baseline", dependencies=[needs(Role.READ)], response_model=BaselineState)
async def read_baseline(name: StreamName, streams: StreamsDep) -> Response:
    """What the baseline was made from, and each reading's normal range."""
    stream = await streams.read(name)
    if (baseline := alarms.show_baseline(stream)) is None:
        raise alarms.no_baseline(stream)
    return json_response(baseline)


@router.delete("/baseline", dependencies=[needs(Role.LABEL)], status_code=204)
async def delete_baseline(name: StreamName, streams: StreamsDep) -> None:
    """Stop judging samples. Alarms that are on end."""
    await alarms.remove_baseline(streams, name)


@router.get("/alarms", dependencies=[needs(Role.READ)], response_model=Alarms)
async def list_alarms(
    name: StreamName, streams: StreamsDep, page: Annotated[ListPage, Query()]
) -> Response:
    """Alarms that start within the seqs and overlap the times, oldest first."""
    found = await alarms.read_alarms(streams.redis, await streams.read(name), page.span())
    # Alarms that start at one sample stay on one page, since the next begins at a seq.
    last = max((alarm["start_seq"] for alarm in found[: page.limit]), default=0)
    following = next((each["start_seq"] for each in found if each["start_seq"] > last), None)
    return json_response(
        {"alarms": [a for a in found if a["start_seq"] <= last], "next": following}
    )


@router.get("/alarms.{format}", **download_of("csv", "parquet"))
async def export_alarms(
    name: StreamName, streams: StreamsDep, format: Format, part: Annotated[ListPart, Query()]
) -> Response:
    """The alarms as one table, each with its most telling reading."""
    rows = await alarms.read_alarms(streams.redis, await streams.read(name), part.span())
    for row in rows:
        for reading in row["readings"][:1]:
            row |= reading | dict(
                zip(("normal_low", "normal_high"), reading["normal"], strict=True)
            )
    return table_download(f"{name}-alarms", format, _COLUMNS, [rows])


@router.post("/alarms/{alarm}/accept", dependencies=[needs(Role.LABEL)], response_model=Alarm)
async def accept_alarm(
    name: StreamName, streams: StreamsDep, alarm: Annotated[int, Path(ge=0, le=2**62)]
) -> Response:
    """This was normal too: it joins the baseline, and ends if it is on."""
    return json_response(await alarms.accept(streams, name, alarm))
