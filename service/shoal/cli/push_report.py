"""What `shoal push` says once it is done, or what it would have done under --dry-run."""

import time
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import numpy as np

from shoal.cli.checking import Target
from shoal.cli.common import say
from shoal.cli.tables import print_left_out
from shoal.formats.schema.fields import DEVICES
from shoal.formats.schema.reading import ELAPSED_BELOW

_SHOWN_FIELDS = 100
_EPOCH = datetime.fromtimestamp(0, UTC)


@dataclass
class Tally:
    """Of samples, but for the lines that are `refused`."""

    started: float = field(default_factory=time.monotonic)
    sent: int = 0
    novel: int = 0
    in_alarm: int = 0
    repeated: int = 0
    overlapping: int = 0
    refused: int = 0


def print_tally(tally: Tally, streams: list[Target]) -> None:
    where = streams[0].name if len(streams) == 1 else f"{len(streams):,} streams"
    say(
        f"Pushed {tally.sent:,} samples to {where} in {time.monotonic() - tally.started:.1f} s; "
        f"{tally.novel:,} {'was' if tally.novel == 1 else 'were'} novel."
    )
    for count, what in (
        (tally.repeated, "were already pushed, and were skipped. --again sends them once more"),
        (tally.overlapping, "overlap a file that was already pushed, and may now count twice"),
        (tally.in_alarm, "came during an alarm. `shoal alarms` lists them"),
    ):
        if count:
            say(f"{count:,} samples {what}.")
    features = {name for target in streams for name in target.feed.schema.features}
    print_left_out({n: why for t in streams for n, why in t.left_out.items() if n not in features})


def print_schema(target: Target) -> None:
    """What each field would be, and what was read in it."""
    schema = target.feed.schema
    heading = f"{target.name}: {target.samples:,} samples of {len(schema.features):,} features"
    if not np.isnan(target.span[0]):
        first, last = ((_EPOCH + timedelta(seconds=t)).isoformat() for t in target.span)
        heading += f", from {first} to {last}"
    say(heading)
    numbered = {name: each for name, each in schema.positions.items() if each.role != "reading"}
    fields = list((numbered | schema.fields).items())
    width = min(max(len(name) for name, _ in fields), 50)
    for name, each in fields[:_SHOWN_FIELDS]:
        low, high = target.ranges.get(name, (np.nan, np.nan))
        read = "" if np.isnan(low) else f"{low:.10g} to {high:.10g} {each.unit}"
        about = each.reason or each.form or ", ".join(each.values) or read
        say(f"  {name:{width}}  {each.role:8}  {about}".rstrip())
    if len(fields) > _SHOWN_FIELDS:
        say(f"  and {len(fields) - _SHOWN_FIELDS:,} more")
    for option in "name_field", "value_field", "date_order", "timezone":
        if value := getattr(schema, option):
            say(f"  --{option.replace('_', '-')} {value}")


def print_advice(streams: list[Target], is_file: bool, is_split: bool) -> None:
    """The options that the samples seem to call for."""
    latest = np.fmax.reduce([target.span[1] for target in streams])
    if is_file and np.isnan(latest):
        say(
            "No times were found, so the samples have that of their arrival. Name a column "
            "with --time-field, or add a start and a step: --start '2025-06-14 09:00' --every 15s."
        )
    elif is_file and latest < ELAPSED_BELOW:
        say("The times count from 0, with no date. --start says when that was.")
    devices = (name for t in streams for name, why in t.left_out.items() if why == DEVICES)
    for name in () if is_split else dict.fromkeys(devices):
        say(f"{name} {DEVICES}: --split-by {name} gives each its own stream.")
    for value in sorted({value for target in streams for value in target.sentinels}):
        say(
            f"{value:g} lies far below the other readings, but was kept as it is. If it marks "
            f"a gap, push to a new stream with --missing {value:g}."
        )
