"""JSON: {"samples": [...]}, the bare list, or one flat object."""

import json
import math
from typing import Any

import orjson

from shoal.block import Block
from shoal.errors import Invalid, Malformed, ShoalError, TooLarge
from shoal.formats.blocks import not_finite
from shoal.formats.bodies import SEND_LESS, as_text
from shoal.formats.options import ReadOptions
from shoal.formats.records import block_from_samples
from shoal.limits import MAX_ROWS, MAX_VALUES

# Parsed, a list or an object takes thirty times its two bytes, so they are counted first.
_MAX_CONTAINERS = 10 * MAX_ROWS


def read_json(body: bytes, options: ReadOptions) -> Block:
    return block_from_samples(samples_in(parse_json(body)), options)


def samples_in(document: Any) -> list[Any]:
    if type(document) is list:
        return document
    if type(document) is not dict:
        raise Invalid("The JSON holds no samples.", 'Send {"samples": [[1.2, 3.4], ...]}.')
    if "samples" not in document or (len(document) > 1 and type(document["samples"]) is not list):
        return [document]
    samples = document["samples"]
    if len(document) > 1:
        raise Invalid(
            'Nothing may stand beside "samples".',
            "Move the field into each sample, or drop it.",
            field=next(name for name in document if name != "samples")[:200],
        )
    if type(samples) is dict:
        return [samples]
    if type(samples) is not list:
        raise Invalid('"samples" is not a list.', 'Send {"samples": [[1.2, 3.4], ...]}.')
    return samples


def parse_json(body: bytes) -> Any:
    check_json_size(body)
    try:
        return orjson.loads(body.removeprefix(b"\xef\xbb\xbf"))
    except orjson.JSONDecodeError as error:
        raise _explained(as_text(body), error) from None


def check_json_size(body: bytes) -> None:
    if len(body) > 2 * _MAX_CONTAINERS and (
        body.count(b"[") + body.count(b"{") > _MAX_CONTAINERS or body.count(b",") > 2 * MAX_VALUES
    ):
        raise TooLarge("The JSON holds too many items.", SEND_LESS)


def _explained(text: str, error: orjson.JSONDecodeError) -> ShoalError:
    """NaN, Infinity and 1e999 are no JSON, but their sender needs to hear of row and field."""
    if not text.strip():
        return Malformed("The body is empty.", 'Send {"samples": [[1.2, 3.4], ...]}.')
    try:
        for row, sample in enumerate(samples_in(json.loads(text, parse_int=float))):
            if found := _first_not_finite(sample):
                return not_finite(json.dumps(found[1]), row, ".".join(found[0])[:200] or None)
    except (ValueError, RecursionError, ShoalError):
        pass
    return Malformed(
        f"The JSON is not valid at line {error.lineno}, column {error.colno}: {error.msg}.",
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
