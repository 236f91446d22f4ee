"""`shoal export` and `shoal import`."""

from pathlib import Path
from typing import Annotated

import typer

from shoal.cli.common import DEFAULT_URL, Key, Last, Since, Stream, Until, Url, connect, say


def export(
    stream: Stream,
    file: Annotated[
        Path | None,
        typer.Argument(
            metavar="[FILE]",
            help="A .csv or .parquet file gets the stored samples with their answers. Any other "
            "gets the whole stream; the default is STREAM.shoal.",
        ),
    ] = None,
    critiques: Annotated[
        bool, typer.Option("--critiques", help="A table of the critiques, not of the samples.")
    ] = False,
    last: Last = None,
    since: Since = None,
    until: Until = None,
    url: Url = DEFAULT_URL,
    key: Key = None,
) -> None:
    """Save a whole stream, or its samples or critiques as a table."""
    file = file or Path(f"{stream}-critiques.csv" if critiques else f"{stream}.shoal")
    if critiques and (last or since or until):
        raise typer.BadParameter("--last, --since and --until choose samples, not critiques")
    with connect(url, key) as client:
        if critiques:
            client.export_critiques(stream, file)
        elif file.suffix.lower() in (".csv", ".parquet"):
            client.export_samples(stream, file, last=last, since=since, until=until)
        else:
            client.export_stream(stream, file, last=last, since=since, until=until)
    say(f"Wrote {file}.", err=True)


def import_(
    stream: Stream,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="What `shoal export` wrote.")],
    url: Url = DEFAULT_URL,
    key: Key = None,
) -> None:
    """Make a stream from an exported one. It then answers as the original does."""
    with connect(url, key, timeout=3600) as client:  # a large file takes a while
        state = client.import_stream(stream, file)
    say(
        f"Imported {stream}: {state['samples_seen']:,} samples seen, "
        f"{len(state['clusters']):,} clusters."
    )
