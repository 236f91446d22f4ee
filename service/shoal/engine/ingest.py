"""Learning from pushes: several requests become one block, and each gets its own answers."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson

from shoal.block import Block
from shoal.engine.features import names_of, values_for
from shoal.engine.stream import Stream, Transaction
from shoal.errors import ShoalError
from shoal.store import window
from shoal_algorithms.arrays import Floats
from shoal_algorithms.errors import Refused
from shoal_algorithms.model import Answers

_MAX_LEFT_OUT = 64
_TRIM_EVERY = 16  # samples; readers pass over those that wait to be trimmed


class Push(NamedTuple):
    block: Block
    arrival: float
    memberships: bool = False


def learn(transaction: Transaction, pushes: Sequence[Push]) -> list[bytes | Exception]:
    """For each push its reply, or the error for which it alone was refused."""
    stream = transaction.stream
    admitted = [_admit(stream, push) for push in pushes]
    blocks = [values for values in admitted if not isinstance(values, Exception)]
    if not blocks:
        return [error for error in admitted if isinstance(error, Exception)]

    first_seq, x = stream.stats.samples_seen, _joined(blocks)
    taken = [push for push, v in zip(pushes, admitted, strict=True) if isinstance(v, np.ndarray)]
    times = _times(taken)
    answers = stream.require_model().partial_fit(x, times=times)
    _store(transaction, x, times, answers, pushes[-1].arrival)

    replies: list[bytes | Exception] = []
    start = 0
    for push, values in zip(pushes, admitted, strict=True):
        if isinstance(values, Exception):
            replies.append(values)
            continue
        reply = {"first_seq": first_seq + start, **_columns(answers, start, start + len(values))}
        replies.append(_encode(reply, stream, push, values))
        start += len(values)
    return replies


async def assign(stream: Stream, push: Push) -> bytes:
    """The reply to samples that are neither learned nor stored."""
    if stream.model is None:
        nothing = [None] * len(push.block.values)
        unknown = dict.fromkeys(("cluster", "label", "distance"), nothing)
        return orjson.dumps(unknown | {"novel": [True] * len(nothing)})
    rows = len(push.block.values)
    own = stream.copy() if stream.pace.is_slow(rows) else stream  # a model serves one thread

    def answer() -> bytes:
        values = values_for(own, push.block)
        answers = own.require_model().predict(values)
        return _encode(_columns(answers, 0, len(values)), own, push, values)

    return await stream.pace.run(rows, answer)


def _admit(stream: Stream, push: Push) -> Floats | Exception:
    before = stream.definition, stream.model
    try:
        if stream.model is None:
            stream.fix_features(names_of(push.block))
        values = values_for(stream, push.block)
        if push.memberships:
            stream.require_model().memberships(values[:1])  # refuses, if this learner has none
    except (ShoalError, Refused) as error:
        stream.definition, stream.model = before
        return error
    known = stream.definition.left_out
    if not push.block.left_out.keys() <= known.keys() and len(known) < _MAX_LEFT_OUT:
        left_out = [item for item in push.block.left_out.items() if item[0] not in stream.features]
        listed = list((known | dict(left_out)).items())[:_MAX_LEFT_OUT]
        stream.definition = stream.definition.replace(left_out=dict(listed))
    return values


def _joined(blocks: list[Floats]) -> Floats:
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)


def _times(pushes: list[Push]) -> Floats:
    sizes = [len(push.block.values) for push in pushes]
    times = np.array([push.arrival for push in pushes]).repeat(sizes)
    start = 0
    for push, size in zip(pushes, sizes, strict=True):
        if (given := push.block.times) is not None:
            np.copyto(times[start : start + size], given, where=~np.isnan(given))
        start += size
    return times


def _store(
    transaction: Transaction, x: Floats, times: Floats, answers: Answers, now: float
) -> None:
    stream, stats = transaction.stream, transaction.stream.stats
    rows = np.empty(len(x), window.row_type(x.shape[1]))
    rows["values"], rows["time"] = x, times
    rows["cluster"], rows["distance"] = answers.cluster, answers.distance
    rows["novel"] = answers.novel
    entries = window.append(stats.samples_seen, rows, answers.label, now)
    transaction.writes += entries
    stream.tail_entries += len(entries)
    stats.record(answers.novel, now)
    if stats.samples_seen % _TRIM_EVERY < len(x) and stream.window_start:
        transaction.writes.append(window.trim(stream.window_start))
    if stats.samples_seen >= stats.next_drift_check:
        anchors = stream.extras.get("anchors", b"")
        stream.extras["anchors"] = stats.check_drift(stream.require_model(), anchors)


def _columns(answers: Answers, start: int, stop: int) -> dict[str, Any]:
    clusters = answers.cluster[start:stop].tolist()
    columns = {
        "cluster": [None if c < 0 else c for c in clusters] if -1 in clusters else clusters,
        "label": answers.label[start:stop],
        "distance": answers.distance[start:stop],
        "novel": answers.novel[start:stop],
    }
    if answers.score is not None and answers.alarm is not None:
        columns["score"], columns["alarm"] = answers.score[start:stop], answers.alarm[start:stop]
    return columns


def _encode(reply: dict[str, Any], stream: Stream, push: Push, values: Floats) -> bytes:
    if push.memberships:
        clusters, probabilities = stream.require_model().memberships(values)
        reply["memberships"] = {"clusters": clusters, "probabilities": probabilities}
    if push.block.left_out:
        reply["left_out"] = push.block.left_out
    if push.block.skipped:
        reply["skipped"] = push.block.skipped
    return orjson.dumps(reply, option=orjson.OPT_SERIALIZE_NUMPY)
