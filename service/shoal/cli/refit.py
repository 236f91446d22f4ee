"""`shoal refit`."""

import json
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shoal.cli.common import (
    DEFAULT_URL,
    FromSeq,
    Json,
    Key,
    Last,
    Since,
    Stream,
    ToSeq,
    Until,
    Url,
    connect,
    print_json,
    say,
)
from shoal.cli.refit_report import print_report
from shoal.cli.tables import console
from shoal.errors import Invalid

if TYPE_CHECKING:
    from shoal.client import Client

Options = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="An option of the method, such as eps=0.5."),
]


def refit(
    stream: Stream,
    method: Annotated[str | None, typer.Option(help="Such as auto, ward, em or mst.")] = None,
    k: Annotated[int | None, typer.Option("--k", "-k", help="Chosen if left out.")] = None,
    last: Last = None,
    from_seq: FromSeq = None,
    to_seq: ToSeq = None,
    since: Since = None,
    until: Until = None,
    seed: Annotated[int, typer.Option(help="The same seed gives the same result.")] = 0,
    options: Options = None,
    adopt: Annotated[bool, typer.Option("--adopt", help="Make it the live model.")] = False,
    earlier: Annotated[
        str | None,
        typer.Option("--id", help="Show, adopt or roll back this refit, and start none."),
    ] = None,
    rollback: Annotated[
        bool, typer.Option("--rollback", help="Undo the last adoption, and start none.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the whole result.")] = False,
    url: Url = DEFAULT_URL,
    key: Key = None,
) -> None:
    """Cluster the stored window afresh, and say whether that beats the live model."""
    if rollback and adopt:
        raise Invalid("--rollback undoes the last adoption", "Leave out --adopt.")
    window = {"last": last, "from_seq": from_seq, "to_seq": to_seq, "since": since, "until": until}
    request = {"method": method, "k": k, "seed": seed, "window": window, "adopt": adopt}
    request |= dict(map(_option, options or []))
    with connect(url, key) as client:
        if rollback:
            undone = client.rollback(stream, earlier)
            done = f"Undid refit {undone['refit']}; {undone['replayed']:,} later samples relearned."
            say(json.dumps(undone) if as_json else done)
            return
        if earlier:
            job = _wait(client, stream, earlier)
            job |= client.adopt(stream, earlier) if adopt else {}
        else:
            job = _run(client, stream, request)
    if as_json:
        print_json(job)
    else:
        print_report(stream, job)
    if job["not_adopted"]:
        raise Invalid(job["not_adopted"])


def _option(given: str) -> tuple[str, Any]:
    name, equals, value = given.partition("=")
    if not equals:
        raise Invalid(f"--set {given} has no value", "Write it as NAME=VALUE.")
    with suppress(ValueError):
        value = json.loads(value)
    return name.replace("-", "_"), value


def _run(client: "Client", stream: str, request: Json) -> Json:
    job_id = client.start_refit(stream, **request)["id"]
    try:
        return _wait(client, stream, job_id)
    except KeyboardInterrupt:
        say(f"Refit {job_id} is {client.cancel_refit(stream, job_id)['status']}.", err=True)
        raise


def _wait(client: "Client", stream: str, job_id: str) -> Json:
    from rich.progress import Progress

    errors = console(to_errors=True)
    with Progress(console=errors, transient=True, disable=not errors.is_terminal) as bar:
        task = bar.add_task("queued", total=1)

        def show(job: Json) -> None:
            bar.update(task, description=job["status"], completed=job["progress"])

        return client.wait_for_refit(stream, job_id, on_progress=show)
