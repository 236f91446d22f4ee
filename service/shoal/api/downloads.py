"""Replies that are files."""

import io
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, BinaryIO, Literal, cast
from urllib.parse import quote

from fastapi import Response
from fastapi.responses import StreamingResponse

from shoal.api.access import Role, needs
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
        self.written: list[bytes] = []

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.written.append(bytes(data))
        return len(self.written[-1])


def download(write: Callable[[BinaryIO], AsyncIterator[None]], stem: str, suffix: str) -> Response:
    async def parts() -> AsyncIterator[bytes]:
        outlet = _Outlet()
        async for _ in write(cast(BinaryIO, outlet)):
            written, outlet.written = outlet.written, []
            yield b"".join(written)

    disposition = f"attachment; filename*=UTF-8''{quote(f'{stem}.{suffix}')}"
    return StreamingResponse(parts(), 200, {"Content-Disposition": disposition}, _TYPES[suffix])


def table_download(
    stem: str,
    table_format: Format,
    kinds: Mapping[str, str],
    pages: Iterable[Sequence[Mapping[str, Any]]],
    zone: str = "UTC",
) -> Response:
    write = partial(tables.write_records, kinds, pages, zone, table_format)
    return download(write, stem, table_format)
