"""A stream's state as stored, and the writes that turn one state into the next.

The stored model is a checkpoint. The window's rows after it are the tail, which it has yet to
learn.
"""

from collections.abc import Mapping
from typing import cast

import msgspec
import numpy as np

from shoal.errors import Conflict
from shoal.store import upgrade
from shoal.store.keys import Part

FORMAT = 3

_EXTRA = b"+"  # starts the head's field for each of a stream's extras
_PAGE = 64
_BRIDGED_PAGES = 1  # a command costs as many bytes as this
_MAX_PATCHES = 48


class Write(msgspec.Struct, frozen=True):
    """A Redis command on one of the stream's keys. It must be one that cannot fail."""

    command: str
    part: Part
    arguments: tuple[bytes | str | int | float, ...] = ()


class Checkpoint(msgspec.Struct, frozen=True):
    id: bytes = b""
    """The count of samples that it has learned, ":" and its commit's token."""
    model: bytes = b""
    samples_seen: int = 0


class Snapshot(msgspec.Struct, frozen=True):
    """Everything empty stands for a stream that does not exist."""

    token: bytes = b""
    definition: bytes = b""
    stats: bytes = b""
    extras: Mapping[str, bytes] = {}
    checkpoint: Checkpoint = Checkpoint()
    upgraded: bool = False
    """Redis holds it in another form, so the next commit writes all of it."""


def read_head(stream: str, head: Mapping[bytes, bytes], model: bytes = b"") -> Snapshot:
    if not head:
        return Snapshot()
    if upgraded := head[b"format"] != b"%d" % FORMAT:
        check_format(stream, head[b"format"])
        head = upgrade.head(head)
    extras = {name[1:].decode(): value for name, value in head.items() if name[:1] == _EXTRA}
    checkpoint_id = head.get(b"checkpoint", b"")
    checkpoint = Checkpoint(checkpoint_id, model, int(checkpoint_id.partition(b":")[0] or 0))
    definition, stats = head[b"definition"], head[b"stats"]
    return Snapshot(head[b"token"], definition, stats, extras, checkpoint, upgraded)


def check_format(stream: str, stored: bytes | None) -> None:
    if stored is not None and int(stored) > FORMAT:
        raise Conflict(
            f"stream {stream!r} is stored in format {int(stored)}; this Shoal reads up to {FORMAT}",
            "Upgrade Shoal.",
        )


def writes_between(old: Snapshot, new: Snapshot) -> list[Write]:
    """But for the token and the stats, which every commit sets."""
    fields: list[bytes | str | int] = []
    writes, model = [], old.checkpoint.model
    if old.upgraded:
        writes.append(Write("HDEL", Part.HEAD, upgrade.FORMER_FIELDS))
        writes += (Write("UNLINK", cast(Part, part)) for part in upgrade.FORMER_PARTS)
        old = Snapshot()
    if not old.token:
        fields += "format", FORMAT
    if new.definition != old.definition:
        fields += "definition", new.definition
    if new.extras != old.extras:
        for name, value in new.extras.items():
            if value != old.extras.get(name):
                fields += _EXTRA + name.encode(), value
        for name in old.extras.keys() - new.extras.keys():
            writes.append(Write("HDEL", Part.HEAD, (_EXTRA + name.encode(),)))
    if new.checkpoint is not old.checkpoint:
        fields += "checkpoint", new.checkpoint.id
        writes += _model_patches(model, new.checkpoint.model)
    return [Write("HSET", Part.HEAD, tuple(fields)), *writes] if fields else writes


def _model_patches(old: bytes, new: bytes) -> list[Write]:
    """Only the pages that changed. After a change of size, only those that are not zeros."""
    writes = []
    if len(new) != len(old):
        # The last byte first, so that Redis allocates no more than the model's size.
        writes = [Write("DEL", Part.MODEL), Write("SETRANGE", Part.MODEL, (len(new) - 1, new[-1:]))]
        old = bytes(len(new))
    pages = len(new) // _PAGE
    before, after = (np.frombuffer(model, np.uint64, pages * _PAGE // 8) for model in (old, new))
    changed = np.zeros(pages + 3, np.bool_)  # unchanged pages on either side close every run
    changed[1:-2] = (before != after).view(np.uint64) != 0  # a page has eight words
    changed[-2] = old[pages * _PAGE :] != new[pages * _PAGE :]
    runs = np.flatnonzero(changed[1:] != changed[:-1]).reshape(-1, 2)
    if len(runs) > 1:  # bridge all but the widest gaps
        widths = runs[1:, 0] - runs[:-1, 1]
        gaps = np.sort(np.argsort(widths)[1 - _MAX_PATCHES :])
        gaps = gaps[widths[gaps] > _BRIDGED_PAGES]
        runs = np.column_stack([runs[np.append(0, gaps + 1), 0], runs[np.append(gaps, -1), 1]])
    patches = (runs * _PAGE).tolist()
    return writes + [Write("SETRANGE", Part.MODEL, (at, new[at:end])) for at, end in patches]
