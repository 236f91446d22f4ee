"""The rules that every format shares: sizes, magnitudes, sentinels and names."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal.block import Block
from shoal.errors import Invalid, ShoalError, TooLarge
from shoal.formats.bodies import SEND_LESS
from shoal.formats.options import ReadOptions
from shoal.limits import MAX_FEATURES, MAX_NAME_LENGTH, MAX_ROWS, MAX_VALUES
from shoal_algorithms.arrays import Floats
from shoal_algorithms.settings import MAX_MAGNITUDE

Cells = Sequence[Any] | NDArray[Any]

MAX_FIELDS = 2 * MAX_FEATURES  # features, and the fields beside them that are left out


class Ambiguous(Invalid):
    """A date or a number reads two ways, and nothing so far shows which. A later one may."""


def on_line(error: ShoalError, line: int) -> ShoalError:
    """`line` counts from 0, and the message from 1, as editors do."""
    error.detail = f"Line {line + 1}: {error.detail}"
    return error


def check_shape(rows: int, fields: int, most_fields: int = MAX_FIELDS) -> None:
    """Refuse a block by its shape, before memory is spent on it."""
    if rows == 0:
        raise Invalid("There are no samples.", "Send at least one.")
    if rows > MAX_ROWS:
        raise TooLarge(f"There are more than {MAX_ROWS:,} samples.", SEND_LESS)
    if fields > most_fields:
        raise Invalid(
            f"There are {fields:,} fields, and a stream takes {MAX_FEATURES:,} features at most.",
            "Send fewer fields.",
        )
    if rows * fields > MAX_VALUES:
        raise TooLarge(f"There are more than {MAX_VALUES:,} readings.", SEND_LESS)


def check_names(names: Sequence[str]) -> None:
    if max(map(len, names), default=0) > MAX_NAME_LENGTH:
        raise Invalid(f"A field's name is over {MAX_NAME_LENGTH} characters.", "Shorten it.")


def not_finite(shown: object, row: int | None, field: str | None) -> Invalid:
    return Invalid(
        f"{shown} is not a finite number within ±{MAX_MAGNITUDE:g}.",
        "Send null for a missing reading, or declare the number with the option `missing`.",
        row=row,
        field=field,
    )


def checked_block(
    values: Floats,
    options: ReadOptions,
    names: Sequence[str] | None = None,
    times: Floats | None = None,
    left_out: dict[str, str] | None = None,
    source: Mapping[str, Cells] | None = None,
) -> Block:
    """The last step of every reader. `values` is writable, and becomes the block's own."""
    left_out = left_out or {}
    if names is None and options.ignore:
        kept = [i for i in range(values.shape[1]) if str(i) not in options.ignore]
        values = np.ascontiguousarray(values[:, kept])
    fields = values.shape[1]
    check_shape(min(len(values), 1), fields, MAX_FEATURES)  # a DataFrame may be of any length
    if fields == 0:
        reasons = ", ".join(f"{name[:40]!r} ({why})" for name, why in list(left_out.items())[:8])
        raise Invalid(
            "There are no readings." + (f" Left out: {reasons}." if reasons else ""),
            "Send at least one numeric field; in JSON, numbers have no quotes.",
        )
    check_names((*(names or ("",)), *left_out))
    if options.missing:
        values[np.isin(values, options.sentinels)] = np.nan
    if np.fmax.reduce(np.abs(values), axis=None) > MAX_MAGNITUDE:
        row, column = np.argwhere(np.abs(values) > MAX_MAGNITUDE)[0].tolist()
        raise not_finite(values[row, column], row, names[column] if names else str(column))
    return Block(values, None if names is None else tuple(names), times, left_out, {}, source or {})


def widened(block: Block, names: tuple[str, ...]) -> Block:
    """The block with these columns in this order. Those that it lacks hold gaps."""
    if block.names in (None, names):
        return block
    column_of = {name: column for column, name in enumerate(names)}
    values = np.full((len(block.values), len(names)), np.nan)
    values[:, [column_of[name] for name in block.names or ()]] = block.values
    left_out = {name: why for name, why in block.left_out.items() if name not in column_of}
    return replace(block, values=values, names=names, left_out=left_out)


def joined(blocks: Sequence[Block]) -> Block:
    """Blocks with named columns, one after another."""
    names = tuple({name: None for block in blocks for name in block.names or ()})
    check_shape(sum(len(block.values) for block in blocks), len(names), MAX_FEATURES)
    wide = [widened(block, names) for block in blocks]
    times = [np.full(len(b.values), np.nan) if b.times is None else b.times for b in wide]
    left_out = {name: why for block in wide for name, why in block.left_out.items()}
    return Block(np.concatenate([b.values for b in wide]), names, np.concatenate(times), left_out)
