"""Points as InfluxDB and Telegraf know them: fields at a time, in a series that tags name."""

import hashlib
import re
from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple

import msgspec
import numpy as np

from shoal.errors import Invalid, ShoalError
from shoal.formats.readers.records import table_from_records
from shoal.formats.schema.times import YEAR_2080, TimeReader
from shoal.formats.size import check_shape
from shoal.formats.table import Table
from shoal.limits import MAX_NAME_LENGTH

DIGEST_BYTES = 8

_UNFIT = re.compile(r"[^\w.:+-]")


class Series(NamedTuple):
    measurement: str
    tags: tuple[tuple[str, str], ...]

    @classmethod
    def of(cls, measurement: str, tags: Iterable[tuple[str, str]]) -> "Series":
        return cls(measurement, tuple(sorted(tags)))

    def stream_name(self) -> str:
        """As `cpu,host=a`. Where a name cannot spell it, a digest keeps it apart from others."""
        parts = [(self.measurement,), *self.tags]
        name = ",".join("=".join(_UNFIT.sub("_", word) for word in part) for part in parts)
        name = re.sub(r"^\W", "_", name)
        if name == ",".join(map("=".join, parts)) and len(name) <= MAX_NAME_LENGTH:
            return name
        digest = hashlib.sha256(ascii(parts).encode()).hexdigest()[:12]
        return f"{name[: MAX_NAME_LENGTH - 13]}@{digest}"


class Point(msgspec.Struct):
    series: Series
    fields: dict[str, Any]
    stamp: int | float | str | None
    """The time as it was sent, which has more digits than `seconds` can hold."""
    seconds: float


class Parsed(NamedTuple):
    points: list[Point]
    faults: list[ShoalError]


def is_metric(sample: Any) -> bool:
    """Whether it is one of Telegraf's JSON objects."""
    return type(sample) is dict and type(sample.get("fields")) is dict and "name" in sample


def parse_metrics(metrics: list[Any]) -> Parsed:
    check_shape(max(len(metrics), 1), 0)
    parsed, clock = Parsed([], []), TimeReader("timestamp")

    @cache
    def series_of(name: str, *keys_then_values: str) -> Series:
        half = len(keys_then_values) // 2
        return Series.of(name, zip(keys_then_values[:half], keys_then_values[half:], strict=True))

    for row, metric in enumerate(metrics):
        try:
            if not is_metric(metric) or type(tags := metric.get("tags") or {}) is not dict:
                raise Invalid("This is not a metric.", "Give it a name, fields and tags.")
            series = series_of(str(metric["name"]) or "_", *tags, *map(str, tags.values()))
            stamp = metric.get("timestamp")
            in_seconds = type(stamp) is int and 0 <= stamp < YEAR_2080
            seconds = metric["timestamp"] if in_seconds else clock.read([stamp])[0]
            parsed.points.append(Point(series, metric["fields"], stamp, seconds))
        except ShoalError as error:
            error.row = row
            parsed.faults.append(error)
    return parsed


def merged(points: list[Point]) -> list[Point]:
    """Points of one series and time are one point, unless they repeat a field."""
    if len(points) == 1 or len({point.stamp for point in points}) == len(points):
        return points
    whole: list[Point] = []
    open_at: dict[tuple[Series, object], dict[str, Any]] = {}
    for point in points:
        key = point.series, point.stamp
        earlier = None if point.stamp is None else open_at.get(key)
        if earlier is not None and earlier.keys().isdisjoint(point.fields):
            earlier.update(point.fields)
        else:
            open_at[key] = point.fields
            whole.append(point)
    return whole


def digests(contents: Iterable[bytes], points: list[Point]) -> list[bytes]:
    """By which a series knows its points again. One without a time has none.

    Like points within one batch are numbered, as a fast sensor on a coarse clock sends them.
    """
    found = []
    repeats: dict[bytes, int] = {}
    for place, content in enumerate(contents):
        stamp = points[place].stamp
        text = b"%s%a" % (content, stamp)
        number = repeats[text] = repeats.get(text, 0) + 1
        digest = hashlib.sha256(b"%s#%d" % (text, number)).digest()
        found.append(b"" if stamp is None else digest[:DIGEST_BYTES])
    return found


def table_from_points(points: list[Point]) -> Table:
    check_shape(len(points), 0)
    table = table_from_records([point.fields for point in points])
    table.times = np.array([point.seconds for point in points], np.float64)
    return table


def table_for_one_stream(parsed: Parsed) -> Table:
    """Where the sender names the stream, tags are columns of text, and a fault refuses all."""
    if parsed.faults:
        raise parsed.faults[0]
    points = merged(parsed.points)
    table = table_from_points(points)
    tags = {series: dict(series.tags) for series in dict.fromkeys(p.series for p in points)}
    if len({series.measurement for series in tags}) > 1:
        tags = {each: own | {"measurement": each.measurement} for each, own in tags.items()}
    names = dict.fromkeys(name for own in tags.values() for name in own)
    table.series = tuple(name for name in names if name not in table.names)[:64]
    table.cells |= {name: [tags[p.series].get(name) for p in points] for name in table.series}
    table.names += table.series
    return table
