"""Applying critiques: find each one's samples, let the model learn, and keep the record."""

import math
import time
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from shoal import limits
from shoal.engine.offload import offload
from shoal.engine.reading.history import pick_samples, scan_window
from shoal.engine.span import Span, WindowPart
from shoal.engine.state.stream import Stream, Transaction
from shoal.engine.state.stream_settings import Label
from shoal.engine.writing.features import block_for
from shoal.errors import Conflict, Gone, Invalid, NotFound, ShoalError
from shoal.formats.readers.records import table_from_samples
from shoal.store import critiques as store
from shoal.store import reviews
from shoal.store.connection import Redis
from shoal.store.critiques import Judged, Verdict
from shoal.store.rows import Samples
from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.critic import verdicts
from shoal_algorithms.critic.verdicts import SPAN_EXAMPLES, Critique, Outcome, Scope, tidy_label
from shoal_algorithms.errors import BadSample

MAX_SPANS = 1000  # in a request
_WORK_BYTES = 128 * 1024  # what one critique weighs, against the samples of a push

Whole = Annotated[int, Field(ge=0, le=2**62, strict=True)]
Word = Annotated[Label | None, AfterValidator(tidy_label)]


def _lowered(word: Any) -> Any:
    return word.strip().lower() if isinstance(word, str) else word


class Remark(BaseModel):
    """One labeller's word on one sample or span. It replaces their earlier word on the same."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    seq: Whole | None = None
    values: list[Any] | dict[str, Any] | None = Field(
        None, description="The sample itself, as it would be pushed, in place of a `seq`."
    )
    from_seq: Whole | None = Field(None, description="The first sample of a span to label.")
    to_seq: Whole | None = Field(None, description="Its last sample.")
    since: datetime | None = Field(None, description="ISO 8601, or seconds since the epoch.")
    until: datetime | None = None
    verdict: Annotated[Literal["right", "wrong"] | None, BeforeValidator(_lowered)] = None
    label: Word = Field(None, description="What the sample really is.")
    labeller: Word = None
    cluster: Whole | None = Field(
        None,
        description="The answer that is judged. By default the one that the review queue showed, "
        "or else the one that the sample got.",
    )
    scope: Scope | None = Field(
        None,
        description="For a span. With `span` the label is for its samples alone, and teaches "
        "nothing. By default it is also for `similar` ones.",
    )
    withdraw: bool = Field(
        False,
        description="First take back this labeller's critique of the sample or span. "
        "No verdict or label is needed then.",
    )

    @property
    def is_silent(self) -> bool:
        return self.verdict is None and self.label is None

    @property
    def span(self) -> Span | None:
        bounds = self.model_dump(
            include={"from_seq", "to_seq", "since", "until"}, exclude_none=True
        )
        return WindowPart(**bounds).span() if bounds else None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if span := self.span:
            if (self.seq, self.values, self.verdict, self.cluster) != (None,) * 4:
                raise ValueError("a span takes a label, and no seq, values, verdict or cluster")
            for start, end in ((span.from_seq, span.to_seq), (span.since, span.until)):
                if start is not None and end is not None and end < start:
                    raise ValueError("the span ends before it starts")
        elif self.seq is None and self.values is None:
            raise ValueError("a critique needs a seq, the sample's values, or a span")
        elif self.scope == "span":
            raise ValueError("scope is for a span; for one sample, give from_seq and to_seq")
        if self.is_silent and not self.withdraw:
            raise ValueError("a critique needs a verdict (right or wrong), a label, or both")
        return self


async def apply(
    redis: Redis, transaction: Transaction, remarks: Sequence[Remark]
) -> dict[str, Any]:
    """Apply all of `remarks` or none, and say what changed."""
    stream, now = transaction.stream, time.time()
    _check_seqs(stream, remarks)
    model = stream.require_model()
    withdrawn = await _spans_withdrawn(redis, stream, remarks)
    asked = {row: span for row, each in enumerate(remarks) if (span := each.span)}
    spans = await _draw_from(redis, stream, {row: asked[row] for row in asked.keys() - withdrawn})
    records = await _records_for(redis, stream, remarks, spans, withdrawn)

    # Of several remarks by one labeller on one sample, only the last is ever in force. It
    # withdraws the stored one if any of them does.
    whose = [(record.field, each.labeller) for record, each in zip(records, remarks, strict=True)]
    last = {key: row for row, key in enumerate(whose)}
    for key, remark in zip(whose, remarks, strict=True):
        remarks[last[key]].withdraw |= remark.withdraw
    rows = sorted(row for row in last.values() if _enter(records[row], remarks[row], now, row))
    critiques = [_critique(stream, records[row], remarks[row], spans.get(row)) for row in rows]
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

    results = []
    for row, record in enumerate(records):
        if row not in heard:
            seq = stream.stats.samples_seen if record.seq is None else record.seq
            answered = -1 if record.cluster is None else record.cluster
            present = model.revisit([_array(stream, record)], [seq], [answered])
            heard[row] = Outcome("unchanged", answered, int(present.cluster[0]), present.label[0])
        effect, _, cluster, label = heard[row]
        results.append(
            {"seq": record.seq, "to_seq": record.to_seq, "effect": effect}
            | {"answered": record.cluster, "cluster": cluster if cluster >= 0 else None}
            | {"label": label}
        )
    return {"changed": len(rows), "results": results, "events": transaction.events}


def _enter(record: Judged, remark: Remark, now: float, row: int) -> bool:
    """Put a remark on its sample's record, unless it stands there already."""
    others = [each for each in record.verdicts if each.labeller != remark.labeller]
    earlier = next((each for each in record.verdicts if each.labeller == remark.labeller), None)
    if remark.is_silent:
        record.verdicts = others
        return earlier is not None
    label = remark.label
    if earlier and remark.verdict == "right" and not remark.withdraw:
        label = label or earlier.label  # it approves the label that they gave
    scope = "span" if remark.scope == "span" else None
    said = remark.verdict, label, scope
    if earlier and (earlier.verdict, earlier.label, earlier.scope) == said:
        return False
    if len(others) >= limits.MAX_LABELLERS:
        raise Invalid(f"this sample has verdicts from {len(others)} labellers already", row=row)
    record.verdicts = [*others, Verdict(remark.labeller, remark.verdict, label, now, scope)]
    if remark.cluster is not None:
        record.cluster = remark.cluster
    return True


def _critique(
    stream: Stream, record: Judged, remark: Remark, drawn: Samples | None
) -> Critique | verdicts.Span:
    who, x = remark.labeller, _array(stream, record)
    if record.to_seq is None:
        label = next((each.label for each in record.verdicts if each.labeller == who), None)
        return Critique(x, remark.verdict, label, who, record.seq, record.cluster, remark.withdraw)
    if drawn is None:
        return verdicts.Span([x, x], [record.seq or 0, record.to_seq], None, who, withdraw=True)
    seqs, clusters = drawn.seq.tolist(), drawn.rows["cluster"].tolist()
    scope = remark.scope or "similar"
    return verdicts.Span(drawn.values, seqs, remark.label, who, clusters, scope, remark.withdraw)


def _check_seqs(stream: Stream, remarks: Sequence[Remark]) -> None:
    seen = stream.stats.samples_seen
    for row, remark in enumerate(remarks):
        for field in ("seq", "from_seq", "to_seq"):
            if (seq := getattr(remark, field)) is not None and seq >= seen:
                raise NotFound(
                    f"there is no sample {seq}: the stream has seen {seen}, counted from 0",
                    "A sample's seq is its push's first_seq plus its row.",
                    row=row,
                    field=field,
                )
        if remark.cluster is not None and remark.cluster >= stream.require_model().next_id:
            raise NotFound(f"there has never been a cluster {remark.cluster}", row=row)


async def _spans_withdrawn(
    redis: Redis, stream: Stream, remarks: Sequence[Remark]
) -> dict[int, Judged]:
    """The stored spans that remarks only withdraw, which may have left the window."""
    fields = {
        row: store.field_of(each.from_seq, each.to_seq)
        for row, each in enumerate(remarks)
        if each.is_silent and each.from_seq is not None and each.to_seq is not None
    }
    known = await store.read(redis, stream.name, list(fields.values()))
    return {row: known[field] for row, field in fields.items() if field in known}


async def _draw_from(redis: Redis, stream: Stream, spans: dict[int, Span]) -> dict[int, Samples]:
    """For each span, an even draw from it that has its first and its last sample."""
    if len(spans) > MAX_SPANS:
        raise Invalid(f"a request can label {MAX_SPANS:,} spans", "Send them in several.")
    if not spans:
        return {}
    seqs, times = await _timeline(redis, stream, list(spans.values()))
    drawn = {}
    for row, span in sorted(spans.items()):
        inside = np.ones(len(seqs), np.bool_)
        for column, low, high in ((seqs, *span[:2]), (times, span.since, span.until)):
            inside &= True if low is None else column >= low
            inside &= True if high is None else column <= high
        members = seqs[inside]
        if not len(members):
            expired = span.to_seq is not None and span.to_seq < stream.window_start
            raise (Gone if expired else NotFound)(
                "the stream's window has no sample with a reading in this span",
                "Check its bounds. A time without a zone is in UTC.",
                row=row,
            )
        places = np.linspace(0, len(members) - 1, SPAN_EXAMPLES).round().astype(np.int64)
        drawn[row] = await pick_samples(redis, stream, members[places].tolist())
    return drawn


async def _timeline(redis: Redis, stream: Stream, spans: list[Span]) -> tuple[Ints, Floats]:
    """The seq and time of each stored sample with a reading that any of the spans could hold."""
    seen = stream.stats.samples_seen
    first = min(span.from_seq or 0 for span in spans)
    last = max(seen if span.to_seq is None else span.to_seq for span in spans)
    seqs, times = [np.empty(0, np.int64)], [np.empty(0)]
    async for samples in scan_window(redis, stream, Span(first, last)):
        read = samples.rows["cluster"] >= 0
        seqs.append(samples.seq[read])
        times.append(samples.times[read])
    return np.concatenate(seqs), np.concatenate(times)


async def _records_for(
    redis: Redis,
    stream: Stream,
    remarks: Sequence[Remark],
    spans: dict[int, Samples],
    withdrawn: dict[int, Judged],
) -> list[Judged]:
    """Each remark's sample: as judged before, else from the window, else as it was sent."""
    blank = [
        _record(spans[row], 0, int(spans[row].seq[-1]))
        if row in spans
        else withdrawn.get(row)
        or Judged(remark.seq, None, _sent_values(stream, remark, row), None, None, [])
        for row, remark in enumerate(remarks)
    ]
    fields = [record.field for record in blank]
    known = await store.read(redis, stream.name, fields)
    new = set(fields).difference(known)
    added = new & {field for field, each in zip(fields, remarks, strict=True) if not each.is_silent}
    if added and len(added) + await store.count(redis, stream.name) > limits.MAX_CRITIQUED_SAMPLES:
        raise Conflict(
            f"a stream keeps at most {limits.MAX_CRITIQUED_SAMPLES:,} critiqued samples",
            "Export its critiques, and go on in a new stream.",
        )
    seqs = [each.seq for each in remarks if each.seq is not None]
    seqs = [seq for seq in seqs if store.field_of(seq) not in known]
    samples = await pick_samples(redis, stream, seqs)
    shown = await reviews.shown(redis, stream.name, seqs)
    for at, seq in enumerate(samples.seq.tolist()):
        record = _record(samples, at)
        record.cluster = shown.get(seq, record.cluster)
        known[record.field] = record
    for row, record in enumerate(blank):
        if record.field not in known and not record.values:
            raise Gone(
                f"sample {record.seq} has left the stream's window",
                "Send the sample's values with the critique, or raise window_size.",
                row=row,
                field="seq",
            )
        known.setdefault(record.field, record)
    for field in new:
        known[field].layout = len(stream.definition.layouts)
    return [known[field] for field in fields]


def _record(samples: Samples, at: int, to_seq: int | None = None) -> Judged:
    sample = samples.rows[at]
    cluster = int(sample["cluster"]) if sample["cluster"] >= 0 else None
    arrival = int(samples.seq[at]), float(sample["time"]), _listed(sample["values"])
    return Judged(*arrival, cluster, samples.label[at], [], to_seq)


def _sent_values(stream: Stream, remark: Remark, row: int) -> list[float | None]:
    if remark.values is None:
        return []
    try:
        return _listed(block_for(stream, table_from_samples([remark.values])).values[0])
    except ShoalError as error:
        raise Invalid(error.detail, error.remedy, row=row, field=error.field or "values") from None


def _listed(values: Floats) -> list[float | None]:
    return [None if math.isnan(value) else value + 0.0 for value in values.tolist()]


def _array(stream: Stream, record: Judged) -> Floats:
    return np.array(stream.definition.in_features(record.values, record.layout), np.float64)
