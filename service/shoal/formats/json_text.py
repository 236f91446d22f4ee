"""Parsing JSON within bounds, and saying what is wrong with it."""

import json
import math
from contextlib import suppress
from typing import Any

import orjson

from shoal.errors import Malformed, ShoalError, TooLarge
from shoal.formats.blocks import not_finite
from shoal.formats.bodies import SEND_LESS, as_text
from shoal.limits import MAX_ROWS, MAX_VALUES

BOM = b"\xef\xbb\xbf"

# Parsed, a list or an object takes thirty times its two bytes, so they are counted first.
_MAX_CONTAINERS = 10 * MAX_ROWS


def parse_json(body: bytes) -> Any:
    check_json_size(body)
    try:
        return orjson.loads(body.removeprefix(BOM))
    except orjson.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise explained(body, error, place) from None


def check_json_size(body: bytes) -> None:
    if len(body) > 2 * _MAX_CONTAINERS and (
        body.count(b"[") + body.count(b"{") > _MAX_CONTAINERS or body.count(b",") > 2 * MAX_VALUES
    ):
        raise TooLarge("The JSON holds too many items.", SEND_LESS)


def explained(body: bytes, error: orjson.JSONDecodeError, place: str) -> ShoalError:
    """NaN, Infinity and 1e999 are no JSON, but their sender needs to hear of row and field."""
    if not (text := as_text(body)).strip():
        return Malformed("The body is empty.", 'Send {"samples": [[1.2, 3.4], ...]}.')
    with suppress(ValueError, RecursionError):
        document = json.loads(text, parse_int=float)
        samples = document.get("samples", document) if type(document) is dict else document
        for row, sample in enumerate(samples if type(samples) is list else [samples]):
            if found := _first_not_finite(sample):
                return not_finite(json.dumps(found[1]), row, ".".join(found[0])[:200] or None)
    return Malformed(
        f"The JSON is not valid at {place}: {error.msg}.",
        "Mend it or, if it is another format, name that in Content-Type.",
    )


def _first_not_finite(value: Any) -> tuple[list[str], float] | None:
    if isinstance(value, float):
        return None if math.isfinite(value) else ([], value)
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            if found := _first_not_finite(inner):
                return [str(key), *found[0]], found[1]
    return None
