"""The stored window: recent samples with the answers given at their arrival."""

from typing import Annotated, Any

from fastapi import Query, Request, Response
from pydantic import BaseModel, Field

from shoal.api.access import Role, needs
from shoal.api.dependencies import StreamName, StreamsDep
from shoal.api.routing import json_response, stream_router, to_json
from shoal.engine.history import read_window
from shoal.engine.offload import offload
from shoal.engine.span import WindowPart
from shoal.limits import MAX_PAGE_ROWS, MAX_VALUES
from shoal.store.window import Samples

router = stream_router("samples")

_SAMPLE_BYTES, _VALUE_BYTES = 800, 64  # of memory, while a page is made


class WindowPage(WindowPart):
    limit: int | None = Field(
        None, ge=1, le=MAX_PAGE_ROWS, description="The page's size: `last` if given, else 1,000."
    )


class StoredSample(BaseModel):
    seq: int
    time: float = Field(description="Seconds since the epoch: its own, else its arrival.")
    values: list[float | None]
    cluster: int | None
    label: str | None
    distance: float | None
    novel: bool


class Window(BaseModel):
    features: list[str]
    samples: list[StoredSample]
    next: int | None = Field(description="Pass it as `from_seq` for the next page.")


@router.get("/samples", dependencies=[needs(Role.READ)], response_model=Window)
async def read_samples(
    request: Request, name: StreamName, streams: StreamsDep, page: Annotated[WindowPage, Query()]
) -> Response:
    """Stored samples with their answers, oldest first, a page at a time."""
    stream = await streams.read(name)
    room = min(MAX_PAGE_ROWS, MAX_VALUES // max(1, len(stream.features)))
    limit = min(page.limit or page.last or 1000, room)
    count = min(limit, stream.stats.samples_seen)
    await request.scope["share"].hold(count * (_SAMPLE_BYTES + _VALUE_BYTES * len(stream.features)))
    samples = await read_window(streams.redis, stream, page.span(), limit + 1)
    following = int(samples.seq[limit]) if len(samples) > limit else None

    def encode() -> bytes:
        records = _records(samples[:limit])
        return to_json({"features": stream.features, "samples": records, "next": following})

    return json_response(await offload(samples.rows.nbytes, encode))


def _records(samples: Samples) -> list[dict[str, Any]]:
    rows = samples.rows
    columns = (
        samples.seq.tolist(),
        rows["time"].tolist(),
        samples.values,
        [None if cluster < 0 else cluster for cluster in rows["cluster"].tolist()],
        samples.label,
        rows["distance"].tolist(),
        rows["novel"].tolist(),
    )
    fields = tuple(StoredSample.model_fields)
    return [dict(zip(fields, row, strict=True)) for row in zip(*columns, strict=True)]
