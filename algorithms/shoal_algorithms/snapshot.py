"""The stored form of a model: a prefix, its arrays, a JSON description, and a checksum.

Arrays come first and keep their offsets from one save to the next, so that a store can write
only the bytes that changed. Every part is padded to a multiple of eight bytes.
"""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
import orjson

from shoal_algorithms.errors import Refused
from shoal_algorithms.online.table import Arrays

VERSION = 1
_MAGIC = b"SHOALMDL"
_PREFIX = struct.Struct("<8sQQ")  # magic, version, where the description starts
_WORD = 8


def pack(groups: Sequence[Arrays], description: dict[str, Any]) -> bytes:
    """Join C-contiguous arrays and what describes them."""
    parts: list[Any] = [b""]
    lengths, end = [], _PREFIX.size
    for group in groups:
        for array in group.values():
            lengths.append(len(array))
            # Bytes, because exporting a record array's buffer spells out its format each time.
            parts.append(array.tobytes() if array.dtype.names else array)
            end += array.nbytes
            if end % _WORD:
                parts.append(bytes(-end % _WORD))
                end += -end % _WORD
    parts[0] = _PREFIX.pack(_MAGIC, VERSION, end)
    text = orjson.dumps({"lengths": lengths, **description}, option=orjson.OPT_NON_STR_KEYS)
    parts += [text, b" " * (-len(text) % _WORD)]
    body = b"".join(parts)
    return body + _checksum(body, len(body))


def read_description(data: bytes) -> dict[str, Any]:
    if len(data) < _PREFIX.size + _WORD or data[: len(_MAGIC)] != _MAGIC:
        raise Refused("it does not start as a Shoal model does")
    _, version, start = _PREFIX.unpack_from(data)
    if version > VERSION:
        raise Refused(f"its format is version {version}, newer than {VERSION}; upgrade Shoal")
    if len(data) % _WORD or data[-_WORD:] != _checksum(data, len(data) - _WORD):
        raise Refused("it is cut short or damaged")
    description: dict[str, Any] = orjson.loads(data[start:-_WORD])
    return description


def read_arrays(data: bytes, lengths: list[int], groups: Sequence[Arrays]) -> None:
    """Replace each array of `groups` by the saved one, of the same dtype and row shape."""
    buffer, offset = bytearray(data), _PREFIX.size
    places = [(group, name) for group in groups for name in group]
    for (group, name), length in zip(places, lengths, strict=True):
        blank = group[name]
        if not 0 <= length <= len(data):
            raise Refused(f"the length of its {name} array is impossible")
        group[name] = array = np.ndarray((length, *blank.shape[1:]), blank.dtype, buffer, offset)
        offset += array.nbytes + -array.nbytes % _WORD
    if offset != _PREFIX.unpack_from(data)[2]:
        raise Refused("its arrays do not match its settings")


def _checksum(data: bytes, size: int) -> bytes:
    # A sum of words catches damage as a CRC would in practice, at the speed of memory.
    return np.add.reduce(np.frombuffer(data, "<u8", size // _WORD)).tobytes()  # type: ignore[no-any-return]
