"""Samples in, answers out."""

import asyncio
import time
from functools import lru_cache
from typing import Annotated, Any

import msgspec
from fastapi import Depends, Query, Request, Response
from pydantic import BaseModel, Field, ValidationError
from starlette.datastructures import QueryParams

from shoal.api.access import Role, grant_of, needs
from shoal.api.dependencies import (
    checked_name,
    stream_name,
    streams_for,
    streams_of,
)
from shoal.api.metrics import tally
from shoal.api.problems import invalid
from shoal.api.request import header
from shoal.api.routing import (
    DirectRoute,
    Documented,
    PlainJson,
    json_response,
    stream_router,
)
from shoal.engine.offload import is_large
from shoal.engine.writing.features import file_marks
from shoal.engine.writing.ingest import Push
from shoal.engine.writing.replies import assign
from shoal.formats import MEDIA_TYPES, ReadOptions, read_table
from shoal.limits import MAX_VALUES

router = stream_router("samples", DirectRoute)

_SHORT_BYTES = 2**14
_LINE_BYTES = 64  # take as long to read as a line does


class PushOptions(ReadOptions):
    memberships: bool = Field(False, description="Add each cluster's probability (`mixture`).")


class Memberships(BaseModel):
    clusters: list[int]
    probabilities: list[list[float | None]] = Field(description="A row for each sample.")


class Assignments(BaseModel):
    """One entry per sample in each column."""

    cluster: list[int | None] = Field(description="`null` where there is no answer yet.")
    label: list[str | None]
    distance: list[float | None] = Field(description="To the nearest prototype, after scaling.")
    novel: list[bool] = Field(description="Unlike anything that the stream knew at that moment.")
    score: list[float | None] | None = Field(
        None, description="With a baseline; over 1 is abnormal."
    )
    alarm: list[bool] | None = Field(None, description="With a baseline: an alarm is on.")
    memberships: Memberships | None = None
    left_out: dict[str, str] | None = Field(None, description="Fields passed over, and why.")
    skipped: dict[str, int] | None = Field(None, description="Rows that were no samples.")


class Answers(Assignments):
    first_seq: int = Field(description="The first sample's number; the others follow on.")


_ROW = {"type": "array", "minItems": 1, "items": {"type": ["number", "null"]}}
_RECORD = {"type": "object", "description": "Readings by name, and a `time` if there is one."}
_LIST = {"type": "array", "minItems": 1, "items": {"anyOf": [_ROW, _RECORD]}}
_WRAPPED = {"type": "object", "properties": {"samples": _LIST}, "required": ["samples"]}
_EXAMPLES = {
    "text/csv": "time,temp,rh\n2026-03-01T12:00:00Z,21.5,40\n2026-03-01T12:00:01Z,21.6,41\n",
    "text/tab-separated-values": "temp\trh\n21.5\t40\n21.6\t41\n",
    "application/x-ndjson": '{"temp": 21.5, "rh": 40}\n{"temp": 21.6, "rh": 41}\n',
    "text/plain": "pump temp=21.5,rh=40 1772366400000000000\n",
}
_BODIES: dict[str, Any] = {
    media_type: {"schema": {"type": "string"}, "example": _EXAMPLES[media_type]}
    if media_type in _EXAMPLES
    else {"schema": {"type": "string", "format": "binary"}}
    for media_type in MEDIA_TYPES
}
_BODIES["application/senml+json"] = {
    "schema": {"type": "array", "items": {"type": "object"}},
    "example": [{"bt": 1772366400, "n": "temp", "v": 21.5}, {"n": "rh", "v": 40}],
}
_BODIES["application/json"] = {
    "schema": {"anyOf": [_WRAPPED, _LIST, _RECORD]},
    "examples": {
        "named": {"value": {"samples": [{"temp": 21.5, "rh": 40}, {"temp": 21.6, "rh": None}]}},
        "rows": {"value": {"samples": [[21.5, 40], [21.6, 41]]}},
        "one": {"value": {"time": "2026-03-01T12:00:00Z", "temp": 21.5, "rh": 40}},
    },
}
_SAMPLES_BODY = {"requestBody": {"required": True, "content": _BODIES}}


def _parameters(
    name: Annotated[str, Depends(stream_name)], _: Annotated[PushOptions, Query()]
) -> None:
    """Documents what `_read_push` takes from the request."""


@router.post(
    "/samples",
    dependencies=[needs(Role.PUSH), Documented(_parameters)],
    response_model=Answers,
    openapi_extra=_SAMPLES_BODY,
)
async def push_samples(request: Request) -> Response:
    """Learn from samples and answer them, once they are on disk. Creates a missing stream."""
    name, push = await _read_push(request)
    streams = await streams_for(request)
    reply = await streams.push(name, push)
    tally.samples += len(push.table)
    return PlainJson(reply)


@router.post(
    "/assign",
    dependencies=[needs(Role.READ), Documented(_parameters)],
    response_model=Assignments,
    openapi_extra=_SAMPLES_BODY,
)
async def assign_samples(request: Request) -> Response:
    """Answer samples without learning from them or storing them."""
    name, push = await _read_push(request)
    streams = streams_of(request)
    stream = await streams.read(name)
    # A small body with few fields becomes a large block in a stream of many features.
    await request.scope["share"].hold(24 * min(len(push.table) * len(stream.features), MAX_VALUES))
    return json_response(await assign(stream, push.table, push.options, push.memberships))


class SchemaState(BaseModel):
    schema_: dict[str, Any] = Field(alias="schema", description="As in the stream's state.")
    samples_seen: int
    files: list[list[float | str]] = Field(description="How far `shoal push` got in recent files.")


@router.get(
    "/schema", dependencies=[needs(Role.PUSH), Documented(stream_name)], response_model=SchemaState
)
async def read_schema(request: Request) -> Response:
    """The role of each field, and how its text is read. A key that can only push may ask."""
    stream = await streams_of(request).read(checked_name(request.path_params["stream"]))
    state = {"schema": stream.schema, "samples_seen": stream.stats.samples_seen}
    return json_response(msgspec.json.encode(state | {"files": file_marks(stream)}))


async def _read_push(request: Request) -> tuple[str, Push]:
    name = checked_name(request.path_params["stream"])
    options = _options(query := request.scope["query_string"])
    body = await request.body()
    media_type = header(request, b"content-type")
    if len(body) > _SHORT_BYTES and _is_slow_to_read(body, media_type):
        table = await asyncio.to_thread(read_table, body, media_type, options)
    else:
        table = read_table(body, media_type, options)
    if not query:
        return name, Push(table, time.time())
    by_admin = Role.ADMIN in grant_of(request).powers
    return name, Push(table, time.time(), options.memberships, options, by_admin=by_admin)


def _is_slow_to_read(body: bytes, media_type: str) -> bool:
    """By its bytes and by its lines. To find that there is none is far quicker than to count."""
    has_lines = not (is_large(len(body)) or media_type.endswith("npy")) and b"\n" in body
    return is_large(len(body) + (_LINE_BYTES * body.count(b"\n") if has_lines else 0))


@lru_cache(maxsize=256)
def _options(query: bytes) -> PushOptions:
    given, fields = QueryParams(query), PushOptions.model_fields
    try:
        return PushOptions.model_validate(
            {
                name: given.getlist(name) if fields[name].default == () else given[name]
                for name in given.keys() & fields.keys()
            }
        )
    except ValidationError as error:
        raise invalid(error) from None
