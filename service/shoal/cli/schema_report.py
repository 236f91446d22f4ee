"""`shoal push --dry-run`: what each field would be, and what was read in it."""

from datetime import UTC, datetime, timedelta

from rich.console import Console

from shoal.cli.checking import Target
from shoal.cli.common import printable

_SHOWN_FIELDS = 100
_EPOCH = datetime.fromtimestamp(0, UTC)


def print_schema(output: Console, target: Target) -> None:
    schema = target.feed.schema
    heading = f"{target.name}: {target.samples:,} samples of {len(schema.features):,} features"
    if target.span[0] == target.span[0]:
        heading += ", from {} to {}".format(
            *((_EPOCH + timedelta(seconds=t)).isoformat() for t in target.span)
        )
    output.print(heading, soft_wrap=True)
    rows = []
    for name, field in (schema.positions | schema.fields).items():
        low, high = target.ranges.get(name, (None, None))
        read = "" if low is None or low != low else f"{low:.10g} to {high:.10g} {field.unit}"
        if not (name in schema.positions and field.role == "reading"):
            rows.append(
                (
                    printable(name),
                    field.role,
                    field.reason or field.form or ", ".join(field.values) or read,
                )
            )
    width = min(max(len(name) for name, _, _ in rows), 50)
    for name, role, about in rows[:_SHOWN_FIELDS]:
        output.print(f"  {name:{width}}  {role:8}  {printable(about)}".rstrip(), soft_wrap=True)
    if len(rows) > _SHOWN_FIELDS:
        output.print(f"  and {len(rows) - _SHOWN_FIELDS:,} more")
    for option in "name_field", "value_field", "date_order", "timezone":
        if value := getattr(schema, option):
            output.print(printable(f"  --{option.replace('_', '-')} {value}"))
