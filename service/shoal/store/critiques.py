"""Critiqued samples with their verdicts, which outlive the window.

A hash holds one record per sample, and a sorted set lists the same fields in order.
"""

import hashlib
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any, Literal

import msgspec

from shoal.errors import Invalid
from shoal.store.connection import Redis
from shoal.store.keys import Part, Write, key

_PAGE = 500


class Verdict(msgspec.Struct, array_like=True):
    labeller: str | None
    verdict: Literal["right", "wrong"] | None
    label: str | None
    at: float
    scope: str | None = None
    """`span` for a label that teaches nothing."""


class Judged(msgspec.Struct, array_like=True):
    """A sample, its answer, and each labeller's standing verdict, oldest first."""

    seq: int | None
    """None for a sample that was sent by its values."""
    time: float | None
    values: list[float | None]
    cluster: int | None
    label: str | None
    verdicts: list[Verdict]
    to_seq: int | None = None
    """The last sample of a span, whose first sample this is."""
    layout: int = 0
    """How often the stream's features had changed when `values` were stored."""

    @property
    def field(self) -> str:
        return field_of(self.values if self.seq is None else self.seq, self.to_seq)

    def rows(
        self, in_features: Callable[[list[float | None], int], list[float | None]]
    ) -> list[dict[str, Any]]:
        """One flat record per verdict."""
        values = in_features(self.values, self.layout)
        sample = {"seq": self.seq, "to_seq": self.to_seq, "time": self.time, "values": values}
        answer = {"cluster": self.cluster, "answered_label": self.label}
        return [
            {**sample, **answer, "verdict": v.verdict, "label": v.label}
            | {"labeller": v.labeller, "judged_at": v.at, "scope": v.scope}
            for v in self.verdicts
        ]


encode = msgspec.json.encode


def decode(stored: bytes) -> Judged:
    try:
        return msgspec.json.decode(stored, type=Judged)
    except msgspec.DecodeError as error:
        raise Invalid(f"a stored critique is damaged: {error}") from None


def field_of(sample: int | list[float | None], to_seq: int | None = None) -> str:
    """From a seq, a span or values. Fields sort by seq, with samples that have none last."""
    if to_seq is not None:
        return f"{field_of(sample)}-{field_of(to_seq)}"
    if isinstance(sample, int):
        return f"{sample:019d}"
    return "v" + hashlib.sha256(encode(sample)).hexdigest()[:24]


def put(records: Sequence[Judged]) -> list[Write]:
    """A record whose last verdict was withdrawn is removed."""
    writes = [
        Write(command, part, (record.field,))
        for record in records
        if not record.verdicts
        for command, part in (("HDEL", Part.CRITIQUES), ("ZREM", Part.CRITIQUE_ORDER))
    ]
    records = [record for record in records if record.verdicts]
    for start in range(0, len(records), _PAGE):
        page = {record.field: encode(record) for record in records[start : start + _PAGE]}
        writes += [
            Write("HSET", Part.CRITIQUES, tuple(part for pair in page.items() for part in pair)),
            Write("ZADD", Part.CRITIQUE_ORDER, tuple(part for name in page for part in (0, name))),
        ]
    return writes


async def read(redis: Redis, stream: str, fields: Sequence[str]) -> dict[str, Judged]:
    """The records that exist among `fields`."""
    if not fields:
        return {}
    stored = await redis.execute_command("HMGET", key(stream, Part.CRITIQUES), *fields)
    return {name: decode(record) for name, record in zip(fields, stored, strict=True) if record}


async def count(redis: Redis, stream: str) -> int:
    return int(await redis.execute_command("HLEN", key(stream, Part.CRITIQUES)))


async def are_judged(redis: Redis, stream: str, seqs: Sequence[int]) -> list[bool]:
    fields = map(field_of, seqs)
    scores = await redis.execute_command("ZMSCORE", key(stream, Part.CRITIQUE_ORDER), *fields)
    return [score is not None for score in scores]


async def page(redis: Redis, stream: str, after: str, limit: int) -> list[Judged]:
    """The first `limit` records whose field comes after `after`."""
    fields = await redis.execute_command(
        "ZRANGEBYLEX", key(stream, Part.CRITIQUE_ORDER), f"({after}", "+", "LIMIT", 0, limit
    )
    return list((await read(redis, stream, [name.decode() for name in fields])).values())


async def scan(redis: Redis, stream: str) -> AsyncIterator[list[Judged]]:
    """Every record, a page at a time."""
    after = ""
    while records := await page(redis, stream, after, _PAGE):
        yield records
        after = records[-1].field
