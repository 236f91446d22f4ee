"""What is normal, and when a machine was not."""

from typing import Annotated

from fastapi import Path, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from shoal.api.access import Role, needs
from shoal.api.dependencies import StreamName, StreamsDep
from shoal.api.downloads import Format, download_of, table_download
from shoal.api.routing import json_response, stream_router
from shoal.api.timeline import ListPage, ListPart
from shoal.engine.alarming import alarms, baselines
from shoal.engine.span import WindowChoice
from shoal.errors import Invalid
from shoal_algorithms.monitor.alarms import Kind, Stay
from shoal_algorithms.monitor.sampler import MOST_VALUES
from shoal_algorithms.settings import Rule, Sensitivity

router = stream_router("monitor")

AlarmId = Annotated[int, Path(ge=0, le=2**62)]

_FITTING_BYTES = 80  # of memory for each value, while a baseline is fitted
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

    window: WindowChoice = Field(WindowChoice(), description="The normal samples; by default all.")
    sensitivity: Sensitivity | None = Field(None, description="To try, in a dry run.")


class NormalRange(BaseModel):
    feature: str
    normal: tuple[float, float] | None = Field(
        description="The range that it showed; `null` if it is not judged."
    )


class NormalRegime(BaseModel):
    """The baseline numbers its regimes from 0, as they first came. They are no cluster ids."""

    cluster: int | None = Field(description="The one that its middle is in today, if any.")
    label: str | None
    samples: int | None
    readings: list[NormalRange]


class BaselineState(BaseModel):
    samples: int
    from_seq: int | None = Field(description="`null` if it was copied from another stream.")
    to_seq: int | None
    start: float | None
    end: float | None
    regimes: int
    accepted: int = Field(description="How many alarms have joined it.")
    silent_after: float = Field(description="Seconds without a sample that raise an alarm.")
    readings: list[NormalRange] = Field(description="Over all regimes.")
    totals: list[str] = Field(description="Running totals, which are judged by their rise.")
    by_regime: list[NormalRegime]
    thin: bool = Field(description="The span is too thin to judge by, as `warnings` say.")
    warnings: list[str]


class Reading(BaseModel):
    feature: str
    value: float | None = Field(description="Its mean while at fault; `null` if it is missing.")
    normal: tuple[float | None, float | None] = Field(
        description="In that regime or given the other readings; for a rule, its limits."
    )
    noisy: bool = Field(False, description="It swings more than it did.")


class Alarm(BaseModel):
    id: int
    kind: Kind
    start_seq: int
    end_seq: int | None = Field(description="`null` while it lasts.")
    start: float | None
    end: float | None
    peak: float = Field(description="The highest score, or how many times too long it lasted.")
    readings: list[Reading] = Field(description="The most telling first.")
    more_readings: int = Field(0, description="How many more are at fault than are listed.")
    stay: Stay | None = None
    rule: Rule | None = None
    accepted: bool


class TriedBaseline(BaselineState):
    alarms: list[Alarm] | None = Field(None, description="That a dry run would have raised.")


class Alarms(BaseModel):
    alarms: list[Alarm]
    next: int | None = Field(description="Pass it as `from_seq` for the next page.")


@router.put("/baseline", dependencies=[needs(Role.LABEL)], response_model=TriedBaseline)
async def set_baseline(
    request: Request,
    name: StreamName,
    streams: StreamsDep,
    asked: BaselineRequest | None = None,
    dry_run: Annotated[bool, Query(description="Change nothing, and return the alarms.")] = False,
) -> Response:
    """Say that these stored samples are normal, and judge those after them.

    Pushes then answer `score` and `alarm` too. A dry run with no `window` tries the present
    baseline, if there is one.
    """
    asked = asked or BaselineRequest()
    if asked.sensitivity and not dry_run:
        remedy = "Add ?dry_run=true, or PATCH the stream's setting."
        raise Invalid("only a dry run takes a sensitivity", remedy, field="sensitivity")
    stream = await streams.read(name)
    stored = min(stream.stats.samples_seen, stream.definition.window_capacity)
    values = min(stored * (len(stream.features) + 1), MOST_VALUES)
    await request.scope["share"].hold(values * _FITTING_BYTES)
    span = asked.window.span()
    if dry_run:
        return json_response(await baselines.try_baseline(streams, name, span, asked.sensitivity))
    return json_response(await baselines.set_baseline(streams, name, span))


@router.get("/baseline", dependencies=[needs(Role.READ)], response_model=BaselineState)
async def read_baseline(name: StreamName, streams: StreamsDep) -> Response:
    """What the baseline was made from, and each reading's normal range."""
    stream = await streams.read(name)
    if (baseline := baselines.show_baseline(stream)) is None:
        raise baselines.no_baseline(stream)
    return json_response(baseline)


@router.delete("/baseline", dependencies=[needs(Role.LABEL)], status_code=204)
async def delete_baseline(name: StreamName, streams: StreamsDep) -> None:
    """Stop judging samples by it. Its alarms that are on end."""
    await baselines.remove_baseline(streams, name)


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
async def accept_alarm(name: StreamName, streams: StreamsDep, alarm: AlarmId) -> Response:
    """This was normal too, for these readings in this regime. It ends if it is on."""
    return json_response(await alarms.accept(streams, name, alarm))


@router.delete("/alarms/{alarm}/accept", dependencies=[needs(Role.LABEL)], response_model=Alarm)
async def take_back_acceptance(name: StreamName, streams: StreamsDep, alarm: AlarmId) -> Response:
    """What this alarm saw is not normal after all."""
    return json_response(await alarms.take_back(streams, name, alarm))
