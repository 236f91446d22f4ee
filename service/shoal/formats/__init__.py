"""Request body to sample block. A format is one file here and one line in `READERS`."""

import re
from collections.abc import Callable

from shoal.block import Block
from shoal.errors import UnsupportedType
from shoal.formats.bodies import decompressed
from shoal.formats.json_samples import read_json
from shoal.formats.line_protocol import read_line_protocol
from shoal.formats.ndjson import read_ndjson
from shoal.formats.npy import read_npy
from shoal.formats.options import DEFAULT_OPTIONS, ReadOptions, is_encoding
from shoal.formats.recognise import recognised
from shoal.formats.senml import read_senml
from shoal.formats.table import read_csv

__all__ = ["DEFAULT_OPTIONS", "MEDIA_TYPES", "ReadOptions", "read_block"]

Reader = Callable[[bytes, ReadOptions], Block]


def _read_plain_text(body: bytes, options: ReadOptions) -> Block:
    """InfluxDB's clients call line protocol so, and a browser's `fetch` any text."""
    readers = {"csv": read_csv, "influx": read_line_protocol, "ndjson": read_ndjson}
    found = recognised(body[: 2**20].decode(errors="replace")) or "csv"
    if found == "ndjson" and b"\n" not in body.strip():
        found = "json"
    return readers.get(found, read_json)(body, options)


READERS: dict[str, Reader] = {
    "application/json": read_json,
    "application/x-npy": read_npy,
    "text/csv": read_csv,
    "text/tab-separated-values": read_csv,
    "application/x-ndjson": read_ndjson,
    "application/jsonl": read_ndjson,
    "application/senml+json": read_senml,
    "text/plain": _read_plain_text,
}
MEDIA_TYPES = tuple(READERS)

# What clients send when their user named no type; `curl -d` sends the second.
_UNNAMED_TYPES = ("", "application/x-www-form-urlencoded")
_CHARSET = re.compile(r'charset="?([\w-]{1,40})', re.IGNORECASE)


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
    if reader is read_csv and not options.encoding and (named := _CHARSET.search(content_type)):
        if not is_encoding(named[1]):
            raise UnsupportedType(f"The charset {named[1]!r} is not known.", "Send UTF-8.")
        options = options.model_copy(update={"encoding": named[1]})
    block = reader(decompressed(body, content_encoding), options)
    block.source = {}  # so that a request that waits holds only its readings
    return block
