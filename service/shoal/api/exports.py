"""Taking data out: tables of samples and of critiques, and whole streams."""

import asyncio
import hashlib
import tempfile
from collections.abc import AsyncIterator
from functools import partial
from typing import Annotated, BinaryIO, cast

from fastapi import Depends, Query, Request, Response

from shoal.api.access import Role, needs
from shoal.api.dependencies import StreamName, StreamsDep, conditions_of, streams_of
from shoal.api.downloads import BINARY, ZIP, Format, download, download_of
from shoal.api.request import BoundedRequest
from shoal.api.routing import stream_router
from shoal.api.streams import StreamState, describe, described, state_response
from shoal.engine import transfer
from shoal.engine.background import story
from shoal.engine.reading import tables
from shoal.engine.span import WindowPart
from shoal.engine.transfer import Held
from shoal.errors import Overloaded, TooLarge, Unavailable
from shoal.limits import MAX_ARCHIVE_BYTES
from shoal.store import capacity, upgrade

router = stream_router("export")

_EXPORT_BYTES = 24 * 2**20  # of a worker's memory: a model, and a page in its several forms
_importing = asyncio.Semaphore(2)  # each takes its size on disk


async def _held(request: Request, name: StreamName, streams: StreamsDep) -> AsyncIterator[Held]:
    """Until the reply has been sent."""
    await request.scope["share"].hold(_EXPORT_BYTES)
    await story.current(streams, name)
    async with transfer.hold(streams.redis, name) as held:
        yield held


HeldDep = Annotated[Held, Depends(_held)]


@router.get("/samples.{format}", **download_of("csv", "parquet"))
async def export_samples(
    held: HeldDep, format: Format, part: Annotated[WindowPart, Query()]
) -> Response:
    """The stored window with its answers, as one table."""
    write = partial(tables.write_samples, held.frozen.redis, held.stream, part.span(), format)
    return download(write, f"{held.name}-samples", format, held.frozen.check)


@router.get("/critiques.{format}", **download_of("csv", "parquet"))
async def export_critiques(held: HeldDep, format: Format) -> Response:
    """Every standing verdict with its sample, as one table."""
    write = partial(tables.write_critiques, held.frozen.redis, held.stream, format)
    return download(write, f"{held.name}-critiques", format, held.frozen.check)


@router.get("/export", **download_of("shoal"))
async def export_stream(held: HeldDep, part: Annotated[WindowPart, Query()]) -> Response:
    """The whole stream, for `import` or the library. The parameters choose the stored samples."""
    write = partial(transfer.export, held, part.span())
    return download(write, held.name, "shoal", held.frozen.check)


@router.post(
    "/import",
    dependencies=[needs(Role.ADMIN)],
    status_code=201,
    response_model=StreamState,
    openapi_extra={"requestBody": {"required": True, "content": {ZIP: BINARY}}},
)
async def import_stream(request: Request, name: StreamName) -> Response:
    """Make a stream from what `export` gave. A stream of this name must not exist."""
    if _importing.locked():
        raise Overloaded("other imports are under way", "Send it again in a moment.")
    async with _importing:
        with tempfile.SpooledTemporaryFile(2**20) as spooled:
            file = cast(BinaryIO, spooled)
            digest = await _receive(cast(BoundedRequest, request), file)
            streams = streams_of(request).under(conditions_of(request, digest))
            answer = await transfer.restore(streams, name, file, describe)
    if answer == upgrade.UNDESCRIBED_IMPORT:
        return state_response(await streams.read(name), 201)
    return described(answer)


async def _receive(request: BoundedRequest, file: BinaryIO) -> bytes:
    """Returns the body's digest."""
    room = await capacity.read(streams_of(request).redis, request.app.state.settings)
    digest, request.most = hashlib.sha256(), room.memory_limit or MAX_ARCHIVE_BYTES

    def write(chunk: bytes) -> None:
        digest.update(chunk)
        file.write(chunk)

    try:
        await request.receive_body(write, held=False)
    except TooLarge:
        raise TooLarge(
            f"the file is larger than the {request.most:,} bytes that Redis may hold",
            "Give Redis more memory, or export fewer samples with the option `last`.",
        ) from None
    except OSError as error:
        raise Unavailable(
            f"the server's temporary folder cannot take the file: {error.strerror}",
            "Make room there, or set TMPDIR for the server.",
        ) from None
    return digest.digest()
