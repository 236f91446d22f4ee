"""Parsed samples, as lists of readings or as objects with named fields, to a block."""

import math
import struct
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from itertools import chain, starmap
from operator import itemgetter
from typing import Any

import numpy as np

from shoal.block import Block
from shoal.errors import Invalid
from shoal.formats.blocks import Cells, check_shape, checked_block
from shoal.formats.options import ReadOptions
from shoal.formats.times import TimeReader, is_time_field
from shoal_algorithms.arrays import Floats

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
        return block_from_columns(_columns(samples, options), len(samples), options)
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
        values = packed(rows, len(rows), width)
    except struct.error:
        values = packed(_mended_lists(rows, width, options), len(rows), width)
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


def block_from_columns(columns: Mapping[str, Cells], rows: int, options: ReadOptions) -> Block:
    """Each column is a sequence of parsed values, or an array of numbers or of times."""
    readings: dict[str, Cells] = {}
    clocks: dict[str, Floats] = {}
    left_out: dict[str, str] = {}
    source: dict[str, Cells] = {}
    pending = [(name, cells, 1) for name, cells in columns.items()][::-1]
    while pending:
        name, cells, depth = pending.pop()
        source[name] = cells
        if name in options.ignore:
            continue
        if name in readings:
            raise Invalid("Two fields have this name once unnested.", "Rename one.", field=name)
        if is_time_field(name, options):
            clocks[name] = TimeReader(name, options).read(cells)
        elif isinstance(cells, np.ndarray):
            if cells.dtype.kind in "fiub":
                readings[name] = cells
            elif cells.dtype.kind == "M" and not clocks and not _has_time_field(columns, options):
                clocks[name] = TimeReader(name, options).read(cells)
            else:
                left_out[name] = "time" if cells.dtype.kind in "Mm" else "text"
        elif (kinds := set(map(type, cells))) <= _NUMBERS:
            readings[name] = cells
        elif kinds & _NESTED:
            del source[name]
            pending += _inner_columns(name, cells, depth, options)
            check_shape(rows, len(readings) + len(left_out) + len(pending))
        elif not kinds & _NUMBERS and any(not _is_missing(cell, options) for cell in cells):
            left_out[name] = "text"
        elif not kinds & _NUMBERS and str in kinds:
            left_out[name] = "empty"
        else:
            readings[name] = [
                cell if type(cell) in _NUMBERS else _absent(cell, row, name, options)
                for row, cell in enumerate(cells)
            ]
    times = clocks.pop(options.time_field or "", None)
    for read in clocks.values():
        times = read if times is None else np.where(np.isnan(times), read, times)
    values = _stacked(readings.values(), rows)
    return checked_block(values, options, list(readings), times, left_out, source)


def _has_time_field(names: Iterable[str], options: ReadOptions) -> bool:
    return any(is_time_field(name, options) and name not in options.ignore for name in names)


def _stacked(columns: Collection[Cells], rows: int) -> Floats:
    if np.ndarray not in map(type, columns):
        return np.ascontiguousarray(packed(columns, len(columns), rows).T)
    with np.errstate(all="ignore"):  # what overflows becomes infinite, and is refused by row
        return np.ascontiguousarray(np.array(list(columns), np.float64).T)


def _columns(records: list[Record], options: ReadOptions) -> dict[str, Cells]:
    """Each field's cells, with None where a record lacks the field."""
    names: Collection[str] = records[0].keys()
    check_shape(len(records), len(names))
    if len(records) == 1:
        return {name: (cell,) for name, cell in records[0].items()}
    if set(map(len, records)) == {len(names)}:
        with suppress(KeyError):
            numbers = _number_columns(records, options)
            return {
                name: numbers[name] if name in numbers else list(map(itemgetter(name), records))
                for name in names
            }
    names = dict.fromkeys(chain.from_iterable(records))
    check_shape(len(records), len(names))
    return {name: [record.get(name) for record in records] for name in names}


def _number_columns(records: list[Record], options: ReadOptions) -> dict[str, Floats]:
    """The first record's readings, if every record has numbers there.

    Read record by record, as they lie in memory, which is twice as fast as column by column.
    """
    names = [
        name
        for name, cell in records[0].items()
        if type(cell) in _NUMBERS
        and name not in options.ignore
        and not is_time_field(name, options)
    ]
    if len(names) > 1:
        with suppress(struct.error):
            values = packed(map(itemgetter(*names), records), len(records), len(names))
            return dict(zip(names, values.T, strict=True))
    return {}


def _inner_columns(
    name: str, cells: Cells, depth: int, options: ReadOptions
) -> list[tuple[str, Cells, int]]:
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
    return [
        (inner, cells, depth + 1) for inner, cells in reversed(_columns(records, options).items())
    ]


def _is_missing(cell: object, options: ReadOptions) -> bool:
    return cell is None or (isinstance(cell, str) and cell.strip().lower() in options.gaps)


def _absent(cell: object, row: int, field: str, options: ReadOptions) -> float:
    """NaN for a cell that says "no reading"; anything else among numbers is a fault."""
    if _is_missing(cell, options) or field in options.ignore:
        return math.nan
    shown = repr(cell[:60]) if isinstance(cell, str) else "A list or an object"
    raise Invalid(
        f"{shown} is not a number.",
        "Send a number without quotes, or null for a missing reading.",
        row=row,
        field=field,
    )


def packed(rows: Iterable[Cells], height: int, width: int) -> Floats:
    # Three times as fast as np.array, and it refuses text and ragged rows on the way.
    data = bytearray().join(starmap(struct.Struct(f"{width}d").pack, rows))
    return np.ndarray((height, width), np.float64, data)
