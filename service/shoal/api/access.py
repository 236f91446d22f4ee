"""Who may call a route."""

from base64 import b64decode
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, cast

from fastapi import Depends, Request

from shoal.engine.keyring import ANYONE, ApiKey, Grant
from shoal.engine.keyring import Role as Role
from shoal.errors import Forbidden, Unauthenticated

SECURITY_SCHEMES = {
    "key": {"type": "http", "scheme": "bearer", "description": "From `shoal keys create`."}
}

_PROXY_HEADERS = frozenset({b"forwarded", b"x-forwarded-for", b"x-real-ip", b"via"})


@dataclass(frozen=True)
class Rule:
    """Checked by `routing.Route` before anything of the request's body is read.

    A key with a prefix is held to the `{stream}` in the path. A route without one is closed to
    such keys, unless it `checks_prefix` itself through `grant_of`.
    """

    role: Role | None
    checks_prefix: bool = False
    without_redis: bool = False
    influx: bool = False
    """For InfluxDB's clients, which may send the key as `p` and read errors their own way."""

    async def __call__(self, request: Request) -> None:
        if self.role is None:
            return
        scope = request.scope
        headers = dict(scope["headers"])
        secret = _secret(headers.get(b"authorization", b""))
        if self.influx and not secret:
            secret = request.query_params.get("p", "")
        keyring = scope["app"].state.keyring
        grant = scope["grant"] = await keyring.grant_for(secret, self.without_redis)
        scope["share"].owner = grant.id if isinstance(grant, ApiKey) else ""
        if grant is ANYONE and not _PROXY_HEADERS.isdisjoint(headers):
            raise Unauthenticated(
                "this request came through a proxy, and the server has no key to ask for",
                "Start it with SHOAL_ADMIN_KEY, or make a key with `shoal keys create`.",
            )
        if self.role not in grant.powers:
            raise Forbidden(
                f"this needs a key with the {self.role} role",
                f"Make one with `shoal keys create --role {self.role}`.",
            )
        if grant.prefix and not self.checks_prefix:
            grant.check_stream(scope["path_params"].get("stream", ""))

    def documented(self) -> dict[str, Any]:
        """What OpenAPI says of it."""
        return {"security": [{"key": [self.role]}]} if self.role else {}


def needs(role: Role, **options: bool) -> Any:
    """`options` are the other fields of `Rule`."""
    return Depends(Rule(role, **options))


OPEN: Any = Depends(Rule(None))


def grant_of(request: Request) -> Grant:
    """What the caller's key allows."""
    return cast(Grant, request.scope["grant"])


def _secret(header: bytes) -> str:
    """InfluxDB's clients send it as a Token, or as the password of Basic."""
    scheme, _, secret = header.partition(b" ")
    match scheme.lower():
        case b"bearer" | b"token":
            return str(secret.strip(), "latin-1")
        case b"basic":
            with suppress(ValueError):
                return b64decode(secret).partition(b":")[2].decode()
    return ""
