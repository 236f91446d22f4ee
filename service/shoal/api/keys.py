"""API keys: list, create, revoke, and what the caller's own allows."""

import asyncio
from typing import Annotated, cast

from fastapi import Depends, Request, Response
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from shoal.api.access import Role, grant_of, needs
from shoal.api.dependencies import checked_name, conditions_of
from shoal.api.problems import invalid
from shoal.api.routing import api_router
from shoal.engine.keyring import ANYONE, ApiKey, Grant, Keyring, NewKey
from shoal.limits import MAX_API_KEYS
from shoal.store.idempotency import IdempotencyKey

router = api_router("keys", "/v1")


class Access(BaseModel):
    roles: list[Role] = Field(description="Its own roles, and those that they include.")
    prefix: str = Field(description="Only streams whose names start with this.")


class KeyList(BaseModel):
    keys: list[ApiKey]


class HashedKey(ApiKey):
    sha256: str = Field(pattern="^[0-9a-f]{64}$", description="Of the secret.")


class HashedKeys(BaseModel):
    model_config = ConfigDict(extra="forbid")

    keys: list[HashedKey] = Field(max_length=MAX_API_KEYS, fail_fast=True)


class KeyCount(BaseModel):
    keys: int = Field(description="How many of the given keys now work here.")


_HASHED_KEYS = {"application/json": {"schema": {"$ref": "#/components/schemas/HashedKeys"}}}


async def _keyring(request: Request) -> Keyring:
    return cast(Keyring, request.app.state.keyring)


KeyringDep = Annotated[Keyring, Depends(_keyring)]


@router.get("/access", dependencies=[needs(Role.READ, checks_prefix=True)])
async def read_access(request: Request) -> Access:
    """What the caller's key allows. A server without keys allows everything."""
    grant = grant_of(request)
    return Access(roles=sorted(grant.powers), prefix=grant.prefix)


@router.get("/keys", dependencies=[needs(Role.ADMIN)])
async def list_keys(keyring: KeyringDep) -> KeyList:
    """Every stored key, oldest first, without its secret."""
    return KeyList(keys=sorted((await keyring.keys()).values(), key=lambda key: key.created))


@router.post("/keys", dependencies=[needs(Role.ADMIN)], status_code=201)
async def create_key(
    request: Request, keyring: KeyringDep, grant: Grant, response: Response
) -> NewKey:
    """Make a key. Once there is one, the server asks every caller for a key."""
    if grant.prefix:
        checked_name(grant.prefix)
    response.headers["Cache-Control"] = "no-store"
    # Redis holds neither header, so nothing in it gives away the secret.
    headers = (request.headers.get(name, "") for name in ("authorization", "idempotency-key"))
    seed = "" if grant_of(request) is ANYONE else " ".join(headers)
    return await keyring.create(grant, await _once(request), seed)


@router.delete("/keys/{key_id}", dependencies=[needs(Role.ADMIN)], status_code=204)
async def revoke_key(request: Request, keyring: KeyringDep, key_id: str) -> None:
    """Revoke a key. When this answers, no worker accepts it any more."""
    await keyring.revoke(key_id, await _once(request))


@router.get("/keys/export", dependencies=[needs(Role.ADMIN)])
async def export_keys(keyring: KeyringDep, response: Response) -> HashedKeys:
    """Every stored key with the hash of its secret, for `shoal backup`."""
    response.headers["Cache-Control"] = "no-store"
    keys = (await keyring.keys()).items()
    return HashedKeys(keys=[HashedKey(**key.model_dump(), sha256=digest) for digest, key in keys])


@router.post(
    "/keys/import",
    dependencies=[needs(Role.ADMIN)],
    openapi_extra={"requestBody": {"required": True, "content": _HASHED_KEYS}},
)
async def import_keys(request: Request, keyring: KeyringDep) -> KeyCount:
    """Add what `export` gave, but for keys that were revoked here. A repeat changes nothing."""
    try:  # read here, as it may have more entries than other JSON bodies may
        given = await asyncio.to_thread(HashedKeys.model_validate_json, await request.body())
    except ValidationError as error:
        raise invalid(error) from None
    keys = {each.sha256: ApiKey(**each.model_dump(exclude={"sha256"})) for each in given.keys}
    return KeyCount(keys=await keyring.restore(keys))


async def _once(request: Request) -> IdempotencyKey | None:
    return conditions_of(request, await request.body()).key
