"""Matching a block's columns to a stream's features."""

import numpy as np

from shoal.block import Block
from shoal.engine.stream import Stream
from shoal.errors import Invalid
from shoal_algorithms.arrays import Floats
from shoal_algorithms.errors import BadSample


def names_of(block: Block) -> tuple[str, ...]:
    return block.names or tuple(f"x{column}" for column in range(block.values.shape[1]))


def values_for(stream: Stream, block: Block) -> Floats:
    """The block's readings in the order of the stream's features, fit for its model."""
    features = stream.features
    if block.names is None:
        values = block.values
        if values.shape[1] != len(features):
            raise Invalid(
                f"a sample has {values.shape[1]} values for the stream's {len(features)} features",
                f"Send one value, or null, for each of: {_listed(features)}.",
                row=0,
            )
    else:
        values = block.values if block.names == features else _by_name(stream, block, block.names)
    try:
        stream.require_model().check(values)
    except BadSample as error:
        field = None if error.column is None else features[error.column]
        raise Invalid(error.reason, row=error.row, field=field) from None
    return values


def _by_name(stream: Stream, block: Block, names: tuple[str, ...]) -> Floats:
    features = stream.features
    column_of = {name.casefold(): column for column, name in enumerate(features)}
    column_of |= {name: column for column, name in enumerate(features)}  # exact spelling wins

    def find(name: str) -> int | None:
        return column_of.get(name, column_of.get(name.casefold()))

    for name, reason in block.left_out.items():
        if reason != "empty" and find(name) is not None:
            raise Invalid(
                f"{name!r} is a feature of this stream, but here it was read as {reason}",
                "Send it as a number, or as null where the reading is missing."
                if reason == "text"
                else "Name it in the option `keep`.",
                field=name,
            )
    sources: dict[int, int] = {}
    for source, name in enumerate(names):
        target = find(name)
        if target in sources:
            raise Invalid(f"{name!r} comes twice, in different letter case", field=name)
        if target is not None:
            sources[target] = source
        elif stream.definition.left_out.get(name) == "row counter":
            continue  # too few rows came this time to show it
        elif stream.settings.features is None:
            present = np.flatnonzero(~np.isnan(block.values[:, source]))
            if len(present):
                raise Invalid(
                    f"{name!r} is not a feature of this stream, which has: {_listed(features)}",
                    "Leave it out with option `ignore`, or declare `features` on a new stream.",
                    row=int(present[0]),
                    field=name,
                )
    if not sources:
        raise Invalid(
            "the samples have none of the stream's features", f"Send any of: {_listed(features)}."
        )
    values = np.full((len(block.values), len(features)), np.nan)
    values[:, list(sources)] = block.values[:, list(sources.values())]
    return values


def _listed(features: tuple[str, ...]) -> str:
    return ", ".join(features[:20]) + (", ..." if len(features) > 20 else "")
