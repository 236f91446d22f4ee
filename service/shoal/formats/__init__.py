"""Request body to sample block. A format is one file here and one line in `READERS`."""

from collections.abc import Callable

from shoal.block import Block
from shoal.errors import UnsupportedType
from shoal.formats.bodies import decompressed
from shoal.formats.json_samples import read_json
from shoal.formats.npy import read_npy
from shoal.formats.options import DEFAULT_OPTIONS, ReadOptions

__all__ = ["DEFAULT_OPTIONS", "MEDIA_TYPES", "ReadOptions", "read_block"]

Reader = Callable[[bytes, ReadOptions], Block]

READERS: dict[str, Reader] = {
    "application/json": read_json,
    "application/x-npy": read_npy,
}
MEDIA_TYPES = tuple(READERS)

# What clients send when their user named no type; `curl -d` sends the second.
_UNNAMED_TYPES = ("", "application/x-www-form-urlencoded")


def read_block(
    body: bytes,
    content_type: str = "",
    content_encoding: str = "",
    options: ReadOptions = DEFAULT_OPTIONS,
) -> Block:
    """At least one sample of at least one field, or a `ShoalError` that names the cause."""
    media_type = content_type.partition(";")[0].strip().lower()
    reader = read_json if media_type in _UNNAMED_TYPES else READERS.get(media_type)
    if reader is None:
        raise UnsupportedType(
            f"Samples cannot be read from {media_type[:80]!r}.",
            f"Set Content-Type to one of {', '.join(MEDIA_TYPES)}.",
        )
    return reader(decompressed(body, content_encoding), options)
