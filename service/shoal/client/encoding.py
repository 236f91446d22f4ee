"""What the client takes, and its JSON. It needs no NumPy, which most commands need not wait for."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, Protocol

import orjson

from shoal.errors import Invalid


class Frame(Protocol):
    """A DataFrame of pandas or Polars."""

    @property
    def columns(self) -> Any: ...
    def __len__(self) -> int: ...


Samples = Mapping[str, Any] | Iterable[Any] | Frame


def encode(document: Any) -> bytes:
    try:
        return orjson.dumps(document, _plain, orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS)
    except orjson.JSONEncodeError as error:
        raise Invalid(f"{error}.", "Pass numbers, text, times, lists and dicts.") from None


def _plain(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat() if value == value else None
    if hasattr(value, "tolist"):  # an array or a scalar of NumPy
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    return list(value) if isinstance(value, tuple | range) else float(value)
