"""Who may call a route."""

from base64 import b64decode
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, cast

from fastapi import Depends, Request

from shoal.engine.keyring import Grant
from shoal.engine.keyring import Role as Role
from shoal.errors import Forbidden

SECURITY_SCHEMES = {
    "key": {"type": "http", "scheme": "bearer", "description": "From `shoal keys create`."}
}


@dataclass(frozen=True)
class Rule:
    """Checked by `routing.Route` before anything of the request's body is read.

    A key with a prefix is held to the `{stream}` in the path. A route without one is closed to
    such keys, unless it `checks_prefix` itself through `grant_of`.
    """

    role: Role | None
    checks_prefix: bool = False
    without_redis: bool = False

    async def __call__(self, request: Request) -> None:
        if self.role is None:
            return
        scope = request.scope
        keyring = scope["app"].state.keyring
        grant = scope["grant"] = await keyring.grant_for(_secret(request), self.without_redis)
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


def needs(role: Role, *, checks_prefix: bool = False, without_redis: bool = False) -> Any:
    return Depends(Rule(role, checks_prefix, without_redis))


OPEN: Any = Depends(Rule(None))


def grant_of(request: Request) -> Grant:
    """What the caller's key allows."""
    return cast(Grant, request.scope["grant"])


def _secret(request: Request) -> str:
    """InfluxDB's clients send it as a Token, or as the password of Basic."""
    header = dict(request.scope["headers"]).get(b"authorization", b"")
    scheme, _, secret = header.partition(b" ")
    match scheme.lower():
        case b"bearer" | b"token":
            return str(secret.strip(), "latin-1")
        case b"basic":
            with suppress(ValueError):
                return b64decode(secret).partition(b":")[2].decode()
    return ""
