"""A stream's counters and gauges: small enough to list without loading its model."""

import math

import msgspec
import numpy as np

from shoal_algorithms.arrays import Bools
from shoal_algorithms.model import Model

_RATE_SECONDS = 10.0
_NOVEL_SAMPLES = 200
_ANCHOR_PULL = 0.2


class Vitals(msgspec.Struct):
    samples_seen: int = 0
    events: int = 0
    clusters: int = 0
    last_arrival: float | None = None
    rate: float = 0.0
    novel_rate: float = 0.0
    drift: float = 0.0
    next_drift_check: int = 100

    def record(self, novel: Bools, now: float) -> None:
        self.rate = self.rate_at(now) + len(novel) / _RATE_SECONDS
        self.last_arrival = now
        self.samples_seen += len(novel)
        keep = 1 - 1 / _NOVEL_SAMPLES
        self.novel_rate *= keep ** len(novel)
        if novel.any():
            self.novel_rate += (1 - keep) * float(np.sum(keep ** np.flatnonzero(novel[::-1])))

    def rate_at(self, now: float) -> float:
        """Samples a second, averaged over about the last ten seconds."""
        silence = max(0.0, now - (self.last_arrival or now))
        return self.rate * math.exp(-silence / _RATE_SECONDS)

    def check_drift(self, model: Model, anchors: bytes) -> bytes:
        """Measure how far the clusters in use are from where they were, in their own spreads.

        An anchor is a row of id, count and a centre that trails the cluster's. Returns new ones.
        """
        self.next_drift_check = self.samples_seen + min(max(self.samples_seen // 8, 100), 10_000)
        scale = model.scale
        old = {row[0]: row for row in np.frombuffer(anchors).reshape(-1, len(scale) + 2)}
        new, moved, arrivals = [], 0.0, 0.0
        for cluster in model.clusters():
            center = np.nan_to_num(cluster.center)
            anchor = old.get(cluster.id)
            if anchor is not None:
                lag = center - anchor[2:]
                spread = float(np.linalg.norm(np.nan_to_num(cluster.spread) / scale))
                if spread > 0 and (arrived := cluster.count - float(anchor[1])) > 0:
                    moved += arrived * float(np.linalg.norm(lag / scale)) / spread
                    arrivals += arrived
                center = anchor[2:] + _ANCHOR_PULL * lag
            new.append(np.concatenate([[cluster.id, cluster.count], center]))
        self.drift = moved / arrivals if arrivals else 0.0
        return np.array(new).tobytes()


decode_vitals = msgspec.json.Decoder(Vitals).decode
