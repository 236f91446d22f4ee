"""A file or a pipe of any length, read a piece at a time in constant memory."""

import codecs
import gzip
import io
import select
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, cast

import numpy as np

from shoal.block import Block
from shoal.errors import Invalid, Malformed, ShoalError, TooLarge, UnsupportedType
from shoal.formats.blocks import Ambiguous, check_shape, on_line, widened
from shoal.formats.bodies import undecodable
from shoal.formats.json_samples import json_file_blocks
from shoal.formats.line_protocol import read_line_protocol
from shoal.formats.ndjson import read_ndjson
from shoal.formats.npy import block_from_array
from shoal.formats.options import ReadOptions
from shoal.formats.recognise import Format, recognised
from shoal.formats.table.rows import TableReader, Unfinished
from shoal.limits import MAX_BODY_BYTES

_PIECE_BYTES = 2**20
_GATHER_SECONDS = 0.05
_HOPELESS = 20  # refused lines, while none has been taken


class Piece(NamedTuple):
    text: str
    start: int
    """How many lines came before."""
    closed: bool
    """No row of it goes on in the next piece."""

    def halves(self) -> list["Piece"]:
        text, middle = self.text, len(self.text) // 2
        cut = text.rfind("\n", 0, middle) + 1 or text.find("\n", middle, -1) + 1
        if text.count('"', 0, cut) % 2:  # better not inside a quoted cell
            cut = text.find("\n", text.find('"', cut), -1) + 1 or cut
        second = Piece(text[cut:], self.start + text.count("\n", 0, cut), self.closed)
        return [Piece(text[:cut], self.start, True), second] if cut else []


class SampleFile:
    """Its content tells its format, and whether it is gzipped."""

    def __init__(self, file: io.BufferedReader, options: ReadOptions) -> None:
        self._file, self._options = file, options
        self._table = TableReader(options)
        self._format: Format | None = None
        self._origin = file.tell() if file.seekable() else 0
        self._names: dict[str, None] = {}

    def check(self, progress: Callable[[Block], None]) -> int:
        """Count the samples, and find any fault before anything is sent."""
        for final in (False, True):
            rows, doubted = 0, False
            for outcome in self._outcomes():
                if isinstance(outcome, Ambiguous) and not final:
                    doubted = True  # later lines may settle it
                elif isinstance(outcome, ShoalError):
                    raise outcome
                else:
                    rows += len(outcome.values)
                    self._names |= dict.fromkeys(outcome.names or ())
                    check_shape(1, len(self._names))
                    progress(outcome)
            if not doubted:
                break
        return rows

    def blocks(self) -> Iterator[Block]:
        """After `check`: the samples, each block with every field that the file has."""
        for outcome in self._outcomes():
            if isinstance(outcome, ShoalError):
                raise outcome
            yield widened(outcome, tuple(self._names))

    def follow(self, send: Callable[[Block], None], warn: Callable[[ShoalError], None]) -> None:
        """Send samples as they arrive. A line that is refused stops none of the others."""
        taken = refused = 0
        for outcome in self._outcomes(send):
            if not isinstance(outcome, ShoalError):
                taken += 1
                continue
            refused += 1
            if isinstance(outcome, Ambiguous) or (refused >= _HOPELESS and not taken):
                raise outcome
            warn(outcome)

    def _outcomes(
        self, send: Callable[[Block], None] | None = None
    ) -> Iterator[Block | ShoalError]:
        if self._file.seekable():
            self._file.seek(self._origin)
        with _readable():
            file = self._file
            if file.peek(2).startswith(b"\x1f\x8b"):
                file = cast(io.BufferedReader, gzip.GzipFile(fileobj=file))
            whole = self._binary_blocks(file)
            yield from self._text_outcomes(file, send) if whole is None else _numbered(whole, send)

    def _binary_blocks(self, file: io.BufferedReader) -> Iterator[Block] | None:
        start = file.peek(8)
        if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            raise UnsupportedType("This is a workbook or a zip file.", "Save the table as CSV.")
        if not start.startswith((b"PAR1\x15", b"\x93NUMPY")):
            return None
        if file is not self._file or not file.seekable():
            raise UnsupportedType("Parquet and .npy are read from plain files.", "Name the file.")
        if start.startswith(b"PAR1"):
            from shoal.formats.parquet import parquet_blocks  # Arrow is slow to import

            return parquet_blocks(file, self._options)
        return _array_blocks(file, self._options)

    def _text_outcomes(
        self, file: io.BufferedReader, send: Callable[[Block], None] | None
    ) -> Iterator[Block | ShoalError]:
        held, start = "", 0
        for arrived, last in _texts(
            file, self._options.encoding, file is self._file and bool(send)
        ):
            held += arrived
            if len(held) > MAX_BODY_BYTES:
                raise TooLarge(
                    f"A line or a JSON document is over {MAX_BODY_BYTES:,} characters.",
                    "Write one sample on each line, as NDJSON or CSV.",
                )
            end = len(held) if last else held.rfind("\n") + 1
            self._format = self._format or recognised(held[:end])
            if self._format == "json" and last:
                yield from _numbered(json_file_blocks(held.encode(), self._options), send)
            elif self._format not in (None, "json") and end:
                pending = [Piece(held[:end], start, last)]
                start, held = start + held.count("\n", 0, end), held[end:]
                try:
                    while pending:
                        yield from self._take(pending, send, live=bool(send) and not last)
                except Unfinished:
                    start, held = pending[0].start, pending[0].text + held

    def _take(
        self, pending: list[Piece], send: Callable[[Block], None] | None, live: bool
    ) -> Iterator[Block | ShoalError]:
        """Read the last of `pending`, or put its halves in its place."""
        piece = pending[-1]
        try:
            block = self._read(piece, live)
            if block is not None and send:
                send(block)
        except (Invalid, Malformed, TooLarge) as error:
            divisible = isinstance(error, TooLarge) or (send and not isinstance(error, Ambiguous))
            halves = piece.halves() if divisible else []
            pending[-1:] = reversed(halves)
            if not halves:
                if send and not error.detail.startswith("Line "):
                    on_line(error, piece.start)
                error.row = None  # it counts within the piece, and the line says more
                yield error
        else:
            pending.pop()
            if block is not None:
                yield block

    def _read(self, piece: Piece, live: bool) -> Block | None:
        if self._format == "csv":
            return self._table.read(piece.text, piece.start, piece.closed, live)
        if recognised(piece.text) is None:
            return None
        read = read_ndjson if self._format == "ndjson" else read_line_protocol
        return read(piece.text.encode(), self._options, piece.start)


def _numbered(blocks: Iterator[Block], send: Callable[[Block], None] | None) -> Iterator[Block]:
    """Where there are no lines, an error counts the rows from the start of the file."""
    rows = 0
    try:
        for block in blocks:
            if send:
                send(block)
            yield block
            rows += len(block.values)
    except ShoalError as error:
        error.row = None if error.row is None else error.row + rows
        raise


def _array_blocks(file: io.BufferedReader, options: ReadOptions) -> Iterator[Block]:
    try:
        array = np.load(file.name, mmap_mode="r")
    except (ValueError, TypeError) as error:
        raise Malformed(f"The .npy file cannot be read: {error}.", "Name the file.") from None
    step = max(1, min(10_000, _PIECE_BYTES // max(1, array[:1].nbytes))) if array.ndim else 1
    for at in range(0, len(np.atleast_1d(array)), step):
        yield block_from_array(np.atleast_1d(array)[at : at + step], options)


def _texts(file: io.BufferedReader, encoding: str | None, live: bool) -> Iterator[tuple[str, bool]]:
    """Text with plain line ends as it arrives, and whether it is the last."""
    characters = codecs.getincrementaldecoder(encoding or "utf-8-sig")()
    decoder = io.IncrementalNewlineDecoder(characters, translate=True)
    last = False
    while not last:
        if live:
            data, last = _arrived(file)
        else:
            data = file.read(_PIECE_BYTES)
            last = not file.peek(1)
        yield decoder.decode(data, last), last


def _arrived(pipe: io.BufferedReader) -> tuple[bytes, bool]:
    """Wait for some bytes, then a moment for more, so that a fast writer gets large batches."""
    data = more = pipe.read1(_PIECE_BYTES)
    deadline = time.monotonic() + _GATHER_SECONDS
    while more and len(data) < _PIECE_BYTES and (wait := deadline - time.monotonic()) > 0:
        if select.select([pipe], [], [], wait)[0]:
            data += (more := pipe.read1(_PIECE_BYTES))
    return data, not more


@contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise undecodable(error) from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise Malformed(f"The gzip data is damaged: {error}.", "Copy the file again.") from None
