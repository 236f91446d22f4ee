"""InfluxDB's write routes, so that Telegraf and InfluxDB's clients need only this server's URL."""

import asyncio
from typing import Annotated, Any, Literal

from fastapi import Query, Request, Response
from prometheus_client import Counter

from shoal.api.access import OPEN, Role, grant_of, needs
from shoal.api.dependencies import IDEMPOTENT, StreamsDep
from shoal.api.metrics import SAMPLES
from shoal.api.routing import api_router
from shoal.engine.offload import offload
from shoal.engine.series import Written, write_series
from shoal.formats.bodies import decompressed
from shoal.formats.writes import Batch, read_write
from shoal.logs import log

router = api_router("influxdb")

Precision = Literal["ns", "n", "us", "u", "ms", "s", "m", "h"]
_PER_SECOND: dict[str, float] = {"ns": 10**9, "n": 10**9, "us": 10**6, "u": 10**6, "ms": 10**3}
_PER_SECOND |= {"s": 1, "m": 1 / 60, "h": 1 / 3600}
_AT_ONCE = 16
_SKIPPED = Counter("shoal_points_skipped", "Points of InfluxDB writes that could not be used.")

_LINES = {"schema": {"type": "string"}, "example": "pump,site=north temp=21.5,rpm=1450i"}
_CONTENT = {"text/plain": _LINES, "application/json": {"schema": {"type": "object"}}}
_WRITE: dict[str, Any] = {
    "dependencies": [needs(Role.PUSH, checks_prefix=True), IDEMPOTENT],
    "status_code": 204,
    "openapi_extra": {"requestBody": {"required": True, "content": _CONTENT}},
}


@router.post("/api/v2/write", **_WRITE)
@router.post("/write", name="write_points_v1", **_WRITE)
async def write_points(
    request: Request, streams: StreamsDep, precision: Annotated[Precision | None, Query()] = None
) -> Response:
    """Line protocol or Telegraf's JSON. The measurement and tags name each point's stream.

    A point that cannot be used is skipped, as an error would make Telegraf send it for ever. The
    headers `Shoal-Skipped` and `Shoal-Skipped-Reason` then tell of it.
    """
    body, encoding = await request.body(), request.headers.get("content-encoding", "")
    per_second = _PER_SECOND[precision] if precision else None
    batches, faults = await offload(
        len(body) * (64 if encoding else 4),
        lambda: read_write(decompressed(body, encoding), per_second),
    )
    for batch in batches:
        grant_of(request).check_stream(batch.stream)
    turns = asyncio.Semaphore(_AT_ONCE)

    async def write(batch: Batch) -> Written:
        async with turns:
            written = await write_series(streams, *batch)
        SAMPLES.inc(written.taken)
        return written._replace(reason=f"{batch.stream}: {written.reason}")

    skipped = [Written(0, count, reason) for count, reason in faults]
    for outcome in await asyncio.gather(*map(write, batches), return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
        skipped += [outcome] if outcome.refused else []
    return Response(status_code=204, headers=_reported(request, skipped))


def _reported(request: Request, skipped: list[Written]) -> dict[str, str]:
    if not skipped:
        return {}
    count, reason = sum(each.refused for each in skipped), ascii(skipped[0].reason[:300])[1:-1]
    _SKIPPED.inc(count)
    fields = {"request_id": request.scope["request_id"], "points": count, "detail": reason}
    log.warning("points skipped", extra={"fields": fields})
    return {"Shoal-Skipped": str(count), "Shoal-Skipped-Reason": reason.strip()}


@router.get("/ping", dependencies=[OPEN], status_code=204)
async def answer_ping() -> None:
    """How InfluxDB's clients check the connection."""
