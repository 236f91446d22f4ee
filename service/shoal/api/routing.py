"""What every route does first: check access and the query, then read the body within its limits."""

import asyncio
import inspect
from collections.abc import Callable, Coroutine
from contextlib import suppress
from difflib import get_close_matches
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl

import orjson
from fastapi import APIRouter, Request, Response, params
from fastapi.openapi.utils import get_openapi
from fastapi.routing import APIRoute
from starlette.requests import ClientDisconnect

from shoal import limits
from shoal.api.access import Role, Rule
from shoal.api.memory import SMALL, Share, no_memory
from shoal.errors import Invalid, TimedOut, TooLarge
from shoal.formats.bodies import decompressed
from shoal.formats.size import SEND_LESS

Handler = Callable[[Request], Coroutine[Any, Any, Response]]

_JSON = (b"content-type", b"application/json")
_MOST_INFLATION = 1032  # of deflate
_COPIES_OF_BODY = 4  # as it arrived, parsed, as numbers, and answered
_INLINE_BYTES = 2**20


def header(request: Request, name: bytes) -> str:
    """As `request.headers.get(name, "")`, at a fifth of the cost."""
    for each, value in request.scope["headers"]:
        if each == name:
            return str(value, "latin-1")
    return ""


class BoundedRequest(Request):
    """A request whose body is inflated, and limited in size, in time and by the worker's memory."""

    most = limits.MAX_BODY_BYTES

    async def body(self) -> bytes:
        if not hasattr(self, "_body"):
            share: Share = self.scope["share"]
            body = await (self._whole_body() if "arrived" in self.scope else self._streamed_body())
            if encoding := header(self, b"content-encoding"):
                body = await self._inflated(body, encoding, share)
            if (size := _COPIES_OF_BODY * len(body)) > SMALL:
                await share.hold(size)
            share.resize(size)
            self._body = body
        return self._body

    async def _whole_body(self) -> bytes:
        """One that has arrived is small, and cannot stall."""
        message = await self.receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        return bytes(message["body"])

    async def _streamed_body(self) -> bytes:
        chunks: list[bytes] = []
        await self.receive_body(chunks.append, held=True)
        return b"".join(chunks)

    async def receive_body(self, write: Callable[[bytes], object], held: bool) -> None:
        """Pass the body on as it arrives. Unless `write` keeps it `held`, it may take any time."""
        seconds, loop = limits.MAX_BODY_SECONDS, asyncio.get_running_loop()
        self._check(int(self.headers.get("content-length", 0)))
        share, size = self.scope["share"], 0
        try:
            async with share.transfer(seconds) as timeout:
                async for chunk in self.stream():
                    self._check(size := size + len(chunk))
                    write(chunk)
                    if not held:
                        timeout.reschedule(loop.time() + seconds)
                    elif size > SMALL:
                        share.moved(len(chunk))
                        await share.hold(size)
        except TimeoutError:
            raise TimedOut(
                f"the body stalled, or did not arrive within {seconds:g} s",
                "Send it again, or send less.",
            ) from None

    async def _inflated(self, body: bytes, encoding: str, share: Share) -> bytes:
        most = min(_MOST_INFLATION * len(body), limits.MAX_BODY_BYTES)
        if most <= _INLINE_BYTES:
            body = decompressed(body, encoding)
        else:
            await share.hold(_COPIES_OF_BODY * most)
            body = await asyncio.to_thread(decompressed, body, encoding)
        self._check(len(body))
        self.scope["headers"] = [h for h in self.scope["headers"] if h[0] != b"content-encoding"]
        vars(self).pop("_headers", None)
        return body

    async def json(self) -> Any:
        """Strict JSON: no NaN, no broken Unicode, and no nesting without end."""
        return orjson.loads((await self.body()).removeprefix(b"\xef\xbb\xbf"))

    async def check_document(self) -> None:
        """Validation lists every fault, which for millions of entries takes gigabytes."""
        self.most, room = limits.MAX_DOCUMENT_BYTES, limits.MAX_DOCUMENT_ENTRIES
        unread = []
        if (await self.body()).count(b",") >= room:
            with suppress(orjson.JSONDecodeError):  # FastAPI reports that
                unread.append(await self.json())
        while unread:
            if isinstance(part := unread.pop(), dict):
                part.pop("values", None)  # a critique's readings, which are read as samples are
                part = list(part.values())
            if isinstance(part, list):
                if (room := room - len(part)) < 0:
                    raise TooLarge(
                        f"the body has over {limits.MAX_DOCUMENT_ENTRIES:,} entries", "Send less."
                    )
                unread += part

    def _check(self, size: int) -> None:
        if size > self.most:
            raise TooLarge(f"the body is over the limit of {self.most:,} bytes", SEND_LESS)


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
