"""The program that `workbook` runs. It imports nothing of Shoal's, so that it starts at once."""

import csv
import io
import math
import sys
from datetime import timedelta
from typing import Any

import orjson
from python_calamine import CalamineWorkbook, MergedCellsNotSupported, SheetVisibleEnum

Rows = list[list[Any]]


def chosen_rows(book: CalamineWorkbook, name: str) -> Rows:
    """Of the sheet with that name, or else of the only visible one that has numbers."""
    shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    sheets = {each: _rows(book, each) for each in ([name] if name else shown or book.sheet_names)}
    if len(sheets) == 1:
        return sheets.popitem()[1]
    numbers = {
        each: sum(type(cell) in (int, float) for row in rows for cell in row)
        for each, rows in sheets.items()
    }
    # A sheet of notes has a few numbers too.
    tables = [each for each, found in numbers.items() if 10 * found >= max(numbers.values())]
    if len(tables) > 1 and any(numbers.values()):
        sys.exit(f"Several sheets hold numbers: {', '.join(map(repr, tables))}")
    return sheets[tables[0]]


def _rows(book: CalamineWorkbook, name: str) -> Rows:
    """From the first row on, so that lines count as rows do. A cell merged down is in each row."""
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except MergedCellsNotSupported:
        sheet, merged = book.get_sheet_by_name(name), []
    (top, left), rows = sheet.start or (0, 0), sheet.to_python()
    for (first, column), (last, _) in merged or ():
        if first >= top and 0 <= column - left < sheet.width:
            for row in rows[first - top + 1 : last - top + 1]:
                row[column - left] = rows[first - top][column - left]
    return [[]] * top + rows


def _text(cell: object) -> object:
    if type(cell) is not float:
        return cell.total_seconds() if type(cell) is timedelta else cell
    if cell.is_integer():
        return int(cell)
    text = orjson.dumps(cell).decode() if math.isfinite(cell) else str(cell)  # str is slow
    could_be_thousands = text[-4:-3] == "." and "e" not in text
    return f"{text}0" if could_be_thousands else text


if __name__ == "__main__":
    sys.stdin.buffer.seek(0)
    workbook = CalamineWorkbook.from_filelike(sys.stdin.buffer)
    output = io.StringIO()  # held in memory, where its size is watched
    output.write("sep=\t\n")
    writer = csv.writer(output, delimiter="\t", lineterminator="\n")
    writer.writerows(map(_text, row) for row in chosen_rows(workbook, sys.argv[1]))
    sys.stdout.buffer.write(output.getvalue().encode())
