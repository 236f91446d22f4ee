"""Bytes to samples: `readers` make a table of named columns, and `schema` gives them meaning.

`files` feeds the readers from a file or a pipe, and `writing` is the way out. A format is one file
in `readers` and one line in `READERS`.
"""

import re
from collections.abc import Callable

from shoal.errors import UnsupportedType
from shoal.formats.files.framing import format_of, is_ndjson
from shoal.formats.options import DEFAULT_OPTIONS, ReadOptions, is_encoding
from shoal.formats.readers import packed
from shoal.formats.readers.csv import read_csv
from shoal.formats.readers.json import read_json, read_ndjson
from shoal.formats.readers.line_protocol import read_line_protocol
from shoal.formats.readers.npy import read_npy
from shoal.formats.readers.senml import read_senml
from shoal.formats.table import Table

__all__ = ["DEFAULT_OPTIONS", "MEDIA_TYPES", "ReadOptions", "read_table"]

Reader = Callable[[bytes, ReadOptions], Table]


def _read_plain_text(body: bytes, options: ReadOptions) -> Table:
    """InfluxDB's clients call line protocol so, and a browser's `fetch` any text."""
    match format_of(body):
        case "influx":
            return read_line_protocol(body)
        case "json":
            return read_ndjson(body) if is_ndjson(body) else read_json(body)
    return read_csv(body, options)


READERS: dict[str, Reader] = {
    "application/json": lambda body, _: read_json(body),
    "application/x-npy": lambda body, _: read_npy(body),
    "text/csv": read_csv,
    "text/tab-separated-values": read_csv,
    "application/x-ndjson": lambda body, _: read_ndjson(body),
    "application/jsonl": lambda body, _: read_ndjson(body),
    "application/senml+json": lambda body, _: read_senml(body),
    "text/plain": _read_plain_text,
    packed.MEDIA_TYPE: lambda body, _: packed.read_packed(body),
}
MEDIA_TYPES = tuple(READERS)

# What clients send when their user named no type; `curl -d` sends the second.
_UNNAMED_TYPES = ("", "application/x-www-form-urlencoded")
_CHARSET = re.compile(r'charset="?([\w-]{1,40})', re.IGNORECASE)


def read_table(
    body: bytes, content_type: str = "", options: ReadOptions = DEFAULT_OPTIONS
) -> Table:
    """At least one row, or a `ShoalError` that names the cause."""
    reader = READERS.get(content_type) or _reader_for(content_type)
    if reader is read_csv and not options.encoding and (named := _CHARSET.search(content_type)):
        if not is_encoding(named[1]):
            raise UnsupportedType(f"The charset {named[1]!r} is not known.", "Send UTF-8.")
        options = options.model_copy(update={"encoding": named[1]})
    return reader(body, options)


def _reader_for(content_type: str) -> Reader:
    media_type = content_type.partition(";")[0].strip().lower()
    if reader := READERS.get("application/json" if media_type in _UNNAMED_TYPES else media_type):
        return reader
    raise UnsupportedType(
        f"Samples cannot be read from {media_type[:80]!r}.",
        f"Set Content-Type to one of {', '.join(MEDIA_TYPES)}.",
    )
