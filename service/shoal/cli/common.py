"""What the commands share. To fail, a command raises a `ShoalError`, which `main` prints."""

import json
import re
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shoal.errors import ShoalError

if TYPE_CHECKING:
    from shoal.client import Client

Json = dict[str, Any]

DEFAULT_URL = "http://127.0.0.1:8000"

Stream = Annotated[str, typer.Argument(metavar="STREAM", help="The stream's name.")]
Url = Annotated[str, typer.Option("--url", envvar="SHOAL_URL", help="Where Shoal is served.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for other programs.")]
Key = Annotated[
    str | None, typer.Option("--key", envvar="SHOAL_KEY", help="An API key, if it needs one.")
]
AdminKey = Annotated[
    str | None,
    typer.Option("--key", envvar=["SHOAL_ADMIN_KEY", "SHOAL_KEY"], help="An admin key."),
]
Since = Annotated[str | None, typer.Option(help="Only from this time on (ISO 8601).")]
Until = Annotated[str | None, typer.Option(help="Only up to this time.")]
FromSeq = Annotated[int | None, typer.Option(min=0, help="Only from this sample on.")]
ToSeq = Annotated[int | None, typer.Option(min=0, help="Only up to this sample.")]
Last = Annotated[int | None, typer.Option(min=1, help="Only this many of the newest.")]


def connect(url: str, key: str | None, timeout: float = 30, retries: int = 2) -> "Client":
    """A client that soon gives up, as somebody is waiting at the terminal."""
    from shoal.client import Client

    return Client(url, key, timeout=timeout, retries=retries)


def say(line: object = "", *, err: bool = False) -> None:
    typer.echo(printable(line), err=err)


def print_json(document: object) -> None:
    typer.echo(json.dumps(document))


def printable(text: object) -> str:
    """Users' text with no control characters, which a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", "\ufffd", str(text))


def print_error(error: ShoalError | OSError, heading: str = "Error") -> None:
    if isinstance(error, OSError):
        lines = [f"{error.filename}: {error.strerror}" if error.filename else str(error)]
    else:
        lines = [error.placed_detail]
        # Remedies are worded for HTTP and the command line alike.
        lines += [re.sub(r"option `(\w+)`", _as_flag, error.remedy)] if error.remedy else []
    typer.echo(f"{heading}: " + "\n".join(map(printable, lines)), err=True)


def _as_flag(option: re.Match[str]) -> str:
    return "option --" + option[1].replace("_", "-")
