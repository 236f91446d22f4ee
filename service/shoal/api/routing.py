"""What every route does first: check access and the query, and bound the body."""

import inspect
from collections.abc import Callable, Coroutine
from difflib import get_close_matches
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl

import orjson
from fastapi import APIRouter, Request, Response, params
from fastapi.openapi.utils import get_openapi
from fastapi.routing import APIRoute

from shoal.api.access import Role, Rule
from shoal.api.memory import SMALL, no_memory
from shoal.api.request import BoundedRequest
from shoal.errors import Invalid

Handler = Callable[[Request], Coroutine[Any, Any, Response]]

_JSON = (b"content-type", b"application/json")


class Route(APIRoute):
    """Refuses to exist without an access rule among its dependencies."""

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        given = options.pop("dependencies", None) or []
        rules = [each for each in given if isinstance(each.dependency, Rule)]
        if len(rules) != 1:
            raise TypeError(f"{path} must have one access rule: needs(role) or OPEN")
        self.rule: Rule = rules[0].dependency
        others = [each for each in given if each not in rules]
        options["openapi_extra"] = (options.get("openapi_extra") or {}) | self.rule.documented()
        super().__init__(path, endpoint, dependencies=others, **options)

    def get_route_handler(self) -> Handler:
        async def handle(plain: Request) -> Response:
            return await self.respond(BoundedRequest(plain.scope, plain.receive))

        return handle

    async def respond(self, request: BoundedRequest) -> Response:
        scope = request.scope
        if self.body_field:  # JSON is all that it can be, whatever `curl -d` calls it
            scope["headers"] = [_JSON, *scope["headers"]]
        await self.rule(request)
        if scope["query_string"] and self.path.startswith("/v1/"):  # others' clients add their own
            self._check_query(scope["query_string"])
        if self.body_field:
            await request.check_document()  # here, as FastAPI would hide why it failed
        response = await self.answer(request)
        if (size := len(getattr(response, "body", b""))) > SMALL:
            # A reply that changed nothing can be made again later, and need not wait here.
            if self.rule.role == Role.READ and not scope["share"].fits(size):
                raise no_memory()
            scope["share"].resize(size + len(getattr(request, "_body", b"")))
        return response

    @cached_property
    def answer(self) -> Handler:
        return super().get_route_handler()

    @cached_property
    def _query_names(self) -> list[str]:
        (path,) = get_openapi(title="", version="", routes=[self])["paths"].values()
        parameters = [each for method in path.values() for each in method.get("parameters", ())]
        return sorted({each["name"] for each in parameters if each["in"] == "query"})

    def _check_query(self, query: bytes) -> None:
        for name, _ in parse_qsl(query.decode("latin-1"), keep_blank_values=True):
            if name not in self._query_names:
                near = get_close_matches(name[:100], self._query_names, 1)
                known = f"This route takes {', '.join(self._query_names) or 'none'}."
                raise Invalid(
                    f"there is no query parameter {name[:100]!r}",
                    f"Did you mean {near[0]}? {known}" if near else known,
                    field=name,
                )


class Documented(params.Depends):
    """Only tells OpenAPI of parameters, which the endpoint reads from the request by itself."""


class DirectRoute(Route):
    """For an endpoint that takes only the request. It refuses to exist with a dependency to run.

    Solving dependencies would cost more than learning and storing a sample does.
    """

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        super().__init__(path, endpoint, **options)
        undocumented = [each for each in self.dependencies if not isinstance(each, Documented)]
        if undocumented or list(inspect.signature(endpoint).parameters) != ["request"]:
            raise TypeError(f"{path} would ignore a dependency: use Route, or mark it Documented")

    @cached_property
    def answer(self) -> Handler:
        return self.endpoint


def stream_router(tag: str, route_class: type[Route] = Route) -> APIRouter:
    """A router for paths under /v1/streams/{stream}."""
    return api_router(tag, "/v1/streams/{stream}", route_class)


def api_router(tag: str, prefix: str = "", route_class: type[Route] = Route) -> APIRouter:
    return APIRouter(
        prefix=prefix,
        tags=[tag],
        route_class=route_class,
        generate_unique_id_function=lambda route: route.name,
    )


class PlainJson(Response):
    """A 200 with no further headers, for which it spares Starlette's search through them."""

    status_code, background = 200, None

    def __init__(self, body: bytes) -> None:
        self.body, self.raw_headers = body, [(b"content-length", b"%d" % len(body)), _JSON]


def json_response(content: Any, status: int = 200, **headers: str) -> Response:
    """From bytes that are JSON already, or from anything that `to_json` takes."""
    body = content if isinstance(content, bytes) else to_json(content)
    return Response(body, status, headers or None, "application/json")


def to_json(content: Any) -> bytes:
    """Takes dataclasses and arrays too, and writes NaN as null."""
    return orjson.dumps(content, lambda strided: strided.tolist(), orjson.OPT_SERIALIZE_NUMPY)
