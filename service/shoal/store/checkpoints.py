"""A saved model as one Redis string: a small one compressed, and a large one patched in place."""

import struct

import numpy as np
import zstandard

from shoal.store.keys import Part, Write

_SMALL_BYTES = 256 * 1024
_LEVEL = -1  # which gives nearly the size of 1, and is read twice as fast
_PAGE = 64
_PADDED = b"SHOALPAD"
_PREFIX = struct.Struct(f"<8sQ{_PAGE - 16}x")  # `_PADDED`, and the length without the padding
_BRIDGED_PAGES = 1  # a command costs as many bytes as this
_MAX_PATCHES = 48

# Making one costs as much as using it. They are for the event loop's thread alone.
_compress = zstandard.ZstdCompressor(_LEVEL).compress
_decompress = zstandard.ZstdDecompressor().decompress


def read(stored: bytes) -> bytes:
    """The saved model. What is neither compressed nor padded is for the library to judge."""
    if stored.startswith(zstandard.FRAME_HEADER):
        try:
            return _decompress(stored, allow_extra_data=False)
        except zstandard.ZstdError:
            return stored
    if stored.startswith(_PADDED) and len(stored) > _PAGE:
        return stored[_PAGE : _PAGE + _PREFIX.unpack_from(stored)[1]]
    return stored


def writes(old: bytes, new: bytes) -> list[Write]:
    """`old` is the model that was last written by these, or empty."""
    if len(new) <= _SMALL_BYTES:
        return [Write("SET", Part.MODEL, (_compress(new),))] if new else []
    after = _padded(new)
    if len(old) > _SMALL_BYTES and len(before := _padded(old)) == len(after):
        return _patches(before, after)
    # The last byte first, so that Redis allocates no more than that, and zeros need no write.
    anew = [Write("DEL", Part.MODEL), Write("SETRANGE", Part.MODEL, (len(after) - 1, b"\0"))]
    return anew + _patches(bytes(len(after)), after)


def _padded(model: bytes) -> bytes:
    """By up to a sixteenth, so that the string's size outlasts small changes of the model's."""
    step = 1 << len(model).bit_length() - 5
    return b"".join([_PREFIX.pack(_PADDED, len(model)), model, bytes(-len(model) % step)])


def _patches(old: bytes, new: bytes) -> list[Write]:
    """The runs of pages that differ, joined across all but the widest gaps."""
    words_differ = np.frombuffer(old, np.uint64) != np.frombuffer(new, np.uint64)
    changed = words_differ.view(np.uint64) != 0  # a page has eight words
    runs = np.flatnonzero(np.diff(changed, prepend=False, append=False)).reshape(-1, 2)
    if len(runs) > 1:
        widths = runs[1:, 0] - runs[:-1, 1]
        gaps = np.sort(np.argsort(widths)[1 - _MAX_PATCHES :])
        gaps = gaps[widths[gaps] > _BRIDGED_PAGES]
        runs = np.column_stack([runs[np.append(0, gaps + 1), 0], runs[np.append(gaps, -1), 1]])
    return [Write("SETRANGE", Part.MODEL, (at, new[at:end])) for at, end in (runs * _PAGE).tolist()]
