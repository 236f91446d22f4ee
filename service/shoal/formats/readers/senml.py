"""SenML (RFC 8428) in JSON. Records that share a time make one sample."""

import re
import time
from collections import Counter
from functools import cache
from itertools import chain, count
from operator import attrgetter
from typing import Annotated, Any

import msgspec
import numpy as np

from shoal.errors import Invalid, Malformed
from shoal.formats.bodies import as_text, check_json_size
from shoal.formats.schema.times import TimeReader
from shoal.formats.table import Table, check_shape, take
from shoal.limits import MAX_NAME_LENGTH
from shoal_algorithms.arrays import Floats

_RELATIVE_BELOW = 2**28
_VERSIONS = {None, *range(11), 26}  # 26 adds only further units (RFC 9100)
_NAME = Annotated[str, msgspec.Meta(max_length=MAX_NAME_LENGTH)]
_LABELS: dict[str, Any] = dict.fromkeys(("n", "u", "bn", "bu"), _NAME) | {"vs": str, "vd": str}
_LABELS |= dict.fromkeys(("t", "v", "s", "ut", "bt", "bv", "bs"), float) | {"vb": bool, "bver": int}
_MUST_BE_UNDERSTOOD = re.compile(r'_"\s*:')


def is_senml(samples: list[Any]) -> bool:
    first = samples[0] if samples else None
    if type(first) is not dict or type(first.get("bn", first.get("n"))) is not str:
        return False
    return "bn" in first or first.keys() <= _LABELS.keys()


@cache
def _record_type() -> Any:
    labels = [(label, kind | None, None) for label, kind in _LABELS.items()]
    return msgspec.defstruct("Record", labels, gc=False)


def read_senml(body: bytes) -> Table:
    check_json_size(body)
    return _table([_records(as_text(body))])


def table_from_packs(packs: list[list[Any]]) -> Table:
    return _table([_records(msgspec.json.encode(pack).decode()) for pack in packs])


def _records(text: str) -> tuple[list[Any], str]:
    if "_" in text and _MUST_BE_UNDERSTOOD.search(text):
        raise Invalid("A field that ends in _ must be understood, and none is.", "Leave it out.")
    try:
        return msgspec.json.decode(text, type=list[_record_type()]), text  # type: ignore[misc]
    except (msgspec.DecodeError, RecursionError) as error:
        remedy = 'Send a SenML pack, such as [{"n": "temp", "v": 21.5}].'
        raise Malformed(f"This is not SenML: {error}.", remedy) from None


class _Packs:
    """The records' fields by label. A pack is gone through only for the labels that it has."""

    def __init__(self, packs: list[tuple[list[Any], str]]) -> None:
        self.records = list(chain.from_iterable(records for records, _ in packs))
        self.pack = np.arange(len(packs)).repeat([len(records) for records, _ in packs])
        self._text = "".join(text for _, text in packs)
        self._firsts = np.flatnonzero(np.diff(self.pack, prepend=-1)).tolist()

    def own(self, label: str) -> list[Any] | None:
        absent = label[-1] not in self._text or (
            f'"{label}"' not in self._text and "\\u" not in self._text
        )
        return None if absent else list(map(attrgetter(label), self.records))

    def numbers(self, label: str) -> Floats:
        own = self.own(label)
        return (
            np.full(len(self.records), np.nan)
            if own is None
            else np.fromiter(own, np.float64, len(own))
        )

    def base(self, label: str, default: Any) -> Any:
        """A base field holds until it is given anew. One value, or a list with each record's."""
        changes = dict.fromkeys(self._firsts, default)
        changes |= {row: base for row, base in enumerate(self.own(label) or ()) if base is not None}
        if len(changes) == 1:
            return changes[0]
        rows = sorted(changes)
        lengths = np.diff([*rows, len(self.records)])
        return np.array([changes[row] for row in rows], object).repeat(lengths).tolist()


def _table(found: list[tuple[list[Any], str]]) -> Table:
    packs = _Packs(found)
    check_shape(min(len(packs.records), 1), 0)
    if not set(packs.own("bver") or ()) <= _VERSIONS:
        raise Invalid("This version of SenML is not known.", "Send version 10.", field="bver")
    units, columns = _names(packs)
    with np.errstate(all="ignore"):  # what overflows is refused as no time, or by row
        moments = np.nan_to_num(packs.numbers("t")) + packs.base("bt", 0.0)
        readings = packs.numbers("v") + packs.base("bv", 0.0)
        if (absent := np.isnan(readings)).any():
            sums, truths = packs.numbers("s") + packs.base("bs", 0.0), packs.numbers("vb")
            readings[absent] = np.where(np.isnan(truths), sums, truths)[absent]
    texts = {row: packs.records[row] for row in np.flatnonzero(np.isnan(readings)).tolist()}
    texts = {row: r.vs or r.vd for row, r in texts.items() if r.vs or r.vd}
    filled = ~np.isnan(readings)
    filled[list(texts)] = True
    order = np.flatnonzero(filled)
    order = order[np.lexsort((moments[order], packs.pack[order]))]
    check_shape(min(len(order), 1), 0)
    starts = np.append(True, (np.diff(moments[order]) != 0) | (np.diff(packs.pack[order]) != 0))
    rows, moments = np.cumsum(starts) - 1, moments[order[starts]]
    check_shape(len(moments), len(units))

    sources = np.full((len(units), len(moments)), -1)
    sources[columns[order], rows] = order
    kept = readings[sources[columns[order], rows]]
    for lost in order[(kept != readings[order]) & (kept == kept)][:1].tolist():
        raise Invalid(
            "Two records give different readings for one name at one time.",
            "Give each its time, with t.",
            row=lost,
            field=list(units)[columns[lost]],
        )
    worded = set(columns[list(texts)].tolist())
    cells = (
        [texts.get(row, x if x == x else None) for row, x in enumerate(readings.tolist())]
        if texts
        else []
    )
    named = {
        name: take(cells if at in worded else readings, sources[at])
        for at, name in enumerate(units)
        if sources[at].max() >= 0
    }
    times = np.where(moments < _RELATIVE_BELOW, moments + time.time(), moments)
    times = TimeReader("t").read(times) if moments.any() else np.full(len(times), np.nan)
    firsts = {
        name: int((source >= 0).argmax()) for name, source in zip(units, sources, strict=True)
    }
    return Table.of(
        named, len(times), times=times, units={n: units[n] for n in named}, starts=firsts
    )


def _names(packs: _Packs) -> tuple[dict[str, tuple[str, str]], Any]:
    """Each column's bare name and unit, and each record's column."""
    parts = [packs.base("bn", ""), packs.own("n"), packs.base("bu", ""), packs.own("u")]
    varying = [part for part in parts if isinstance(part, list)] or [[0] * len(packs.records)]
    keys = varying[0] if len(varying) == 1 else list(zip(*varying, strict=True))
    first_rows: dict[object, int] = {}
    rows = np.fromiter(map(first_rows.setdefault, keys, count()), np.intp, len(keys))
    check_shape(1, len(first_rows) // 4)

    resolved = {}
    for row in first_rows.values():
        base, name, base_unit, unit = ((p[row] if isinstance(p, list) else p) or "" for p in parts)
        resolved[row] = base + name, unit or base_unit
    units_of = Counter(name for name, _ in set(resolved.values()))
    units: dict[str, tuple[str, str]] = {}
    columns: dict[tuple[str, str], int] = {}
    column_of = np.zeros(len(keys), np.intp)
    for row, (name, unit) in resolved.items():
        if (name, unit) not in columns:
            needed = unit and (not packs.records[row].n or units_of[name] > 1)
            units[f"{name} [{unit}]".lstrip() if needed else name or "v"] = name, unit
            columns[name, unit] = len(units) - 1
        column_of[row] = columns[name, unit]
    return units, column_of[rows]
