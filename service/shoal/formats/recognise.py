"""Telling text formats apart, where no Content-Type or file name does."""

import re
from typing import Literal

import orjson

from shoal.formats.line_protocol import is_line_protocol

Format = Literal["csv", "ndjson", "json", "influx"]

_FIRST_LINE = re.compile(r"^[ \t\ufeff]*+(?!#|//|```)(\S.*)", re.MULTILINE)
_JSON_START = re.compile(r"\{|\[\s*(?:[\[{\]]|$|(?:-?\d|null|true)[^\]]*(?:\]\s*)?$)")
_LOOKED_AT = 2**20


def recognised(text: str) -> Format | None:
    """By the first line that is no comment, or None if there is none yet."""
    if not (match := _FIRST_LINE.search(text, 0, _LOOKED_AT)):
        return None
    line = match[1].strip()
    if not _JSON_START.match(line):
        return "influx" if is_line_protocol(line) else "csv"
    try:
        orjson.loads(line)
    except orjson.JSONDecodeError:
        # One document over many lines, unless the next line is whole where this one is broken.
        following = text[match.end() : _LOOKED_AT].lstrip("\r\n")
        return "ndjson" if line[0] == following[:1] == "{" else "json"
    return "ndjson"
