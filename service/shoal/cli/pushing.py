"""The work of `shoal push`: check, send, write the rows out, and report."""

import io
import os
import pickle
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, redirect_stdout, suppress
from datetime import UTC
from functools import cache
from typing import IO, Any
from urllib.parse import quote
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
import typer
from msgspec.structs import replace
from pydantic import ValidationError
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from shoal.cli.answered_rows import AnsweredRows
from shoal.cli.checking import Known, Order, Take, Target, Targets, check_file
from shoal.cli.common import connect, print_error, say
from shoal.cli.push_report import Tally, print_advice, print_schema, print_tally
from shoal.cli.tables import console, print_clusters
from shoal.client import Client
from shoal.client.feed import Part
from shoal.errors import (
    Forbidden,
    Invalid,
    NotFound,
    ShoalError,
    Unauthenticated,
    Unavailable,
    first_fault,
)
from shoal.formats.files.source import Source
from shoal.formats.options import ReadOptions
from shoal.formats.schema.reading import placed
from shoal.formats.schema.times import TimeReader
from shoal.formats.table import Ambiguous, Table
from shoal_algorithms.errors import Refused
from shoal_algorithms.settings import stay_seconds

_FILE_RETRIES = 12  # most of a minute, which outlasts a restart
_BRIDGE_RETRIES = sys.maxsize
_SHOWN_STREAMS = 5


def read_options(given: dict[str, Any]) -> ReadOptions:
    """Those of the command's parameters that say how to read."""
    try:
        return ReadOptions(**{name: value for name, value in given.items() if value})
    except ValidationError as error:
        field, message = first_fault(error)
        raise typer.BadParameter(message, param_hint=f"--{field}") from None


def read_timing(start: str | None, every: str | None, options: ReadOptions) -> tuple[Any, float]:
    """--start and --every, in seconds."""
    if start is None:
        if every:
            raise typer.BadParameter("it needs --start too", param_hint="--every")
        return None, 0.0
    try:
        step = stay_seconds(every, "it")
    except Refused as error:
        raise typer.BadParameter(str(error), param_hint="--every") from None
    if every and not step:
        raise typer.BadParameter("it must be over 0", param_hint="--every")
    zone = ZoneInfo(options.timezone) if options.timezone else UTC
    first = TimeReader("--start", options.date_order, zone).read([start])[0]
    return float(first), step


def push_file(order: Order, file: io.BufferedReader, url: str, key: str | None) -> None:
    if not order.dry_run:
        with connect(url, key) as quick:
            quick.request("GET", "/healthz")  # a wrong address is told at once, not after retries
    retries = 0 if order.dry_run else _FILE_RETRIES if file.seekable() else _BRIDGE_RETRIES
    with Client(url, key, retries=retries) as client, ExitStack() as stack:
        pusher = Pusher(client, order, file, stack)
        try:
            targets = pusher.push_file() if file.seekable() else pusher.follow()
        except (ShoalError, KeyboardInterrupt):
            if sent := pusher.tally.sent:
                say(f"Stopped after {sent:,} samples.", err=True)
            raise
        stack.close()
        with redirect_stdout(sys.stderr if str(order.out) == "-" else sys.stdout):
            pusher.report(targets)


def _progress() -> Progress:
    columns = TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn()
    errors = console(to_errors=True)
    hidden = not errors.is_terminal
    return Progress(*columns, console=errors, transient=True, disable=hidden, redirect_stdout=False)


class Pusher:
    def __init__(
        self, client: Client, order: Order, file: io.BufferedReader, stack: ExitStack
    ) -> None:
        self._client, self._order, self._file, self._stack = client, order, file, stack
        self._options, self._bar = order.options, stack.enter_context(_progress())
        self._task = self._bar.add_task("Waiting for samples", total=None)
        self._look_up = cache(self._ask)
        self._rows: AnsweredRows | None = None
        self.tally = Tally()

    def _ask(self, stream: str) -> Known:
        try:
            found = self._client.request("GET", f"/v1/streams/{quote(stream, safe='')}/schema")
        except (NotFound, Unavailable, Forbidden, Unauthenticated) as error:
            if isinstance(error, NotFound) or self._order.dry_run:  # which needs no server
                return Known()
            raise
        files = [] if self._order.again else found["files"]
        return msgspec.convert([found["schema"], found["samples_seen"], files], Known)

    def push_file(self) -> Targets:
        """The file is parsed once. Its samples wait on disk until all of it has proved sound."""
        spool = self._stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        size = os.fstat(self._file.fileno()).st_size

        def keep(target: Target, part: Part) -> None:
            if part.reduced and not self._order.out:
                part = part._replace(table=part.reduced)
            if not self._order.dry_run:
                pickle.dump((target.name, target.samples, part), spool, 5)
            self._bar.update(
                self._task, description="Checking", completed=self._file.tell(), total=size
            )

        def start_over() -> Take:
            spool.truncate(spool.seek(0))
            return keep

        targets = check_file(self._order, self._file, self._look_up, start_over)
        self._options = targets.options
        targets.check_options()
        if self._order.dry_run:
            return targets
        self._open_out(targets)
        self._bar.reset(self._task, total=sum(each.samples for each in targets.by_name.values()))
        for name, start, part in _spooled(spool):
            target = targets.by_name[name]
            known, overlapping = target.pushed_before(part.block, start)
            self.tally.repeated += int(known.sum())
            self.tally.overlapping += overlapping
            mark = target.mark_after(part.block)
            if not known.all():
                part = _rows_of(part, np.flatnonzero(~known)) if known.any() else part
                table = replace(part.reduced or part.table, mark=mark)
                self._send(target, part, table, start)
        return targets

    def follow(self) -> Targets:
        """Send samples as they arrive. A line that is refused stops none of the others."""

        def send(target: Target, part: Part) -> None:
            if not self._order.dry_run:
                self._open_out(targets)
                self._send(target, part, part.table, 0)

        def add(table: Table) -> None:
            for name, part in targets.split(table):
                feed(name, part)

        def feed(name: str, table: Table) -> None:
            try:
                targets.feed(name).add(table)
                targets.feed(name).flush()
            except Invalid as error:
                if not self._order.split_by or isinstance(error, Ambiguous):
                    raise
                # The other streams have their rows already, so the lines cannot be read again.
                if len(table) <= 1:
                    warn(error)
                    return
                for rows in np.array_split(np.arange(len(table)), 2):
                    feed(name, table.take(rows))

        def warn(error: ShoalError) -> None:
            self.tally.refused += 1
            print_error(error, "Skipped")

        targets = Targets(self._order, self._look_up, send)
        with suppress(KeyboardInterrupt):
            Source(self._file, self._options, add, warn).read()
        return targets

    def _open_out(self, targets: Targets) -> None:
        if self._order.out and not self._rows:
            features = {n for each in targets.by_name.values() for n in each.feed.schema.features}
            rows = AnsweredRows(self._order.out, self._file, features, bool(self._order.split_by))
            self._rows = self._stack.enter_context(rows)
            self._rows.fields = targets.fields

    def _send(self, target: Target, part: Part, table: Table, start: int) -> None:
        is_raw = part.reduced is None or not self._file.seekable()
        options = self._options.model_dump(exclude_defaults=True, exclude={"encoding", "table"})
        try:
            answers = self._client.push(target.name, table, **(options if is_raw else {}))
        except ShoalError as error:
            if placed(error, table).row is not None:
                error.row = start + (error.row or 0)
            raise
        self.tally.sent += len(answers)
        self.tally.novel += sum(answers.novel)
        self.tally.in_alarm += sum(answers.alarm)
        if self._rows:
            self._rows.write(target.name, part, answers)
        sent = self.tally.sent
        self._bar.update(self._task, description=f"Pushed {sent:,}", completed=sent)

    def report(self, targets: Targets) -> None:
        streams = [each for each in targets.by_name.values() if each.samples]
        if not streams:
            targets.check_options()
            raise Invalid("There are no samples.", "Give at least one row with a reading.")
        if self._order.dry_run:
            for target in streams:
                print_schema(target)
            say("Nothing was sent.")
        else:
            print_tally(self.tally, streams)
        if targets.skipped:
            counts = ", ".join(f"{why} ({count:,})" for why, count in targets.skipped.items())
            say(f"Rows passed over: {counts}")
        print_advice(streams, self._file.seekable(), bool(self._order.split_by))
        with suppress(Forbidden):  # a key may push and not read
            for target in [] if self._order.dry_run else streams[:_SHOWN_STREAMS]:
                if len(streams) > 1:
                    say()
                    say(target.name)
                print_clusters(self._client.state(target.name))
        targets.check_options()  # a pipe could not be checked ahead
        if refused := self.tally.refused:
            raise Invalid(f"{refused:,} lines were skipped, and the others were pushed.")


def _spooled(spool: IO[bytes]) -> Iterator[tuple[str, int, Part]]:
    end = spool.tell()
    spool.seek(0)
    while spool.tell() < end:
        yield pickle.load(spool)


def _rows_of(part: Part, rows: Any) -> Part:
    block = part.block.rows(rows)
    table = part.table.take(rows if part.table is part.reduced else block.kept)  # type: ignore[arg-type]
    table.starts_file = False
    return Part(table, replace(block, kept=None), part.reduced and part.reduced.take(rows))
