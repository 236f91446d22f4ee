"""Where the samples are in a JSON document: it is one, it lists them, or it wraps a series."""

from collections.abc import Iterator
from typing import Any

from shoal.errors import Invalid
from shoal.formats.readers.points import is_metric
from shoal.formats.readers.records import MAX_DEPTH, NESTED, NUMBERS, Record
from shoal.formats.schema import clock

_WRAPPERS = {"samples", "data", "values", "readings", "measurements", "results", "result", "items"}
_WRAPPERS |= {"records", "rows", "feeds", "series", "points", "datapoints", "history", "list"}
_LONGEST_VECTOR = 4  # three axes or a quaternion, which are readings of one sample
_REMEDY = 'Send {"samples": [[1.2, 3.4], ...]}.'


def samples_in(document: Any) -> list[Any]:
    if type(document) is list:
        inner = document[0] if document else None
        if type(inner) is list and inner and _is_timed(inner[0]):  # a list for each entity
            return [row for part in document for row in (part if type(part) is list else [part])]
        return document
    if type(document) is not dict:
        raise Invalid("The JSON holds no samples.", _REMEDY)
    if NESTED.isdisjoint(map(type, document.values())):
        return [document]
    if type(metrics := document.get("metrics")) is list and any(map(is_metric, metrics)):
        return metrics
    if len(document) == 1 and "samples" in document:
        samples = document["samples"]
        return samples if type(samples) is list else [samples]
    if series := _series_in(document):
        return series
    if type(document.get("samples")) is list:
        field = next(name for name in document if name != "samples")[:200]
        detail = 'Nothing may stand beside "samples" that have no names.'
        raise Invalid(detail, "Move the field into each sample, or drop it.", field=field)
    return [document]


def other_samples_in(document: Record, found: list[Any]) -> list[Any]:
    """The way to read it that `samples_in` did not choose."""
    return (_by_key(document, 0) or found) if found[0] is document else [document]


def _series_in(document: Record) -> list[Record] | None:
    timed = _is_timed(document)
    found: dict[str, list[Record]] = {}
    for key, holder in _holders(document, "", 0):
        if rows := _by_key(holder, _LONGEST_VECTOR if holder is document and not timed else None):
            found.setdefault(key, rows)
        for name, items in holder.items():
            if type(items) is not list or not items:
                continue
            usual = name.lower() in _WRAPPERS
            rows = _by_row(items, holder.get("columns")) if type(items[0]) is list else items
            if not rows or set(map(type, rows)) != {dict}:
                continue
            # A message with a time of its own may well list other things that have times.
            alone = holder is document and NUMBERS.isdisjoint(map(type, document.values()))
            if (
                (usual or not timed)
                if _is_timed(rows[0])
                else usual and (alone or name == "samples")
            ):
                found.setdefault(key if usual and key not in ("", *_WRAPPERS) else name, rows)
    found = {key: rows for key, rows in found.items() if _is_timed(rows[0])} or found
    if not found:
        return None
    if len(found) > 1 and all("value" in rows[0] for rows in found.values()):
        return [{"name": name} | row for name, rows in found.items() for row in rows]
    if len(found) > 1:
        raise Invalid(
            f"The JSON holds several series: {', '.join(map(repr, list(found)[:8]))[:200]}.",
            "Send one of them.",
        )
    (rows,) = found.values()
    if _is_timed(rows[0]):
        shared = {n: c for n, c in document.items() if type(c) is str and not _is_time(n, c)}
    else:
        shared = {n: c for n, c in document.items() if type(c) is str or _is_time(n, c)}
    return [shared | row for row in rows] if 0 < len(shared) < 16 else rows


def _holders(value: Record, key: str, depth: int) -> Iterator[tuple[str, Record]]:
    """The object and those inside it, each with its key."""
    yield key, value
    for name, inner in value.items() if depth < MAX_DEPTH else ():
        if type(inner) is dict:
            yield from _holders(inner, name, depth + 1)
        elif type(inner) is list and inner and type(inner[0]) is dict and not _is_timed(inner[0]):
            for at, item in enumerate(inner):
                if type(item) is dict:
                    yield from _holders(item, f"{name}.{at}" if inner[1:] else name, depth + 1)


def _by_key(holder: Record, longer_than: int | None) -> list[Record] | None:
    """{"time": [...], "temp": [...]}. Without a time, several lists and no number beside them."""
    lists = {name: cells for name, cells in holder.items() if type(cells) is list and cells}
    if len(lengths := set(map(len, lists.values()))) != 1:
        return None
    timed = len(lists) > 1 and any(_is_time(name, cells[0]) for name, cells in lists.items())
    plain = NUMBERS.isdisjoint(map(type, holder.values())) and (len(lists) > 1 or longer_than == 0)
    if not (timed or (plain and longer_than is not None and min(lengths) > longer_than)):
        return None
    if any(type(cells[0]) is dict for cells in lists.values()) or "columns" in lists:
        return None
    return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]


def _by_row(rows: list[Any], names: Any) -> list[Record] | None:
    """Lists under the names in `columns`, or pairs of a time and a value."""
    if type(names) is not list and len(rows[0]) == 2 and _is_time("at", rows[0][0]):
        names = ["time", "value"]
    if type(names) is not list or any(type(r) is not list or len(r) != len(names) for r in rows):
        return None
    return [dict(zip(map(str, names), row, strict=True)) for row in rows]


def _is_timed(record: Any) -> bool:
    return type(record) is dict and any(map(_is_time, record, record.values()))


def _is_time(name: str, cell: Any) -> bool:
    if type(cell) is str:
        return len(cell) < 60 and bool(clock.written_form(name[:200], cell))
    certain = clock.is_certain(name)
    return type(cell) in NUMBERS and (
        certain or clock.counted_form(name[:200], cell, False) == "epoch"
    )
