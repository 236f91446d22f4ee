"""The answers to samples, as JSON."""

from typing import Any

import orjson

from shoal.block import Block
from shoal.engine.state.stream import Stream
from shoal.engine.writing.features import block_for
from shoal.formats import ReadOptions
from shoal.formats.table import Table
from shoal_algorithms.model import Answers

Reply = dict[str, Any]

_ARRAY_ROWS = 32  # in a push, from which its answers stay arrays


class Replies:
    """Cuts the answers of a wave into those of its pushes."""

    def __init__(self, answers: Answers, pushes: int = 1) -> None:
        """A list is far cheaper to cut than an array, and an array cheaper to encode."""
        cluster, distance, novel, label = answers
        self._columns: tuple[Any, ...] = cluster, label, distance, novel
        if len(label) < _ARRAY_ROWS * pushes or cluster.min() < 0:
            ids = [None if each < 0 else each for each in cluster.tolist()]
            self._columns = ids, label, distance.tolist(), novel.tolist()

    def of(self, rows: slice) -> Reply:
        cluster, label, distance, novel = self._columns
        return {
            "cluster": cluster[rows],
            "label": label[rows],
            "distance": distance[rows],
            "novel": novel[rows],
        }


def encode(reply: Reply, stream: Stream, block: Block, memberships: bool) -> bytes:
    if memberships:
        clusters, probabilities = stream.require_model().memberships(block.values)
        reply["memberships"] = {"clusters": clusters, "probabilities": probabilities}
    if block.left_out:
        reply["left_out"] = block.left_out
    if block.skipped:
        reply["skipped"] = block.skipped
    return orjson.dumps(reply, option=orjson.OPT_SERIALIZE_NUMPY)


async def assign(stream: Stream, table: Table, options: ReadOptions, memberships: bool) -> bytes:
    """The reply to samples that are neither learned nor stored."""
    own = stream.copy() if stream.pace.is_slow(len(table)) else stream  # a model serves one thread

    def answer() -> bytes:
        block = block_for(own, table, options)
        if own.model is None:
            nothing = [None] * len(block.values)
            unknown = dict.fromkeys(("cluster", "label", "distance"), nothing)
            return orjson.dumps(unknown | {"novel": [True] * len(nothing)})
        answers = own.model.predict(block.values)
        reply = Replies(answers).of(slice(None))
        if answers.score is not None:
            reply["score"], reply["alarm"] = answers.score, answers.alarm
        return encode(reply, own, block, memberships)

    return await stream.pace.run(len(table), answer)
