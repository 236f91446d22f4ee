"""Replies that are files."""

import io
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, BinaryIO, Literal, cast
from urllib.parse import quote

from fastapi import Response
from fastapi.responses import StreamingResponse

from shoal.api.access import Role, needs
from shoal.api.memory import SMALL
from shoal.engine.reading import tables

Format = Literal["csv", "parquet"]

ZIP = "application/zip"
_TYPES = {"csv": "text/csv", "parquet": "application/vnd.apache.parquet", "shoal": ZIP}
BINARY = {"schema": {"type": "string", "format": "binary"}}


def download_of(*suffixes: str) -> dict[str, Any]:
    content = {_TYPES[suffix]: BINARY for suffix in suffixes}
    return {
        "dependencies": [needs(Role.READ)],
        "response_class": StreamingResponse,
        "responses": {200: {"content": content}},
    }


class _Outlet(io.RawIOBase):
    """A file whose bytes are taken away as they are written."""

    def __init__(self) -> None:
        self.written = bytearray()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.written += data
        return memoryview(data).nbytes


def download(
    write: Callable[[BinaryIO], AsyncIterator[None]],
    stem: str,
    suffix: str,
    check: Callable[[], Awaitable[None]] | None = None,
) -> Response:
    """`write` yields wherever the file may be cut. `check` may stop it before each piece."""
    outlet = _Outlet()

    async def piece() -> bytes:
        if check:
            await check()
        written, outlet.written = outlet.written, bytearray()
        return bytes(written)

    async def pieces() -> AsyncIterator[bytes]:
        async for _ in write(cast(BinaryIO, outlet)):
            if len(outlet.written) >= SMALL:
                yield await piece()
        yield await piece()

    disposition = f"attachment; filename*=UTF-8''{quote(f'{stem}.{suffix}')}"
    return StreamingResponse(pieces(), 200, {"Content-Disposition": disposition}, _TYPES[suffix])


def table_download(
    stem: str,
    table_format: Format,
    kinds: Mapping[str, str],
    pages: Iterable[Sequence[Mapping[str, Any]]],
    zone: str = "UTC",
) -> Response:
    write = partial(tables.write_records, kinds, pages, zone, table_format)
    return download(write, stem, table_format)
