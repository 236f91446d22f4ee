"""Models as a release saved them, with what they answered. Run it to write this release's set."""

import gzip
import sys
from pathlib import Path

import msgspec
import numpy as np

from shoal_algorithms.model import Critique, Model

ALGORITHMS = "auto", "leader_follower", "competitive", "art", "kmeans", "mixture"
CENTERS = np.array([[20, 101_000], [60, 101_900], [35, 103_000]])
NOISE = np.array([1, 40])
LEAK = CENTERS[0] + NOISE * [2.5, 0]  # at the edge of a regime, where verdicts draw a cluster
ODD = CENTERS[1] + NOISE * [0, 2.5]


def samples(n, seed=0):
    """Sample i is of regime i % 3."""
    return CENTERS[np.arange(n) % 3] + np.random.default_rng(seed).normal(size=(n, 2)) * NOISE


def load(path):
    return msgspec.msgpack.decode(gzip.decompress(Path(path).read_bytes()))


def _build(algorithm, kind):
    k = {"k": 3} if algorithm in ("competitive", "kmeans", "mixture") else {}
    model, x = Model(algorithm=algorithm, half_life="1h", **k), samples(240)
    model.partial_fit(x, np.arange(240.0))
    ids = model.predict(CENTERS).cluster.tolist()
    if kind == "edited":
        model.adopt(x, np.arange(240) % 3)
        ids = model.predict(CENTERS).cluster.tolist()
        model.merge(ids[:2])
    model.name(ids[2], "hot")
    if kind == "judged":
        model.critique([Critique(CENTERS[0], label="idle", labeller="a")])
        model.critique([Critique(x[seq], "right", seq=seq) for seq in (229, 232, 235)])
        model.critique([Critique(LEAK, "wrong", "leak"), Critique(ODD, "wrong")])
        model.partial_fit(samples(60, 1), 240 + np.arange(60.0))
    answers = model.predict([*CENTERS, LEAK, ODD])
    return {
        "model": model.to_bytes(),
        "answers": [answers.cluster.tolist(), answers.label],
        "fates": [model.resolve(each) for each in range(model.next_id)],
        "clusters": [
            [each.id, each.label, each.count, each.approval, each.prototypes]
            for each in model.clusters()
        ],
    }


if __name__ == "__main__":
    kinds = "named", "edited", "judged"
    saved = {f"{each} {kind}": _build(each, kind) for each in ALGORITHMS for kind in kinds}
    Path(sys.argv[1]).write_bytes(gzip.compress(msgspec.msgpack.encode(saved), mtime=0))
