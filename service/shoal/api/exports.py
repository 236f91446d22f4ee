"""Taking data out: tables of samples and of critiques, and whole streams."""

import asyncio
import hashlib
import tempfile
from functools import partial
from typing import Annotated, BinaryIO, cast

from fastapi import Query, Request, Response

from shoal import archive
from shoal.api.access import Role, needs
from shoal.api.dependencies import (
    IDEMPOTENT,
    StreamName,
    StreamsDep,
    conditions_of,
    streams_of,
)
from shoal.api.downloads import BINARY, ZIP, Format, download, download_of
from shoal.api.routing import stream_router
from shoal.api.streams import StreamState, state_response
from shoal.engine import tables, transfer
from shoal.engine.span import WindowPart
from shoal.errors import Malformed, Overloaded
from shoal.limits import MAX_ARCHIVE_BYTES, MAX_IMPORT_SECONDS

router = stream_router("export")

_importing = asyncio.Lock()


@router.get("/samples.{format}", **download_of("csv", "parquet"))
async def export_samples(
    name: StreamName, streams: StreamsDep, format: Format, part: Annotated[WindowPart, Query()]
) -> Response:
    """The stored window with its answers, as one table."""
    write = partial(
        tables.write_samples, streams.redis, await streams.read(name), part.span(), format
    )
    return download(write, f"{name}-samples", format)


@router.get("/critiques.{format}", **download_of("csv", "parquet"))
async def export_critiques(name: StreamName, streams: StreamsDep, format: Format) -> Response:
    """Every standing verdict with its sample, as one table."""
    write = partial(tables.write_critiques, streams.redis, await streams.read(name), format)
    return download(write, f"{name}-critiques", format)


@router.get("/export", **download_of("shoal"))
async def export_stream(
    name: StreamName, streams: StreamsDep, part: Annotated[WindowPart, Query()]
) -> Response:
    """The whole stream, for `import` or the library. The parameters choose the stored samples."""
    write = partial(transfer.export, streams, await transfer.hold(streams, name), part.span())
    return download(write, name, "shoal")


@router.post(
    "/import",
    dependencies=[needs(Role.ADMIN), IDEMPOTENT],
    status_code=201,
    response_model=StreamState,
    openapi_extra={"requestBody": {"required": True, "content": {ZIP: BINARY}}},
)
async def import_stream(request: Request, name: StreamName) -> Response:
    """Make a stream from what `export` gave. A stream of this name must not exist."""
    if _importing.locked():  # each takes its size on disk, and twice that in Redis
        raise Overloaded("another import is under way", "Send it again in a moment.")
    async with _importing:
        with tempfile.SpooledTemporaryFile(2**20) as file:
            digest = await _receive(request, cast(BinaryIO, file))
            streams = streams_of(request).under(conditions_of(request, digest))
            await transfer.restore(streams, name, cast(BinaryIO, file))
    return state_response(await streams.read(name), 201)


async def _receive(request: Request, file: BinaryIO) -> bytes:
    digest = hashlib.sha256()
    if int(request.headers.get("content-length", 0)) > MAX_ARCHIVE_BYTES:
        raise archive.too_large()
    try:
        async with asyncio.timeout(MAX_IMPORT_SECONDS):
            async for chunk in request.stream():
                digest.update(chunk)
                file.write(chunk)
                if file.tell() > MAX_ARCHIVE_BYTES:
                    raise archive.too_large()
    except TimeoutError:
        raise Malformed(f"the file did not arrive within {MAX_IMPORT_SECONDS} s") from None
    return digest.digest()
