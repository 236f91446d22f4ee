"""Who may call a route."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from fastapi import Depends, Request


class Role(StrEnum):
    PUSH = "push"
    LABEL = "label"
    READ = "read"
    ADMIN = "admin"


@dataclass(frozen=True)
class Rule:
    """Checked by `routing.Route` before anything of the request's body is read."""

    role: Role | None

    async def __call__(self, request: Request) -> None:
        pass


def needs(role: Role) -> Any:
    return Depends(Rule(role))


OPEN: Any = Depends(Rule(None))
