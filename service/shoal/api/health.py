"""Whether the process lives, and whether it can serve."""

from fastapi import Request
from pydantic import BaseModel

from shoal.api.access import OPEN
from shoal.api.dependencies import StreamsDep
from shoal.api.routing import api_router
from shoal.errors import Unavailable

router = api_router("operations")


class Health(BaseModel):
    status: str = "ok"


@router.get("/healthz", dependencies=[OPEN])
async def check_health() -> Health:
    """The process lives."""
    return Health()


@router.get("/readyz", dependencies=[OPEN])
async def check_readiness(request: Request, streams: StreamsDep) -> Health:
    """Redis answers, and every worker's kernels are warm."""
    if not request.app.state.all_warm():
        raise Unavailable("a worker is compiling its kernels", "Try again in a moment.")
    await streams.redis.ping()
    return Health()
