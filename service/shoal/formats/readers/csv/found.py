"""A table that has been found, and which of the rows that follow are its samples."""

import re
from dataclasses import dataclass

from shoal.formats.readers.csv.cells import Layout
from shoal.formats.readers.csv.rows import NUMBER, TIME, WORD, Row, agrees, is_like

TOTAL = r"(?:grand )?(?:totals?|sum)"
_SUMMARY = re.compile(rf"(?:({TOTAL})|average|avg|mean|m(?:in|ax)(?:imum)?|count|std):?", re.I)
_HEADED = 4  # a table with a header or times outweighs a list of settings this much longer


@dataclass(eq=False)
class Found:
    layout: Layout
    kinds: list[int]
    header: Row | None
    first: Row
    title: list[str]
    rows: int = 0
    has_totals: bool = False
    """Among its samples, so that a last one is a sample too."""

    @property
    def weight(self) -> int:
        return self.rows * (_HEADED if self.header or TIME in self.kinds else 1)

    def add(self, row: Row) -> None:
        self.rows += 1
        self.has_totals |= self._is_total(row)

    def is_header(self, row: Row) -> bool:
        return self.header is not None and row.cells == self.header.cells

    def has_shape_of(self, row: Row) -> bool:
        return is_like(row, self.kinds) and not any(row.cells[len(self.layout.names) :])

    def goes_on_with(self, row: Row) -> bool:
        """Settings have a word first, so a row with a value there is no more of them."""
        leaves = not self.header and self.kinds[0] == WORD and row.kinds[0] >= NUMBER
        return is_like(row, self.kinds) and not leaves and not self._is_total(row)

    def ends_before(self, above: list[Row], header: Row | None, first: Row) -> bool:
        """Whether the row `first`, with this header and these rows above that, begins another."""
        if not header:  # unless these are samples with a fault
            fits = all(usual >= own for own, usual in zip(first.kinds, self.kinds, strict=False))
            return not (agrees(first, self.kinds) and (self.header or fits))
        if not self.header:
            return True
        if not self.is_header(header):  # unless it is a row of faults
            shares_a_name = set(filter(None, header.cells)) & set(self.header.cells)
            return bool(above or shares_a_name) or not self.has_shape_of(first)
        # The same columns go on, unless another title is over other readings or the same times.
        title = title_in(above)
        words = [re.sub(r"\d", "", " ".join(each)) for each in (title, self.title)]
        if len(title) == len(self.title) and words[0] != words[1]:
            return True
        cells = zip(first.cells, self.first.cells, self.kinds, strict=False)
        same_times = {own == earlier for own, earlier, kind in cells if kind == TIME} == {True}
        return same_times and bool(title) and title != self.title

    def why_no_sample(self, row: Row, at_edge: bool, set_off: bool) -> str | None:
        """`at_edge` is above or below all samples, and `set_off` is beyond a row that is none."""
        if not row.label:
            return "blank"
        if self.is_header(row):
            return "repeated header"
        if row.is_comment:
            return "note"
        if not row.has_words:
            return None
        stands_apart = set_off or len(row.cells) < self.layout.needed or self._is_lone(row, at_edge)
        if not agrees(row, self.kinds) and (stands_apart or len(row.cells) != len(self.kinds)):
            return "note"
        if at_edge and self._is_summary(row, stands_apart):
            is_named = TIME not in self.kinds or _SUMMARY.match(row.label)
            return ("summary" if is_named else "unreadable time") if row.has_values else "note"
        return None

    def _is_lone(self, row: Row, at_edge: bool) -> bool:
        """It is one text. In a narrow table that may be a fault, unless it is a closing phrase."""
        is_phrase = at_edge and " " in row.label
        return sum(map(bool, row.cells)) == 1 and (self.layout.needed > 2 or is_phrase)

    def _is_summary(self, row: Row, stands_apart: bool) -> bool:
        """Something else stands for its time, or it has a label where samples have a number."""
        pairs = list(zip(row.kinds, self.kinds, strict=False))
        if TIME not in row.kinds and ((WORD, TIME) in pairs or (NUMBER, TIME) in pairs):
            return True
        is_labelled = (WORD, NUMBER) in pairs[: row.cells.index(row.label) + 1]
        is_marked = stands_apart or bool(_SUMMARY.fullmatch(row.label))
        return (is_labelled and is_marked) or self._is_total(row)

    def _is_total(self, row: Row) -> bool:
        return not self.has_totals and bool((word := _SUMMARY.fullmatch(row.label)) and word[1])


def title_in(rows: list[Row]) -> list[str]:
    return [row.text for row in rows if row.has_words]
