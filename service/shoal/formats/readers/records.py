"""Parsed samples, as lists of readings or as objects with named fields, to a table."""

import math
import struct
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain, starmap
from operator import is_, itemgetter
from typing import Any

import numpy as np

from shoal.errors import Invalid
from shoal.formats.schema.pivot import pair_in
from shoal.formats.size import check_name, check_shape
from shoal.formats.table import EXACT_BELOW, Cells, Table
from shoal_algorithms.arrays import Floats

Record = dict[str, Any]

MAX_DEPTH = 8
NUMBERS = frozenset({float, int})
NESTED = frozenset({dict, list})
_NUMBERS_OR_GAPS = NUMBERS | {type(None)}
_WORDS = frozenset({str, bool})


def table_from_samples(samples: list[Any]) -> Table:
    check_shape(len(samples), 0)
    kinds = set(map(type, samples))
    if kinds == {dict}:
        return table_from_records(samples)
    if kinds == {list}:
        return _from_lists(samples)
    if kinds <= NUMBERS:
        raise Invalid(
            "A list of bare numbers could be one sample or many.",
            "Write [[1, 2]] for one sample of two readings, or [[1], [2]] for two samples.",
        )
    kind = type(samples[0]) if type(samples[0]) in NESTED else None
    raise Invalid(
        "The samples must be all lists of numbers, or all objects.",
        'Write [[1.2, 3.4], ...] or [{"temp": 21.5}, ...].',
        row=next(row for row, sample in enumerate(samples) if type(sample) is not kind),
    )


@lru_cache(maxsize=64)
def positions(width: int, prefix: str = "") -> tuple[str, ...]:
    return tuple(f"{prefix}{at}" for at in range(width))


def _from_lists(rows: list[list[Any]]) -> Table:
    check_shape(len(rows), width := len(rows[0]))
    names = positions(width)
    try:
        return Table(names, names, _packed(rows, len(rows), width), named=False)
    except struct.error:  # a gap, a word or a ragged row
        pass
    for row, cells in enumerate(rows):
        if len(cells) != width or not NESTED.isdisjoint(map(type, cells)):
            raise Invalid(
                f"This sample is not a plain list of {width} readings, as the first must be too.",
                "Give every sample the same length, with null for a missing reading.",
                row=row,
            )
    columns = map(_typed, map(list, zip(*rows, strict=True)))
    return Table.of(dict(zip(names, columns, strict=True)), len(rows), named=False)


def table_from_records(records: list[Record]) -> Table:
    """A list of names and values is read by name. A stream may know its places instead."""
    first = records[0]
    if len(records) == 1 and _is_plain(first):
        check_shape(1, len(names := tuple(first)))
        numbers = np.array([*first.values()], np.float64, ndmin=2)
        return Table(names, names, numbers, in_range=True)
    table = _by_place(records)
    is_flat, ends = table.names == tuple(first), records[:: len(records) - 1 or 1]
    if is_flat or all(_by_name(record, 0) is record for record in ends):
        return table
    by_name = _by_place([_by_name(record, 0) for record in records])
    by_name.other = lambda: table
    return by_name


def _is_plain(record: Record) -> bool:
    """Whether it has only numbers, each of which a float holds exactly."""
    cells = record.values()
    return NUMBERS.issuperset(map(type, cells)) and math.hypot(*cells) < EXACT_BELOW


def _by_name(record: Record, depth: int) -> Record:
    """{"metrics": [{"name": "temp", "value": 21.5}]} as {"temp": 21.5}, at any depth."""
    if depth >= MAX_DEPTH or NESTED.isdisjoint(map(type, record.values())):
        return record
    found: Record = {}
    for key, cell in record.items():
        if (pairs := named_values(cell)) and len(dict(pairs)) == len(pairs):
            found |= {f"{key[:200]}.{n}" if n in record or n in found else n: v for n, v in pairs}
        elif type(cell) is list and cell and type(cell[0]) is dict:
            items = [_by_name(item, depth + 1) if type(item) is dict else item for item in cell]
            found[key] = cell if all(map(is_, items, cell)) else items
        else:
            found[key] = _by_name(cell, depth + 1) if type(cell) is dict else cell
    same = found.keys() == record.keys() and all(map(is_, found.values(), record.values()))
    return record if same else found


def named_values(items: Any) -> list[tuple[str, Any]]:
    """Of a list of names and values, if it is one. An item without its name goes by its place."""
    if type(items) is not list or not items or not all(type(item) is dict for item in items):
        return []
    fullest = max(items[:3], key=lambda item: sum(type(cell) is str for cell in item.values()))
    if not (keys := pair_in(fullest)):
        return []
    return [(str(item.get(keys[0]) or at), item.get(keys[1])) for at, item in enumerate(items)]


def _by_place(records: list[Record]) -> Table:
    starts: dict[str, int] = {}
    if (table := _from_alike(records)) is None:
        return table_from_columns(_columns(records, starts), len(records), starts)
    if all(_WORDS.issuperset(map(type, cells)) for cells in table.cells.values()):
        return table
    return table_from_columns(table.columns(), len(records))


def _from_alike(records: list[Record]) -> Table | None:
    """Where all have the first one's fields, with numbers where it has them.

    Record by record, as they lie in memory, is twice as fast as column by column.
    """
    first, rows = records[0], len(records)
    check_shape(rows, len(names := tuple(first)))
    numeric, others = _kinds(names, tuple(map(type, first.values())))
    if len(numeric) < 2 or (rows > 1 and set(map(len, records)) != {len(names)}):
        return None
    try:
        numbers = _packed(map(itemgetter(*numeric), records), rows, len(numeric))
        cells = {name: list(map(itemgetter(name), records)) for name in others}
    except (KeyError, struct.error):
        return None
    if not np.vdot(numbers, numbers) < EXACT_BELOW**2:  # quicker than looking for the largest
        large = np.flatnonzero((np.abs(numbers) >= EXACT_BELOW).any(axis=0))
        exact = {numeric[at]: list(map(itemgetter(numeric[at]), records)) for at in large}
        return Table.of(Table(names, numeric, numbers, cells | exact).columns(), rows)
    return Table(names, numeric, numbers, cells, in_range=True)


@lru_cache(maxsize=1024)
def _kinds(names: tuple[str, ...], types: tuple[type, ...]) -> tuple[tuple[str, ...], ...]:
    pairs = list(zip(names, types, strict=True))
    numeric = tuple(name for name, kind in pairs if kind in NUMBERS)
    return numeric, tuple(name for name, kind in pairs if kind not in NUMBERS)


def table_from_columns(
    columns: dict[str, Cells], rows: int, starts: dict[str, int] | None = None
) -> Table:
    """{"accel": {"x": 1}} gives the field accel.x, and {"accel": [1]} gives accel.0.

    A column may have such cells, or itself be a dictionary of columns.
    """
    starts = starts or {}
    flat: dict[str, Cells] = {}
    pending = [(name, cells, 1) for name, cells in reversed(columns.items())]
    while pending:
        name, cells, depth = pending.pop()
        is_nested = type(cells) is list and not NESTED.isdisjoint(map(type, cells))
        if not (is_nested or type(cells) is dict):
            if name in flat:
                raise Invalid(
                    "Two fields have this name once unnested.", "Rename one.", field=name[:200]
                )
            flat[name] = _typed(cells) if type(cells) is list else cells
            continue
        if depth >= MAX_DEPTH:
            detail = f"The field is nested more than {MAX_DEPTH} deep."
            raise Invalid(detail, "Flatten it.", field=name[:200])
        check_name(name)
        inner = _inner_columns(name, cells, starts)
        pending += ((each, column, depth + 1) for each, column in reversed(inner.items()))
        check_shape(rows, len(flat) + len(pending))
    if any(starts.values()):  # so that fields have the order that they would have row by row
        flat = dict(sorted(flat.items(), key=lambda item: starts.get(item[0], 0)))
    return Table.of(flat, rows, starts=starts)


def _inner_columns(name: str, cells: Cells, starts: dict[str, int]) -> dict[str, Cells]:
    if type(cells) is dict:
        return {f"{name}.{key}": column for key, column in cells.items()}
    kinds = set(map(type, cells))
    if kinds == {dict} and (alike := _from_alike(cells)):
        return {f"{name}.{key}": column for key, column in alike.columns().items()}
    if kinds == {list}:
        check_shape(len(cells), width := len(cells[0]))
        with suppress(struct.error):  # an embedding
            vectors = _packed(cells, len(cells), width)
            return dict(zip(positions(width, f"{name}."), vectors.T, strict=True))
    records: list[dict[Any, Any]] = []
    for cell in cells:
        if type(cell) in NESTED:
            check_shape(len(cells), len(cell))
            records.append(cell if type(cell) is dict else dict(enumerate(cell)))
        else:
            records.append({} if cell is None else {None: cell})
    inner_starts: dict[Any, int] = {}
    columns = _columns(records, inner_starts)
    names = {key: name if key is None else f"{name}.{key}" for key in columns}
    starts |= {names[key]: row for key, row in inner_starts.items()}
    return {names[key]: column for key, column in columns.items()}


def _columns(records: list[Record], starts: dict[str, int]) -> dict[str, Cells]:
    """Each field's cells, with None where a record lacks the field."""
    names = dict.fromkeys(chain.from_iterable(records))
    check_shape(len(records), len(names))
    for name in names.keys() - records[0].keys():
        starts[name] = next(row for row, record in enumerate(records) if name in record)
    return {name: [record.get(name) for record in records] for name in names}


def _typed(cells: list[Any]) -> Cells:
    """An array, if that loses nothing."""
    if not _NUMBERS_OR_GAPS.issuperset(map(type, cells)):
        return cells
    array = np.array(cells, np.float64)
    return cells if (np.abs(array) >= EXACT_BELOW).any() else array


def _packed(rows: Iterable[Sequence[Any]], height: int, width: int) -> Floats:
    """Three times as fast as np.array, and it refuses text and ragged rows on the way."""
    return np.ndarray((height, width), np.float64, bytearray().join(starmap(_packer(width), rows)))


@lru_cache(maxsize=64)
def _packer(width: int) -> Callable[..., bytes]:
    return struct.Struct(f"{width}d").pack
