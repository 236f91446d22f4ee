"""Workbooks such as .xlsx. A sheet becomes CSV, so that its title and header are found alike."""

import csv
import io
import zipfile
from datetime import timedelta
from typing import Any, BinaryIO

from python_calamine import CalamineError, CalamineWorkbook

from shoal.errors import Malformed, TooLarge
from shoal.limits import MAX_WORKBOOK_BYTES, MAX_WORKBOOK_CELLS


def sheet_as_csv(file: BinaryIO, name: str | None) -> bytes:
    """The sheet of that name, or the only one that has numbers."""
    try:
        unpacked = zipfile.ZipFile(file).infolist() if zipfile.is_zipfile(file) else []
        if sum(member.file_size for member in unpacked) > MAX_WORKBOOK_BYTES:
            raise _too_large()
        file.seek(0)
        book = CalamineWorkbook.from_filelike(file)
        sheets = {each: _rows(book, each) for each in ([name] if name else book.sheet_names)}
    except (CalamineError, zipfile.BadZipFile) as error:
        raise Malformed(f"The workbook cannot be read: {error}.", "Save it as CSV.") from None
    numbers = {
        n: sum(type(c) in (int, float) for row in rows for c in row) for n, rows in sheets.items()
    }
    # A sheet of notes has a few numbers too.
    tables = [each for each, found in numbers.items() if 10 * found >= max(numbers.values())]
    if len(tables) > 1 and any(numbers.values()):
        raise Malformed(
            f"Several sheets hold numbers: {', '.join(map(repr, tables))}.",
            "Name one with the option `sheet`.",
        )
    text = io.StringIO()
    text.write("sep=\t\n")
    csv.writer(text, delimiter="\t").writerows(map(_text, row) for row in sheets[tables[0]])
    return text.getvalue().encode()


def _rows(book: CalamineWorkbook, name: str) -> list[list[Any]]:
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    if sheet.height * sheet.width > MAX_WORKBOOK_CELLS:
        raise _too_large()
    return [[]] * (sheet.start or (0, 0))[0] + sheet.to_python()  # so that lines count as rows do


def _text(cell: object) -> object:
    if type(cell) is float and cell.is_integer():
        return int(cell)
    if type(cell) is float and len(str(cell).partition(".")[2]) == 3:
        return f"{cell}0"  # so that its point cannot be taken to mark thousands
    return cell.total_seconds() if isinstance(cell, timedelta) else cell


def _too_large() -> TooLarge:
    return TooLarge("The workbook is too large to hold in memory.", "Save the table as CSV.")
