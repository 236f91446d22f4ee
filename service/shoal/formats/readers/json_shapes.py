"""Where the samples are in a JSON document: it is one, it lists them, or it wraps a series."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from shoal.errors import Invalid
from shoal.formats.readers.points import is_metric
from shoal.formats.readers.records import MAX_DEPTH, NESTED, NUMBERS, Record, named_values
from shoal.formats.schema import roles, time_fields
from shoal.formats.size import check_containers
from shoal.limits import MAX_TAG_LENGTH

_WRAPPERS = {"samples", "data", "values", "readings", "measurements", "results", "result", "items"}
_WRAPPERS |= {"records", "rows", "feeds", "series", "points", "datapoints", "history", "list"}
_LONGEST_VECTOR = 4  # three axes or a quaternion, which are readings of one sample
_MOST_SHARED = 16
_REMEDY = 'Send {"samples": [[1.2, 3.4], ...]}.'


def samples_in(document: Any) -> list[Any]:
    if type(document) is list:
        return _listed_samples(document) if document else document
    if type(document) is not dict:
        raise Invalid("The JSON holds no samples.", _REMEDY)
    if len(document) == 1 and type(samples := document.get("samples")) in NESTED:
        return samples if type(samples) is list else [samples]
    if NESTED.isdisjoint(map(type, document.values())):
        return [document]
    if type(metrics := document.get("metrics")) is list and any(map(is_metric, metrics)):
        return metrics
    if series := _series_in(document):
        return series
    if type(document.get("samples")) is list:
        field = next(name for name in document if name != "samples")[:200]
        detail = 'Nothing may stand beside "samples" that have no names.'
        raise Invalid(detail, "Move the field into each sample, or drop it.", field=field)
    return [document]


def _listed_samples(items: list[Any]) -> list[Any]:
    """The items themselves, unless each is the series of one device or entity."""
    first = items[0]
    if type(first) is list and first and _is_timed(first[0]):
        parts = [part for part in items if part]
        if all(type(part) is list and set(map(type, part)) == {dict} for part in parts):
            # A series may say whose it is only in its first row.
            return [row for part in parts for row in _with_shared(part, part[0], _names_device)]
    elif type(first) is list and first and type(first[0]) is str:
        return _by_row(items, None) or items
    elif type(first) is dict and list in map(type, first.values()) and not _is_timed(first):
        with suppress(Invalid):
            if _is_timed((_series_in(first) or [{}])[0]) and set(map(type, items)) == {dict}:
                return [row for item in items for row in _series_in(item) or [item]]
    return items


def other_samples_in(document: Record, found: list[Any]) -> list[Any]:
    """The way to read it that `samples_in` did not choose."""
    return (_by_key(document, 0) or found) if found[0] is document else [document]


def _series_in(document: Record) -> list[Record] | None:
    """The rows of the one series that it wraps, or of several that are each a name's values."""
    found: dict[str, list[Record]] = {}
    is_timed = _is_timed(document)
    for key, holder in _holders(document, "", 0):
        for name, rows in _series_of(holder, key, holder is document, is_timed):
            found.setdefault(name, rows)
    found = {name: rows for name, rows in found.items() if _is_timed(rows[0])} or found
    if len(found) > 1:
        if not all("value" in map(str.lower, rows[0]) for rows in found.values()):
            listing = ", ".join(map(repr, list(found)[:8]))[:200]
            raise Invalid(f"The JSON holds several series: {listing}.", "Send one of them.")
        return [{"name": name} | row for name, rows in found.items() for row in rows]
    if not found:
        return None
    (rows,) = found.values()

    def describes(name: str, cell: Any) -> bool:
        if _is_time(name, cell):
            return not _is_timed(rows[0])
        return type(cell) is str or _names_device(name, cell)

    return _with_shared(rows, document, describes)


def _series_of(
    holder: Record, key: str, is_top: bool, in_timed: bool
) -> Iterator[tuple[str, list[Record]]]:
    """The series that one object is or lists, each with a name.

    A message `in_timed`, with a time of its own, is likelier to be one sample that has lists.
    """
    lists = {name: items for name, items in holder.items() if type(items) is list and items}
    longer_than = _LONGEST_VECTOR if is_top and not in_timed else None
    rows = _by_key(holder, longer_than) if lists else None
    if rows := rows or (None if in_timed else _by_time(holder)):
        yield key, rows
    for name, items in lists.items():
        if not (rows := _rows_in(name, items, holder)):
            continue
        pairs = named_values(rows)
        is_backlog = len(dict(pairs)) < len(pairs)  # a name comes again
        is_wrapped = is_backlog or name.lower() in _WRAPPERS or _are_vectors(name, items)
        if pairs and "v" in rows[0] and (in_timed or len(dict(pairs)) > 1):
            rows = list(map(_spelt_out, rows, pairs))
        if _is_timed(rows[0]):
            is_series = is_wrapped or not in_timed
        else:
            is_alone = is_top and NUMBERS.isdisjoint(map(type, holder.values()))
            is_long = len(rows) > _LONGEST_VECTOR and not in_timed
            is_series = is_wrapped and (is_alone or is_long or name == "samples")
        if is_series:
            yield key if is_wrapped and key not in ("", *_WRAPPERS) else name, rows


def _rows_in(name: str, items: list[Any], holder: Record) -> list[Record] | None:
    """A list as objects, if it holds any or its lists can be named."""
    if _are_vectors(name, items):
        return [{name.removesuffix("s"): item} for item in items]
    if type(items[0]) is list:
        return _by_row(items, holder.get("columns"), holder.get("index"))
    return items if set(map(type, items)) == {dict} else None


def _are_vectors(name: str, items: list[Any]) -> bool:
    return name in ("embeddings", "vectors") and type(items[0]) is list


def _spelt_out(item: Record, pair: tuple[str, Any]) -> Record:
    """Outside a list, `id` and `v` could be a device and its volts."""
    rest = {key: cell for key, cell in item.items() if key != "v" and cell != pair[0]}
    return rest | {"name": pair[0], "value": pair[1]}


def _with_shared(rows: list[Any], holder: Record, holds: Callable[[str, Any], bool]) -> list[Any]:
    """With the fields that hold for each of them. Of a text, no more is of use than a tag takes."""
    shared = {
        name: cell[: MAX_TAG_LENGTH + 1] if type(cell) is str else cell
        for name, cell in holder.items()
        if holds(name, cell)
    }
    return [shared | row for row in rows] if 0 < len(shared) < _MOST_SHARED else rows


def _names_device(name: str, cell: Any) -> bool:
    return type(cell) in (str, int) and roles.names_devices(name[:200])


def _holders(value: Record, key: str, depth: int) -> Iterator[tuple[str, Record]]:
    """The object and those inside it, each with its key."""
    yield key, value
    for name, inner in value.items() if depth < MAX_DEPTH else ():
        if type(inner) is dict:
            yield from _holders(inner, name, depth + 1)
        elif type(inner) is list and inner and type(inner[0]) is dict and not _is_timed(inner[0]):
            for at, item in enumerate(inner):
                if type(item) is dict:
                    place = f"{name[:200]}.{at}" if inner[1:] else name
                    yield from _holders(item, str(item.get("Name", place)), depth + 1)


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
    check_containers(min(lengths))
    return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]


def _by_time(holder: Record) -> list[Record] | None:
    """{"2026-03-01T12:00Z": 21.5, ...}, with a value or a sample under each time."""
    if not all(_is_time("at", int(k) if k.isdecimal() and len(k) < 20 else k) for k in holder):
        return None
    check_containers(len(holder))
    return [{"time": k} | (v if type(v) is dict else {"value": v}) for k, v in holder.items()]


def _by_row(rows: list[Any], names: Any, index: Any = None) -> list[Any] | None:
    """Lists under the names in `columns`, timed by pandas' `index`, or a time and a value."""
    if type(names) is not list and len(rows[0]) == 2:
        timed = [_is_time("at", cell) for cell in rows[0]]
        names = ["time", "value"] if timed[0] else ["value", "time"] if timed[1] else None
    if type(names) is not list or any(type(r) is not list or len(r) != len(names) for r in rows):
        return None
    if type(index) is list and len(index) == len(rows) and _is_time("at", index[0]):
        names, rows = ["time", *names], [[at, *row] for at, row in zip(index, rows, strict=True)]
    return [dict(zip(map(str, names), row, strict=True)) for row in rows]


def _is_timed(record: Any) -> bool:
    return type(record) is dict and any(map(_is_time, record, record.values()))


def _is_time(name: str, cell: Any) -> bool:
    if type(cell) is str:
        return len(cell) < 60 and bool(time_fields.written_form(name[:200], cell))
    if type(cell) not in NUMBERS:
        return False
    return time_fields.is_certain(name) or time_fields.is_epoch(name[:200], cell)
