"""The window: a stream's recent samples with their answers, as a Redis Stream of packed rows.

An entry's id is "<seq after its last row>-<arrival in ms>", so Redis itself finds and trims
entries by sequence number.
"""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np
import orjson
from numpy.typing import NDArray

from shoal.errors import Conflict
from shoal.store.connection import Redis
from shoal.store.keys import Part, key
from shoal.store.snapshot import Write

# Just under an allocator size class, so that little is wasted; small, so one row is cheap to read.
_ENTRY_BYTES = 32 * 1024 - 256
_PAGE_BYTES = 2 * 2**20


@lru_cache(maxsize=64)
def row_type(n_features: int) -> np.dtype[np.void]:
    return np.dtype(
        [
            ("values", "<f8", (n_features,)),
            ("time", "<f8"),
            ("cluster", "<i8"),
            ("distance", "<f8"),
            ("novel", "?"),
        ]
    )


@dataclass(frozen=True, slots=True)
class Samples:
    """Samples with the answers given at their arrival, one entry for each in every column."""

    seq: NDArray[np.int64]
    rows: NDArray[np.void]
    """Of `row_type`: values, time, cluster (-1 for none), distance, novel."""
    label: NDArray[np.object_]

    def __len__(self) -> int:
        return len(self.seq)

    def __getitem__(self, chosen: slice | NDArray[Any]) -> Self:
        return type(self)(self.seq[chosen], self.rows[chosen], self.label[chosen])

    @property
    def values(self) -> NDArray[np.float64]:
        return np.array(self.rows["values"], order="C")

    @property
    def times(self) -> NDArray[np.float64]:
        return np.array(self.rows["time"])

    @classmethod
    def join(cls, pieces: Sequence[Self], n_features: int) -> Self:
        if not pieces:
            return cls(
                np.empty(0, np.int64), np.empty(0, row_type(n_features)), np.empty(0, object)
            )
        return cls(
            np.concatenate([piece.seq for piece in pieces]),
            np.frombuffer(b"".join(piece.rows.data for piece in pieces), row_type(n_features)),
            np.concatenate([piece.label for piece in pieces]),
        )


def append(
    first_seq: int, rows: NDArray[np.void], labels: Sequence[str | None], arrival: float
) -> list[Write]:
    writes = []
    step = max(1, _ENTRY_BYTES // rows.itemsize)
    for start in range(0, len(rows), step):
        chunk, named = rows[start : start + step], labels[start : start + step]
        entry = entry_id(first_seq + start + len(chunk), arrival)
        fields = ("r", chunk.tobytes(), "l", _pack_labels(named))
        writes.append(Write("XADD", Part.WINDOW, (entry, *fields)))
    return writes


def entry_id(seq_after: int, arrival: float) -> str:
    return f"{seq_after}-{int(arrival * 1000)}"


def trim(first_kept_seq: int) -> Write:
    return Write("XTRIM", Part.WINDOW, ("MINID", first_kept_seq + 1))


async def scan(
    redis: Redis, stream: str, n_features: int, start: int, stop: int, arrived_after: float = 0
) -> AsyncIterator[Samples]:
    """The stored samples with start <= seq < stop, oldest first, a few megabytes at a time."""
    dtype = row_type(n_features)
    count = -(-min((stop - start) * dtype.itemsize, _PAGE_BYTES) // _ENTRY_BYTES)
    while start < stop:
        entries = await redis.execute_command(
            "XRANGE", key(stream, Part.WINDOW), start + 1, "+", "COUNT", count
        )
        if not entries:
            return
        samples, arrivals = _unpack(stream, entries, dtype)
        first, last = np.searchsorted(samples.seq, (start, stop))
        wanted = samples[first:last]
        yield wanted[arrivals[first:last] > arrived_after] if arrived_after else wanted
        start = int(samples.seq[-1]) + 1
        # Entries hold from one row to hundreds, so size the next page by this one.
        rows_wanted = min(stop - start, _PAGE_BYTES // dtype.itemsize)
        count = min(rows_wanted * len(entries) // len(samples) + 1, 2048)


async def pick(
    redis: Redis, stream: str, n_features: int, seqs: NDArray[np.int64], arrived_after: float = 0
) -> Samples:
    """Those of the samples with these seqs (ascending, distinct) that are stored."""
    dtype, pieces, probes = row_type(n_features), [], _PAGE_BYTES // _ENTRY_BYTES
    while len(seqs):
        # Far apart, since one entry may well bring the seqs between them.
        probed = seqs[:: -(-len(seqs) // probes)]
        window = key(stream, Part.WINDOW)
        reads = [("XRANGE", window, seq + 1, "+", "COUNT", 1) for seq in probed.tolist()]
        entries = list(dict(found[0] for found in await redis.read_many(reads) if found).items())
        if not entries:
            break
        samples, arrivals = _unpack(stream, entries, dtype)
        pieces.append(samples[np.isin(samples.seq, seqs) & (arrivals > arrived_after)])
        seqs = seqs[~np.isin(seqs, np.append(samples.seq, probed))]
        probes = max(_PAGE_BYTES * len(entries) // samples.rows.nbytes, 1)
    if len(pieces) == 1:
        return pieces[0]
    picked = Samples.join(pieces, n_features)
    return picked[np.argsort(picked.seq)]


def unpack(stream: str, entries: list[Any], n_features: int) -> Samples:
    return _unpack(stream, entries, row_type(n_features))[0]


def _unpack(
    stream: str, entries: list[Any], dtype: np.dtype[np.void]
) -> tuple[Samples, NDArray[np.float64]]:
    if any(len(fields[b"r"]) % dtype.itemsize for _, fields in entries):
        raise Conflict(f"stream {stream!r} was replaced while it was read", "Read it again.")
    ids = np.array(b"-".join(entry for entry, _ in entries).split(b"-")).astype(np.int64)
    packed = [fields[b"r"] for _, fields in entries]
    rows = np.frombuffer(b"".join(packed), dtype)
    sizes = np.fromiter(map(len, packed), np.int64) // dtype.itemsize
    ends = np.cumsum(sizes)
    labels = np.empty(len(rows), object)
    for (_, fields), end in zip(entries, ends.tolist(), strict=True):
        if fields[b"l"]:
            names, codes = orjson.loads(fields[b"l"])
            labels[end - len(codes) : end] = [names[code] for code in codes]
    seq = np.arange(len(rows)) + np.repeat(ids[::2] - ends, sizes)
    return Samples(seq, rows, labels), np.repeat(ids[1::2] / 1000, sizes)


def _pack_labels(labels: Sequence[str | None]) -> bytes:
    if not any(labels):
        return b""
    codes = {name: code for code, name in enumerate(dict.fromkeys(labels))}
    return orjson.dumps([list(codes), [codes[name] for name in labels]])
