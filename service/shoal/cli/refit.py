"""`shoal refit`."""

import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shoal.cli.common import DEFAULT_URL, Key, Stream, Url, connect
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
    last: Annotated[int | None, typer.Option(help="Only this many of the newest samples.")] = None,
    from_seq: Annotated[int | None, typer.Option(help="Only from this sample on.")] = None,
    to_seq: Annotated[int | None, typer.Option(help="Only up to this sample.")] = None,
    since: Annotated[str | None, typer.Option(help="Only from this time on (ISO 8601).")] = None,
    until: Annotated[str | None, typer.Option(help="Only up to this time.")] = None,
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
    from shoal.cli.refit_report import print_report

    if rollback and adopt:
        raise Invalid("--rollback undoes the last adoption", "Leave out --adopt.")
    window = {"last": last, "from_seq": from_seq, "to_seq": to_seq, "since": since, "until": until}
    request = {"method": method, "k": k, "seed": seed, "window": window, "adopt": adopt}
    request |= dict(map(_option, options or []))
    with connect(url, key) as client:
        if rollback:
            undone = client.rollback(stream, earlier)
            done = f"Undid refit {undone['refit']}; {undone['replayed']:,} later samples relearned."
            return typer.echo(json.dumps(undone) if as_json else done)
        if earlier:
            job = _wait(client, stream, earlier)
            job |= client.adopt(stream, earlier) if adopt else {}
        else:
            job = _run(client, stream, request)
    if as_json:
        typer.echo(json.dumps(job))
    else:
        print_report(stream, job)
    if job["not_adopted"]:
        raise Invalid(job["not_adopted"])
    return None


def _option(given: str) -> tuple[str, Any]:
    name, equals, value = given.partition("=")
    if not equals:
        raise Invalid(f"--set {given} has no value", "Write it as NAME=VALUE.")
    return name.replace("-", "_"), _value(value)


def _value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _run(client: "Client", stream: str, request: dict[str, Any]) -> dict[str, Any]:
    job_id = client.start_refit(stream, **request)["id"]
    try:
        return _wait(client, stream, job_id)
    except KeyboardInterrupt:
        typer.echo(f"Refit {job_id} is {client.cancel_refit(stream, job_id)['status']}.", err=True)
        raise


def _wait(client: "Client", stream: str, job_id: str) -> dict[str, Any]:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("queued", total=1)

        def show(job: dict[str, Any]) -> None:
            bar.update(task, description=job["status"], completed=job["progress"])

        return client.wait_for_refit(stream, job_id, on_progress=show)
