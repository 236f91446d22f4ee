"""Clusters: look up, name, merge, retire."""

from typing import Annotated, Literal

from fastapi import Path, Response
from pydantic import BaseModel, ConfigDict, Field

from shoal.api.access import Role, needs
from shoal.api.dependencies import StreamName, StreamsDep
from shoal.api.routing import json_response, stream_router, to_json
from shoal.engine.stream import Transaction
from shoal.engine.stream_settings import Label
from shoal.errors import NotFound
from shoal_algorithms.model import Model
from shoal_algorithms.online.clusters import Cluster

router = stream_router("clusters")

ClusterId = Annotated[int, Path(ge=0, le=2**62)]


class ClusterState(BaseModel):
    id: int
    label: str | None
    count: int = Field(description="Samples that it has had.")
    weight: float = Field(description="The count after forgetting.")
    center: list[float | None] = Field(description="In raw units.")
    spread: list[float | None] = Field(description="Standard deviations, in raw units.")
    last_seq: int
    last_time: float | None = Field(description="Seconds since the epoch.")
    provisional: bool = Field(description="There is too little evidence for it yet.")
    prototypes: int
    approval: float | None = Field(description="The share of its verdicts that said right.")
    uncertainty: list[float | None] | None = Field(
        description="`mixture`: the standard deviation of the centre's estimate."
    )


class Fate(BaseModel):
    id: int
    status: Literal["living", "merged", "retired"]
    cluster: ClusterState | None = Field(description="The living cluster that it is or became.")


class Naming(BaseModel):
    model_config = ConfigDict(extra="forbid")

    label: Label | None = Field(description="`null` takes the name away.", examples=["idle"])


class Merging(BaseModel):
    model_config = ConfigDict(extra="forbid")

    clusters: list[Annotated[int, Field(ge=0, le=2**62)]] = Field(
        min_length=2, max_length=1000, examples=[[0, 1]]
    )


@router.get("/clusters/{cluster}", dependencies=[needs(Role.READ)], response_model=Fate)
async def read_cluster(name: StreamName, streams: StreamsDep, cluster: ClusterId) -> Response:
    """What became of an id, however old."""
    model = (await streams.read(name)).require_model()
    if cluster >= model.next_id:
        raise NotFound(f"there has never been a cluster {cluster}", "Read the stream for its ids.")
    living = _living(model, cluster)
    status = "retired" if living is None else "living" if living.id == cluster else "merged"
    return json_response({"id": cluster, "status": status, "cluster": living})


@router.patch("/clusters/{cluster}", dependencies=[needs(Role.LABEL)], response_model=ClusterState)
async def name_cluster(
    name: StreamName, streams: StreamsDep, cluster: ClusterId, naming: Naming
) -> Response:
    """Name a cluster. Pushes then answer with this label. Clusters that share one are merged."""

    async def apply(transaction: Transaction) -> bytes:
        model = transaction.stream.require_model()
        model.name(cluster, naming.label)
        return to_json(_living(model, cluster))

    return json_response(await streams.change(name, apply))


@router.post("/clusters/merge", dependencies=[needs(Role.LABEL)], response_model=ClusterState)
async def merge_clusters(name: StreamName, streams: StreamsDep, merging: Merging) -> Response:
    """Join clusters for good, under the id of the largest, a named one first."""

    async def apply(transaction: Transaction) -> bytes:
        model = transaction.stream.require_model()
        return to_json(_living(model, model.merge(merging.clusters)))

    return json_response(await streams.change(name, apply))


@router.delete("/clusters/{cluster}", dependencies=[needs(Role.LABEL)], status_code=204)
async def retire_cluster(name: StreamName, streams: StreamsDep, cluster: ClusterId) -> None:
    """Forget a cluster. Its id is never used again."""

    async def apply(transaction: Transaction) -> bytes:
        transaction.stream.require_model().retire(cluster)
        return b"{}"

    await streams.change(name, apply)


def _living(model: Model, cluster: int) -> Cluster | None:
    heir = model.resolve(cluster)
    return next((each for each in model.clusters() if each.id == heir), None)
