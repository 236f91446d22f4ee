"""The stored window: recent samples with their answers at arrival, and under today's model."""

from typing import Annotated, Any

from fastapi import Query, Request, Response
from pydantic import BaseModel, Field

from shoal.api.access import Role, needs
from shoal.api.dependencies import StreamName, StreamsDep
from shoal.api.routing import json_response, stream_router, to_json
from shoal.engine.background import story
from shoal.engine.offload import is_large, offload
from shoal.engine.reading.history import read_window
from shoal.engine.reading.present import as_told
from shoal.engine.reading.timeline import read_story
from shoal.engine.span import WindowPart
from shoal.limits import MAX_PAGE_ROWS, MAX_VALUES
from shoal.store.rows import Samples
from shoal_algorithms.arrays import Ints
from shoal_algorithms.history.logs import Records
from shoal_algorithms.model import Model

router = stream_router("samples")

_SAMPLE_BYTES, _VALUE_BYTES = 800, 64  # of memory, while a page is made
_ANSWER_BYTES = 512  # what answering a sample anew weighs, against encoding


class WindowPage(WindowPart):
    limit: int | None = Field(
        None, ge=1, le=MAX_PAGE_ROWS, description="The page's size: `last` if given, else 1,000."
    )


class StoredSample(BaseModel):
    seq: int
    time: float = Field(description="Seconds since the epoch: its own, else its arrival.")
    values: list[float | None]
    cluster: int | None = Field(description="The answer at its arrival, as are the next three.")
    label: str | None
    distance: float | None
    novel: bool
    current_cluster: int | None = Field(description="Under today's model; `null` if it retired.")
    current_label: str | None
    tags: dict[str, Any] | None


class Window(BaseModel):
    features: list[str]
    samples: list[StoredSample]
    next: int | None = Field(description="Pass it as `from_seq` for the next page.")


@router.get("/samples", dependencies=[needs(Role.READ)], response_model=Window)
async def read_samples(
    request: Request, name: StreamName, streams: StreamsDep, page: Annotated[WindowPage, Query()]
) -> Response:
    """Stored samples with their answers, oldest first, a page at a time."""
    stream = await story.current(streams, name)
    room = min(MAX_PAGE_ROWS, MAX_VALUES // max(1, len(stream.features)))
    limit = min(page.limit or page.last or 1000, room)
    count = min(limit, stream.stats.samples_seen)
    await request.scope["share"].hold(count * (_SAMPLE_BYTES + _VALUE_BYTES * len(stream.features)))
    samples = await read_window(streams.redis, stream, page.span(), limit + 1)
    following = int(samples.seq[limit]) if len(samples) > limit else None

    told = await read_story(streams.redis, stream, int(samples.seq.min(initial=2**62)))
    size = samples.rows.nbytes + _ANSWER_BYTES * len(samples)
    model = (stream.copy() if is_large(size) else stream).model

    def encode() -> bytes:
        records = _records(model, told, samples[:limit]) if model else []
        return to_json({"features": stream.features, "samples": records, "next": following})

    return json_response(await offload(size, encode))


def _records(model: Model, told: Records, samples: Samples) -> list[dict[str, Any]]:
    rows, (clusters, labels) = samples.rows, as_told(model, told, samples)
    columns = (
        samples.seq.tolist(),
        rows["time"].tolist(),
        samples.values,
        _ids(rows["cluster"]),
        samples.label,
        rows["distance"].tolist(),
        rows["novel"].tolist(),
        _ids(clusters),
        labels,
        samples.tags,
    )
    fields = tuple(StoredSample.model_fields)
    return [dict(zip(fields, row, strict=True)) for row in zip(*columns, strict=True)]


def _ids(clusters: Ints) -> list[int | None]:
    return [None if cluster < 0 else cluster for cluster in clusters.tolist()]
