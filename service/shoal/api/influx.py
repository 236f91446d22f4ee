"""InfluxDB's write routes, so that Telegraf and InfluxDB's clients need only this server's URL."""

from collections.abc import Awaitable
from typing import Annotated, Any, Literal

from fastapi import Query, Request, Response
from prometheus_client import Counter

from shoal.api.access import Role, grant_of, needs
from shoal.api.dependencies import StreamsDep
from shoal.api.metrics import tally
from shoal.api.openapi import text_headers
from shoal.api.problems import explained
from shoal.api.routing import api_router
from shoal.engine.offload import offload
from shoal.engine.writing.many_streams import in_waves
from shoal.engine.writing.series import Written, decode_written, write_series
from shoal.errors import Invalid, Malformed, ShoalError
from shoal.formats.writes import Batch, read_write
from shoal.logs import log

router = api_router("influxdb")

Precision = Literal[
    "ns", "n", "us", "u", "ms", "s", "m", "h",
    "", "auto", "nanosecond", "microsecond", "millisecond", "second",
]  # fmt: skip
_PER_SECOND: dict[str, float] = {"ns": 10**9, "n": 10**9, "us": 10**6, "u": 10**6, "ms": 10**3}
_PER_SECOND |= {"s": 1, "m": 1 / 60, "h": 1 / 3600}
_PER_SECOND |= {"nanosecond": 10**9, "microsecond": 10**6, "millisecond": 10**3, "second": 1}
_SKIPPED = Counter("shoal_points_skipped", "Points of InfluxDB writes that could not be used.")

_LINES = {"schema": {"type": "string"}, "example": "pump,site=north temp=21.5,rpm=1450i"}
_CONTENT = {"text/plain": _LINES, "application/json": {"schema": {"type": "object"}}}
_WRITE: dict[str, Any] = {
    "dependencies": [needs(Role.PUSH, checks_prefix=True, influx=True)],
    "status_code": 204,
    "responses": {204: text_headers("Shoal-Skipped", "Shoal-Skipped-Reason")},
    "openapi_extra": {"requestBody": {"required": True, "content": _CONTENT}},
}


@router.post("/api/v2/write", **_WRITE)
@router.post("/api/v3/write_lp", name="write_points_v3", **_WRITE)
@router.post("/write", name="write_points_v1", **_WRITE)
async def write_points(
    request: Request, streams: StreamsDep, precision: Annotated[Precision | None, Query()] = None
) -> Response:
    """Line protocol or Telegraf's JSON. The measurement and tags name each point's stream.

    A point that cannot be read is skipped, and the headers `Shoal-Skipped` and
    `Shoal-Skipped-Reason` tell of it. A series that cannot be stored makes it a partial write:
    the others are applied, and the status is one that Telegraf reports and does not retry.
    """
    body, per_second = await request.body(), _PER_SECOND.get(precision or "auto")
    batches, faults = await offload(4 * len(body), lambda: read_write(body, per_second))
    grant = grant_of(request)
    if batches and not any(batch.stream.startswith(grant.prefix) for batch in batches):
        grant.check_stream(batches[0].stream)  # the wrong key, so the agent should keep its data

    def write(batch: Batch) -> Awaitable[bytes]:
        grant.check_stream(batch.stream)
        return write_series(streams, batch)

    skipped = [Written(0, count, reason) for count, reason in faults]
    outcomes = [
        decode_written(outcome) if isinstance(outcome, bytes) else outcome
        for outcome in await in_waves(write, batches)
    ]
    tally.samples += sum(outcome.taken for outcome in outcomes if isinstance(outcome, Written))
    refused: list[tuple[Batch, ShoalError]] = []
    for batch, outcome in zip(batches, outcomes, strict=True):
        if isinstance(outcome, Written):
            if outcome.refused:
                skipped.append(Written(0, outcome.refused, f"{batch.stream}: {outcome.reason}"))
        elif _is_final(error := explained(outcome)):
            refused.append((batch, error))
        else:
            raise outcome  # it is sent again, and what was applied then counts once
    headers = _reported(request, skipped)
    if refused:
        raise _partial_write(request, refused, len(batches))
    return Response(status_code=204, headers=headers)


def _is_final(error: ShoalError) -> bool:
    return error.status < 500 and not error.retry_after


def _partial_write(
    request: Request, refused: list[tuple[Batch, ShoalError]], series: int
) -> ShoalError:
    """With the status that this version of InfluxDB gives one."""
    (batch, error), points = refused[0], sum(len(each.points) for each, _ in refused)
    _SKIPPED.inc(points)
    kind = Invalid if request.scope["path"] == "/api/v2/write" else Malformed
    return kind(
        f"partial write: {points:,} points in {len(refused):,} of {series:,} series were not "
        f"stored. {batch.stream}: {error.detail}",
        error.remedy,
        field=error.field,
    )


def _reported(request: Request, skipped: list[Written]) -> dict[str, str]:
    if not skipped:
        return {}
    count, reason = sum(each.refused for each in skipped), ascii(skipped[0].reason[:300])[1:-1]
    _SKIPPED.inc(count)
    fields = {"request_id": request.scope["request_id"], "points": count, "detail": reason}
    log.warning("points skipped", extra={"fields": fields})
    return {"Shoal-Skipped": str(count), "Shoal-Skipped-Reason": reason.strip()}
