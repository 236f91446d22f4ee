"""A table's header, which is the row that fits it just above, and the names of its columns."""

import re
import unicodedata
from collections import Counter
from itertools import pairwise

from shoal.formats.readers.csv.rows import (
    GAP,
    NUMBER,
    STATE,
    TIME,
    WORD,
    Kinds,
    Row,
    agrees,
    is_like,
    is_stray,
)
from shoal.formats.schema import zones
from shoal.formats.schema.numbers import UNIT
from shoal.formats.schema.time_fields import is_time_name

_COMMENT_MARK = re.compile(r"^#+\s*(?:columns|fields)(?:\s*:\s*|\s+)|^#+ ", re.IGNORECASE)
_UNIT_CELL = re.compile(rf"[\[(].*[\])]|{UNIT}|-|UTC|[yYdDhH]{{2}}\W.*")
_ENDS_IN_NUMBER = re.compile(r"(?:^|\W)\d+$")
_ZONE = re.compile(rf"\b(?:{zones.NAME})\b(?:{zones.OFFSET})?|(?-i:[A-Z][a-z]+/[A-Z]\w+)", re.I)
_ZONE_NOTE = re.compile(r"time.?zone\W+(.{1,60})", re.IGNORECASE)


def find_header(above: list[Row], kinds: Kinds, separator: str, inside: bool) -> Row | None:
    """Of the fitting rows that stand together nearest the table, the one most like names.

    Comments, blank rows and one note may come between. Samples came before, if `inside`.
    """
    candidates, follows_sample = [], False
    for row in above:
        if not ((inside or follows_sample) and _may_be_fault(row, kinds)):
            candidates.append(row)
        is_sample = row.has_values and len(row.cells) == len(kinds) and is_like(row, kinds)
        follows_sample = is_sample or (follows_sample and bool(row.label))
    if 2 * sum(not row.label for row in above) >= len(above) > 2:  # a blank line after each row
        candidates = [row for row in candidates if row.label]
    fitting: list[Row] = []
    notes, has_names = 0, False
    for row in reversed(candidates):
        is_prose = not (_is_units(row) or agrees(row, kinds))
        if _fits(row, kinds, separator):
            fitting.append(row)
            has_names |= is_prose
        elif not _is_sparse(row, len(kinds)):
            notes += is_prose and is_stray(row, kinds)
            if has_names or notes > 1:
                break
    return max(fitting, key=lambda row: _rank(row, len(kinds)), default=None)


def _is_sparse(row: Row, width: int) -> bool:
    """As a row of units is, where most columns have none."""
    filled = sum(map(bool, row.cells))
    return len(row.cells) == width > filled > 1 and not (row.has_values or row.is_comment)


def _may_be_fault(row: Row, kinds: Kinds) -> bool:
    """As a comment among samples is, or a sample with a word such as ERR for its readings."""
    words = [cell for cell, kind in zip(row.cells, row.kinds, strict=True) if kind == WORD]
    is_one_word = len(words) > 1 and len(set(words)) == 1
    is_code = bool(words) and all(word.isupper() and len(word) < 6 for word in words)
    return row.is_comment or is_one_word or is_code or agrees(row, kinds)


def _fits(row: Row, kinds: Kinds, separator: str) -> bool:
    """It names over half of the columns, and has a word where the table has a value.

    A time is no name, unless the table has a column for each of several times.
    """
    if 0 < row.kinds.count(TIME) < 3 or (row.is_comment and max(row.kinds) >= NUMBER):
        return False
    if _has_spoilt_number(row, kinds):
        return False
    cells = _cells(row, len(kinds), separator)
    if (separator == " " or row.is_comment) and len(cells) not in (len(kinds), len(kinds) - 1):
        return False
    wide = 2 * sum(map(bool, cells)) > len(kinds) - kinds.count(GAP) or not cells[0]
    return wide and any(
        own in (WORD, STATE) and usual > own for own, usual in zip(row.kinds, kinds, strict=False)
    )


def _has_spoilt_number(row: Row, kinds: Kinds) -> bool:
    """It is like the samples, but for one number that has something stuck to it."""
    odd = [c for c, own, usual in zip(row.cells, row.kinds, kinds, strict=False) if own != usual]
    return len(odd) == 1 and agrees(row, kinds) and bool(_ENDS_IN_NUMBER.search(odd[0][-100:]))


def _cells(row: Row, width: int, separator: str) -> list[str]:
    if separator != " ":
        return [_COMMENT_MARK.sub("", row.cells[0]), *row.cells[1:]]
    text = _COMMENT_MARK.sub("", row.text)
    cells = row.cells[len(row.text.split()) - len(text.split()) :] or [""]
    return re.split(r"\s{2,}", text) if len(cells) > width else cells  # aligned names with spaces


def _is_units(row: Row) -> bool:
    cells = list(filter(None, row.cells))
    return 2 * sum(bool(_UNIT_CELL.fullmatch(cell)) for cell in cells) > len(cells)


def _rank(row: Row, width: int) -> tuple[int, ...]:
    """Against titles and units, a header has more names, and often spells out that of the time."""
    pairs = zip(row.cells[:width], row.kinds, strict=False)
    names = [c for c, kind in pairs if kind in (WORD, STATE) and not _UNIT_CELL.fullmatch(c)]
    is_full = len(row.cells) >= width and NUMBER not in row.kinds
    timed = max((len(name) for name in names if is_time_name(name[:200])), default=0)
    shouted = all(name.isupper() for name in names)  # as OL and ERR are
    return is_full, len(names), timed, not row.is_comment, len(set(names)), not shouted


def is_numbered_header(row: Row, following: Row) -> bool:
    """As pandas writes for unnamed columns, or a spectrometer for its bands."""
    numbers = row.cells[1:]
    if len(numbers) < 2 or not all(cell.isdecimal() and len(cell) < 9 for cell in numbers):
        return False
    steps = {int(after) - int(before) for before, after in pairwise(numbers)}
    labelled = row.cells[:2] == ["0", "1"] or row.kinds[0] < STATE
    fractions = all("." in cell for cell in following.cells[1:])
    return labelled and len(steps) == 1 and min(steps) > 0 and fractions


def column_names(
    header: Row, above: list[Row], run: list[Row], kinds: Kinds, separator: str
) -> list[str]:
    """`above` are all the rows above the `run`, the header among them."""
    cells = _cells(header, len(kinds), separator)
    if (at := above.index(header)) and len(above[at - 1].cells) == len(cells):
        cells = _under_groups(cells, above[at - 1], kinds)
    if all(len(row.cells) == len(cells) + 1 for row in run) and any(r.cells[-1] for r in run):
        cells = ["", *cells] if _have_row_names(run) else cells
    cells += [""] * (len(kinds) - len(cells) if not any(kinds[len(cells) :]) else 0)
    if TIME in kinds[: len(cells)]:
        cells[kinds.index(TIME)] += _zone_stated(above[:at], above[at + 1 :], kinds.index(TIME))
    names: dict[str, None] = {}
    for number, cell in enumerate(cells, 1):
        name = " ".join(unicodedata.normalize("NFC", cell).split()) or f"column {number}"
        while name in names:
            name += f" ({number})"
        names[name] = None
    return list(names)


def _under_groups(cells: list[str], groups: Row, kinds: Kinds) -> list[str]:
    """In a header of two rows, the upper one names what the lower leaves blank or repeats."""
    if sum(map(bool, groups.cells)) < 2 or groups.is_comment:
        return cells
    counts = Counter(cells)
    spanning = list(groups.cells)
    for at in range(1, len(spanning)):
        spanning[at] = spanning[at] or spanning[at - 1]
    return [
        f"{group[:200]} {cell}" if kind and (counts[cell] > 1 or not cell) else cell
        for cell, group, kind in zip(cells, spanning, [*kinds, *[GAP] * len(cells)], strict=False)
    ]


def _have_row_names(run: list[Row]) -> bool:
    """As R writes them, under no name."""
    cells = [row.cells[0] for row in run]
    if run[0].text.startswith('"') or all(row.kinds[0] != NUMBER for row in run):
        return True
    whole = all(cell.isdecimal() and len(cell) < 19 for cell in cells)
    return whole and {int(after) - int(before) for before, after in pairwise(cells)} == {1}


def _zone_stated(titles: list[Row], units: list[Row], column: int) -> str:
    """A zone above or below the name of the time, as an addition to that name."""
    notes = (note[1] for row in titles if (note := _ZONE_NOTE.search(row.text)))
    texts = [*notes, *(cell for row in units for cell in row.cells[column : column + 1])]
    found = next((zone[0] for text in texts if (zone := _ZONE.search(text))), "UTC")
    return "" if found.upper() in ("UTC", "GMT") else f" ({found})"
