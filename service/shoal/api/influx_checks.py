"""What InfluxDB's clients ask before they write: whether the server is up, and for a database."""

import re
from typing import Any
from urllib.parse import parse_qs

from fastapi import Request, Response

from shoal import __version__
from shoal.api.access import OPEN, Role, needs
from shoal.api.dependencies import StreamsDep
from shoal.api.health import check_readiness
from shoal.api.openapi import text_headers
from shoal.api.routing import api_router
from shoal.errors import Malformed

router = api_router("influxdb")

_VERSION = {"X-Influxdb-Version": __version__, "X-Influxdb-Build": "Shoal"}
_DATABASES = re.compile(r"\s*(CREATE\s+DATABASE\s[^;]+|SHOW\s+DATABASES\s*);?\s*", re.IGNORECASE)
_QUERY: dict[str, Any] = {
    "dependencies": [needs(Role.PUSH, checks_prefix=True, influx=True)],
    "responses": {400: {}},
}


@router.get("/ping", dependencies=[OPEN], status_code=204, responses={204: text_headers(*_VERSION)})
@router.head("/ping", dependencies=[OPEN], status_code=204, include_in_schema=False)
async def answer_ping() -> Response:
    """The process lives."""
    return Response(status_code=204, headers=_VERSION)


@router.get("/health", dependencies=[OPEN])
async def answer_health(request: Request, streams: StreamsDep) -> dict[str, str]:
    """As `/readyz`, in InfluxDB's words."""
    message = (await check_readiness(request, streams)).detail or "ready for writes"
    return {"name": "shoal", "status": "pass", "message": message, "version": __version__}


@router.get("/ready", dependencies=[OPEN])
async def answer_ready(request: Request, streams: StreamsDep) -> dict[str, str]:
    """As `/readyz`, in InfluxDB's words."""
    await check_readiness(request, streams)
    return {"status": "ready"}


@router.post("/query", **_QUERY)
@router.get("/query", name="answer_query_by_get", **_QUERY)
async def answer_query(request: Request, q: str = "") -> dict[str, Any]:
    """Accepts `CREATE DATABASE` and `SHOW DATABASES`. Shoal needs no database, and makes none."""
    form = parse_qs((await request.body())[:4096].decode("latin-1"))
    if not _DATABASES.fullmatch(q or form.get("q", [""])[0]):
        raise Malformed(
            "Shoal takes InfluxDB's writes, and answers no queries",
            "Read samples from /v1/streams/{stream}/samples.",
        )
    return {"results": [{"statement_id": 0}]}
