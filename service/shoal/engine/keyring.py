"""API keys: making and revoking them, and finding what one allows."""

import asyncio
import hmac
import os
import secrets
import time
from collections.abc import Mapping
from contextlib import suppress
from enum import StrEnum
from functools import cached_property

import msgspec
from pydantic import BaseModel, ConfigDict, Field

from shoal.errors import Conflict, Forbidden, NotFound, Unauthenticated
from shoal.limits import MAX_API_KEYS, MAX_NAME_LENGTH
from shoal.logs import log
from shoal.settings import ServerSettings
from shoal.store import api_keys
from shoal.store.connection import Redis, RedisError
from shoal.store.idempotency import IdempotencyKey, answer_gone

_TRUSTED_SECONDS = 0.5  # for which a worker goes by what it last read of a key
_REMEMBERED = 10_000


class Role(StrEnum):
    PUSH = "push"
    LABEL = "label"
    READ = "read"
    ADMIN = "admin"


_IMPLIED = {Role.ADMIN: tuple(Role), Role.LABEL: (Role.LABEL, Role.READ)}


class Grant(BaseModel):
    """What a key allows."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    roles: list[Role] = Field(min_length=1, max_length=len(Role), examples=[["admin"]])
    prefix: str = Field(
        "", max_length=MAX_NAME_LENGTH, description="Only streams whose names start with this."
    )
    name: str = Field("", max_length=MAX_NAME_LENGTH, description="To remember it by.")

    @cached_property
    def powers(self) -> frozenset[Role]:
        return frozenset(each for role in self.roles for each in _IMPLIED.get(role, [role]))

    @property
    def manages_keys(self) -> bool:
        return Role.ADMIN in self.roles and not self.prefix

    def check_stream(self, stream: str) -> None:
        if not stream.startswith(self.prefix):
            raise Forbidden(
                f"this key is only for streams whose names start with {self.prefix!r}",
                "Use such a name, or another key.",
            )

    def narrowed(self, prefix: str) -> str:
        """The prefix of the names that start with `prefix` and that this key may see."""
        if self.prefix.startswith(prefix):
            return self.prefix
        self.check_stream(prefix)
        return prefix


class ApiKey(Grant):
    id: str = Field(description="Revokes the key. It is no secret.")
    created: float = Field(description="Seconds since the epoch.")


class NewKey(ApiKey):
    key: str = Field(description="The secret. It is shown only this once.")


class _Making(msgspec.Struct):
    """A key that is being made. Noted first, so that a repeated request makes the same one."""

    salt: bytes
    digest: str
    id: str
    created: float


class _Known(msgspec.Struct):
    grant: Grant
    renewed_from: float
    expires: float


_EVERYTHING = Grant(roles=[Role.ADMIN])
ANYONE = Grant(roles=[Role.ADMIN])
"""What a server that asks for no key allows."""


class Keyring:
    """A server asks for keys unless only this machine can reach it and it has never had one.

    That it has had one is also kept in the data folder, so that emptying Redis does not open it.
    """

    def __init__(self, redis: Redis, settings: ServerSettings) -> None:
        self._redis = redis
        admin_key = settings.admin_key
        self._admin = api_keys.digest_of(admin_key.get_secret_value()) if admin_key else ""
        self._may_be_open = not (settings.exposed or admin_key)
        self._mark = settings.data_dir / "needs-keys"
        self._had_keys = False
        self._known: dict[str, _Known] = {}

    async def watch(self) -> None:
        """Notice a first key that is made elsewhere, even while no request comes."""
        while not self._had_keys:
            with suppress(RedisError):
                await self._has_had_keys()
            await asyncio.sleep(_TRUSTED_SECONDS / 2)

    async def grant_for(self, secret: str, without_redis: bool = False) -> Grant:
        """`without_redis` lets an open server stay open while Redis is away."""
        digest, now = secret and api_keys.digest_of(secret), time.monotonic()
        known = self._known.get(digest)
        if known and now < known.expires:
            if now < known.renewed_from:
                return known.grant
            known.renewed_from = known.expires  # this request does it, while the others go on
        try:
            grant = await self._look_up(digest)
        except RedisError:
            if without_redis and known and known.grant is ANYONE and not self._had_keys:
                return ANYONE
            raise
        if grant is None:
            self._known.pop(digest, None)
            raise await self._refusal(secret)
        if len(self._known) >= _REMEMBERED:
            self._known.clear()
        self._known[digest] = _Known(grant, now + _TRUSTED_SECONDS / 2, now + _TRUSTED_SECONDS)
        return grant

    async def _look_up(self, digest: str) -> Grant | None:
        if self._admin and hmac.compare_digest(digest, self._admin):
            return _EVERYTHING
        if digest and (record := await api_keys.find(self._redis, digest)):
            return ApiKey.model_validate(record)
        return ANYONE if self._may_be_open and not await self._has_had_keys() else None

    async def _has_had_keys(self) -> bool:
        if not self._had_keys and (os.access(self._mark, 0) or await api_keys.count(self._redis)):
            self._close()
        return self._had_keys

    def _close(self) -> None:
        self._had_keys = True
        try:
            self._mark.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._mark.touch()
        except OSError as error:
            log.warning("the data folder cannot be written", extra={"fields": {"error": error}})

    async def _refusal(self, secret: str) -> Unauthenticated:
        if self._may_be_open and not await api_keys.count(self._redis):
            return Unauthenticated(
                "this server had keys, and its Redis no longer holds any",
                "Restart it with SHOAL_ADMIN_KEY. To let anyone on its machine in, delete "
                f"{self._mark.name!r} in its data folder and restart it.",
            )
        return Unauthenticated(
            "this key is not known, or was revoked" if secret else "this server needs a key",
            "Send `Authorization: Bearer KEY`; the client and commands read SHOAL_KEY.",
        )

    async def keys(self) -> dict[str, ApiKey]:
        records = await api_keys.read_all(self._redis)
        return {digest: ApiKey.model_validate(record) for digest, record in records.items()}

    async def create(
        self, grant: Grant, once: IdempotencyKey | None = None, seed: str = ""
    ) -> NewKey:
        """A repeat can be told the secret again if it brings the same secret `seed`."""
        count = await api_keys.count(self._redis)
        closes_server = not (count or self._admin)
        if closes_server and not grant.manages_keys:
            raise Conflict(
                "with its first key the server starts asking for keys, so this would lock you out",
                "First make an admin key with no prefix: `shoal keys create --role admin`.",
            )
        if count >= MAX_API_KEYS:
            raise Conflict(f"there are already {MAX_API_KEYS:,} keys", "Revoke some.")
        salt, seed = secrets.token_bytes(24), seed or secrets.token_hex(24)
        digest = api_keys.digest_of(_secret_from(seed, salt))
        making = _Making(salt, digest, secrets.token_hex(6), time.time())
        if once:
            noted = await api_keys.note(self._redis, once, msgspec.json.encode(making))
            making = msgspec.json.decode(noted, type=_Making)
        key = ApiKey(**grant.model_dump(), id=making.id, created=making.created)
        await api_keys.add(self._redis, {making.digest: key.model_dump()})
        self._close()
        if closes_server:
            await _reach_every_worker()
        secret = _secret_from(seed, making.salt)
        if api_keys.digest_of(secret) != making.digest:
            raise answer_gone(f"It made the key {key.id}; revoke that if its secret is lost.")
        return NewKey(**key.model_dump(), key=secret)

    async def restore(self, keys: Mapping[str, ApiKey]) -> int:
        """Add keys by their digests, unless they were revoked. Returns how many of them work."""
        if len(keys.keys() | (await self.keys()).keys()) > MAX_API_KEYS:
            raise Conflict(f"that would make more than {MAX_API_KEYS:,} keys", "Revoke some.")
        records = {digest: key.model_dump() for digest, key in keys.items()}
        if working := await api_keys.add(self._redis, records):
            self._close()
            await _reach_every_worker()
        return working

    async def revoke(self, key_id: str, once: IdempotencyKey | None = None) -> None:
        if once and await api_keys.recall(self._redis, once) is not None:
            await _reach_every_worker()
            return
        keys = await self.keys()
        digest = next((digest for digest, key in keys.items() if key.id == key_id), None)
        if digest is None:
            raise NotFound("there is no key with this id", "See `shoal keys list`.")
        del keys[digest]
        managers = [] if self._admin else [other for other in keys if keys[other].manages_keys]
        if not ((self._admin or managers) and await api_keys.remove(self._redis, digest, managers)):
            raise Conflict(
                "this is the last key that can manage keys",
                "Make another admin key first, or start the server with SHOAL_ADMIN_KEY.",
            )
        if once:
            with suppress(RedisError):  # revoking must work on a full Redis
                await api_keys.note(self._redis, once, b"")
        await _reach_every_worker()


def _secret_from(seed: str, salt: bytes) -> str:
    return f"shoal_{hmac.new(seed.encode(), salt, 'sha256').hexdigest()[:48]}"


async def _reach_every_worker() -> None:
    await asyncio.sleep(_TRUSTED_SECONDS)
