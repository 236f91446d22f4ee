"""The `shoal` command.

Command files import what is slow to load, such as the client, NumPy and Rich, inside the command,
so that `shoal --help` stays quick.
"""

import sys
from typing import Annotated

import typer

from shoal import __version__
from shoal.cli.backup import backup, restore
from shoal.cli.common import print_error
from shoal.cli.critique import critique
from shoal.cli.export import export, import_
from shoal.cli.keys import keys
from shoal.cli.monitoring import alarms, baseline, episodes, usage
from shoal.cli.mqtt import mqtt
from shoal.cli.push import push
from shoal.cli.refit import refit
from shoal.cli.serve import notify, serve, worker
from shoal.cli.streams import configure, delete, events, show, streams
from shoal.errors import ShoalError
from shoal.launch import collect_seldom

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # Rich would double the time that --help takes
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"shoal {__version__}")
        raise typer.Exit


Version = Annotated[
    bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
]


@app.callback()
def _shoal(version: Version = False) -> None:
    """Streaming online clustering: push samples, get cluster ids that keep their meaning."""


for command in (
    *(serve, worker, push, mqtt, streams, show, configure, episodes, usage, baseline, alarms),
    *(notify, events, critique, refit, export, import_, backup, restore, delete),
):
    app.command(command.__name__.removesuffix("_"))(command)
app.add_typer(keys, name="keys")


def main() -> None:
    collect_seldom()
    try:
        app(prog_name="shoal")
    except (ShoalError, OSError) as error:
        print_error(error)
        sys.exit(1)
