"""Streams: list, create, read, change, delete."""

from collections.abc import Callable
from functools import cache, partial
from typing import Annotated, Any

import msgspec
from fastapi import Body, Header, Query, Request, Response
from pydantic import Field

from shoal.api.access import Role, grant_of, needs
from shoal.api.alarms import Alarm, BaselineState
from shoal.api.clusters import ClusterState
from shoal.api.dependencies import StreamName, StreamsDep, checked_name
from shoal.api.routing import api_router, json_response
from shoal.engine.alarming import alarms, baselines, notices
from shoal.engine.background import story
from shoal.engine.reading import overview
from shoal.engine.reading.cluster_states import cluster_states
from shoal.engine.reading.overview import Gauges, StreamList
from shoal.engine.reading.sharing import MaxAge, shared
from shoal.engine.state.monitoring import latest_time
from shoal.engine.state.stream import Stream
from shoal.engine.state.stream_settings import LIVE_SETTINGS, StreamSettings
from shoal.engine.writing import configure
from shoal.engine.writing.options import STORED_OPTIONS
from shoal_algorithms.settings import Rule
from shoal_algorithms.signal.clock import NO_TIME

router = api_router("streams", "/v1/streams")


class StreamState(Gauges):
    name: str
    settings: StreamSettings
    features: list[str] = Field(description="Empty until the first push, unless declared.")
    left_out: dict[str, str] = Field(description="Fields that were passed over, and why.")
    schema_: dict[str, Any] = Field(
        alias="schema", description="Each field's role, and how its text is read."
    )
    scale: list[float] = Field(description="What each feature is divided by in a distance.")
    last_event: int = Field(description="The id of the latest event, or 0.")
    first_time: float | None = Field(description="The earliest sample time in its episodes.")
    last_time: float | None = Field(description="The latest sample time.")
    baseline: BaselineState | None
    alarms: list[Alarm] = Field(description="Those that are on.")
    idle_rules: list[Rule] = Field(description="Those that name no feature of the stream, so far.")
    clusters: list[ClusterState]


@router.get("", dependencies=[needs(Role.READ, checks_prefix=True)])
async def list_streams(
    request: Request, streams: StreamsDep, asked: Annotated[overview.Listing, Query()]
) -> StreamList:
    """The streams, each with its present regime and alarm, a page at a time."""
    asked.prefix = grant_of(request).narrowed(asked.prefix)
    return await overview.list_streams(streams.redis, asked)


@router.put(
    "/{stream}",
    dependencies=[needs(Role.ADMIN)],
    response_model=StreamState,
    responses={201: {"model": StreamState, "description": "Created"}},
)
async def create_stream(
    request: Request, name: StreamName, streams: StreamsDep, settings: StreamSettings | None = None
) -> Response:
    """Create a stream. The same settings again are fine; different ones are 409."""
    if settings and settings.copy_of:
        grant_of(request).check_stream(checked_name(settings.copy_of))
    settings, retell = settings or StreamSettings(), partial(story.rewrite, streams.redis)
    return described(await configure.create(streams, name, settings, describe, retell))


@router.get(
    "/{stream}",
    dependencies=[needs(Role.READ)],
    response_model=StreamState,
    responses={304: {"description": "Unchanged since the given ETag"}},
)
async def read_stream(
    name: StreamName,
    streams: StreamsDep,
    if_none_match: Annotated[str, Header()] = "",
    max_age: MaxAge = 0,
) -> Response:
    """A stream's settings, gauges and clusters, with an ETag."""

    async def read() -> tuple[str, Callable[[], Response]]:
        stream = await story.current(streams, name)
        return etag(stream), cache(lambda: state_response(stream))

    version, respond = await shared(name, max_age, read)
    if version in if_none_match or if_none_match == "*":
        return Response(status_code=304, headers={"ETag": version})
    return respond()


@router.patch("/{stream}", dependencies=[needs(Role.ADMIN)], response_model=StreamState)
async def change_stream(
    name: StreamName,
    streams: StreamsDep,
    changes: Annotated[
        dict[str, Any],
        Body(
            description=f"Any of {', '.join(sorted({*LIVE_SETTINGS, *STORED_OPTIONS}))}.",
            examples=[{"window_size": 5000}],
        ),
    ],
) -> Response:
    """Change settings on a running stream, or the options that pushes have stored."""
    retell = partial(story.rewrite, streams.redis)
    return described(await configure.change_settings(streams, name, changes, describe, retell))


@router.delete("/{stream}", dependencies=[needs(Role.ADMIN)], status_code=204)
async def delete_stream(name: StreamName, streams: StreamsDep) -> None:
    """Remove a stream and all that is stored for it."""
    await notices.delete_stream(streams, name)


def describe(stream: Stream, new: bool) -> bytes:
    """The answer to a change, as it is kept for a repeat."""
    return b"%d %s %s" % (201 if new else 200, etag(stream).encode(), state_response(stream).body)


def described(answer: bytes) -> Response:
    status, version, state = answer.split(b" ", 2)
    return json_response(state, int(status), ETag=version.decode())


def etag(stream: Stream) -> str:
    return f'"{stream.token.decode()}"'


def _extent(stream: Stream) -> tuple[float | None, float | None]:
    if stream.model is None or stream.model.clock.time == NO_TIME:
        return None, None
    clock = stream.model.clock
    return clock.extent[0], latest_time(stream.stats, clock.time, clock.latest)


def state_response(stream: Stream, status: int = 200) -> Response:
    first_time, last_time = _extent(stream)
    state = {
        "name": stream.name,
        "settings": stream.settings.model_dump(),
        "features": stream.features,
        "left_out": stream.schema.reasons,
        "schema": msgspec.to_builtins(stream.schema),
        **{gauge: getattr(stream.stats, gauge) for gauge in Gauges.model_fields},
        "scale": stream.model.scale if stream.model else [],
        "last_event": stream.stats.events,
        "first_time": first_time,
        "last_time": last_time,
        "baseline": baselines.show_baseline(stream),
        "alarms": alarms.open_alarms(stream),
        "idle_rules": alarms.idle_rules(stream),
        "clusters": cluster_states(stream),
    }
    response = json_response(state, status, ETag=etag(stream))
    response.headers["Cache-Control"] = "no-cache"
    return response
