"""Projections of a stream: the live map at once, and the slow methods as jobs."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np
import orjson
from pydantic import BaseModel, ConfigDict, Field, model_validator

from shoal.engine.background import jobs, story
from shoal.engine.background.jobs import Outcome, Work
from shoal.engine.offload import offload
from shoal.engine.reading import scene
from shoal.engine.reading.scene import Scene
from shoal.engine.reading.sharing import MaxAge, shared
from shoal.engine.span import Span, WindowChoice
from shoal.engine.writing.streams import Streams
from shoal.limits import MAX_FEATURES
from shoal.store.jobs import Job
from shoal_algorithms.projections import METHODS, Axes, project
from shoal_algorithms.projections.cloud import Cloud
from shoal_algorithms.projections.linear import principal_components
from shoal_algorithms.validity.k_means import threads_for

PROJECTION = "projection"

if TYPE_CHECKING:
    MethodName = str
else:
    MethodName = Literal[tuple(METHODS)]

Vector = Annotated[list[Annotated[float, Field(ge=-1e60, le=1e60)]], Field(max_length=MAX_FEATURES)]


class RawAxes(BaseModel):
    """A sample x, in raw units, lies at `(x - origin) @ weights.T`."""

    origin: Vector
    weights: tuple[Vector, Vector]

    @model_validator(mode="after")
    def _one_length(self) -> Self:
        if any(len(row) != len(self.origin) for row in self.weights):
            raise ValueError("each row of weights needs as many values as origin")
        return self

    def arrays(self) -> Axes:
        return Axes(np.array(self.origin), np.array(self.weights))


class Selection(BaseModel):
    model_config = ConfigDict(extra="forbid")

    window: WindowChoice = Field(WindowChoice(last=1000), description="By default, the last 1,000.")
    limit: int = Field(1000, ge=1, le=2000, description="A larger window is thinned to this many.")


class MapRequest(Selection):
    axes: RawAxes | None = Field(
        None, description="Those of the last answer. Sent back, they keep the map still."
    )
    max_age: MaxAge = 0


class ProjectionRequest(Selection):
    method: MethodName = "pca"
    seed: int = Field(0, ge=0, lt=2**32)


async def live_map(streams: Streams, name: str, asked: MapRequest) -> dict[str, Any]:
    """Reading and fitting are shared between viewers; only their axes are their own."""
    key = name, asked.window.span(), asked.limit
    shown, cloud = await shared(key, asked.max_age, lambda: _read(streams, *key))
    previous = asked.axes.arrays() if asked.axes else None
    return shown.describe("pca", principal_components(cloud, previous))


async def start(streams: Streams, name: str, asked: ProjectionRequest) -> Job:
    (await streams.read(name)).require_model()
    return await jobs.submit(streams, name, PROJECTION, asked.model_dump(mode="json"))


async def run(work: Work) -> Outcome:
    asked = ProjectionRequest.model_validate(work.job.request)
    shown = await scene.gather(work.redis, work.stream, asked.window.span(), asked.limit)
    work.progress(0.1)
    with threads_for(len(shown.rows)):
        found = project(
            shown.rows, asked.method, scale=shown.scale, weights=shown.weights, seed=asked.seed
        )
    described = shown.describe(asked.method, found)
    return Outcome(orjson.dumps(described, np.ndarray.tolist, orjson.OPT_SERIALIZE_NUMPY))


async def _read(streams: Streams, name: str, span: Span, limit: int) -> tuple[Scene, Cloud]:
    shown = await scene.gather(streams.redis, await story.current(streams, name), span, limit)

    def fit() -> Cloud:
        cloud = Cloud(shown.rows, shown.scale, shown.weights)
        principal_components(cloud)  # the cloud keeps what is costly in this
        return cloud

    return shown, await offload(shown.rows.nbytes, fit)
