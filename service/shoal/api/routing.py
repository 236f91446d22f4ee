"""What every route does first: check access, then read the body within its limits."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, ClassVar

import orjson
from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute

from shoal import limits
from shoal.api.access import Rule
from shoal.api.problems import documented
from shoal.errors import Malformed, Overloaded, TooLarge
from shoal.formats.bodies import SEND_LESS

Handler = Callable[[Request], Coroutine[Any, Any, Response]]

_JSON = (b"content-type", b"application/json")


class BoundedRequest(Request):
    """A request whose body is limited in size, in time, and together with all the others."""

    most = limits.MAX_BODY_BYTES
    _held = 0
    _held_by_all: ClassVar[int] = 0

    async def body(self) -> bytes:
        if not hasattr(self, "_body"):
            self._check(int(self.headers.get("content-length", 0)))
            try:
                async with asyncio.timeout(limits.MAX_BODY_SECONDS):
                    self._body = b"".join([self._hold(chunk) async for chunk in self.stream()])
            except TimeoutError:
                raise Malformed(
                    f"the body did not arrive within {limits.MAX_BODY_SECONDS} s", "Send less."
                ) from None
        return self._body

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

    def release(self) -> None:
        BoundedRequest._held_by_all -= self._held

    def _hold(self, chunk: bytes) -> bytes:
        self._held += len(chunk)
        BoundedRequest._held_by_all += len(chunk)
        self._check(self._held)
        if self._held_by_all > limits.MAX_BODY_BYTES_AT_ONCE and self._held > 2**16:
            raise Overloaded(
                "too many large bodies are arriving, so this one was not applied",
                "Send it again in a moment.",
            )
        return chunk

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
        answer = self.answerer()

        async def handle(plain: Request) -> Response:
            if self.body_field:  # JSON is all that it can be, whatever `curl -d` calls it
                plain.scope["headers"] = [_JSON, *plain.scope["headers"]]
            request = BoundedRequest(plain.scope, plain.receive)
            try:
                await self.rule(request)
                if self.body_field:
                    await request.check_document()  # here, as FastAPI would hide why it failed
                return await answer(request)
            finally:
                request.release()

        return handle

    def answerer(self) -> Handler:
        return super().get_route_handler()


class DirectRoute(Route):
    """For an endpoint that takes only the request. Its other dependencies just document it.

    Solving dependencies would cost more than learning and storing a sample does.
    """

    def answerer(self) -> Handler:
        return self.endpoint


def stream_router(tag: str, route_class: type[Route] = Route) -> APIRouter:
    """A router for paths under /v1/streams/{stream}."""
    return api_router(tag, "/v1/streams/{stream}", route_class)


def api_router(tag: str, prefix: str = "", route_class: type[Route] = Route) -> APIRouter:
    return APIRouter(
        prefix=prefix,
        tags=[tag],
        route_class=route_class,
        responses=documented(400, 401, 403, 404, 409, 410, 413, 415, 422, 429, 503),
        generate_unique_id_function=lambda route: route.name,
    )


def json_response(content: Any, status: int = 200, **headers: str) -> Response:
    """From bytes that are JSON already, or from anything that `to_json` takes."""
    body = content if isinstance(content, bytes) else to_json(content)
    return Response(body, status, headers or None, "application/json")


def to_json(content: Any) -> bytes:
    """Takes dataclasses and arrays too, and writes NaN as null."""
    return orjson.dumps(content, lambda strided: strided.tolist(), orjson.OPT_SERIALIZE_NUMPY)
