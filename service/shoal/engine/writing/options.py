"""Changing how a stream is read, by a push's options or by PATCH, and telling what changed."""

from typing import Any

from msgspec.structs import replace
from pydantic import ValidationError

from shoal.engine.state.stream import Stream
from shoal.errors import Forbidden, Invalid, first_fault
from shoal.formats import ReadOptions
from shoal.formats.schema.fields import DECLARED_BY, EARLY_SAMPLES, Schema

Changes = dict[str, dict[str, Any]]
"""For each name that PATCH takes, its value `before` and `after`."""

STORED_OPTIONS = sorted(ReadOptions.model_fields.keys() & set(Schema.__struct_fields__))


def changes_between(old: Schema, new: Schema) -> Changes:
    before, after = _as_patch(old), _as_patch(new)
    return {
        name: {"before": before[name], "after": after[name]}
        for name in before
        if before[name] != after[name]
    }


def _as_patch(schema: Schema) -> dict[str, Any]:
    roles = {
        setting: sorted(name for name, declared in schema.declared.items() if declared == role)
        for setting, role in DECLARED_BY.items()
    }
    stored = {name: getattr(schema, name) for name in STORED_OPTIONS}
    return stored | roles | {"missing": sorted(schema.missing), "features": list(schema.features)}


def authorised_changes(
    stream: Stream, new: Schema, options: ReadOptions, seen: int, by_admin: bool
) -> Changes:
    """What a push's options change. A first push may say how it is read, where nobody has yet."""
    changes = _changed_by_options(stream.schema, new, options, seen)
    if not (seen or stream.settings.copy_of):
        changes = {name: change for name, change in changes.items() if change["before"]}
    if changes and not by_admin:
        raise Forbidden(
            f"these options would change how the stream is read ({', '.join(changes)}), "
            "which needs a key with the admin role",
            "Leave them out, or have them set once with PATCH.",
            field=next(iter(changes)),
        )
    return changes


def _changed_by_options(old: Schema, new: Schema, options: ReadOptions, seen: int) -> Changes:
    """Apart from what any sample may change: an early field, or a date's order."""
    given = {name for name, value in options if value}
    kept_late = options.keep and seen >= EARLY_SAMPLES
    if kept_late or (options.ignore and not new.column_of.keys() >= set(old.features)):
        given.add("features")
    return {name: change for name, change in changes_between(old, new).items() if name in given}


def patched(schema: Schema, changes: dict[str, Any]) -> Schema:
    """With the stored options among `changes`. Null takes one back."""
    names = [name for name in STORED_OPTIONS if name in changes]
    try:
        options = ReadOptions(**{n: changes[n] for n in names if changes[n] is not None})
    except ValidationError as error:
        field, message = first_fault(error)
        raise Invalid(message, field=field) from None
    return replace(schema, **{name: getattr(options, name) for name in names})
