"""What routes take from a request."""

import re
from typing import Annotated

from fastapi import Depends, Path, Request

from shoal.engine.writing.streams import Streams
from shoal.errors import Invalid
from shoal.limits import MAX_KEY_LENGTH, MAX_NAME_LENGTH
from shoal.store import upgrade
from shoal.store.idempotency import Conditions, IdempotencyKey

# No braces, which would move a stream's keys to another node of a Redis Cluster.
_NAME = re.compile(rf"^\w[\w.:,=@+-]{{0,{MAX_NAME_LENGTH - 1}}}$")
_NAME_RULE = (
    f"up to {MAX_NAME_LENGTH} letters, digits and _ . : , = @ + -, "
    "starting with a letter, a digit or _"
)


def checked_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise Invalid(
            f"{name[:MAX_NAME_LENGTH]!r} cannot name a stream",
            f"Use {_NAME_RULE}.",
            field="stream",
        )
    return name


async def stream_name(
    stream: Annotated[str, Path(examples=["pump"], description=f"Its name: {_NAME_RULE}.")],
) -> str:
    return checked_name(stream)


def streams_of(request: Request) -> Streams:
    streams: Streams = request.scope["app"].state.streams
    return streams


def conditions_of(request: Request, body: bytes) -> Conditions:
    tags = ",".join(request.headers.getlist("if-match")).encode("latin-1").split(b",")
    if_match = tuple(map(_token_in, tags)) if "if-match" in request.headers else ()
    return Conditions(_key_of(request, body), if_match)


def _token_in(tag: bytes) -> bytes:
    """Only a bare `*` is the wildcard. In quotes it is a tag that no stream has."""
    token = tag.strip(b'" \t')
    return tag.strip() if token == b"*" else token


def _key_of(request: Request, body: bytes) -> IdempotencyKey | None:
    """What to remember of the request, if it has an Idempotency-Key, quoted or bare."""
    key = request.headers.get("idempotency-key")
    if key is None:
        return None
    if len(key) > 1 and key[0] == key[-1] == '"':
        key = re.sub(r"\\(.)", r"\1", key[1:-1])
    if not 0 < len(key) <= MAX_KEY_LENGTH:
        raise Invalid(
            f"an Idempotency-Key has 1 to {MAX_KEY_LENGTH} characters",
            "Use a UUID.",
            field="Idempotency-Key",
        )

    def of(path: str) -> IdempotencyKey:
        target = f"{request.method} {path}".encode()
        return IdempotencyKey.of(key.encode(), target, request.scope["query_string"], body)

    # Without the stream's name, so that the key still holds after an import under another.
    path, name = request.scope["path"], request.path_params.get("stream")
    return upgrade.idempotency_key(of(path.removeprefix(f"/v1/streams/{name}")), lambda: of(path))


async def streams_for(request: Request) -> Streams:
    """A change made through these honours the request's Idempotency-Key and If-Match."""
    streams = streams_of(request)
    if request.method not in ("GET", "HEAD"):
        for name, _ in request.scope["headers"]:
            if name in (b"idempotency-key", b"if-match"):
                return streams.under(conditions_of(request, await request.body()))
    return streams


StreamName = Annotated[str, Depends(stream_name)]
StreamsDep = Annotated[Streams, Depends(streams_for)]
