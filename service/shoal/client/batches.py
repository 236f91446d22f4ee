"""Whatever holds samples, cut into request bodies."""

import math
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from itertools import chain, islice
from typing import Any, NamedTuple, Protocol

import numpy as np
import orjson
from numpy.typing import NDArray

from shoal.block import Block
from shoal.errors import Invalid


class Frame(Protocol):
    """A DataFrame of pandas or Polars."""

    @property
    def columns(self) -> Any: ...
    def __getitem__(self, key: Any, /) -> Any: ...
    def __len__(self) -> int: ...


Samples = Mapping[str, Any] | Iterable[Any] | NDArray[Any] | Frame | Block

# Large enough that a request's fixed cost is small, small enough not to hold up other senders.
_BATCH_ROWS, _BATCH_VALUES = 10_000, 250_000


class Body(NamedTuple):
    content: bytes
    media_type: str


def batch_rows(fields: int) -> int:
    return max(1, min(_BATCH_ROWS, _BATCH_VALUES // max(fields, 1)))


def bodies(samples: Any, size: int | None) -> Iterator[Body]:
    if isinstance(samples, str | bytes):
        raise Invalid("Text is not samples.", "Pass lists, dicts, an array or a DataFrame.")
    if isinstance(samples, Mapping):
        yield _json(dict(samples))
    elif isinstance(samples, Block):
        yield from bodies(_records(samples), size)
    elif isinstance(samples, np.ndarray) and not samples.dtype.hasobject:
        named = samples.dtype.names
        if samples.ndim != (1 if named else 2):
            yield _npy(samples)  # for the server to say what is wrong with it
            return
        step = size or batch_rows(len(named) if named else samples.shape[1])
        yield from (_npy(samples[at : at + step]) for at in range(0, len(samples), step))
    else:
        rows = iter(samples)
        for first in rows:
            step = size or batch_rows(len(first) if hasattr(first, "__len__") else 1)
            yield _json(list(chain([first], islice(rows, step - 1))))


def frame_block(frame: Any, options: dict[str, Any]) -> Block:
    """The whole frame is read before any of it is sent, so a bad cell changes nothing."""
    from shoal.formats.options import ReadOptions  # most programs need not wait for these
    from shoal.formats.records import block_from_columns

    if len(set(map(str, frame.columns))) < len(frame.columns):
        raise Invalid("Two columns have the same name.", "Rename one.")
    columns = {str(name): _cells(frame[name]) for name in frame.columns}
    index = getattr(frame, "index", None)
    if index is not None and index.dtype.kind == "M":
        columns = {str(index.name or "time"): _cells(index)} | columns
    block = block_from_columns(columns, len(frame), ReadOptions(**options))
    if block.names == tuple(map(str, range(len(frame.columns)))):
        block.names = None  # pandas numbers the columns that nobody named
    return block


def _cells(column: Any) -> Any:
    if getattr(column.dtype, "tz", None):
        return column.to_numpy("M8[us]")
    cells = column.to_numpy()
    if cells.dtype.kind in "fiubMm":
        return cells
    return (column.to_numpy(object, na_value=None) if hasattr(column, "isna") else cells).tolist()


def _records(block: Block) -> NDArray[Any]:
    """A record array, whose empty text fields tell the server what was left out."""
    if block.names is None and block.times is None:
        return block.values
    names = block.names or tuple(f"x{column}" for column in range(block.values.shape[1]))
    values = block.values
    if block.times is not None:
        names, values = ("time", *names), np.column_stack([block.times, values])
    texts = [name for name, why in block.left_out.items() if why == "text" and name not in names]
    fields = [(name, "f8") for name in names] + [(name, "S0") for name in texts]
    return np.ndarray(len(values), fields, np.ascontiguousarray(values))


def _npy(array: NDArray[Any]) -> Body:
    description = np.lib.format.header_data_from_array_1_0(array) | {"fortran_order": False}
    # Escaped, so as to take names in other scripts, for which numpy.save would warn.
    text = f"{description!a}\n".encode()
    header = np.lib.format.magic(2, 0) + len(text).to_bytes(4, "little") + text
    return Body(header + array.tobytes(), "application/x-npy")


def _json(samples: Any) -> Body:
    content = encode(samples)
    if b"null" in content:  # which is how infinity is written too, though it is no gap
        for row, sample in enumerate(samples if isinstance(samples, list) else [samples]):
            if _holds_infinity(sample):
                raise Invalid("A reading is infinite.", "Pass None for a missing one.", row=row)
    return Body(content, "application/json")


def _holds_infinity(value: Any) -> bool:
    if isinstance(value, float | np.floating):
        return math.isinf(value)
    if isinstance(value, Mapping):
        return any(map(_holds_infinity, value.values()))
    return isinstance(value, list | tuple | np.ndarray) and any(map(_holds_infinity, value))


def encode(document: Any) -> bytes:
    try:
        return orjson.dumps(document, _plain, orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS)
    except orjson.JSONEncodeError as error:
        raise Invalid(f"{error}.", "Pass numbers, text, times, lists and dicts.") from None


def _plain(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat() if value == value else None
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    return list(value) if isinstance(value, tuple | range) else float(value)
