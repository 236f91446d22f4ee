"""From a table to a stream's features, and changing those features on a running stream."""

import msgspec

from shoal.block import Block, FileMark
from shoal.engine.state.stream import Stream
from shoal.errors import Conflict, Invalid
from shoal.formats import DEFAULT_OPTIONS, ReadOptions
from shoal.formats.schema.fields import EARLY_SAMPLES, Schema
from shoal.formats.schema.reading import placed, read_samples
from shoal.formats.schema.totals import to_rates
from shoal.formats.table import Table
from shoal.limits import MAX_FEATURE_CHANGES
from shoal.store.rows import layouts_after, selected
from shoal_algorithms.errors import BadSample, Refused
from shoal_algorithms.model import Model

_KEPT_MARKS = 256


class Admitted(msgspec.Struct):
    """Samples that the stream can take. Nothing has changed yet."""

    block: Block
    schema: Schema
    model: Model
    """The stream's own or, if the features differ, an empty one that has them."""


def read_for(stream: Stream, table: Table, options: ReadOptions, seen: int) -> Admitted:
    known = stream.definition.stored_schema
    block, schema = read_samples(table, known, options, seen)
    if stream.model and (schema is known or schema.features == known.features):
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
            block.values, block.names = selected(block.values, columns), stream.features
        check(stream.model, block, table)
    return block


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
        layouts = layouts_after(layouts, stream.stats.samples_seen, len(old.features), columns)
        model.select_features(columns)
        stream.extras["anchors"], stream.stats.loose_rows = b"", 0
        settings = stream.settings.model_copy(update=dict(model.settings))  # some go by feature
        stream.definition = stream.definition.replace(settings=settings)
    stream.definition = stream.definition.replace(stored_schema=schema, layouts=layouts)
    if stream.model:
        stream.model.feature_names = schema.features


def file_marks(stream: Stream) -> list[FileMark]:
    stored = stream.extras.get("files")
    return msgspec.msgpack.decode(stored, type=list[FileMark]) if stored else []


def mark_file(stream: Stream, mark: FileMark) -> None:
    others = [each for each in file_marks(stream) if each.file != mark.file]
    stream.extras["files"] = msgspec.msgpack.encode([*others, mark][-_KEPT_MARKS:])
