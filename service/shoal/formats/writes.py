"""The body of an InfluxDB write, as a block for each stream and a list of what was unusable."""

from collections import defaultdict
from typing import Any, NamedTuple

import orjson

from shoal.block import Block
from shoal.errors import Invalid, Malformed, TooLarge
from shoal.formats.bodies import SEND_LESS, check_lines
from shoal.formats.json_samples import samples_in
from shoal.formats.json_text import BOM, parse_json
from shoal.formats.line_protocol import parse_lines
from shoal.formats.options import DEFAULT_OPTIONS
from shoal.formats.points import Parsed, Point, Series, block_from_points, merged, parse_metrics
from shoal.limits import MAX_SERIES, MAX_VALUES
from shoal_algorithms.settings import MAX_MAGNITUDE


class Batch(NamedTuple):
    stream: str
    block: Block
    stamps: list[object]


def read_write(body: bytes, per_second: float | None) -> tuple[list[Batch], list[tuple[int, str]]]:
    """The batches, and for each fault the number of points that it cost."""
    is_json = body.removeprefix(BOM).lstrip().startswith((b"{", b"["))
    parsed = _parse_json(body) if is_json else parse_lines(body, per_second)
    faults = [(1, error.detail) for error in parsed.faults]
    by_series: dict[Series, list[Point]] = defaultdict(list)
    for point in merged(parsed.points):
        by_series[point.series].append(point)
    if len(by_series) > MAX_SERIES:
        raise TooLarge(f"The points belong to more than {MAX_SERIES:,} series.", SEND_LESS)

    batches, room = [], 2 * MAX_VALUES
    for series, points in by_series.items():
        name, usable = series.stream_name(), points
        try:
            try:
                block = block_from_points(points, DEFAULT_OPTIONS)
            except Invalid as error:
                if not (usable := [p for point in points if (p := _only_readings(point))]):
                    raise
                block = block_from_points(usable, DEFAULT_OPTIONS)
                if len(usable) < len(points):
                    faults.append((len(points) - len(usable), f"{name}: {error.detail}"))
        except Invalid as error:
            faults.append((len(points), f"{name}: {error.detail}"))
            continue
        if (room := room - block.values.size) < 0:
            raise TooLarge(f"There are more than {MAX_VALUES:,} readings.", SEND_LESS)
        block.source = {}
        batches.append(Batch(name, block, [point.stamp for point in usable]))
    return batches, faults


def _only_readings(point: Point) -> Point | None:
    """The point without its text, unless it has nothing else or a number out of range."""
    numbers = {name: v for name, v in point.fields.items() if type(v) in (float, int, bool)}
    in_range = all(abs(value) <= MAX_MAGNITUDE for value in numbers.values())
    return point._replace(fields=numbers) if numbers and in_range else None


def _parse_json(body: bytes) -> Parsed:
    """One batch of metrics or, with `use_batch_format = false`, a metric on each line."""
    try:
        return parse_metrics(samples_in(parse_json(body)))
    except Malformed:
        check_lines(body.count(b"\n"))
        metrics = [_parsed_or_none(line) for line in body.split(b"\n") if line.strip()]
        if not any(type(metric) is dict for metric in metrics):
            raise
        return parse_metrics(metrics)


def _parsed_or_none(line: bytes) -> Any:
    try:
        return orjson.loads(line)
    except orjson.JSONDecodeError:
        return None
