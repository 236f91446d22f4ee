"""Learning from one series of an InfluxDB write: each point once, and no fault stops the rest."""

import hashlib
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import orjson

from shoal.block import Block
from shoal.engine.ingest import Push, learn
from shoal.engine.offload import offload
from shoal.engine.stream import Stream, Transaction
from shoal.engine.streams import Streams
from shoal.formats.blocks import check_shape
from shoal.store import points
from shoal_algorithms.arrays import Floats
from shoal_algorithms.errors import BadSample


class Written(NamedTuple):
    taken: int = 0
    refused: int = 0
    reason: str = ""


async def write_series(
    streams: Streams, name: str, block: Block, stamps: Sequence[object]
) -> Written:
    """`stamps` are the points' times as they were sent, or None for a point without one."""

    async def apply(transaction: Transaction) -> bytes:
        stream, stats = transaction.stream, transaction.stream.stats
        if stream.model is None:
            stream.fix_features(block.names or ())
        fitted = _fitted(block, stream)
        size = fitted.values.nbytes
        usable, reason = await offload(4 * size, lambda: _usable(stream, fitted.values))
        digests = await offload(4 * size, lambda: _digests(fitted.values, stamps))
        earliest, latest = _span_ms(block)
        if any(digests) and earliest <= stats.latest_point_ms:
            seen = await points.read(streams.redis, name, earliest)
        else:
            seen = set()
        if new := [row for row in usable if digests[row] not in seen]:
            stats.latest_point_ms = max(stats.latest_point_ms, latest)
            remembered = [digests[row] for row in new if digests[row]]
            transaction.writes += points.append(
                remembered, stats.latest_point_ms, stats.samples_seen
            )
            push = Push(fitted.rows(np.array(new)), time.time())
            (outcome,) = await stream.pace.run(len(new), lambda: learn(transaction, [push]))
            if isinstance(outcome, Exception):
                raise outcome
        return orjson.dumps([len(new), len(stamps) - len(usable), reason])

    return Written(*orjson.loads(await streams.append(name, apply, block.values.nbytes)))


def _fitted(block: Block, stream: Stream) -> Block:
    """In the stream's features. An agent that gains a field keeps its others, without that one."""
    features = stream.features
    if block.names == features:
        return block
    check_shape(len(block.values), len(features))
    column_of = {name: column for column, name in enumerate(block.names or ())}
    with_gaps = np.column_stack([block.values, np.full(len(block.values), np.nan)])
    values = np.ascontiguousarray(with_gaps[:, [column_of.get(name, -1) for name in features]])
    folded = {name.casefold() for name in features}
    left_out = block.left_out | dict.fromkeys(column_of, "not a feature")
    left_out = {name: why for name, why in left_out.items() if name.casefold() not in folded}
    return Block(values, features, block.times, left_out)


def _usable(stream: Stream, values: Floats) -> tuple[list[int], str]:
    """The rows that the model takes, and why it would not take one of the others."""
    rows = np.flatnonzero(~np.isnan(values).all(axis=1)).tolist()
    reason = _refusal(stream, values[rows]) if rows else ""
    if reason:
        return [row for row in rows if not _refusal(stream, values[row : row + 1])], reason
    return rows, "a point has none of the stream's features"


def _refusal(stream: Stream, values: Floats) -> str:
    try:
        stream.require_model().check(values)
    except BadSample as error:
        return error.reason
    return ""


def _span_ms(block: Block) -> tuple[int, int]:
    times = np.zeros(0) if block.times is None else block.times[~np.isnan(block.times)]
    earliest, latest = (times.min(), times.max()) if len(times) else (0, 0)
    return max(0, int(earliest * 1000)), max(0, int(latest * 1000))


def _digests(values: Floats, stamps: Sequence[object]) -> list[bytes]:
    """Like points within one batch are numbered, as a fast sensor on a coarse clock sends them."""
    repeats: dict[bytes, int] = {}
    digests = []
    rows = np.frombuffer(values.tobytes(), f"V{8 * values.shape[1]}").tolist()
    for readings, stamp in zip(rows, stamps, strict=True):
        point = b"%s%a" % (readings, stamp)
        number = repeats[point] = repeats.get(point, 0) + 1
        digest = hashlib.sha256(b"%s#%d" % (point, number)).digest()
        digests.append(b"" if stamp is None else digest[: points.DIGEST_BYTES])
    return digests
