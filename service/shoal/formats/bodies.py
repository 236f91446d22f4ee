"""From the bytes that arrived to the bytes or text that a format reads."""

import codecs
import gzip
import io
import zlib

import numpy as np

from shoal.errors import Malformed, TooLarge, UnsupportedType
from shoal.limits import MAX_BODY_BYTES, MAX_ROWS, MAX_VALUES

SEND_LESS = "Send it in several requests, as `shoal push` and the Python client do."


class Unfinished(Exception):
    """A piece of text can be read only together with the next one."""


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


def as_text(data: bytes, encoding: str | None = None) -> str:
    try:
        return without_bom(data.decode(encoding).encode() if encoding else data).decode()
    except UnicodeError as error:
        raise undecodable(error) from None


def plain_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def undecodable(error: UnicodeError) -> Malformed:
    return Malformed(
        f"The text is in another encoding: {error}.",
        "Save it as UTF-8 or, for CSV, set the option `encoding`, such as to cp1252 or utf-16.",
    )


def check_lines(count: int) -> None:
    """Refuse a text before it is split. Blank lines may outnumber the samples."""
    if count > 4 * MAX_ROWS:
        raise TooLarge(f"There are more than {MAX_ROWS:,} samples.", SEND_LESS)


def check_json_size(body: bytes) -> None:
    """Parsed, a list or an object takes thirty times its two bytes, so they are counted first."""
    most = 10 * MAX_ROWS
    if len(body) > 2 * most:
        codes = np.frombuffer(body, np.uint8)
        containers = np.count_nonzero(codes == ord("[")) + np.count_nonzero(codes == ord("{"))
        if containers > most or np.count_nonzero(codes == ord(",")) > 2 * MAX_VALUES:
            raise TooLarge("The JSON holds too many items.", SEND_LESS)
