"""SenML (RFC 8428) in JSON. Records that share a time make one sample."""

import time
from collections import Counter
from contextlib import suppress
from itertools import repeat
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from shoal.block import Block
from shoal.errors import Invalid, Malformed
from shoal.formats.blocks import Floats, check_shape, checked_block
from shoal.formats.json_text import check_json_size, parse_json
from shoal.formats.options import ReadOptions
from shoal.formats.times import TimeReader
from shoal.limits import MAX_NAME_LENGTH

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


_LABELS = {*Record.__struct_fields__, "ut"}
_decode = msgspec.json.Decoder(list[Record]).decode


def is_senml(samples: list[Any]) -> bool:
    first = samples[0] if samples else None
    if type(first) is not dict or type(first.get("bn", first.get("n"))) is not str:
        return False
    return "bn" in first or first.keys() <= _LABELS


def read_senml(body: bytes, options: ReadOptions) -> Block:
    check_json_size(body)
    if b'_"' not in body:  # so there is no extension that must be understood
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
    if not {record.bver or 0 for record in records} <= _VERSIONS:
        raise Invalid("This version of SenML is not known.", "Send version 10.", field="bver")
    names, columns = _names(records)
    moments = np.array([r.t for r in records]) + _carried([r.bt for r in records], 0.0)
    readings = _readings(records)
    present = ~np.isnan(readings)

    left_out = {
        names[columns[row]]: "text"
        for row in np.flatnonzero(~present).tolist()
        if records[row].vs is not None or records[row].vd is not None
    }
    if options.ignore:
        present &= ~np.isin(columns, [at for at, n in enumerate(names) if n in options.ignore])
    used, columns = np.unique(columns[present], return_inverse=True)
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


def _carried(bases: list[Any], default: Any) -> Any:
    """A base field for each record: each holds until the next. One value, if it never changes."""
    if bases.count(None) - (bases[0] is None) == len(bases) - 1:
        return default if bases[0] is None else bases[0]
    return [default := default if base is None else base for base in bases]


def _names(records: list[Record]) -> tuple[list[str], NDArray[np.intp]]:
    """The names, and each record's. The unit is part of a name that does not do without it."""
    base_names = _carried([record.bn for record in records], "")
    base_units = _carried([record.bu for record in records], "")
    parts = [base_names, [r.n for r in records], base_units, [r.u for r in records]]
    keys = list(zip(*(repeat(p) if isinstance(p, str) else p for p in parts), strict=False))
    distinct = dict.fromkeys(keys)
    check_shape(1, len(distinct) // 4)
    resolved = {key: (key[0] + key[1], key[3] or key[2]) for key in distinct}
    units = Counter(name for name, _ in set(resolved.values()))
    numbers: dict[str, int] = {}
    column_of = {}
    for key, (name, unit) in resolved.items():
        if unit and (not key[1] or units[name] > 1):
            name = f"{name} [{unit}]".lstrip()
        column_of[key] = numbers.setdefault(name or "v", len(numbers))
    return list(numbers), np.fromiter(map(column_of.__getitem__, keys), np.intp, len(keys))


def _readings(records: list[Record]) -> Floats:
    """Each record's value, else its truth or its sum, else NaN."""
    readings: Floats = np.array([r.v for r in records], np.float64)
    with np.errstate(all="ignore"):  # what overflows is refused by row
        readings += _carried([r.bv for r in records], 0.0)
        if (absent := np.isnan(readings)).any():
            sums = np.array([r.s for r in records], np.float64)
            sums += _carried([r.bs for r in records], 0.0)
            truths = np.array([r.vb for r in records], np.float64)
            readings[absent] = np.where(np.isnan(truths), sums, truths)[absent]
    return readings
