"""Refits: start, watch, read, cancel, adopt, roll back."""

from typing import Annotated, Any

import numpy as np
import orjson
from fastapi import Body, Path, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from shoal.api.access import Role, needs
from shoal.api.dependencies import StreamName, StreamsDep
from shoal.api.routing import json_response, stream_router, to_json
from shoal.engine.background import adoption, jobs, refits
from shoal.engine.background.jobs import REFIT
from shoal.engine.offload import offload
from shoal.engine.state.refit_request import DEFAULT_METHOD, RefitRequest, parse_request
from shoal.engine.writing.streams import Streams
from shoal.store import jobs as stored_jobs
from shoal.store import undo
from shoal.store.jobs import Job, Status, unpack

router = stream_router("refits")

RefitId = Annotated[str, Path(max_length=64)]

_EXAMPLE = {"method": "ward", "k": 3, "window": {"last": 10000}, "adopt": False}
_INFLATION = 20  # of packed labels, once they are JSON


class Replay(BaseModel):
    seq: int = Field(description="The first sample that the new model answers.")
    replayed: int = Field(description="Samples that had arrived meanwhile, learned again.")
    past_window: int = Field(description="Those of them that had already left the window.")


class Adoption(Replay, adoption.Changes):
    at: float | None = Field(None, description="Seconds since the epoch.")
    agreement: float = Field(description="The share of the refit's rows that the model agrees on.")


class Rollback(Replay):
    refit: str = Field(description="The refit whose adoption was undone.")


class Undoing(BaseModel):
    model_config = ConfigDict(extra="forbid")

    refit: str | None = Field(None, max_length=64, description="The refit that is meant.")


class Summary(BaseModel):
    k: int
    rows: int
    noise: int
    silhouette: float | None
    adjusted_rand: float = Field(description="Agreement with the live model when the refit ran.")


class RefitState(BaseModel):
    id: str
    status: Status
    progress: float = Field(description="From 0 to 1.")
    method: str
    request: dict[str, Any]
    scheduled: bool = Field(description="It was started by the stream's `refit_every`.")
    created: float = Field(description="Seconds since the epoch.")
    started: float | None
    finished: float | None
    attempts: int = Field(description="Over 1 if a worker was lost.")
    error: str | None = Field(description="Why it failed.")
    summary: Summary | None
    adopted: bool = Field(description="It is the live one: the last adopted, and not rolled back.")
    adoption: Adoption | None = Field(description="What adopting it did, unless rolled back.")
    not_adopted: str | None = Field(description="Why `adopt` was asked for and not done.")


class Refit(RefitState):
    result: refits.Result | None


class Refits(BaseModel):
    refits: list[RefitState]
    rollback: str | None = Field(description="The refit whose adoption a rollback would undo.")


class Labels(BaseModel):
    seq: list[int]
    cluster: list[int] = Field(description="The refit's own numbers, from 0; -1 is noise.")
    uncertain: list[bool] | None = Field(None, description="From `consensus`.")
    memberships: list[list[float]] | None = Field(
        None, description="A column per cluster, for the last rows: up to 4 million values."
    )


class Linkage(BaseModel):
    linkage: list[tuple[float, float, float, float]] = Field(description="As SciPy gives it.")
    leaves: list[int] | None = Field(None, description="Each row's leaf, if rows were summarised.")


@router.post("/refits", dependencies=[needs(Role.ADMIN)], status_code=202, response_model=Refit)
async def start_refit(
    name: StreamName,
    streams: StreamsDep,
    asked: Annotated[RefitRequest | None, Body(examples=[_EXAMPLE])] = None,
) -> Response:
    """Queue a refit of the samples stored by now. Without `k`, it is chosen."""
    job = await refits.start(streams, name, asked or parse_request({}))
    return json_response(_state(job, []) | {"result": None}, 202, Location=f"refits/{job.id}")


@router.get("/refits", dependencies=[needs(Role.READ)], response_model=Refits)
async def list_refits(name: StreamName, streams: StreamsDep) -> Response:
    """The stream's refits without their results, newest first."""
    found = [job for job in await stored_jobs.read_all(streams.redis, name) if job.kind == REFIT]
    if not found:
        await streams.read(name)
    undoable = await undo.adopted_refit(streams.redis, name)
    return json_response({"refits": [_state(job, found) for job in found], "rollback": undoable})


@router.get("/refits/{refit}", dependencies=[needs(Role.READ)], response_model=Refit)
async def read_refit(name: StreamName, streams: StreamsDep, refit: RefitId) -> Response:
    """Its status and progress, and its result once it is done."""
    job, result = await jobs.find(streams, name, REFIT, refit), None
    if job.status == "done":
        result = orjson.Fragment(await jobs.output_of(streams.redis, name, job, "result"))
    return json_response(await _state_now(streams, name, job) | {"result": result})


@router.get(
    "/refits/{refit}/changes", dependencies=[needs(Role.READ)], response_model=adoption.Changes
)
async def read_refit_changes(name: StreamName, streams: StreamsDep, refit: RefitId) -> Response:
    """What adopting it now would do to the stream's cluster ids. Nothing changes."""
    lineage = await adoption.preview(streams, name, refit)
    return json_response(adoption.Changes.of(lineage).model_dump())


@router.get("/refits/{refit}/labels", dependencies=[needs(Role.READ)], response_model=Labels)
async def read_refit_labels(
    request: Request,
    name: StreamName,
    streams: StreamsDep,
    refit: RefitId,
    memberships: Annotated[bool, Query(description="Soft ones, from `em` and `fuzzy`.")] = False,
) -> Response:
    """The refit's cluster for every sample of its window."""
    job = await jobs.find(streams, name, REFIT, refit)
    await _hold_outputs(request, job)
    labels = await jobs.output_of(streams.redis, name, job, "labels")
    soft = await jobs.output_of(streams.redis, name, job, "memberships") if memberships else b""

    def encode() -> bytes:
        columns = unpack(labels) | (unpack(soft) if soft else {})
        return to_json({"seq": np.cumsum(columns.pop("steps")), **columns})

    return json_response(await offload(_INFLATION * len(labels) + len(soft), encode))


@router.get("/refits/{refit}/linkage", dependencies=[needs(Role.READ)], response_model=Linkage)
async def read_refit_linkage(
    request: Request, name: StreamName, streams: StreamsDep, refit: RefitId
) -> Response:
    """The whole tree of a hierarchical method. Its leaves are the rows of the labels, in order."""
    job = await jobs.find(streams, name, REFIT, refit)
    await _hold_outputs(request, job)
    tree = await jobs.output_of(streams.redis, name, job, "linkage")
    return json_response(await offload(len(tree), lambda: to_json(unpack(tree))))


@router.delete("/refits/{refit}", dependencies=[needs(Role.ADMIN)], response_model=RefitState)
async def cancel_refit(name: StreamName, streams: StreamsDep, refit: RefitId) -> Response:
    """Stop a refit that is queued or running. One that has ended stays as it is."""
    job = await jobs.cancel(streams, name, REFIT, refit)
    return json_response(await _state_now(streams, name, job))


@router.post("/refits/{refit}/adopt", dependencies=[needs(Role.ADMIN)], response_model=RefitState)
async def adopt_refit(name: StreamName, streams: StreamsDep, refit: RefitId) -> Response:
    """Make it the live model. Ids and labels carry over, and later samples are learned again."""
    job = await adoption.adopt(streams, name, refit)
    return json_response(_state(job, [job]))


@router.post("/rollback", dependencies=[needs(Role.ADMIN)], response_model=Rollback)
async def roll_back(
    name: StreamName, streams: StreamsDep, undoing: Annotated[Undoing | None, Body()] = None
) -> Response:
    """Return to the clusters from before the last adoption, and learn the samples since again.

    What was done by hand stands. It is refused if `refit` is not the last that was adopted.
    """
    refit = undoing.refit if undoing else None
    return json_response(await adoption.roll_back(streams, name, refit))


async def _hold_outputs(request: Request, job: Job) -> None:
    """Memory for them as stored, unpacked, and as JSON."""
    rows = (job.summary or {}).get("rows", 0)
    await request.scope["share"].hold(8 * job.stored_bytes + 64 * rows)


async def _state_now(streams: Streams, name: str, job: Job) -> dict[str, Any]:
    return _state(job, await stored_jobs.read_all(streams.redis, name) if job.adoption else [])


def _state(job: Job, rivals: list[Job]) -> dict[str, Any]:
    """It is the live refit if it was adopted last among `rivals`."""
    return job.model_dump(include=set(RefitState.model_fields)) | {
        "method": job.request.get("method", DEFAULT_METHOD),
        "adopted": job.id in stored_jobs.adopted(rivals)[:1],
    }
