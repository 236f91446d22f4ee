"""From a table to a stream's features, and changing those features on a running stream."""

from typing import NamedTuple

import msgspec
import numpy as np
import orjson

from shoal.block import Block, FileMark, Tags
from shoal.engine.state.stream import Stream
from shoal.errors import Conflict, Invalid
from shoal.formats import DEFAULT_OPTIONS, ReadOptions
from shoal.formats.schema.fields import EARLY_SAMPLES, Schema
from shoal.formats.schema.reading import placed, read_samples
from shoal.formats.table import Table
from shoal.limits import MAX_FEATURE_CHANGES
from shoal.store import window
from shoal_algorithms.arrays import Floats
from shoal_algorithms.errors import BadSample, Refused
from shoal_algorithms.model import Model

_KEPT_MARKS = 256


class Admitted(NamedTuple):
    """Samples that the stream can take. Nothing has changed yet."""

    block: Block
    schema: Schema
    model: Model
    """The stream's own or, if the features differ, an empty one that has them."""


def read_for(stream: Stream, table: Table, options: ReadOptions, seen: int) -> Admitted:
    block, schema = read_samples(table, stream.schema, options, seen)
    if stream.model and schema.features == stream.features:
        return Admitted(block, schema, stream.model)
    try:
        return Admitted(block, schema, Model(stream.settings, n_features=len(schema.features)))
    except Refused:
        if stream.model is None or seen >= EARLY_SAMPLES:
            raise
        # Its settings have no room for a further feature, which must not cost the sample.
        return read_for(stream, table, options, EARLY_SAMPLES)


def check(model: Model, block: Block, table: Table) -> None:
    try:
        model.check(block.values)
    except BadSample as error:
        field = None if error.column is None else block.names[error.column]
        raise placed(Invalid(error.reason, row=error.row, field=field), table) from None


def block_for(stream: Stream, table: Table, options: ReadOptions = DEFAULT_OPTIONS) -> Block:
    """Samples that are not learned from, in the stream's features as they are."""
    block, schema = read_samples(table, stream.schema, options, EARLY_SAMPLES)
    if schema.rates:
        to_rates(block, schema, stream.extras.get("totals"))
    if stream.model:
        if block.names != stream.features:
            columns = [schema.column_of.get(name, -1) for name in stream.features]
            block.values, block.names = window.selected(block.values, columns), stream.features
        check(stream.model, block, table)
    return block


def to_rates(block: Block, schema: Schema, totals: bytes | None) -> bytes:
    """Replaces running totals by their rise in a second, or in a sample that has no time.

    A total that has fallen was reset at an unknown moment, so that one rate is missing.
    Returns each field's last total and time, which the next call needs.
    """
    decode = msgspec.msgpack.Decoder(dict[str, tuple[float, float]]).decode
    last = decode(totals) if totals else {}
    times = np.full(len(block.values), np.nan) if block.times is None else block.times
    block.values = block.values.copy()
    for name in schema.rates:
        column: Floats = block.values[:, schema.column_of[name]]
        if len(rows := np.flatnonzero(~np.isnan(column))):
            total, time = last.get(name, (np.nan, np.nan))
            last[name] = float(column[rows[-1]]), float(times[rows[-1]])
            rises, spans = np.diff(column[rows], prepend=total), np.diff(times[rows], prepend=time)
            spans[np.isnan(times[rows])] = 1
            # Time runs backwards in a file that has its newest row first.
            known = (rises * spans >= 0) & (np.abs(spans) > 1e-9) & (np.abs(rises) < 1e21)
            column[rows] = np.divide(rises, spans, out=np.full(len(rows), np.nan), where=known)
    return msgspec.msgpack.encode({name: last[name] for name in schema.rates if name in last})


def set_schema(stream: Stream, schema: Schema) -> None:
    """Where the features change, clusters keep their ids and names, and no row is rewritten."""
    old, model, layouts = stream.schema, stream.model, stream.definition.layouts
    anew = set(old.rates).symmetric_difference(schema.rates)  # a total is not its rate
    columns = [-1 if name in anew else old.column_of.get(name, -1) for name in schema.features]
    if model is None:
        stream.model = Model(stream.settings, n_features=len(columns)) if columns else None
    elif columns != list(range(len(old.features))):
        if len(layouts) >= MAX_FEATURE_CHANGES:
            raise Conflict("this stream's features have changed too often", "Start a new stream.")
        layouts = window.layouts_after(
            layouts, stream.stats.samples_seen, len(old.features), columns
        )
        model.select_features(columns)
        stream.extras["anchors"] = b""
        settings = stream.settings.model_copy(update=dict(model.settings))  # some go by feature
        stream.definition = stream.definition.replace(settings=settings)
    stream.definition = stream.definition.with_schema(schema).replace(layouts=layouts)


def make_room_for_tags(stream: Stream, tags: list[Tags]) -> None:
    """Tags count towards `window_bytes` by their mean size over about one window."""
    held = min(stream.stats.samples_seen, stream.definition.window_capacity)
    total = held * float(stream.extras.get("tag_bytes", 0)) + len(orjson.dumps(tags))
    stream.extras["tag_bytes"] = b"%.6g" % (mean := total / (held + len(tags)))
    if not mean <= stream.definition.tag_bytes <= 2 * mean + 8:  # seldom, as it is a checkpoint
        stream.definition = stream.definition.replace(tag_bytes=int(1.25 * mean) + 1)


def file_marks(stream: Stream) -> list[FileMark]:
    stored = stream.extras.get("files")
    return msgspec.msgpack.decode(stored, type=list[FileMark]) if stored else []


def mark_file(stream: Stream, mark: FileMark) -> None:
    others = [each for each in file_marks(stream) if each.file != mark.file]
    stream.extras["files"] = msgspec.msgpack.encode([*others, mark][-_KEPT_MARKS:])
