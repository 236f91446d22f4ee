"""The tables in a file or a pipe, whose content tells its format and whether it is gzipped."""

import codecs
import gzip
import io
import re
import select
import time
import zlib
from collections.abc import Callable, Iterator
from typing import NamedTuple, cast

import numpy as np

from shoal.errors import Invalid, Malformed, ShoalError, TooLarge, UnsupportedType
from shoal.formats.bodies import as_text, encoding_of, plain_lines, undecodable, without_bom
from shoal.formats.files.framing import Format, format_of, is_one_document, one_to_a_line
from shoal.formats.options import ReadOptions
from shoal.formats.readers.csv.tables import Tables
from shoal.formats.readers.json import ndjson_tables, parse_json
from shoal.formats.readers.line_protocol import read_line_protocol
from shoal.formats.readers.npy import table_from_array
from shoal.formats.table import Ambiguous, Table, on_line
from shoal.limits import MAX_BODY_BYTES

# The first piece gives the fields their roles, and so is sent as it is. It had better be small.
_FIRST_BYTES, _PIECE_BYTES = 2**17, 2**22
_PIECE_LINES = 40_000
_GATHER_SECONDS = 0.05
_HOPELESS = 20  # refused lines, while none has been taken
_BINARY = (b"PAR1\x15", b"\x93NUMPY", b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_OPEN_STRING = re.compile(rb'="(?:[^"\\]|\\.)*+\Z', re.DOTALL)


class Piece(NamedTuple):
    data: bytes
    start: int
    """How many lines came before."""

    def halves(self) -> list["Piece"]:
        data, middle = self.data, len(self.data) // 2
        cut = data.rfind(b"\n", 0, middle) + 1 or data.find(b"\n", middle, -1) + 1
        if data[:1] not in b"{[" and data.count(b'"', 0, cut) % 2:  # inside a quoted cell
            cut = data.find(b"\n", data.find(b'"', cut), -1) + 1 or cut
        second = Piece(data[cut:], self.start + data.count(b"\n", 0, cut))
        return [Piece(data[:cut], self.start), second] if cut else []


class Source:
    """Gives each table to `take`, in constant memory.

    With `warn`, a line that cannot be read, or that `take` refuses, stops none of the others.
    """

    def __init__(
        self,
        file: io.BufferedReader,
        options: ReadOptions,
        take: Callable[[Table], None],
        warn: Callable[[ShoalError], None] | None = None,
        sheet: str | None = None,
    ) -> None:
        self._file, self._options, self._take, self._warn = file, options, take, warn
        self._sheet, self._csv = sheet, Tables(options)
        self._format: Format | None = None
        self._taken = self._refused = 0

    def read(self) -> None:
        file = self._file
        try:
            if file.peek(2).startswith(b"\x1f\x8b"):
                file = cast(io.BufferedReader, gzip.GzipFile(fileobj=file))
            if not (start := file.peek(8)).startswith(_BINARY):
                self._read_text(file)
            elif file is not self._file or not file.seekable():
                detail = "Parquet, .npy and workbooks cannot be piped or gzipped."
                raise UnsupportedType(detail, "Name the plain file.")
            elif start.startswith((b"PK", b"\xd0")):
                from shoal.formats.readers.workbook import sheet_as_csv

                self._read_text(io.BufferedReader(io.BytesIO(sheet_as_csv(file, self._sheet))), -1)
            else:
                self._read_arrays(start.startswith(b"PAR1"))
        except UnicodeError as error:
            raise undecodable(error) from None
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise Malformed(f"The gzip data is damaged: {error}.", "Copy the file again.") from None

    def _give(self, table: Table) -> None:
        table.is_log |= not self._warn
        table.starts_file = not (self._warn or self._taken)
        self._take(table)
        self._taken += len(table)
        self._csv.skipped.clear()

    def _read_arrays(self, is_parquet: bool) -> None:
        """Where there are no lines, an error counts the rows from the start of the file."""
        from shoal.formats.readers.parquet import parquet_tables

        try:
            for table in parquet_tables(self._file) if is_parquet else _array_tables(self._file):
                self._give(table)
        except ShoalError as error:
            error.row = None if error.row is None else error.row + self._taken
            raise

    def _read_text(self, file: io.BufferedReader, start: int = 0) -> None:
        held, is_live = b"", bool(self._warn) and file is self._file
        for arrived, last, quiet in _chunks(file, self._options.encoding, is_live):
            held += arrived
            if len(held) > MAX_BODY_BYTES:
                raise TooLarge(
                    f"A line or a JSON document is over {MAX_BODY_BYTES:,} characters.",
                    "Write one sample on each line, as NDJSON or CSV.",
                )
            self._format = self._recognised(held, len(held) if last else held.rfind(b"\n") + 1)
            if self._format == "json" and not (start or self._warn) and is_one_document(held):
                if last:
                    self._read_document(held)
                continue
            data, held = self._cut(held, start, last, quiet)
            if data:
                self._read_piece(Piece(data, start))
            start += data.count(b"\n")

    def _read_document(self, text: bytes) -> None:
        try:
            self._read_piece(Piece(text.replace(b"\n", b" "), 0))
        except Malformed:
            parse_json(text)  # which finds the line of the fault
            raise

    def _cut(self, text: bytes, start: int, last: bool, quiet: bool) -> tuple[bytes, bytes]:
        """The rows or messages that are whole, and the rest."""
        if self._format == "json":
            return one_to_a_line(text, last)
        end = len(text) if last else text.rfind(b"\n") + 1
        if not (self._format and (end or last)):
            return b"", text
        if self._format == "csv":
            data, rest = self._csv.cut(text[:end], start, last, bool(self._warn))
            return data, rest + text[end:]
        # In line protocol a string may hold line ends, but one that is never closed must not wait.
        while not (last or quiet) and (open_at := text.rfind(b'="', 0, end)) >= 0:
            if not _OPEN_STRING.match(text, open_at, end):
                break
            end = text.rfind(b"\n", 0, open_at) + 1
        return text[:end], text[end:]

    def _recognised(self, held: bytes, end: int) -> Format | None:
        """A topic may open with a word such as `online`, so on a pipe a later message decides."""
        found = self._format or format_of(held if held[:1] == b"{" else held[:end])
        if self._warn and found == "csv":
            if re.search(rb"(?m)^\{", held):
                return "json"
            if not self._csv.has_begun:
                later = map(format_of, held[:end].split(b"\n", _HOPELESS))
                return next((each for each in later if each in ("json", "influx")), found)
        return found

    def _read_piece(self, piece: Piece) -> None:
        """By halves if it is too large, or to find the line of a pipe that is refused."""
        is_long = self._format != "json" and piece.data.count(b"\n") > _PIECE_LINES
        if not (halves := piece.halves() if is_long else []):
            try:
                for table in self._tables(piece):
                    self._give(table)
            except (Invalid, Malformed, TooLarge) as error:
                skippable = bool(self._warn) and not isinstance(error, Ambiguous)
                halves = piece.halves() if skippable or isinstance(error, TooLarge) else []
                if not halves:
                    self._refuse(error, piece.start, skippable)
        for half in halves:
            self._read_piece(half)

    def _refuse(self, error: ShoalError, line: int, skippable: bool) -> None:
        if self._warn and not error.detail.startswith("Line "):
            on_line(error, line)
        error.row = None  # it counts within the piece, and the line says more
        self._refused += 1
        is_hopeless = self._refused >= _HOPELESS and not self._taken
        if not (self._warn and skippable) or is_hopeless:
            raise error
        self._warn(error)

    def _tables(self, piece: Piece) -> Iterator[Table]:
        if self._format == "csv":
            as_text(piece.data)  # which names the cause, if it is the encoding
            yield self._csv.read(piece.data, piece.start)
        elif format_of(piece.data) is None:
            return
        elif self._format == "json":
            # On a pipe a piece is one table, as it is read again if a part of it is refused.
            data = piece.data
            data = data if data[:1] == b"{" else re.sub(rb"(?m)^(?:```|//|#).*", b"", data)
            yield from ndjson_tables(data, piece.start, not (self._warn and b"\n" in data.strip()))
        else:
            yield read_line_protocol(piece.data, piece.start)


def _array_tables(file: io.BufferedReader) -> Iterator[Table]:
    try:
        array = np.atleast_1d(np.load(file.name, mmap_mode="r"))
    except (ValueError, TypeError) as error:
        raise Malformed(f"The .npy file cannot be read: {error}.", "Name the file.") from None
    step = max(1, min(30_000, _PIECE_BYTES // max(1, array[:1].nbytes)))
    return (table_from_array(array[at : at + step]) for at in range(0, len(array), step))


def _chunks(
    file: io.BufferedReader, encoding: str | None, live: bool
) -> Iterator[tuple[bytes, bool, bool]]:
    """UTF-8 with plain line ends as it arrives, whether it is the last, and whether it pauses."""
    size, last, quiet, after_return = min(_FIRST_BYTES, _PIECE_BYTES), False, False, False
    decoder, is_first = None, True
    while not last:
        if live:
            data, last, quiet = _arrived(file, size)
        else:
            data = file.read(size)
            last, size = not file.peek(1), _PIECE_BYTES
        if is_first:  # messages are UTF-8, in which a bad one spoils no other
            whole = data if last else data[: max(data.rfind(b"\n"), data.rfind(b"\r"), 0)]
            encoding = encoding or ("utf_8" if live else encoding_of(whole))
            decoder = None if encoding == "utf_8" else codecs.getincrementaldecoder(encoding)()
        data = decoder.decode(data, last).encode() if decoder else data
        data, is_first = without_bom(data) if is_first else data, False
        data, after_return = data.removeprefix(b"\n" * after_return), data.endswith(b"\r")
        yield plain_lines(data), last, quiet


def _arrived(pipe: io.BufferedReader, size: int) -> tuple[bytes, bool, bool]:
    """Wait for some bytes, then a moment for more, so that a fast writer gets large batches."""
    data = more = pipe.read1(size)
    deadline = time.monotonic() + _GATHER_SECONDS
    while more and len(data) < 8 * size and (wait := deadline - time.monotonic()) > 0:
        if not select.select([pipe], [], [], wait)[0]:
            return data, False, True
        data += (more := pipe.read1(size))
    return data, not more, False
