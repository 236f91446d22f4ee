"""`shoal streams`, `show`, `events`, `configure` and `delete`: streams as wholes."""

import json
import sys
import time
from datetime import UTC
from typing import Annotated, Literal

import typer

from shoal.cli.common import (
    DEFAULT_URL,
    AsJson,
    Json,
    Key,
    Stream,
    Url,
    connect,
    print_json,
    printable,
    say,
)
from shoal.cli.tables import print_clusters, print_left_out, print_table, regime
from shoal.errors import NotFound
from shoal.wording import explanation, moment

Fields = list[str] | None

_COLUMNS = "stream,algorithm,samples,clusters,novel,per second,last sample,regime,score,alarm"
_UNSHOWN = "id", "time", "seq", "kind", "start", "recorded_at"


def streams(
    prefix: Annotated[str, typer.Option(help="Only names that start with this.")] = "",
    search: Annotated[str, typer.Option("--search", "-q", help="Only names that hold this.")] = "",
    order: Annotated[
        Literal["name", "score", "last_arrival"],
        typer.Option(help="`score` is most abnormal first."),
    ] = "name",
    status: Annotated[
        Literal["alarm", "quiet"] | None, typer.Option(help="Only streams in this state.")
    ] = None,
    as_json: AsJson = False,
    url: Url = DEFAULT_URL,
    key: Key = None,
) -> None:
    """List the streams, each with its present regime and alarm."""
    with connect(url, key) as client:
        found = client.streams(prefix, q=search, order=order, status=status)
    if as_json:
        print_json(found)
    elif not found and (prefix or search or status):
        say("No stream matches.")
    elif not found:
        say("There are no streams. `shoal push STREAM FILE` makes one.")
    else:
        print_table(_COLUMNS.split(","), map(_summary, found), left=[0, 1])


def _summary(each: Json) -> list[object]:
    counts = each["name"], each["algorithm"], f"{each['samples_seen']:,}", each["clusters"]
    lately = f"{each['novel_rate']:.1%}", f"{each['rate']:,.1f}", _ago(each["last_arrival"])
    score = "-" if each["score"] is None else f"{each['score']:.2f}"
    alarm = each["alarm_kind"] or ("quiet" if each["quiet"] else "")
    return [*counts, *lately, regime(each), score, alarm]


def _ago(moment: float | None) -> str:
    if moment is None:
        return "never"
    seconds = max(0.0, time.time() - moment)
    units = (("d", 86_400), ("h", 3600), ("min", 60))
    unit, size = next((each for each in units if seconds >= 2 * each[1]), ("s", 1))
    return f"{seconds / size:.0f} {unit} ago"


def show(
    stream: Stream,
    every: Annotated[bool, typer.Option("--all", help="Every cluster, however many.")] = False,
    as_json: AsJson = False,
    url: Url = DEFAULT_URL,
    key: Key = None,
) -> None:
    """Show a stream and its clusters."""
    with connect(url, key) as client:
        state = client.state(stream)
    if as_json:
        print_json(state)
        return
    say(
        f"{stream}: {state['samples_seen']:,} samples of {len(state['features'])} features, "
        f"learned by {state['settings']['algorithm']}; lately {state['novel_rate']:.1%} novel, "
        f"drift {state['drift']:.2f}"
    )
    if state["cluster"] is not None:
        say(f"Regime: {regime(state)}, since {moment(state['since'], UTC)} UTC")
    for alarm in state["alarms"]:
        say(f"Alarm {alarm['id']}, {alarm['kind']}: {explanation(alarm)}")
    print_left_out(state["left_out"])
    print_clusters(state, every)


def events(
    stream: Stream,
    after: Annotated[int, typer.Option(min=0, help="Only those with a higher id.")] = 0,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Wait for new ones.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON; lines with -f.")] = False,
    url: Url = DEFAULT_URL,
    key: Key = None,
) -> None:
    """List what has happened: changes of regime, alarms, births and merges."""
    with connect(url, key) as client:
        found = client.follow(stream, after) if follow else client.events(stream, after)
        if as_json and not follow:
            print_json(found)
            return
        for event in found:
            say(json.dumps(event) if as_json else _line(event))


def _line(event: Json) -> str:
    if alarm := event.get("alarm"):
        details = f"alarm {alarm['id']}, {alarm['kind']}: {explanation(alarm)}"
    else:
        rest = (pair for pair in event.items() if pair[0] not in _UNSHOWN)
        details = ", ".join(f"{name} {value}" for name, value in rest if value or value == 0)
    when = moment(event["time"], UTC)
    return f"{event['id']:>5}  {when} UTC  seq {event['seq']:<8} {event['kind']:<10} {details}"


def configure(
    stream: Stream,
    totals: Annotated[
        Fields, typer.Option(metavar="FEATURE", help="Add it up in usage: kW gives kWh.")
    ] = None,
    angles: Annotated[Fields, typer.Option(metavar="FIELD", help="It is in degrees.")] = None,
    hold: Annotated[
        str | None, typer.Option(metavar="TIME", help="How long a reading stands, such as 24h.")
    ] = None,
    url: Url = DEFAULT_URL,
    key: Key = None,
) -> None:
    """Set a stream's totals, angles or hold, and make it if it is new. An empty value unsets."""
    lists = {"totals": totals, "angles": angles}
    changes: dict[str, object] = {
        name: list(filter(None, given)) for name, given in lists.items() if given
    }
    if hold is not None:
        changes["hold"] = hold or None
    with connect(url, key) as client:
        try:
            state = client.change(stream, **changes) if changes else client.state(stream)
        except NotFound:
            if not changes:
                raise
            state = client.create(stream, **changes)
    for name in *lists, "hold":
        value = state["settings"][name] or "-"
        say(f"{name}: {', '.join(value) if isinstance(value, list) else value}")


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
    say(f"Deleted {stream}.")
