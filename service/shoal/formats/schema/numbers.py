"""Numbers and two-valued states as people, devices and spreadsheets spell them."""

import math
import re
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import numpy as np

from shoal.formats.table import Cells, listed
from shoal_algorithms.arrays import Floats

Mark = Literal["point", "comma"]
MARKS: tuple[Mark, ...] = ("point", "comma")

UNIT = (
    r"(?:%\w{0,2}|[°º] ?[CF]?|[℃℉CFK]|[Dd]eg(?:rees)? ?[CF]?|[kMGmµu]?(?:VA?|A|Wh?|Hz|s)|[kcmµ]?m"
    r"|[kmµ]?g|[hkM]?Pa|m?bar|psi|pp[mb]|rpm|RPM|dB[mA]?|lu?x|\w{1,3}/\w{1,3}"
    r"|(?:[kMGT]|[KMGT]i)?B)"
)
_PAIRS = (
    "true/false on/off open/closed opened/close yes/no online/offline running/stopped wet/dry "
    "active/inactive enabled/disabled locked/unlocked connected/disconnected detected/clear "
    "occupied/unoccupied occupied/vacant home/not_home present/absent high/low up/down"
)
STATES = {w: 1.0 - at for pair in _PAIRS.split() for at, w in enumerate(pair.split("/"))}

_SPELLINGS = {
    mark: re.compile(
        rf"'?([-+\u2212\u2013(]?) ?"  # spreadsheets and Grafana guard a minus with an apostrophe
        rf"((?=[{point}]?\d)(?:\d*|[1-9]\d{{0,2}}(?:[{group}'\u2019\s]\d{{3}})+))"
        rf"([{point}]\d{least})?([eE][-+]?\d+)?([-)]?)"
    )
    for mark, point, group, least in (("point", ".", ",", "*"), ("comma", ",", ".", "+"))
}
TWO_COMMAS = re.compile(r"-?\d{1,3}(?:,\d{3})+,(?:\d\d?|\d{4,})")  # for thousands and decimals
_WITH_UNIT = re.compile(rf"(.{{0,40}}\d)\s?({UNIT})")
_PREFIXED = re.compile(r"([KMGT]i|[TGMkhcmµu]?)(VA?|A|Wh?|Hz|s|m|g|Pa|bar|B)")
_FACTORS = {"T": 1e12, "G": 1e9, "M": 1e6, "k": 1e3, "h": 100, "": 1, "c": 0.01, "m": 1e-3}
_FACTORS |= {"µ": 1e-6, "u": 1e-6, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40}
_WORDS = {"true": 1.0, "false": 0.0}
_INFINITE = re.compile(r"[-+]?(?:inf|infinity|∞)", re.IGNORECASE)
_LONGEST = 400


class Numbers(NamedTuple):
    values: Floats
    words: list[int]
    """The rows that hold neither a number nor a gap."""
    unit: str = ""


def number_in(cell: str, mark: Mark) -> float | None:
    """Takes grouped thousands, and negatives written as (5), 5- or with a typographic minus."""
    match = _SPELLINGS[mark].fullmatch(cell) if len(cell) < _LONGEST else None
    if match is None:
        return math.inf if _INFINITE.fullmatch(cell) else _WORDS.get(cell.lower())
    sign, whole, fraction, exponent, after = match.groups("")
    if sign + after not in ("", "+", "-", "\u2212", "\u2013", "()"):
        return None
    digits = whole if whole.isdecimal() else "".join(filter(str.isdecimal, whole))
    size = float(f"{digits}.{fraction[1:]}{exponent}")
    return size if sign + after in ("", "+") else -size


def split_unit(cell: str) -> tuple[str, str]:
    match = None if cell[-1:].isdigit() else _WITH_UNIT.fullmatch(cell)
    return (match[1], match[2]) if match else (cell, "")


def marks_of(cell: str) -> list[Mark]:
    """The decimal marks with which the cell is a number."""
    bare = split_unit(cell.strip())[0]
    return [mark for mark in MARKS if number_in(bare, mark) is not None]


def is_number(cell: str) -> bool:
    return cell.removeprefix("-").replace(".", "", 1).isdecimal() or bool(marks_of(cell))


def proven_mark(cells: Iterable[Any]) -> Mark | None:
    """The decimal mark of the first cell that reads only one way, as 1,5 does and 1,500 not."""
    for cell in cells:
        if type(cell) is str and ("," in cell or "." in cell) and len(fit := marks_of(cell)) == 1:
            return fit[0]
    return None


def plain_numbers(cells: list[Any], mark: Mark) -> Floats | None:
    """All at once, if each cell is empty or a text that Python itself reads as a number."""
    try:
        if "_" in "".join(filter(None, cells)):  # which only Python takes between digits
            return None
        if mark == "comma":
            cells = [cell and cell.replace(".", "'").replace(",", ".") for cell in cells]
        return np.array(cells, np.float64)
    except (ValueError, TypeError):
        return None


def read_numbers(cells: Cells, mark: Mark, gaps: frozenset[str], unit: str = "") -> Numbers:
    """In `unit`, or else in the first unit that the column shows."""
    cells = listed(cells)
    values: dict[Any, float | None] = {}
    for cell in dict.fromkeys(cells):
        if type(cell) is not str:
            values[cell] = math.nan if cell is None else cell
        elif (text := cell.strip()).lower() in gaps:
            values[cell] = math.nan
        else:
            bare, own = split_unit(text)
            number = values[cell] = number_in(bare, mark)
            if own and number is not None:
                unit = unit or own
                values[cell] = number if own == unit else _converted(number, own, unit)
    if unit == "K" and any(v and v == v and str(c)[-1].isdigit() for c, v in values.items()):
        # Beside bare numbers it may mean thousands, as in Grafana, and not kelvins.
        values |= {cell: None for cell in values if str(cell).endswith("K")}
    read = list(map(values.__getitem__, cells))
    words = [row for row, value in enumerate(read) if value is None]
    return Numbers(np.array(read, np.float64), words, unit)


def read_states(cells: Cells, gaps: frozenset[str]) -> Numbers:
    cells = listed(cells)
    as_numbers = {c: STATES.get(c.strip().lower(), c) for c in set(cells) if type(c) is str}
    cells = [as_numbers.get(cell, cell) for cell in cells]
    if str in map(type, as_numbers.values()):
        return read_numbers(cells, "point", gaps)
    return Numbers(np.array(cells, np.float64), [])


def _converted(number: float, unit: str, wanted: str) -> float | None:
    """Between units that differ only in their prefix, as dashboards switch from W to kW."""
    have, want = _PREFIXED.fullmatch(unit), _PREFIXED.fullmatch(wanted)
    if not (have and want and have[2] == want[2]):
        return None
    return float(f"{number * _FACTORS[have[1]] / _FACTORS[want[1]]:.15g}")
