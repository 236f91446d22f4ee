"""Clusters: look up, name, merge, retire."""

from typing import Annotated, Any, Literal

from fastapi import Path, Response
from pydantic import BaseModel, ConfigDict, Field

from shoal.api.access import Role, needs
from shoal.api.dependencies import StreamName, StreamsDep
from shoal.api.routing import json_response, stream_router, to_json
from shoal.engine.background import story
from shoal.engine.reading.cluster_states import Trait, cluster_states
from shoal.engine.state.stream import Stream, Transaction
from shoal.engine.state.stream_settings import Label
from shoal.errors import NotFound
from shoal_algorithms.settings import MAX_CLUSTERS

router = stream_router("clusters")

ClusterId = Annotated[int, Path(ge=0, le=2**62)]
Ids = list[Annotated[int, Field(ge=0, le=2**62)]]


class ClusterState(BaseModel):
    id: int
    label: str | None = Field(description="Its name.")
    labels: list[str] = Field(description="Every label that it holds, its name first.")
    borrowed: bool = Field(description="It has no label of its own, and borrows the one listed.")
    count: int = Field(description="Samples that it has had.")
    weight: float = Field(description="The count after forgetting.")
    center: list[float | None] = Field(description="In raw units.")
    spread: list[float | None] = Field(description="Standard deviations, in raw units.")
    last_seq: int
    last_time: float | None = Field(description="Seconds since the epoch.")
    provisional: bool = Field(description="It has under 8 samples, and nobody has vouched for it.")
    prototypes: int
    approval: float | None = Field(description="The share of its standing critiques that agree.")
    uncertainty: list[float | None] | None = Field(
        description="`mixture`: the standard deviation of the centre's estimate."
    )
    traits: list[Trait] = Field(description="The readings that set it apart, most telling first.")


class Fate(BaseModel):
    id: int
    status: Literal["living", "merged", "retired"]
    label: str | None = Field(description="Its name, or the last one that it had.")
    cluster: ClusterState | None = Field(description="The living cluster that it is or became.")


class Naming(BaseModel):
    model_config = ConfigDict(extra="forbid")

    label: Label | None = Field(description="`null` takes the name away.", examples=["idle"])


class Merging(BaseModel):
    model_config = ConfigDict(extra="forbid")

    clusters: Ids = Field(min_length=2, max_length=MAX_CLUSTERS, examples=[[0, 1]])
    label: Label | None = Field(
        None, description="The name that stays. By default that of the largest named one."
    )


class Retiring(BaseModel):
    model_config = ConfigDict(extra="forbid")

    clusters: Ids = Field(min_length=1, max_length=MAX_CLUSTERS, examples=[[2]])


@router.get("/clusters/{cluster}", dependencies=[needs(Role.READ)], response_model=Fate)
async def read_cluster(name: StreamName, streams: StreamsDep, cluster: ClusterId) -> Response:
    """What became of an id, however old."""
    stream = await story.current(streams, name)
    model = stream.require_model()
    if cluster >= model.next_id:
        raise NotFound(f"there has never been a cluster {cluster}", "Read the stream for its ids.")
    living = _living(stream, cluster)
    status = "retired" if living is None else "living" if living["id"] == cluster else "merged"
    label = model.registry.last_names.get(cluster, living and living["label"])
    return json_response({"id": cluster, "status": status, "label": label, "cluster": living})


@router.patch("/clusters/{cluster}", dependencies=[needs(Role.LABEL)], response_model=ClusterState)
async def name_cluster(
    name: StreamName, streams: StreamsDep, cluster: ClusterId, naming: Naming
) -> Response:
    """Name a cluster. Pushes then answer with this label. Many clusters may share one."""

    async def apply(transaction: Transaction) -> bytes:
        model = transaction.stream.require_model()
        model.name(cluster, naming.label)
        return to_json(_living(transaction.stream, cluster))

    return json_response(await streams.change(name, apply))


@router.post("/clusters/merge", dependencies=[needs(Role.LABEL)], response_model=ClusterState)
async def merge_clusters(name: StreamName, streams: StreamsDep, merging: Merging) -> Response:
    """Join clusters for good, under the id of the largest, a named one first."""

    async def apply(transaction: Transaction) -> bytes:
        model = transaction.stream.require_model()
        return to_json(_living(transaction.stream, model.merge(merging.clusters, merging.label)))

    return json_response(await streams.change(name, apply))


@router.delete("/clusters/{cluster}", dependencies=[needs(Role.LABEL)], status_code=204)
async def retire_cluster(name: StreamName, streams: StreamsDep, cluster: ClusterId) -> None:
    """Forget a cluster. Its id is never used again."""
    await retire_clusters(name, streams, Retiring(clusters=[cluster]))


@router.post("/clusters/retire", dependencies=[needs(Role.LABEL)], status_code=204)
async def retire_clusters(name: StreamName, streams: StreamsDep, retiring: Retiring) -> None:
    """Forget several clusters: all of them, or none if one does not live."""

    async def apply(transaction: Transaction) -> bytes:
        transaction.stream.require_model().retire(retiring.clusters)
        return b"{}"

    await streams.change(name, apply)


def _living(stream: Stream, cluster: int) -> dict[str, Any] | None:
    heir = stream.require_model().resolve(cluster)
    return next((each for each in cluster_states(stream) if each["id"] == heir), None)
