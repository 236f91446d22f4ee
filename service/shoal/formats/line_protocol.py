"""InfluxDB's line protocol: `measurement,tag=value field=1.5,other=2i 1700000000000000000`."""

import math
import re
from functools import cache
from typing import Any

import orjson

from shoal.block import Block
from shoal.errors import Invalid, TooLarge
from shoal.formats.blocks import on_line
from shoal.formats.bodies import SEND_LESS, check_lines
from shoal.formats.options import ReadOptions
from shoal.formats.points import Parsed, Point, Series, block_for_one_stream
from shoal.formats.times import LAST_SECOND, epoch_seconds
from shoal.limits import MAX_LINE_LENGTH, MAX_ROWS, MAX_VALUES

_KEY = r"(?:[^\\ ,=\n]|\\.)++"
_STRING = r'"(?:[^"\\]|\\.)*+"'
_VALUE = rf'{_STRING}|[^ ,"\n]++'
_FIELD = re.compile(rf"({_KEY})=({_VALUE})")
_TAG = re.compile(rf",({_KEY})=((?:[^\\ ,]|\\.)++)")
_SERIES = re.compile(rf"((?:[^\\ ,]|\\.)++)((?:{_TAG.pattern})*+)")
_LINE = re.compile(
    rf"((?:[^\\ ]|\\.)++) ++({_KEY}=(?:{_VALUE})(?:,{_KEY}=(?:{_VALUE}))*+)(?: ++(-?\d{{1,19}}))?"
)
_NUMBER = re.compile(r"(-?\d{1,20})[iu]|([-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?)", re.ASCII)
_TRUTHS = dict.fromkeys(("t", "T", "true", "True", "TRUE"), True)
_TRUTHS |= dict.fromkeys(("f", "F", "false", "False", "FALSE"), False)
_ESCAPE = re.compile(r'\\([ ,="\\])')


def read_line_protocol(body: bytes, options: ReadOptions, start: int = 0) -> Block:
    return block_for_one_stream(parse_lines(body, None, start), options)


def is_line_protocol(line: str) -> bool:
    return _LINE.fullmatch(line.strip()) is not None and bool(parse_lines(line.encode()).points)


def parse_lines(body: bytes, per_second: float | None = None, start: int = 0) -> Parsed:
    """Without `per_second`, a timestamp's size tells its unit. A bad line spoils no other."""
    check_lines(body.count(b"\n"))
    if body.count(b"=") > 2 * MAX_VALUES:
        raise TooLarge(f"There are more than {MAX_VALUES:,} readings.", SEND_LESS)
    parsed, series_of = Parsed([], []), cache(_series)
    for number, line in enumerate(body.decode("utf-8-sig", "replace").split("\n"), start):
        if not (line := line.strip()) or line[0] == "#":
            continue
        try:
            key, fields, stamp = _parts(line)
            seconds = math.nan if stamp is None else _seconds(stamp, per_second)
            parsed.points.append(Point(series_of(key), fields, stamp, seconds))
        except ValueError as cause:
            remedy = "Write it as measurement,tag=value field=1.5 1700000000000000000."
            error = Invalid(f"{cause}.", remedy, row=len(parsed.points) + len(parsed.faults))
            parsed.faults.append(on_line(error, number))
        if number >= MAX_ROWS and len(parsed.points) + len(parsed.faults) > MAX_ROWS:
            raise TooLarge(f"There are more than {MAX_ROWS:,} lines.", SEND_LESS)
    return parsed


def _parts(line: str) -> tuple[str, dict[str, Any], int | None]:
    if len(line) > MAX_LINE_LENGTH:
        raise ValueError(f"It is over {MAX_LINE_LENGTH:,} characters")
    key, _, rest = line.partition(" ")
    fields, _, stamp = rest.partition(" ")
    if not ("\\" in line or '"' in rest or "[" in fields or "{" in fields):
        # Fields that are plain numbers are JSON but for their punctuation, which is far quicker.
        as_json = f"{fields},".replace("i,", ",")[:-1].replace("=", '":').replace(",", ',"')
        try:
            return key, orjson.loads(f'{{"{as_json}}}'), int(stamp) if stamp else None
        except ValueError:
            pass
    if not (match := _LINE.fullmatch(line)):
        raise ValueError("It is not line protocol")
    values = {_unescaped(name): _value(text) for name, text in _FIELD.findall(match[2])}
    return match[1], values, int(match[3]) if match[3] else None


def _value(text: str) -> Any:
    if match := _NUMBER.fullmatch(text):
        return float(match[1] or match[2])
    if text[0] == '"':
        return _unescaped(text[1:-1])
    if text in _TRUTHS:
        return _TRUTHS[text]
    raise ValueError(f"{text[:60]!r} is not a number")


def _series(key: str) -> Series:
    if not (match := _SERIES.fullmatch(key)):
        raise ValueError("Its measurement and tags cannot be read")
    tags = ((_unescaped(name), _unescaped(value)) for name, value in _TAG.findall(match[2]))
    return Series.of(_unescaped(match[1]), tags)


def _seconds(stamp: int, per_second: float | None) -> float:
    if abs(stamp) >= LAST_SECOND * (per_second or 10**9):
        raise ValueError("Its timestamp is out of range for the precision")
    return stamp / per_second if per_second else epoch_seconds(stamp)


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(r"\1", text) if "\\" in text else text
