"""`shoal delete`."""

import sys
from typing import Annotated

import typer

from shoal.cli.common import DEFAULT_URL, Key, Stream, Url, connect, printable


def delete(
    stream: Stream,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask at a terminal.")] = False,
    url: Url = DEFAULT_URL,
    key: Key = None,
) -> None:
    """Remove a stream and all that is stored for it."""
    with connect(url, key) as client:
        if sys.stdin.isatty() and not yes:
            samples = client.state(stream)["samples_seen"]
            typer.confirm(printable(f"Delete {stream} and its {samples:,} samples?"), abort=True)
        client.delete(stream)
    typer.echo(printable(f"Deleted {stream}."))
