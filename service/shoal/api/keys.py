"""API keys: list, create, revoke."""

from typing import Annotated, cast

from fastapi import Depends, Request, Response
from pydantic import BaseModel

from shoal.api.access import Role, grant_of, needs
from shoal.api.dependencies import checked_name, conditions_of
from shoal.api.routing import api_router
from shoal.engine.keyring import ANYONE, ApiKey, Grant, Keyring, NewKey
from shoal.store.idempotency import IdempotencyKey

router = api_router("keys", "/v1/keys")


class KeyList(BaseModel):
    keys: list[ApiKey]


async def _keyring(request: Request) -> Keyring:
    return cast(Keyring, request.app.state.keyring)


KeyringDep = Annotated[Keyring, Depends(_keyring)]


@router.get("", dependencies=[needs(Role.ADMIN)])
async def list_keys(keyring: KeyringDep) -> KeyList:
    """Every stored key, oldest first, without its secret."""
    return KeyList(keys=sorted((await keyring.keys()).values(), key=lambda key: key.created))


@router.post("", dependencies=[needs(Role.ADMIN)], status_code=201)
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


@router.delete("/{key_id}", dependencies=[needs(Role.ADMIN)], status_code=204)
async def revoke_key(request: Request, keyring: KeyringDep, key_id: str) -> None:
    """Revoke a key. When this answers, no worker accepts it any more."""
    await keyring.revoke(key_id, await _once(request))


async def _once(request: Request) -> IdempotencyKey | None:
    return conditions_of(request, await request.body()).key
