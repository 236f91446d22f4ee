"""The work of `shoal push`: check, send, write the rows out, and report."""

import io
import os
import sys
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
import typer
from pydantic import ValidationError
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from shoal.block import Block
from shoal.cli.common import connect, print_error
from shoal.cli.tables import console, print_clusters, print_left_out
from shoal.client import Client
from shoal.errors import Forbidden, Invalid, ShoalError
from shoal.formats.files import SampleFile
from shoal.formats.options import ReadOptions
from shoal.limits import MAX_ROWS

if TYPE_CHECKING:
    from shoal.cli.answered_rows import AnsweredRows

_FILE_RETRIES = 12  # most of a minute, which outlasts a restart
_BRIDGE_RETRIES = sys.maxsize
_USUAL_SENTINELS = (-99, -99.9, -127, -200, -999, -999.9, -9999, -32768, -99999)


def read_options(**given: Any) -> ReadOptions:
    try:
        return ReadOptions(**{name: value for name, value in given.items() if value})
    except ValidationError as error:
        first = error.errors()[0]
        message = first["msg"].removeprefix("Value error, ")
        raise typer.BadParameter(message, param_hint=f"--{first['loc'][0]}") from None


def push_file(
    stream: str,
    file: io.BufferedReader,
    options: ReadOptions,
    out: Path | None,
    url: str,
    key: str | None,
) -> None:
    with connect(url, key) as quick:
        quick.request("GET", "/healthz")  # a wrong address is told at once, not after the retries
    retries = _FILE_RETRIES if file.seekable() else _BRIDGE_RETRIES
    with Client(url, key, retries=retries) as client, ExitStack() as stack:
        pusher = Pusher(client, stream, options, stack.enter_context(_progress()))
        source = SampleFile(file, options)
        if file.seekable():
            pusher.check(source, file)
        if out:
            from shoal.cli.answered_rows import AnsweredRows  # Arrow is slow to import

            pusher.rows = stack.enter_context(AnsweredRows(out, file, pusher.fields))
        try:
            if file.seekable():
                pusher.send_while_reading(source)
            else:
                with suppress(KeyboardInterrupt):
                    source.follow(pusher.send, pusher.warn)
        except (ShoalError, KeyboardInterrupt):
            if pusher.sent:
                typer.echo(f"Stopped after {pusher.sent:,} samples.", err=True)
            raise
        stack.close()
        pusher.report(console(to_errors=str(out) == "-"))


def _progress() -> Progress:
    columns = TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn()
    errors = console(to_errors=True)
    hidden = not errors.is_terminal
    return Progress(*columns, console=errors, transient=True, disable=hidden, redirect_stdout=False)


def _likely_sentinels(block: Block) -> Iterator[float]:
    lowest = np.fmin.reduce(block.values)
    for column in np.flatnonzero(np.isin(lowest, _USUAL_SENTINELS)):
        readings, low = block.values[:, column], float(lowest[column])
        if not ((readings > low) & (readings < low / 2)).any() and (readings > low).any():
            yield low


class Pusher:
    def __init__(self, client: Client, stream: str, options: ReadOptions, bar: Progress) -> None:
        self._client, self._stream, self._options, self._bar = client, stream, options, bar
        self._task = bar.add_task("Waiting for samples", total=None)
        self._started = time.monotonic()
        self._readings: set[str] = set()
        self._left_out: dict[str, str] = {}
        self._skipped: Counter[str] = Counter()
        self._suspects: set[float] = set()
        self._novel = self._refused = 0
        self.sent = 0
        self.fields: dict[str, None] = {}
        self.rows: AnsweredRows | None = None

    def check(self, source: SampleFile, file: BinaryIO) -> None:
        size = os.fstat(file.fileno()).st_size

        def note(block: Block) -> None:
            self._note_fields(block)
            self._suspects.update(_likely_sentinels(block))
            self._bar.update(self._task, description="Checking", completed=file.tell(), total=size)

        self._bar.reset(self._task, total=source.check(note))
        self._check_options()

    def _note_fields(self, block: Block) -> None:
        self.fields |= dict.fromkeys(block.source)
        self._readings.update(block.names or ())
        self._left_out |= block.left_out

    def _check_options(self) -> None:
        """A misspelt --ignore would otherwise let its column in, unnoticed."""
        others = {
            name.casefold()
            for name in [*self.fields, *self._left_out]
            if name not in self._readings
        }
        for name in filter(None, [*self._options.ignore, self._options.time_field]):
            if self.fields and name.strip().casefold() not in others:
                listed = ", ".join(map(repr, list(self.fields)[:30]))
                raise Invalid(f"There is no column {name!r}.", f"The columns are {listed}.")

    def send_while_reading(self, source: SampleFile) -> None:
        """One request at a time keeps the order; the next block is read meanwhile."""

        def send(block: Block) -> None:
            try:
                self.send(block)
            except ShoalError as error:
                error.row = None if error.row is None else self.sent + error.row
                raise

        with ThreadPoolExecutor(1) as thread:
            sending = thread.submit(lambda: None)
            for block in source.blocks():
                sending.result()
                sending = thread.submit(send, block)
            sending.result()

    def send(self, block: Block) -> None:
        answers = self._client.push(
            self._stream, block, batch_size=min(len(block.values), MAX_ROWS)
        )
        self._note_fields(block)
        self._skipped.update(block.skipped)
        self.sent += len(answers)
        self._novel += sum(answers.novel)
        if self.rows:
            self.rows.write(block, answers)
        self._bar.update(self._task, description=f"Pushed {self.sent:,}", completed=self.sent)

    def warn(self, error: ShoalError) -> None:
        self._refused += 1
        print_error(error, "Skipped")

    def report(self, output: Console) -> None:
        if not self.sent:
            raise Invalid("There are no samples.", "Give at least one row with a reading.")
        seconds = time.monotonic() - self._started
        output.print(
            f"Pushed {self.sent:,} samples to {self._stream} in {seconds:.1f} s; "
            f"{self._novel:,} were novel."
        )
        print_left_out(
            output, {n: why for n, why in self._left_out.items() if n not in self._readings}
        )
        if self._skipped:
            counts = ", ".join(f"{why} ({count:,})" for why, count in self._skipped.items())
            output.print(f"Rows passed over: {counts}")
        for value in sorted(self._suspects):
            output.print(
                f"{value:g} lies far below the other readings, and was taken as one. If it marks "
                f"a gap, push to a new stream with --missing {value:g}."
            )
        with suppress(Forbidden):  # a key may push and not read
            print_clusters(output, self._client.state(self._stream))
        self._check_options()  # a pipe could not be checked ahead
        if self._refused:
            raise Invalid(f"{self._refused:,} lines were skipped, and the others were pushed.")
