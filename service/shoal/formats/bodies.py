"""From the bytes that arrived to the bytes or text that a format reads."""

import codecs
import gzip
import io
import math
import zlib

from charset_normalizer import from_bytes

from shoal.errors import Malformed, TooLarge, UnsupportedType
from shoal.formats.size import SEND_LESS
from shoal.limits import MAX_BODY_BYTES

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def decompressed(body: bytes, content_encoding: str) -> bytes:
    encoding = content_encoding.strip().lower()
    if encoding in ("gzip", "x-gzip"):
        try:
            body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_BODY_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise Malformed(
                f"The body is not whole gzip data: {error}.",
                "Compress it with gzip, or drop the Content-Encoding header.",
            ) from None
    elif encoding not in ("", "identity"):
        raise UnsupportedType(f"Content-Encoding {encoding[:80]!r} is not supported.", "Use gzip.")
    elif body.startswith(b"\x1f\x8b"):
        raise Malformed("The body is gzip data.", "Add the header Content-Encoding: gzip.")
    if len(body) > MAX_BODY_BYTES:
        raise TooLarge(f"The body holds more than {MAX_BODY_BYTES:,} bytes.", SEND_LESS)
    return body


def without_bom(data: bytes) -> bytes:
    return data.removeprefix(codecs.BOM_UTF8)


def encoding_of(text: bytes) -> str:
    """The first that fits. Signs such as ° and ∞ would spoil any score, so none is heeded."""
    fitting = from_bytes(text, steps=1, chunk_size=1, threshold=math.inf, cp_isolation=_ENCODINGS)
    return min((each.encoding for each in fitting), key=_ENCODINGS.index, default="utf_8")


def as_text(data: bytes, encoding: str | None = None) -> str:
    try:
        return without_bom(data.decode(encoding).encode() if encoding else data).decode()
    except UnicodeError as error:
        raise undecodable(error) from None


def plain_lines(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def undecodable(error: UnicodeError) -> Malformed:
    return Malformed(
        f"The text is in another encoding: {error}.",
        "Save it as UTF-8 or, for CSV, set the option `encoding`, such as to cp1252 or cp932.",
    )
