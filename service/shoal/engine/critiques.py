"""Applying critiques: find each one's sample, let the model learn, and keep the record."""

import math
import time
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from shoal import limits
from shoal.engine.features import values_for
from shoal.engine.history import pick_samples
from shoal.engine.offload import offload
from shoal.engine.stream import Stream, Transaction
from shoal.engine.stream_settings import Label
from shoal.errors import Conflict, Gone, Invalid, NotFound, ShoalError
from shoal.formats import DEFAULT_OPTIONS
from shoal.formats.records import block_from_samples
from shoal.store import critiques as store
from shoal.store.connection import Redis
from shoal.store.critiques import Judged, Verdict
from shoal_algorithms.arrays import Floats
from shoal_algorithms.critic.verdicts import Critique
from shoal_algorithms.errors import BadSample

_WORK_BYTES = 32 * 1024  # what one critique weighs, against the samples of a push


def _tidy(word: Any) -> Any:
    return word.strip().lower() if isinstance(word, str) else word


class Remark(BaseModel):
    """One labeller's word on one sample. It replaces their earlier word on that sample."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    seq: Annotated[int, Field(ge=0, le=2**62, strict=True)] | None = None
    values: list[Any] | dict[str, Any] | None = Field(
        None, description="The sample itself, as it would be pushed, in place of a `seq`."
    )
    verdict: Annotated[Literal["right", "wrong"] | None, BeforeValidator(_tidy)] = None
    label: Label | None = Field(None, description="What the sample really is.")
    labeller: Label | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.seq is None and self.values is None:
            raise ValueError("a critique needs a seq, or the sample's values")
        if self.verdict is None and self.label is None:
            raise ValueError("a critique needs a verdict (right or wrong), a label, or both")
        return self


async def apply(
    redis: Redis, transaction: Transaction, remarks: Sequence[Remark]
) -> dict[str, Any]:
    """Apply all of `remarks` or none, and say what changed."""
    stream, now = transaction.stream, time.time()
    records = await _records_for(redis, stream, remarks)
    model = stream.require_model()

    # Of several remarks by one labeller on one sample, only the last is ever in force.
    last = {(id(record), each.labeller): row for row, (record, each) in _both(records, remarks)}
    rows = sorted(row for row in last.values() if _enter(records[row], remarks[row], now, row))
    critiques = [_critique(records[row], remarks[row]) for row in rows]
    try:
        outcomes = await offload(_WORK_BYTES * len(rows), lambda: model.critique(critiques))
    except BadSample as error:
        raise Invalid(error.reason, row=rows[error.row]) from None
    heard = dict(zip(rows, outcomes, strict=True))
    for row, outcome in heard.items():
        if records[row].cluster is None:
            records[row].cluster = outcome.answered
    transaction.writes += store.put([records[row] for row in rows])
    transaction.collect_model_events()

    if others := [row for row in range(len(records)) if row not in heard]:
        present = model.predict([_array(records[row].values) for row in others])
        answers = zip(present.cluster.tolist(), present.label, strict=True)
        standing = dict(zip(others, answers, strict=True))
    results = []
    for row, record in enumerate(records):
        effect = heard[row].effect if row in heard else "unchanged"
        cluster, label = heard[row][2:] if row in heard else standing[row]
        result = {"seq": record.seq, "effect": effect, "answered": record.cluster}
        results.append(result | {"cluster": cluster if cluster >= 0 else None, "label": label})
    return {"changed": len(rows), "results": results, "events": transaction.events}


def _both(records: list[Judged], remarks: Sequence[Remark]) -> enumerate[tuple[Judged, Remark]]:
    return enumerate(zip(records, remarks, strict=True))


def _enter(record: Judged, remark: Remark, now: float, row: int) -> bool:
    """Put a remark on its sample's record, unless it stands there already."""
    others = [each for each in record.verdicts if each.labeller != remark.labeller]
    said = remark.labeller, remark.verdict, remark.label
    if any((each.labeller, each.verdict, each.label) == said for each in record.verdicts):
        return False
    if len(others) >= limits.MAX_LABELLERS:
        raise Invalid(f"this sample has verdicts from {len(others)} labellers already", row=row)
    record.verdicts = [*others, Verdict(*said, now)]
    return True


def _critique(record: Judged, remark: Remark) -> Critique:
    said = remark.verdict, remark.label, remark.labeller
    return Critique(_array(record.values), *said, record.seq, record.cluster)


async def _records_for(redis: Redis, stream: Stream, remarks: Sequence[Remark]) -> list[Judged]:
    """Each remark's sample: as judged before, else from the window, else as it was sent."""
    seen = stream.stats.samples_seen
    for row, remark in enumerate(remarks):
        if remark.seq is not None and remark.seq >= seen:
            raise NotFound(
                f"there is no sample {remark.seq}: the stream has seen {seen}, counted from 0",
                "A sample's seq is its push's first_seq plus its row.",
                row=row,
                field="seq",
            )
    stream.require_model()
    sent = [_sent_values(stream, remark, row) for row, remark in enumerate(remarks)]
    fields = [
        store.field_of(values if remark.seq is None else remark.seq)
        for remark, values in zip(remarks, sent, strict=True)
    ]
    seqs = [remark.seq for remark in remarks if remark.seq is not None]
    known, room = await store.read(redis, stream.name, fields), 0
    if new := len(set(fields) - set(known)):
        room = limits.MAX_CRITIQUED_SAMPLES - await store.count(redis, stream.name)
    if new > room:
        raise Conflict(
            f"a stream keeps at most {limits.MAX_CRITIQUED_SAMPLES:,} critiqued samples",
            "Export its critiques, and go on in a new stream.",
        )
    samples = await pick_samples(redis, stream, [s for s in seqs if store.field_of(s) not in known])
    for seq, sample, label in zip(samples.seq.tolist(), samples.rows, samples.label, strict=True):
        cluster = int(sample["cluster"]) if sample["cluster"] >= 0 else None
        record = Judged(seq, float(sample["time"]), _listed(sample["values"]), cluster, label, [])
        known[record.field] = record
    for row, (remark, field) in enumerate(zip(remarks, fields, strict=True)):
        if field in known:
            continue
        if remark.values is None:
            raise Gone(
                f"sample {remark.seq} has left the stream's window",
                "Send the sample's values with the critique, or raise window_size.",
                row=row,
                field="seq",
            )
        known[field] = Judged(remark.seq, None, sent[row], None, None, [])
    return [known[field] for field in fields]


def _sent_values(stream: Stream, remark: Remark, row: int) -> list[float | None]:
    if remark.values is None:
        return []
    try:
        return _listed(values_for(stream, block_from_samples([remark.values], DEFAULT_OPTIONS))[0])
    except ShoalError as error:
        raise Invalid(error.detail, error.remedy, row=row, field=error.field or "values") from None


def _listed(values: Floats) -> list[float | None]:
    return [None if math.isnan(value) else value + 0.0 for value in values.tolist()]


def _array(values: list[float | None]) -> Floats:
    return np.array(values, np.float64)
