"""The stored form of a model: a prefix, its arrays, a JSON description, and a checksum.

Arrays come first and keep their offsets from one save to the next, so that a store can write
only the bytes that changed. Every part is padded to a multiple of eight bytes.
"""

import struct
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import orjson

from shoal_algorithms.errors import Refused
from shoal_algorithms.online.table import Arrays

Checksums = Mapping[int, Callable[[memoryview], bytes]]

VERSION = 3
_MAGIC = b"SHOALMDL"
_PREFIX = struct.Struct("<8sQQ")  # magic, version, where the description starts
_WORD = 8


def pack(groups: Sequence[Arrays], description: dict[str, Any]) -> bytes:
    """Join C-contiguous arrays and what describes them."""
    parts: list[Any] = [b""]
    shapes, end = [], _PREFIX.size
    for group in groups:
        for array in group.values():
            shapes.append(array.shape)
            # Bytes, because exporting a record array's buffer spells out its format each time.
            parts.append(array.tobytes() if array.dtype.names else array)
            end += array.nbytes
            if end % _WORD:
                parts.append(bytes(-end % _WORD))
                end += -end % _WORD
    parts[0] = _PREFIX.pack(_MAGIC, VERSION, end)
    text = orjson.dumps({"shapes": shapes, **description}, option=orjson.OPT_NON_STR_KEYS)
    parts += [text, b" " * (-len(text) % _WORD)]
    body = b"".join(parts)
    return body + _checksum(body)


def read_description(data: bytes, checksums: Checksums) -> tuple[int, dict[str, Any]]:
    """The format's version, and the description. Some versions had other `checksums`."""
    if len(data) < _PREFIX.size + _WORD or data[: len(_MAGIC)] != _MAGIC:
        raise Refused("it does not start as a Shoal model does")
    _, version, start = _PREFIX.unpack_from(data)
    if version > VERSION:
        raise Refused(f"its format is version {version}, newer than {VERSION}; upgrade Shoal")
    checksum = checksums.get(version, _checksum)
    if len(data) % _WORD or data[-_WORD:] != checksum(memoryview(data)[:-_WORD]):
        raise Refused("it is cut short or damaged")
    return version, orjson.loads(data[start:-_WORD])


def read_arrays(data: bytes, shapes: list[list[int]], groups: Sequence[Arrays]) -> None:
    """Replace each array of `groups` by the saved one, of the same dtype.

    Its shape may differ along the first axis, and along any that is empty in the one replaced.
    """
    buffer, offset = bytearray(data), _PREFIX.size
    if not 0 <= min(map(min, shapes)) <= max(map(max, shapes)) <= len(data):
        raise Refused("the shape of one of its arrays is impossible")
    places = [(group, name, blank) for group in groups for name, blank in group.items()]
    for (group, name, blank), shape in zip(places, shapes, strict=True):
        if len(shape) != blank.ndim or (len(shape) > 1 and not _fits(shape, blank.shape)):
            raise Refused(f"the shape of its {name} array is impossible")
        group[name] = array = np.ndarray(shape, blank.dtype, buffer, offset)
        offset += array.nbytes + -array.nbytes % _WORD
    if offset != _PREFIX.unpack_from(data)[2]:
        raise Refused("its arrays do not match its settings")


def _fits(shape: list[int], blank: tuple[int, ...]) -> bool:
    for axis in range(1, len(shape)):  # noqa: SIM110, as a generator is slower
        if blank[axis] not in (0, shape[axis]):
            return False
    return True


def _checksum(body: bytes | memoryview) -> bytes:
    return zlib.crc32(body).to_bytes(_WORD, "little")
