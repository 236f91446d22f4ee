"""InfluxDB's line protocol: `measurement,tag=value field=1.5,other=2i 1700000000000000000`."""

import math
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from shoal.errors import Invalid, Malformed, TooLarge
from shoal.formats.bodies import SEND_LESS, as_text, check_lines
from shoal.formats.readers.points import Parsed, Point, Series, table_for_one_stream
from shoal.formats.schema.times import YEAR_2080, epoch_seconds
from shoal.formats.table import Table, on_line
from shoal.limits import MAX_LINE_LENGTH, MAX_ROWS, MAX_VALUES

# Escapes and strings may hold the very characters that a line is split at, line ends included.
# So each is first replaced by its number between two NULs.
_HIDDEN = re.compile(rb'\\[ ,="\\]|\0|"(?<==")(?:[^"\\]|\\(?s:.))*+"(?=[ ,\r\n]|\Z)')
_PLACEHOLDER = re.compile(rb"\0(\d+)\0")
_ESCAPE = re.compile(r'\\([ ,="\\])')
_SHAPE = re.compile(rb"[^=,]*=[^=,]*(?:,[^=,]*=[^=,]*)*+")
_TRUTHS = dict.fromkeys((b"t", b"T", b"true", b"True", b"TRUE"), True)
_TRUTHS |= dict.fromkeys((b"f", b"F", b"false", b"False", b"FALSE"), False)
_REMEDY = "Write it as measurement,tag=value field=1.5 1700000000000000000."


def read_line_protocol(body: bytes, start: int = 0) -> Table:
    return table_for_one_stream(parse_lines(body, None, start))


def is_line_protocol(text: bytes) -> bool:
    """By the first line, with the others that a string in it may run over."""
    first = text[:MAX_LINE_LENGTH].partition(b"\n")[0]
    points, faults = parse_lines(text[: len(first) + 4096] if b'="' in first else first)
    return bool(points) and not (faults and faults[0].row == 0)


def parse_lines(body: bytes, per_second: float | None = None, start: int = 0) -> Parsed:
    """Without `per_second`, a timestamp's size tells its unit. A bad line spoils no other."""
    check_lines(body.count(b"\n"))
    if body.count(b"=") + body.count(b"\\") + body.count(b"\0") > MAX_VALUES + 8 * MAX_ROWS:
        raise TooLarge(f"There are more than {MAX_VALUES:,} readings.", SEND_LESS)
    numbers: dict[bytes, int] = {}
    if b'"' in body or b"\\" in body or b"\0" in body:
        body = _HIDDEN.sub(lambda m: b"\0%d\0" % numbers.setdefault(m[0], len(numbers)), body)
    hidden = list(numbers)

    def shown(part: bytes) -> bytes:
        return _PLACEHOLDER.sub(lambda m: hidden[int(m[1])], part) if b"\0" in part else part

    parsed = Parsed([], [])
    for number, line in enumerate(body.split(b"\n")):
        if (parts := line.strip().split(b" ")) != [b""] and parts[0][:1] != b"#":
            try:
                if len(line) > MAX_LINE_LENGTH:
                    raise ValueError(f"It is over {MAX_LINE_LENGTH:,} characters")
                parsed.points.append(_point(parts, per_second, shown if hidden else None))
            except (ValueError, Malformed) as cause:
                row = len(parsed.points) + len(parsed.faults)
                error = Invalid(f"{str(cause)[:200].rstrip('.')}.", _REMEDY, row=row)
                parsed.faults.append(on_line(error, start + number))
        start += shown(line).count(b"\n") if hidden else 0
        if number >= MAX_ROWS and len(parsed.points) + len(parsed.faults) > MAX_ROWS:
            raise TooLarge(f"There are more than {MAX_ROWS:,} lines.", SEND_LESS)
    return parsed


def _point(
    parts: list[bytes], per_second: float | None, shown: Callable[[bytes], bytes] | None
) -> Point:
    key, fields, *rest = [*filter(None, parts), b""] if len(parts) != 3 else parts
    if not fields or any(rest[1:]):
        raise ValueError("It is not line protocol")
    others = _other_values(fields.translate(None, b"0123456789+-"))
    cells: list[Any] = fields.replace(b"=", b",").split(b",")
    names, cells = cells[::2], cells[1::2]
    try:
        if others:
            values = [
                _value(c, shown) if odd else float(c) for c, odd in zip(cells, others, strict=True)
            ]
        else:
            values = list(map(float, cells))
        stamp = int(rest[0]) if rest and rest[0] else None
    except ValueError:
        raise ValueError("A value or the timestamp is not a number") from None
    seconds = math.nan
    if stamp is not None:
        in_range = max(-(2**63), min(stamp, 2**63))
        seconds = in_range / per_second if per_second else epoch_seconds(in_range)
        if not abs(seconds) < YEAR_2080:
            raise ValueError("Its timestamp is not a plausible time")
    series = _series.__wrapped__(key, shown) if shown and b"\0" in key else _series(key, None)
    spelt = _names(*map(shown, names)) if shown and b"\0" in fields else _names(*names)
    return Point(series, dict(zip(spelt, values, strict=True)), stamp, seconds)


@lru_cache(maxsize=256)
def _other_values(shape: bytes) -> tuple[bool, ...]:
    """Which values are no floats, from the fields without their digits. Empty if all are."""
    if not _SHAPE.fullmatch(shape):
        raise ValueError("It is not line protocol")
    odd = tuple(bool(field.partition(b"=")[2].strip(b".eE")) for field in shape.split(b","))
    return odd if any(odd) else ()


def _value(text: bytes, shown: Callable[[bytes], bytes] | None) -> Any:
    if text[-1] in b"iu" and len(text) < 23 and b"_" not in text:
        return whole if abs(whole := int(text[:-1])) < 2**63 else float(whole)
    if text in _TRUTHS:
        return _TRUTHS[text]
    if shown and _PLACEHOLDER.fullmatch(text) and (string := shown(text))[:1] == b'"':
        return _text(string[1:-1])
    raise ValueError(text)


@lru_cache(maxsize=256)
def _names(*names: bytes) -> tuple[str, ...]:
    if not all(names):
        raise ValueError("A field has no name")
    return tuple(map(_text, names))


@lru_cache(maxsize=2**14)
def _series(key: bytes, shown: Callable[[bytes], bytes] | None) -> Series:
    measurement, *tags = key.split(b",")
    words = [measurement, *(word for tag in tags for word in tag.partition(b"=")[::2])]
    if not all(words):
        raise ValueError("Its measurement and tags cannot be read")
    name, *rest = map(_text, map(shown, words) if shown else words)
    return Series.of(name, zip(rest[::2], rest[1::2], strict=True))


def _text(written: bytes) -> str:
    return _ESCAPE.sub(r"\1", as_text(written))
