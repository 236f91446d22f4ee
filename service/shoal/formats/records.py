"""Parsed samples, as lists of readings or as objects with named fields, to a block."""

import math
import struct
from collections.abc import Iterable, Sequence
from itertools import chain, starmap
from operator import itemgetter
from typing import Any

import numpy as np

from shoal.block import Block
from shoal.errors import Invalid
from shoal.formats.blocks import MISSING_WORDS, Floats, check_shape, checked_block
from shoal.formats.options import ReadOptions
from shoal.formats.times import TimeReader, is_time_field

Record = dict[str, Any]

MAX_DEPTH = 8
_NUMBERS = frozenset({float, int, bool})
_NESTED = frozenset({dict, list})


def block_from_samples(samples: list[Any], options: ReadOptions) -> Block:
    check_shape(len(samples), 0)
    kinds = set(map(type, samples))
    if kinds == {list}:
        return _from_lists(samples, options)
    if kinds == {dict}:
        return _from_records(samples, options)
    if kinds <= _NUMBERS:
        raise Invalid(
            "A list of bare numbers could be one sample or many.",
            "Write [[1, 2]] for one sample of two readings, or [[1], [2]] for two samples.",
        )
    kind = type(samples[0]) if type(samples[0]) in _NESTED else None
    raise Invalid(
        "The samples must be all lists of numbers, or all objects.",
        'Write [[1.2, 3.4], ...] or [{"temp": 21.5}, ...].',
        row=next(row for row, sample in enumerate(samples) if type(sample) is not kind),
    )


def _from_lists(rows: list[list[Any]], options: ReadOptions) -> Block:
    width = len(rows[0])
    check_shape(len(rows), width)
    try:
        values = _packed(rows, len(rows), width)
    except struct.error:
        values = _packed(_mended_lists(rows, width, options), len(rows), width)
    return checked_block(values, options)


def _mended_lists(rows: list[list[Any]], width: int, options: ReadOptions) -> Iterable[list[Any]]:
    for row, cells in enumerate(rows):
        if len(cells) != width:
            raise Invalid(
                f"This sample has {len(cells)} readings, and the first has {width}.",
                "Give every sample the same length, with null for a missing reading.",
                row=row,
            )
        yield [
            cell if type(cell) in _NUMBERS else _absent(cell, row, str(column), options)
            for column, cell in enumerate(cells)
        ]


def _from_records(records: list[Record], options: ReadOptions) -> Block:
    columns = _columns(records)
    names: list[str] = []
    readings = []
    times = None
    left_out: dict[str, str] = {}
    pending = [(name, cells, 1) for name, cells in reversed(columns.items())]
    while pending:
        name, cells, depth = pending.pop()
        if name in options.ignore:
            continue
        if is_time_field(name, options):
            read = TimeReader(name, options).read(cells)
            preferred = times is None or name == options.time_field
            times = read if preferred else np.where(np.isnan(times), read, times)
            continue
        kinds = set(map(type, cells))
        if kinds <= _NUMBERS:
            names.append(name)
            readings.append(cells)
        elif kinds & _NESTED:
            pending += _inner_columns(name, cells, depth)
            check_shape(len(records), len(names) + len(left_out) + len(pending))
        elif not kinds & _NUMBERS and any(not _is_missing(cell) for cell in cells):
            left_out[name] = "text"
        elif not kinds & _NUMBERS and str in kinds:
            left_out[name] = "empty"
        else:
            names.append(name)
            readings.append(
                [
                    cell if type(cell) in _NUMBERS else _absent(cell, row, name, options)
                    for row, cell in enumerate(cells)
                ]
            )
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise Invalid("Two fields have this name once unnested.", "Rename one.", field=twice)
    values = np.ascontiguousarray(_packed(readings, len(names), len(records)).T)
    return checked_block(values, options, names, times, left_out)


def _columns(records: list[Record]) -> dict[str, Sequence[Any]]:
    """Each field's cells, with None where a record lacks the field."""
    names = records[0].keys()
    check_shape(len(records), len(names))
    if len(names) > 1 and set(map(len, records)) == {len(names)}:
        try:
            return dict(
                zip(names, zip(*map(itemgetter(*names), records), strict=True), strict=True)
            )
        except KeyError:
            pass
    every_name = dict.fromkeys(chain.from_iterable(records))
    check_shape(len(records), len(every_name))
    return {name: [record.get(name) for record in records] for name in every_name}


def _inner_columns(
    name: str, cells: Sequence[Any], depth: int
) -> list[tuple[str, Sequence[Any], int]]:
    """{"accel": {"x": 1}} gives the field accel.x, and {"accel": [1]} gives accel.0."""
    if depth >= MAX_DEPTH:
        raise Invalid(
            f"The field is nested more than {MAX_DEPTH} deep.", "Flatten it.", field=name[:200]
        )
    records: list[Record] = []
    for cell in cells:
        if type(cell) in _NESTED:
            check_shape(len(cells), len(cell))
            items = cell.items() if type(cell) is dict else enumerate(cell)
            records.append({f"{name}.{key}": value for key, value in items})
        else:
            records.append({} if cell is None else {name: cell})
    return [(inner, cells, depth + 1) for inner, cells in reversed(_columns(records).items())]


def _is_missing(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and cell.strip().lower() in MISSING_WORDS)


def _absent(cell: object, row: int, field: str, options: ReadOptions) -> float:
    """NaN for a cell that says "no reading"; anything else among numbers is a fault."""
    if _is_missing(cell) or field in options.ignore:
        return math.nan
    shown = repr(cell[:60]) if isinstance(cell, str) else "A list or an object"
    raise Invalid(
        f"{shown} is not a number.",
        "Send a number without quotes, or null for a missing reading.",
        row=row,
        field=field,
    )


def _packed(rows: Iterable[Sequence[float]], height: int, width: int) -> Floats:
    # Three times as fast as np.array, and it refuses text and ragged rows on the way.
    data = bytearray().join(starmap(struct.Struct(f"{width}d").pack, rows))
    return np.ndarray((height, width), np.float64, data)
