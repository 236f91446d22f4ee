"""A stream's state as stored, and the writes that turn one state into the next.

The stored model is a checkpoint. The window's rows after it are the tail, which it has yet to
learn.
"""

from collections.abc import Mapping
from typing import cast

import msgspec

from shoal.store import checkpoints, upgrade
from shoal.store.keys import Part, Write
from shoal.store.version import FORMAT, check_format

_EXTRA = b"+"  # starts the head's field for each of a stream's extras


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


def writes_between(old: Snapshot, new: Snapshot) -> list[Write]:
    """But for the token and the stats, which every commit sets."""
    fields: list[bytes | str | int] = []
    writes = []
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
        writes += checkpoints.writes(old.checkpoint.model, new.checkpoint.model)
    return [Write("HSET", Part.HEAD, tuple(fields)), *writes] if fields else writes
