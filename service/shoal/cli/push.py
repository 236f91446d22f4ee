"""`shoal push`: send a file, or whatever arrives on standard input."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from shoal.cli.common import DEFAULT_URL, Key, Stream, Url

Many = list[str] | None
One = str | None


def _option(value: str, help_text: str) -> Any:
    return typer.Option(metavar=value, help=help_text)


def push(
    context: typer.Context,
    stream: Stream,
    file: Annotated[
        str,
        typer.Argument(
            metavar="FILE",
            help="CSV, TSV, JSON, NDJSON, SenML, line protocol (each gzipped or not), Parquet, "
            ".npy or .xlsx. With -, standard input is followed until it ends.",
        ),
    ],
    url: Url = DEFAULT_URL,
    key: Key = None,
    ignore: Annotated[Many, _option("COLUMN", "Leave this column out. May be repeated.")] = None,
    out: Annotated[
        Path | None, _option("FILE", "Write the rows with their clusters: .parquet, CSV, or -.")
    ] = None,
    keep: Annotated[Many, _option("COLUMN", "A reading that looks like a counter or time.")] = None,
    missing: Annotated[Many, _option("VALUE", "It means no reading, as -200 or ERR may.")] = None,
    time_field: Annotated[One, _option("COLUMN", "The time, if it is not found.")] = None,
    timezone: Annotated[One, _option("ZONE", "Of times that state none. UTC if unset.")] = None,
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, typer.Option(help="Settles dates such as 01/02/2024.")
    ] = None,
    decimal: Annotated[
        Literal["point", "comma"] | None, typer.Option(help="Settles numbers such as 1,234.")
    ] = None,
    encoding: Annotated[One, _option("NAME", "If it is not found: cp932, say.")] = None,
    name_field: Annotated[One, _option("COLUMN", "With a row per reading: which it is.")] = None,
    value_field: Annotated[One, _option("COLUMN", "With a row per reading: its value.")] = None,
    tags: Annotated[Many, _option("COLUMN", "Store it with each sample, unclustered.")] = None,
    rates: Annotated[Many, _option("COLUMN", "A running total, whose rate is read.")] = None,
    states: Annotated[Many, _option("COLUMN", "Text whose every value is a state.")] = None,
    split_by: Annotated[Many, _option("COLUMN", "Make a stream for each of its values.")] = None,
    sheet: Annotated[One, _option("NAME", "Of a workbook with several tables.")] = None,
    table: Annotated[int | None, _option("N", "Of a file with several tables, from 1.")] = None,
    start: Annotated[One, _option("TIME", "When a file with no dates began.")] = None,
    every: Annotated[One, _option("STEP", "From one such row to the next, as 15s.")] = None,
    again: Annotated[
        bool, typer.Option("--again", help="Also send the rows that were pushed before.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show each field's role, and send nothing.")
    ] = False,
) -> None:
    """Push samples from a file or standard input, and show the clusters."""
    from shoal.cli.checking import Order
    from shoal.cli.pushing import push_file, read_options, read_timing

    options = read_options(context.params)
    timing = read_timing(start, every, options)
    order = Order(stream, options, split_by or (), sheet, out, again, dry_run, *timing)
    with open(sys.stdin.fileno() if file == "-" else file, "rb") as source:  # noqa: PTH123
        push_file(order, source, url, key)
