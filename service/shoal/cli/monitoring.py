"""`shoal episodes`, `shoal usage`, `shoal baseline` and `shoal alarms`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import typer

from shoal.cli.common import (
    DEFAULT_URL,
    AsJson,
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
from shoal.cli.tables import print_table, regime
from shoal.wording import duration, explanation, figure, moment

Zone = Annotated[str, typer.Option(help="The zone of the times given and shown.")]
Out = Annotated[Path | None, typer.Option(help="Write a .csv or .parquet file instead.")]
MinStay = Annotated[
    str | None, typer.Option(help="Such as 60s. A shorter stay counts for the one around it.")
]

_SHOWN = 100


def episodes(
    stream: Stream,
    since: Since = None,
    until: Until = None,
    last: Last = None,
    min_stay: MinStay = None,
    timezone: Zone = "UTC",
    out: Out = None,
    as_json: AsJson = False,
    url: Url = DEFAULT_URL,
    key: Key = None,
) -> None:
    """List the stays in each regime."""
    zone = _zone(timezone)
    span = _times(since, until, zone)
    glance = not (last or since or until or as_json)
    with connect(url, key) as client:
        if out:
            client.export_episodes(stream, out, min_stay, last=last, **span)
            say(f"Wrote {out}.", err=True)
            return
        found = client.episodes(stream, min_stay, last=_SHOWN if glance else last, **span)

    def row(each: Json) -> Sequence[str]:
        times = moment(each["start"], zone), moment(each["end"], zone)
        samples = each["end_seq"] - each["start_seq"] + 1
        return *times, regime(each), duration(each["seconds"]), f"{samples:,}"

    header = f"start ({zone})", "end", "regime", "lasted", "samples"
    _print(found, as_json, "episodes", header, map(row, found), 3)
    if glance and len(found) == _SHOWN:
        say(f"These are the latest {_SHOWN}; --last, --since or --out gives more.")


def usage(
    stream: Stream,
    every: Annotated[str, typer.Option(help="Such as 15m, 1h, 8h, 1d or 1w.")] = "1d",
    since: Since = None,
    until: Until = None,
    by: Annotated[
        str | None,
        typer.Option(help="label or cluster. By default label, but cluster for files and JSON."),
    ] = None,
    min_stay: MinStay = None,
    timezone: Zone = "UTC",
    out: Out = None,
    as_json: AsJson = False,
    url: Url = DEFAULT_URL,
    key: Key = None,
) -> None:
    """Report each regime's time, starts and totals, by day or another period."""
    zone = _zone(timezone)
    by = by or ("cluster" if out or as_json else "label")
    asked: Any = _times(since, until, zone) | {"by": by, "min_stay": min_stay}
    with connect(url, key) as client:
        if out:
            client.export_usage(stream, out, every, timezone, **asked)
            say(f"Wrote {out}.", err=True)
            return
        report = client.report(stream, every, timezone, **asked)
    totals = list(report["usage"][0]["totals"]) if report["usage"] else []
    header = f"from ({zone})", "regime", "time", "share", "samples", "starts", *totals
    _print(report["usage"], as_json, "samples", header, _usage_rows(report, totals, zone), 2)


def _usage_rows(
    report: Mapping[str, list[Any]], totals: list[str], zone: ZoneInfo
) -> Iterator[Sequence[str]]:
    rows = sorted(report["usage"] + report["silence"], key=lambda row: row["start"])
    for start, found in groupby(rows, lambda row: row["start"]):
        period = list(found)
        whole = sum(row["seconds"] for row in period) or 1
        for row in period:
            time = duration(row["seconds"]), f"{row['seconds'] / whole:.1%}"
            if "samples" in row:
                name = row["label"] if row["cluster"] is None else regime(row)
                starts = "-" if row["starts"] is None else f"{row['starts']:,}"
                counts = [f"{row['samples']:,}", starts]
                counts += [figure(row["totals"][total]) for total in totals]
            else:
                name, counts = "(silence)", [""] * (2 + len(totals))
            yield moment(start, zone)[:16], name, *time, *counts


def baseline(
    stream: Stream,
    set_: Annotated[bool, typer.Option("--set", help="Set it from all stored samples.")] = False,
    since: Since = None,
    until: Until = None,
    from_seq: FromSeq = None,
    to_seq: ToSeq = None,
    last: Last = None,
    delete: Annotated[bool, typer.Option("--delete", help="Stop judging samples.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list its alarms.")] = False,
    sensitivity: Annotated[float | None, typer.Option(help="Try this one in a dry run.")] = None,
    timezone: Zone = "UTC",
    as_json: AsJson = False,
    url: Url = DEFAULT_URL,
    key: Key = None,
) -> None:
    """Show what is normal, or set it from a span of samples. A stream without one gets one."""
    zone = _zone(timezone)
    span = _times(since, until, zone) | {"from_seq": from_seq, "to_seq": to_seq, "last": last}
    set_ = set_ or any(bound is not None for bound in span.values())
    if delete and (set_ or dry_run):
        raise typer.BadParameter("--delete goes with no option that sets a baseline")
    if sensitivity is not None and not dry_run:
        raise typer.BadParameter("--sensitivity goes with --dry-run; PATCH the stream to keep it")
    with connect(url, key) as client:
        if delete:
            client.delete_baseline(stream)
            say("The baseline is deleted.")
            return
        state = client.state(stream)
        set_ = set_ or not (state["baseline"] or state["settings"]["baseline_after"])
        if dry_run:
            found = client.try_baseline(stream, sensitivity, **span)
        else:
            found = client.set_baseline(stream, **span) if set_ else client.baseline(stream)
        if as_json:
            print_json(found)
            return
        judged = set_ and not dry_run and found["to_seq"] + 1 < state["samples_seen"]
        later = client.alarms(stream, from_seq=found["to_seq"] + 1) if judged else []
    say(
        f"The baseline {'would be' if dry_run else 'is now' if set_ else 'is'} "
        f"{found['samples']:,} samples, from {moment(found['start'], zone)} to "
        f"{moment(found['end'], zone)} ({zone}). Regimes: {found['regimes']}. "
        f"A silence alarms after {duration(found['silent_after'])}."
    )
    rows = (
        (
            number,
            regime(normal),
            _reading(each, found["totals"]),
            *map(figure, each["normal"] or (None, None)),
        )
        for number, normal in enumerate(found["by_regime"])
        for each in normal["readings"]
    )
    print_table(("regime", "cluster", "reading", "normal from", "to"), rows, left=[1, 2])
    for warning in found["warnings"]:
        say(warning)
    if dry_run or judged:
        _print_alarms(found.get("alarms", later), False, zone, "alarms in the samples after it")


def _reading(reading: Json, totals: list[str]) -> str:
    return f"{reading['feature']}{', its rise' if reading['feature'] in totals else ''}"


def alarms(
    stream: Stream,
    accept: Annotated[
        int | None, typer.Option(metavar="ID", help="Make this alarm normal from now on.")
    ] = None,
    take_back: Annotated[int | None, typer.Option(metavar="ID", help="Undo --accept.")] = None,
    since: Since = None,
    until: Until = None,
    last: Last = None,
    timezone: Zone = "UTC",
    out: Out = None,
    as_json: AsJson = False,
    url: Url = DEFAULT_URL,
    key: Key = None,
) -> None:
    """List the alarms, with the readings that explain them."""
    zone = _zone(timezone)
    span = _times(since, until, zone)
    with connect(url, key) as client:
        if accept is not None:
            found = [client.accept_alarm(stream, accept)]
        elif take_back is not None:
            found = [client.take_back_alarm(stream, take_back)]
        elif out:
            client.export_alarms(stream, out, last=last, **span)
            say(f"Wrote {out}.", err=True)
            return
        else:
            found = client.alarms(stream, last=last, **span)
        state = client.state(stream)
    for rule in state["idle_rules"]:
        say(f"A rule names {rule['feature']!r}, which is no feature.", err=True)
    if found or as_json or state["baseline"] or state["settings"]["rules"]:
        _print_alarms(found, as_json, zone, "alarms")
    else:
        say("There is no baseline, so nothing is judged. `shoal baseline` sets one.")


def _print_alarms(found: list[Json], as_json: bool, zone: ZoneInfo, what: str) -> None:
    def row(each: Json) -> Sequence[object]:
        kind = f"{each['kind']}, accepted" if each["accepted"] else each["kind"]
        end = "still on" if each["end_seq"] is None else moment(each["end"], zone)
        times = moment(each["start"], zone), end
        return each["id"], kind, *times, figure(each["peak"]), explanation(each)

    header = "id", "kind", f"start ({zone})", "end", "peak", "why"
    _print(found, as_json, what, header, map(row, found), len(header))


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise typer.BadParameter(f"there is no time zone {name!r}; try Europe/Oslo") from None


def _times(since: str | None, until: str | None, zone: ZoneInfo) -> Json:
    def in_zone(text: str | None) -> str | None:
        try:
            given = datetime.fromisoformat(text if text and "-" in text else "")
        except ValueError:  # the server reads epoch seconds, and explains anything else
            return text
        return given.replace(tzinfo=given.tzinfo or zone).isoformat()

    return {"since": in_zone(since), "until": in_zone(until)}


def _print(
    found: list[Json],
    as_json: bool,
    what: str,
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    left_columns: int,
) -> None:
    if as_json:
        print_json(found)
    elif found:
        print_table(header, rows, range(left_columns))
    else:
        say(f"There are no {what}.")
