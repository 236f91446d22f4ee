"""The window: a stream's recent samples with their answers, as a Redis Stream of packed rows.

An entry's id is "<seq after its last row>-<arrival in ms>", so Redis itself finds and trims
entries by sequence number. Its first field holds its rows: `r` as they are, or `z` compressed, for
an entry that took the place of many small ones. That also has each row's arrival, in `a`. Labels
are in `l` and tags in `t`, if there are any.
"""

from collections.abc import AsyncIterator, Sequence
from itertools import groupby, pairwise
from operator import length_hint
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from shoal.errors import Conflict
from shoal.store import columns
from shoal.store.connection import Redis
from shoal.store.keys import Part, Write, key
from shoal.store.rows import Layouts, Samples, in_features, row_type

# Just under an allocator size class, so that little is wasted; small, so one row is cheap to read.
ENTRY_BYTES, _PACKED_BYTES = 32 * 1024 - 256, 8 * 1024 - 256
_PAGE_BYTES = 2 * 2**20
_ARRIVAL = np.dtype("<i8")

LOOSE_ROWS = 16
"""An entry of fewer is worth packing with its neighbours."""


def append(
    first_seq: int,
    rows: bytes,
    labels: Sequence[str | None],
    arrival: float,
    tags: Sequence[dict[str, Any] | None] | None = None,
) -> list[Write]:
    count = len(labels)
    if not tags and len(rows) <= ENTRY_BYTES:
        return [_entry(entry_id(first_seq + count, arrival), (b"r", rows), labels, ())]
    size = len(rows) // count
    written = list(map(orjson.dumps, tags)) if tags and any(tags) else []
    cuts: Sequence[int] = range(0, count, max(1, ENTRY_BYTES // size))
    if written:
        ends = np.cumsum([len(each) + size for each in written]) // ENTRY_BYTES
        cuts = np.flatnonzero(np.diff(ends, prepend=-1)).tolist()
    return [
        _entry(
            entry_id(first_seq + stop, arrival),
            (b"r", rows[start * size : stop * size]),
            labels[start:stop],
            written[start:stop],
        )
        for start, stop in pairwise([*cuts, count])
    ]


def _entry(
    entry: str, fields: tuple[bytes, ...], labels: Sequence[str | None], tags: Sequence[bytes]
) -> Write:
    if labels.count(None) < len(labels):
        codes = {name: code for code, name in enumerate(dict.fromkeys(labels))}
        fields += b"l", orjson.dumps([list(codes), [codes[name] for name in labels]])
    if tags:
        fields += b"t", b"[%s]" % b",".join(tags)
    return Write("XADD", Part.WINDOW, (entry, *fields))


class Packed(NamedTuple):
    writes: list[Write]
    page_rows: int
    """How many such rows the next entry should take, so that Redis wastes little on it."""


async def pack(redis: Redis, stream: str, n_features: int, newest: range) -> Packed | None:
    """Writes that put one compressed entry in the place of those that hold the `newest` seqs.

    There are none if the window does not end with just these, as while a commit is under way.
    """
    entries = await redis.execute_command("XRANGE", key(stream, Part.WINDOW), newest.start + 1, "+")
    if not entries:
        return None
    samples, arrivals = _unpack(stream, entries, n_features, ())
    if not np.array_equal(samples.seq, newest):
        return None
    rows = columns.compress(samples.rows.tobytes(), samples.rows.itemsize)
    gaps = np.diff(arrivals, prepend=0).astype(_ARRIVAL)
    fields = b"z", rows, b"a", columns.compress(gaps.tobytes(), gaps.itemsize)
    tags = list(map(orjson.dumps, samples.tags)) if any(samples.tags) else []
    last_ms = int(entries[-1][0].partition(b"-")[2])
    entry = f"{newest.stop}-{last_ms + 1}"  # Redis takes no id that it has had
    remove = Write("XDEL", Part.WINDOW, tuple(old for old, _ in entries))
    add = _entry(entry, fields, samples.label.tolist(), tags)
    size = sum(map(length_hint, add.arguments))
    return Packed([remove, add], max(len(newest) * _PACKED_BYTES // size, LOOSE_ROWS))


def rows_in(fields: list[bytes], n_features: int) -> NDArray[np.void]:
    """Of entries in today's features, given the name and then the value of each's first field."""
    dtype, parts = row_type(n_features), fields[1::2]
    if b"z" in (names := fields[::2]):
        pairs = zip(names, parts, strict=True)
        parts = [_rows_of({name: part}, dtype.itemsize) for name, part in pairs]
    return np.frombuffer(b"".join(parts), dtype)


def _rows_of(fields: dict[bytes, bytes], row_bytes: int) -> bytes:
    return columns.expand(fields[b"z"], row_bytes) if b"z" in fields else fields[b"r"]


def entry_id(seq_after: int, arrival: float) -> str:
    return f"{seq_after}-{int(arrival * 1000)}"


def trim(first_kept_seq: int) -> Write:
    return Write("XTRIM", Part.WINDOW, ("MINID", first_kept_seq + 1))


async def scan(
    redis: Redis,
    stream: str,
    n_features: int,
    start: int,
    stop: int,
    arrived_after: float = 0,
    layouts: Layouts = (),
) -> AsyncIterator[Samples]:
    """The stored samples with start <= seq < stop, oldest first, a few megabytes at a time."""
    dtype = row_type(n_features)
    count = -(-min((stop - start) * dtype.itemsize, _PAGE_BYTES) // ENTRY_BYTES)
    while start < stop:
        entries = await redis.execute_command(
            "XRANGE", key(stream, Part.WINDOW), start + 1, "+", "COUNT", count
        )
        if not entries:
            return
        samples, arrivals = _unpack(stream, entries, n_features, layouts)
        first, last = np.searchsorted(samples.seq, (start, stop))
        wanted = samples[first:last]
        yield wanted[arrivals[first:last] > 1000 * arrived_after] if arrived_after else wanted
        start = int(samples.seq[-1]) + 1
        # Entries hold from one row to hundreds, so size the next page by this one.
        rows_wanted = min(stop - start, _PAGE_BYTES // dtype.itemsize)
        count = min(rows_wanted * len(entries) // len(samples) + 1, _most_entries(entries))


async def pick(
    redis: Redis,
    stream: str,
    n_features: int,
    seqs: NDArray[np.int64],
    arrived_after: float = 0,
    layouts: Layouts = (),
) -> Samples:
    """Those of the samples with these seqs (ascending, distinct) that are stored."""
    pieces, probes = [], _PAGE_BYTES // ENTRY_BYTES
    while len(seqs):
        # Far apart, since one entry may well bring the seqs between them.
        probed = seqs[:: -(-len(seqs) // probes)]
        window = key(stream, Part.WINDOW)
        reads = [("XRANGE", window, seq + 1, "+", "COUNT", 1) for seq in probed.tolist()]
        entries = list(dict(found[0] for found in await redis.read_many(reads) if found).items())
        if not entries:
            break
        samples, arrivals = _unpack(stream, entries, n_features, layouts)
        pieces.append(samples[np.isin(samples.seq, seqs) & (arrivals > 1000 * arrived_after)])
        seqs = seqs[~np.isin(seqs, np.append(samples.seq, probed))]
        probes = max(_PAGE_BYTES * len(entries) // samples.rows.nbytes, 1)
    picked = pieces[0] if len(pieces) == 1 else Samples.join(pieces, n_features)
    return picked[np.unique(picked.seq, return_index=True)[1]]  # a row may be packed meanwhile


def _most_entries(entries: list[Any]) -> int:
    """For the next page. Tags can make an entry of one row as large as any."""
    size = sum(len(fields.get(b"t", b"")) for _, fields in entries) // len(entries)
    return min(2048, _PAGE_BYTES // (size + 1) + 1)


def _unpack(
    stream: str, entries: list[Any], n_features: int, layouts: Layouts
) -> tuple[Samples, NDArray[np.int64]]:
    """The samples, and their arrivals in milliseconds."""
    ids = np.array(b"-".join(entry for entry, _ in entries).split(b"-")).astype(np.int64)
    eras = np.searchsorted([layout.until_seq for layout in layouts], ids[::2]).tolist()
    pieces, counts = [], []
    for era, run in groupby(zip(eras, entries, strict=True), key=lambda pair: pair[0]):
        stored = row_type(layouts[era].width if era < len(layouts) else n_features)
        packed = [_rows_of(fields, stored.itemsize) for _, (_, fields) in run]
        if any(len(each) % stored.itemsize for each in packed):
            raise Conflict(f"stream {stream!r} changed while it was read", "Read it again.")
        rows = np.frombuffer(b"".join(packed), stored)
        pieces.append(in_features(rows, layouts[era], n_features) if era < len(layouts) else rows)
        counts += [len(each) // stored.itemsize for each in packed]
    rows = pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
    sizes = np.array(counts)
    ends = np.cumsum(sizes)
    labels, tags = np.empty((2, len(rows)), object)
    arrivals = np.repeat(ids[1::2], sizes)
    for (_, fields), end, size in zip(entries, ends.tolist(), counts, strict=True):
        if b"a" in fields:
            gaps = columns.expand(fields[b"a"], _ARRIVAL.itemsize)
            arrivals[end - size : end] = np.frombuffer(gaps, _ARRIVAL).cumsum()
        if fields.get(b"l"):
            names, codes = orjson.loads(fields[b"l"])
            labels[end - size : end] = [names[code] for code in codes]
        if b"t" in fields:
            tags[end - size : end] = orjson.loads(fields[b"t"])
    seq = np.arange(len(rows)) + np.repeat(ids[::2] - ends, sizes)
    return Samples(seq, rows, labels, tags), arrivals
