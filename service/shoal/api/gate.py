"""What surrounds every request: its id, the check of where it comes from, its count and its log."""

import logging
import random
import re
import time
from functools import lru_cache

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from shoal.api.memory import SMALL, Share
from shoal.api.metrics import tally
from shoal.api.problems import problem_response
from shoal.errors import Forbidden, ShoalError, Unavailable
from shoal.logs import log
from shoal.settings import ServerSettings, is_loopback

_REQUEST_ID = re.compile(rb"[\w.:-]{1,128}")
_SLOW_SECONDS = 1.0
_SLICE = 4 * SMALL


class Gate:
    def __init__(self, app: ASGIApp, settings: ServerSettings) -> None:
        self._app = app
        self._any_host = not is_loopback(settings.host)
        self._allowed_hosts = settings.allowed_hosts.lower().replace(",", " ").split()
        self._check_source = lru_cache(maxsize=64)(self._refuse_foreign)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = time.perf_counter(), 0
        headers = dict(scope["headers"])
        request_id = headers.get(b"x-request-id")
        if request_id is None or not _REQUEST_ID.fullmatch(request_id):
            request_id = b"%016x" % random.getrandbits(64)  # no secret, so no system call
        scope["request_id"] = request_id.decode()
        share = scope["share"] = Share()

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if not status:
                status = message["status"]
                message["headers"] = [
                    *message["headers"],
                    (b"x-request-id", request_id),
                    (b"x-content-type-options", b"nosniff"),
                ]
            elif len(message.get("body", b"")) > SMALL:
                await _send_slowly(message, send, share)
                return
            await send(message)

        failure = None
        try:
            self._check_source(headers.get(b"host", b"localhost"), headers.get(b"origin"))
            if not scope["app"].state.warm and scope["path"] != "/healthz":
                raise Unavailable("the server is compiling its kernels", "Try again in a moment.")
            await self._app(scope, receive, send_with_id)
        except _Unread:
            pass  # an unfinished reply closes the connection
        except Exception as error:
            failure = None if isinstance(error, ShoalError) else error
            if status:  # too late for an answer: dropping the connection shows that it is cut short
                raise
            await problem_response(scope, error)(scope, receive, send_with_id)
        finally:
            share.resize(0)
            _report(scope, status, time.perf_counter() - started, failure)

    def _refuse_foreign(self, host: bytes, origin: bytes | None) -> None:
        """A page on another site must not reach this service through its visitor's browser."""
        own = host.decode("latin-1").lower()
        name = _host_name(own)
        if not (self._any_host or is_loopback(name) or name in self._allowed_hosts):
            raise Forbidden(
                f"this server does not answer to the host name {name!r}",
                "Call it as localhost, or list the name in SHOAL_ALLOWED_HOSTS.",
            )
        if origin is not None:
            source = origin.decode("latin-1").lower().partition("://")[2]
            if source != own and _host_name(source) not in self._allowed_hosts:
                raise Forbidden(
                    "a page on another site may not call this server",
                    "Open the dashboard at this server's own address.",
                )


class _Unread(Exception):
    pass


async def _send_slowly(message: Message, send: Send, share: Share) -> None:
    """At the client's pace, so that the reply counts as held until it has been taken."""
    body = message["body"]
    await share.hold(len(body))
    try:
        async with share.transfer(None):
            for at in range(0, len(body), _SLICE):
                more = at + _SLICE < len(body) or message.get("more_body", False)
                await send({**message, "body": body[at : at + _SLICE], "more_body": more})
                share.moved(_SLICE)
    except TimeoutError:
        raise _Unread from None


def _host_name(address: str) -> str:
    return re.sub(r":\d*$", "", address).strip("[]")


def _report(scope: Scope, status: int, seconds: float, failure: Exception | None) -> None:
    """Logs what an operator would look for. Routine pushes and reads are only counted."""
    route = getattr(scope.get("route"), "name", "none")
    tally.count(route, status, seconds)
    reading = scope["method"] in ("GET", "HEAD")
    if failure:
        level = logging.ERROR
    elif status >= 400:
        level = logging.DEBUG if scope["path"] == "/readyz" else logging.WARNING
    elif not reading and (scope["method"] != "POST" or seconds > _SLOW_SECONDS):
        level = logging.INFO
    else:
        level = logging.DEBUG
    if log.isEnabledFor(level):
        fields = {name: scope[name] for name in ("request_id", "method", "path")}
        fields |= {"status": status, "ms": round(seconds * 1000, 1)}
        if problem := scope.get("problem"):
            fields["detail"] = problem.detail
        log.log(level, "request", exc_info=failure, extra={"fields": fields})
