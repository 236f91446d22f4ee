"""SenML (RFC 8428) in JSON. Records that share a time make one sample."""

import time
from collections import Counter
from contextlib import suppress
from itertools import count
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from shoal.block import Block
from shoal.errors import Invalid, Malformed
from shoal.formats.blocks import check_shape, checked_block
from shoal.formats.json_text import check_json_size, parse_json
from shoal.formats.options import ReadOptions
from shoal.formats.times import TimeReader
from shoal.limits import MAX_NAME_LENGTH
from shoal_algorithms.arrays import Floats

_RELATIVE_BELOW = 2**28
_VERSIONS = {*range(11), 26}  # 26 adds only further units (RFC 9100)
_REMEDY = 'Send a SenML pack, such as [{"n": "temp", "v": 21.5}].'

Name = Annotated[str, msgspec.Meta(max_length=MAX_NAME_LENGTH)]


class Record(msgspec.Struct, gc=False):
    n: Name = ""
    u: Name = ""
    t: float = 0.0
    v: float | None = None
    vb: bool | None = None
    s: float | None = None
    vs: str | None = None
    vd: str | None = None
    bn: Name | None = None
    bu: Name | None = None
    bt: float | None = None
    bv: float | None = None
    bs: float | None = None
    bver: int | None = None


class Bases:
    """The base fields of a pack. Each holds until a later record gives it anew."""

    def __init__(self, records: list[Record]) -> None:
        self._length = len(records)
        self.given = {
            row: r
            for row, r in enumerate(records)
            if not (r.bn is r.bu is None and r.bt is r.bv is r.bs is r.bver is None)
        }

    def carried(self, label: str, default: Any) -> Any:
        """A list with each record's, or one value if it never changes."""
        given = {row: getattr(record, label) for row, record in self.given.items()}
        changes = {0: default} | {row: base for row, base in given.items() if base is not None}
        if len(changes) == 1:
            return changes[0]
        lengths = np.diff([*changes, self._length])
        return np.array(list(changes.values()), object).repeat(lengths).tolist()


_LABELS = {*Record.__struct_fields__, "ut"}
_decode = msgspec.json.Decoder(list[Record]).decode


def is_senml(samples: list[Any]) -> bool:
    first = samples[0] if samples else None
    if type(first) is not dict or type(first.get("bn", first.get("n"))) is not str:
        return False
    return "bn" in first or first.keys() <= _LABELS


def read_senml(body: bytes, options: ReadOptions) -> Block:
    check_json_size(body)
    if b"_" not in body or b'_"' not in body:  # so there is no field that must be understood
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            return _block(_decode(body), options)
    return block_from_senml(parse_json(body), options)


def block_from_senml(pack: Any, options: ReadOptions) -> Block:
    try:
        records = msgspec.convert(pack, list[Record])
    except msgspec.ValidationError as error:
        raise Malformed(f"This is not SenML: {error}.", _REMEDY) from None
    for row, record in enumerate(pack):
        for label in record.keys() - _LABELS:
            if label.endswith("_"):
                detail = "A field that ends in _ must be understood, and this one is not known."
                raise Invalid(detail, "Leave it out.", row=row, field=label[:MAX_NAME_LENGTH])
    return _block(records, options)


def _block(records: list[Record], options: ReadOptions) -> Block:
    check_shape(min(len(records), 1), 0)
    bases = Bases(records)
    if not {record.bver or 0 for record in bases.given.values()} <= _VERSIONS:
        raise Invalid("This version of SenML is not known.", "Send version 10.", field="bver")
    names, columns = _names(records, bases)
    with np.errstate(all="ignore"):  # what overflows is refused as no time
        moments = _column([r.t for r in records]) + bases.carried("bt", 0.0)
    readings = _readings(records, bases)
    present = ~np.isnan(readings)

    left_out = {
        names[columns[row]]: "text"
        for row in np.flatnonzero(~present).tolist()
        if records[row].vs is not None or records[row].vd is not None
    }
    if options.ignore:
        present &= ~np.isin(columns, [at for at, n in enumerate(names) if n in options.ignore])
    used = np.flatnonzero(np.bincount(columns := columns[present]))
    columns = used.searchsorted(columns)
    moments, rows = np.unique(moments[present], return_inverse=True)
    check_shape(max(len(moments), 1), len(used))
    names = [names[column] for column in used]
    values = np.full((max(len(moments), 1), len(used)), np.nan)
    values[rows, columns] = readings = readings[present]
    for lost in np.flatnonzero(values[rows, columns] != readings)[:1]:
        raise Invalid(
            "Two records give different readings for one name at one time.",
            "Give each its time, with t.",
            row=int(np.flatnonzero(present)[lost]),
            field=names[columns[lost]],
        )
    times = None
    if moments.any():
        moments = np.where(moments < _RELATIVE_BELOW, moments + time.time(), moments)
        times = TimeReader("t", options).read(moments)
    left_out = {n: why for n, why in left_out.items() if n not in names and n not in options.ignore}
    return checked_block(values, options, names, times, left_out)


def _names(records: list[Record], bases: Bases) -> tuple[list[str], NDArray[np.intp]]:
    """The names, and each record's. The unit is part of a name that does not do without it."""
    own_units = [record.u for record in records]
    parts = [bases.carried("bn", ""), [r.n for r in records], bases.carried("bu", "")]
    parts.append(own_units if any(own_units) else "")
    varying = [part for part in parts if isinstance(part, list)]
    keys = varying[0] if len(varying) == 1 else list(zip(*varying, strict=True))
    first_rows: dict[object, int] = {}
    rows = np.fromiter(map(first_rows.setdefault, keys, count()), np.intp, len(keys))
    check_shape(1, len(first_rows) // 4)

    resolved = {}
    for row in first_rows.values():
        base_name, name, base_unit, unit = (p[row] if isinstance(p, list) else p for p in parts)
        resolved[row] = base_name + name, unit or base_unit
    units = Counter(name for name, _ in set(resolved.values()))
    columns: dict[str, int] = {}
    column_of = np.zeros(len(keys), np.intp)
    for row, (name, unit) in resolved.items():
        if unit and (not records[row].n or units[name] > 1):
            name = f"{name} [{unit}]".lstrip()
        column_of[row] = columns.setdefault(name or "v", len(columns))
    return list(columns), column_of[rows]


def _readings(records: list[Record], bases: Bases) -> Floats:
    """Each record's value, else its truth or its sum, else NaN."""
    with np.errstate(all="ignore"):  # what overflows is refused by row
        readings: Floats = _column([r.v for r in records]) + bases.carried("bv", 0.0)
        if (absent := np.isnan(readings)).any():
            sums = _column([r.s for r in records]) + bases.carried("bs", 0.0)
            truths = _column([r.vb for r in records])
            readings[absent] = np.where(np.isnan(truths), sums, truths)[absent]
    return readings


def _column(numbers: list[Any]) -> Floats:
    return np.fromiter(numbers, np.float64, len(numbers))
