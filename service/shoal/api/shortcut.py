"""Pushes go from the gate straight to their route.

FastAPI's other layers, none of which a push uses, would cost as much as learning its sample.
"""

from collections.abc import Iterable
from functools import partial

from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from shoal.api import problems
from shoal.api.gate import Gate
from shoal.api.request import BoundedRequest
from shoal.api.routing import DirectRoute
from shoal.settings import ServerSettings


class Shortcut:
    def __init__(self, app: ASGIApp, routes: Iterable[BaseRoute], settings: ServerSettings) -> None:
        self._app = app
        self._direct = [
            (route, Gate(partial(_answer, route), settings))
            for route in routes
            if isinstance(route, DirectRoute)
        ]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        for route, gate in self._direct if scope.get("method") == "POST" else ():
            if match := route.path_regex.match(scope["path"]):
                scope["route"], scope["path_params"] = route, match.groupdict()
                return await gate(scope, receive, send)
        return await self._app(scope, receive, send)


async def _answer(route: DirectRoute, scope: Scope, receive: Receive, send: Send) -> None:
    request = BoundedRequest(scope, receive)
    try:
        response = await route.respond(request)
    except problems.EXPECTED_ERRORS as error:
        response = await problems.handle(request, error)
    await response(scope, receive, send)
