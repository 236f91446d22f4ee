"""Creating a stream and changing its settings."""

from typing import Any

from msgspec.structs import replace

from shoal.engine.state.stream import Stream, Transaction
from shoal.engine.state.stream_settings import LIVE_SETTINGS, READING_SETTINGS, StreamSettings
from shoal.engine.writing import totals
from shoal.engine.writing.attempt import Describe, Operation
from shoal.engine.writing.features import set_schema
from shoal.engine.writing.options import STORED_OPTIONS, changes_between, patched
from shoal.engine.writing.streams import Streams
from shoal.errors import Conflict
from shoal.formats.schema.fields import DECLARED_BY, declared_in
from shoal.store import window
from shoal.store.keys import Part, Write
from shoal_algorithms.settings import LIVE_SETTINGS as LIVE_LEARNER_SETTINGS


async def create(
    streams: Streams,
    name: str,
    settings: StreamSettings,
    describe: Describe,
    then: Operation | None = None,
) -> bytes:
    """A stream that exists must have these same settings. `then` runs in the same commit."""

    async def compare(transaction: Transaction) -> None:
        differing = transaction.stream.settings.differences(settings)
        if settings.copy_of and transaction.stream.token:  # what is not given came with the copy
            differing = [each for each in differing if each in settings.model_fields_set]
        elif settings.copy_of:
            _copy(await streams.read(settings.copy_of), transaction.stream)
        if differing:
            raise Conflict(
                f"stream {name!r} exists with other settings: {', '.join(differing)}",
                "Change it with PATCH, delete it first, or choose another name.",
                field=differing[0],
            )
        if then:
            await then(transaction)

    return await streams.configure(name, compare, describe, settings)


def _copy(source: Stream, new: Stream) -> None:
    given = new.settings.model_dump(include=new.settings.model_fields_set - {"copy_of"})
    own_normal = given.pop("baseline_after", None)
    for name, value in given.items():
        if name not in LIVE_SETTINGS and value != getattr(source.settings, name):
            raise Conflict(
                f"{name} is not that of {source.name!r}, and a copy cannot have its own",
                f"Leave it out. These can differ: {', '.join(sorted(LIVE_SETTINGS))}.",
                field=name,
            )
    settings = source.settings.model_copy(update={"copy_of": source.name})
    if own_normal:
        settings = settings.model_copy(update={"baseline_after": own_normal})
    new.definition = source.definition.replace(
        uid=new.definition.uid, settings=settings, layouts=()
    )
    new.model = source.model.fresh_copy(own_normal) if source.model else None
    new.stats.clusters = source.stats.clusters
    _change(new, given)


async def change_settings(
    streams: Streams, name: str, changes: dict[str, Any], describe: Describe, then: Operation
) -> bytes:
    async def apply(transaction: Transaction) -> None:
        stream, before = transaction.stream, transaction.stream.schema
        if _change(stream, changes):
            transaction.writes += window.trim(stream.window_start), Write("PERSIST", Part.WINDOW)
        if read_otherwise := changes_between(before, stream.schema):
            transaction.record("schema", changes=read_otherwise)
        await then(transaction)

    return await streams.configure(name, apply, describe, None)


def _change(stream: Stream, changes: dict[str, Any]) -> bool:
    """Whether any setting differs afterwards."""
    before = stream.settings
    settings = before.changed({n: v for n, v in changes.items() if n not in STORED_OPTIONS})
    differing = before.differences(settings)
    if stream.model and (learner_settings := LIVE_LEARNER_SETTINGS.intersection(differing)):
        stream.model.feature_names = stream.features  # by which it checks new rules
        stream.model.change(**{name: getattr(settings, name) for name in learner_settings})
    stream.definition = stream.definition.replace(settings=settings)
    schema = patched(stream.schema, changes)
    if READING_SETTINGS.intersection(changes):
        # A list that is given replaces the roles that pushes declared, too.
        replaced = {role for name, role in DECLARED_BY.items() if name in changes}
        kept = {name: role for name, role in schema.declared.items() if role not in replaced}
        schema = replace(schema, angles=settings.angles)
        schema = schema.configured(settings.features, kept | declared_in(settings))
    if schema != stream.schema:
        set_schema(stream, schema)
    if "totals" in differing:
        totals.check_names(stream)
    if stream.model:
        totals.follow_settings(stream)
    return bool(differing)
