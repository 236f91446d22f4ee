"""Numbers as people and spreadsheets spell them."""

import math
import re
import struct
from collections.abc import Sequence
from typing import Literal

import numpy as np
import orjson

from shoal_algorithms.arrays import Floats

Mark = Literal["point", "comma"]
MARKS: tuple[Mark, ...] = ("point", "comma")

UNIT = (
    r"(?:%\w{0,2}|[°º] ?[CF]?|[℃℉CFK]|[Dd]eg(?:rees)? ?[CF]?|[kMmµu]?(?:VA?|A|Wh?|Hz|s)|[kcmµ]?m"
    r"|[kmµ]?g|[hkM]?Pa|m?bar|psi|pp[mb]|rpm|RPM|dB[mA]?|lu?x|\w{1,3}/\w{1,3})"
)

_SPELLINGS = {
    mark: re.compile(
        rf"([-+\u2212\u2013(]?) ?"
        rf"((?=[{point}]?\d)(?:\d*|[1-9]\d{{0,2}}(?:[{group}'\u2019\s]\d{{3}})+))"
        rf"([{point}]\d{least})?([eE][-+]?\d+)?([-)]?)"
    )
    for mark, point, group, least in (("point", ".", ",", "*"), ("comma", ",", ".", "+"))
}
_PLAIN = re.compile(r"-?\d++(?:[.,]\d++)?")
_WITH_UNIT = re.compile(rf"(.{{0,40}}\d)\s?({UNIT})")
_TRUTHS = {"true": 1.0, "false": 0.0}
_INFINITE = re.compile(r"[-+]?(?:inf|infinity|∞)", re.IGNORECASE)
_LONGEST = 400


def number_in(cell: str, mark: Mark) -> float | None:
    """Takes grouped thousands, and negatives written as (5), 5- or with a typographic minus."""
    match = _SPELLINGS[mark].fullmatch(cell) if len(cell) < _LONGEST else None
    if match is None:
        return math.inf if _INFINITE.fullmatch(cell) else _TRUTHS.get(cell.lower())
    sign, whole, fraction, exponent, after = match.groups("")
    if sign + after not in ("", "+", "-", "\u2212", "\u2013", "()"):
        return None
    digits = whole if whole.isdecimal() else "".join(filter(str.isdecimal, whole))
    size = float(f"{digits}.{fraction[1:]}{exponent}")
    return size if sign + after in ("", "+") else -size


def is_number(cell: str) -> bool:
    if _PLAIN.fullmatch(cell):
        return True
    if cell[:1].isalpha() and cell[0] not in "tfiTFI":
        return False
    cell = cell.removesuffix(unit_of(cell)).rstrip()
    return any(number_in(cell, mark) is not None for mark in MARKS)


def unit_of(cell: str) -> str:
    match = _WITH_UNIT.fullmatch(cell)
    return match[2] if match else ""


def proven_mark(cells: Sequence[str]) -> Mark | None:
    """The decimal mark of the first cell that reads only one way, as 1,5 does and 1,500 not."""
    for cell in dict.fromkeys(cells):
        if "," in cell or "." in cell:
            bare = cell.strip().removesuffix(unit_of(cell.strip())).rstrip()
            fitting = [mark for mark in MARKS if number_in(bare, mark) is not None]
            if len(fitting) == 1:
                return fitting[0]
    return None


def read_numbers(
    cells: Sequence[str], mark: Mark, gaps: frozenset[str]
) -> tuple[Floats, list[int]]:
    """The cells' values, and the rows of the cells that are neither a number nor a gap."""
    # Most columns are spelt as JSON spells numbers, and its parser is five times float's speed.
    if mark == "point":
        listed = ",".join(cells)
    else:
        listed = "\n".join(cells).replace(".", "?").replace(",", ".").replace("\n", ",")
    try:
        return np.frombuffer(struct.pack(f"{len(cells)}d", *orjson.loads(f"[{listed}]"))), []
    except (orjson.JSONDecodeError, struct.error):
        return _spelt_out(cells, mark, gaps)


def _spelt_out(cells: Sequence[str], mark: Mark, gaps: frozenset[str]) -> tuple[Floats, list[int]]:
    values: dict[str, float | None] = {}
    unit = None
    for cell in dict.fromkeys(cells):
        text = cell.strip()
        if text.lower() in gaps:
            values[cell] = math.nan
            continue
        if unit is None:  # one for the whole column: 900 W beside 1.2 kW is not a number
            unit = unit_of(text)
        values[cell] = number_in(text.removesuffix(unit).rstrip(), mark)
    read = list(map(values.__getitem__, cells))
    return np.array(read, np.float64), [row for row, value in enumerate(read) if value is None]
