"""A file as a request's body: read bit by bit, and anew for each try."""

from collections.abc import AsyncIterator, Iterator
from pathlib import Path


class _Chunks:
    def __init__(self, path: Path) -> None:
        self._path = path

    def __iter__(self) -> Iterator[bytes]:
        with self._path.open("rb") as file:
            yield from iter(lambda: file.read(2**20), b"")


class _AsyncChunks:
    """A class of its own, as httpx sends whatever has `__iter__` only from a blocking client."""

    def __init__(self, path: Path) -> None:
        self._chunks = _Chunks(path)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for chunk in self._chunks:
            yield chunk


def upload(path: Path, blocking: bool) -> tuple[object, int]:
    """The content for httpx, and its size."""
    if not path.is_file():  # a pipe can be read only once
        return (content := path.read_bytes()), len(content)
    return _Chunks(path) if blocking else _AsyncChunks(path), path.stat().st_size
