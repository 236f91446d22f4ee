"""What the caller's own key allows."""

from fastapi import Request
from pydantic import BaseModel, Field

from shoal.api.access import Role, grant_of, needs
from shoal.api.routing import api_router

router = api_router("keys", "/v1")


class Access(BaseModel):
    roles: list[Role] = Field(description="Its own roles, and those that they include.")
    prefix: str = Field(description="Only streams whose names start with this.")


@router.get("/access", dependencies=[needs(Role.READ, checks_prefix=True)])
async def read_access(request: Request) -> Access:
    """What the caller's key allows. A server without keys allows everything."""
    grant = grant_of(request)
    return Access(roles=sorted(grant.powers), prefix=grant.prefix)
