"""The body of an InfluxDB write, as a table for each stream and a list of what was unusable."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import accumulate, chain, zip_longest
from typing import Any

import msgspec

from shoal.errors import Invalid, ShoalError, TooLarge
from shoal.formats.files.framing import is_ndjson, starts_as_json
from shoal.formats.readers.json import parse_json
from shoal.formats.readers.json_shapes import samples_in
from shoal.formats.readers.line_protocol import parse_lines
from shoal.formats.readers.points import (
    Parsed,
    Point,
    Series,
    digests,
    merged,
    parse_metrics,
    table_from_points,
)
from shoal.formats.readers.records import NESTED, NUMBERS
from shoal.formats.size import SEND_LESS, check_lines, check_values
from shoal.formats.table import Table
from shoal.limits import MAX_SERIES, MAX_VALUES

_SHORT = 16  # points; a longer series spreads the cost of its own table
_NEVER_MS = 2**62

_as_sent = msgspec.json.Encoder(order="sorted").encode
_stream_name = lru_cache(maxsize=2**14)(Series.stream_name)


class Batch(msgspec.Struct):
    stream: str
    table: Table
    points: list[Point]
    digests: list[bytes]
    earliest_ms: int
    latest_ms: int


def read_write(body: bytes, per_second: float | None) -> tuple[list[Batch], list[tuple[int, str]]]:
    """The batches, and for each fault the number of points that it cost."""
    parsed = _parse_json(body) if starts_as_json(body) else parse_lines(body, per_second)
    faults = [(1, error.detail) for error in parsed.faults]
    by_series: dict[Series, list[Point]] = defaultdict(list)
    for point in parsed.points:
        by_series[point.series].append(point)
    if len(by_series) > MAX_SERIES:
        raise TooLarge(f"The points belong to more than {MAX_SERIES:,} series.", SEND_LESS)

    batches, values = [], 0
    for alike in _grouped_by_fields(by_series.values()):
        for points, shared in zip_longest(alike, _shared_tables(alike)):
            name = _stream_name(points[0].series)
            try:
                table = shared or table_from_points(points)
            except Invalid as error:
                faults.append((len(points), f"{name}: {error.detail}"))
                continue
            check_values(values := values + len(points) * len(table.names), 2 * MAX_VALUES)
            batches.append(_batch(name, table, points))
    return batches, faults


def _grouped_by_fields(series: Iterable[list[Point]]) -> Iterable[list[list[Point]]]:
    """Short series go together if all their points have the same names and types of fields."""
    groups: dict[object, list[list[Point]]] = defaultdict(list)
    for place, points in enumerate(map(merged, series)):
        kinds = {(*p.fields, *map(type, p.fields.values())) for p in points[: _SHORT + 1]}
        groups[kinds.pop() if len(kinds) == 1 and len(points) <= _SHORT else place].append(points)
    return groups.values()


def _shared_tables(alike: list[list[Point]]) -> list[Table]:
    """Views of one table, as making it costs little more than making one of them.

    There are none where one series could change another's columns: by nested or huge values.
    """
    fields = alike[0][0].fields
    if len(alike) == 1 or not NESTED.isdisjoint(map(type, fields.values())):
        return []
    try:
        whole = table_from_points(list(chain.from_iterable(alike)))
    except ShoalError:
        return []
    if whole.numeric != tuple(name for name, value in fields.items() if type(value) in NUMBERS):
        return []
    assert whole.times is not None
    bounds = [0, *accumulate(map(len, alike))]
    return [
        Table(
            whole.names,
            whole.numeric,
            whole.numbers[rows],
            whole.cells and {name: cells[rows] for name, cells in whole.cells.items()},
            times=whole.times[rows],
            in_range=whole.in_range,
        )
        for rows in map(slice, bounds, bounds[1:])
    ]


def _batch(name: str, table: Table, points: list[Point]) -> Batch:
    contents, times_ms = [], []
    for point in points:
        # Not its features, which may change before it comes again, and which lack its tags.
        contents.append(_as_sent(point.fields))
        if not math.isnan(point.seconds):
            times_ms.append(int(point.seconds * 1000) if point.seconds > 0 else 0)
    times_ms.sort()
    earliest, latest = (times_ms[0], times_ms[-1]) if times_ms else (_NEVER_MS, 0)
    return Batch(name, table, points, digests(contents, points), earliest, latest)


def _parse_json(body: bytes) -> Parsed:
    """One batch of metrics or, with `use_batch_format = false`, a metric on each line."""
    check_lines(body.count(b"\n"))
    return parse_metrics(list(_metrics(body)) if is_ndjson(body) else samples_in(parse_json(body)))


def _metrics(body: bytes) -> Iterator[Any]:
    for line in filter(bytes.strip, body.split(b"\n")):
        try:
            yield from samples_in(parse_json(line))
        except ShoalError:
            yield None  # which is counted as no metric
