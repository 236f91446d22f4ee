"""A stream's state as stored, and the writes that turn one state into the next."""

from typing import NamedTuple

import numpy as np

from shoal.errors import Conflict
from shoal.store.keys import Part

FORMAT = 1

_PAGE = 256
_MAX_PATCHES = 48


class Write(NamedTuple):
    """A Redis command on one of the stream's keys. It must be one that cannot fail."""

    command: str
    part: Part
    arguments: tuple[bytes | str | int | float, ...] = ()


class Snapshot(NamedTuple):
    """Everything empty stands for a stream that does not exist."""

    token: bytes = b""
    definition: bytes = b""
    stats: bytes = b""
    anchors: bytes = b""
    model: bytes = b""


def check_format(stream: str, stored: bytes | None) -> None:
    if stored is not None and int(stored) > FORMAT:
        raise Conflict(
            f"stream {stream!r} is stored in format {int(stored)}; this Shoal reads up to {FORMAT}",
            "Upgrade Shoal.",
        )


def writes_between(old: Snapshot, new: Snapshot) -> list[Write]:
    fields: list[bytes | str | int] = [] if old.token else ["format", FORMAT]
    for name in ("definition", "stats", "anchors"):
        if getattr(old, name) != getattr(new, name):
            fields += name.replace("stats", "vitals"), getattr(new, name)
    head = [Write("HSET", Part.HEAD, tuple(fields))] if fields else []
    return head + _model_patches(old.model, new.model)


def _model_patches(old: bytes, new: bytes) -> list[Write]:
    if len(new) != len(old):
        return [Write("SET", Part.MODEL, (new,))]
    pages = len(new) // _PAGE
    before, after = (np.frombuffer(model, np.uint64, pages * _PAGE // 8) for model in (old, new))
    changed = np.zeros(pages + 3, np.bool_)  # unchanged pages on either side close every run
    np.any((before != after).reshape(pages, _PAGE // 8), axis=1, out=changed[1:-2])
    changed[-2] = old[pages * _PAGE :] != new[pages * _PAGE :]
    runs = np.flatnonzero(changed[1:] != changed[:-1]).reshape(-1, 2) * _PAGE
    if len(runs) > _MAX_PATCHES:  # bridge all but the widest gaps
        gaps = np.sort(np.argsort(runs[1:, 0] - runs[:-1, 1])[1 - _MAX_PATCHES :])
        runs = np.column_stack([runs[np.append(0, gaps + 1), 0], runs[np.append(gaps, -1), 1]])
    return [Write("SETRANGE", Part.MODEL, (start, new[start:end])) for start, end in runs.tolist()]
