"""A stream's counters and gauges: small enough to list without loading its model."""

import math

import msgspec
import numpy as np

from shoal_algorithms.model import Model
from shoal_algorithms.monitor.alarms import Kind

_RATE_SECONDS = 10.0
_KEEP = 1 - 1 / 200  # of its weight in the novel rate, by each sample when another comes
_ANCHOR_PULL = 0.2
_GAPS_REMEMBERED = 5
_FIRST_GAP_MS = 60_000
_QUIET_GAPS = 3


class StreamStats(msgspec.Struct, array_like=True):
    """Stored as a list in every commit, so a new field goes last and has a default."""

    samples_seen: int = 0
    events: int = 0
    clusters: int = 0
    last_arrival: float | None = None
    rate: float = 0.0
    novel_rate: float = 0.0
    drift: float = 0.0
    next_drift_check: int = 100
    last_scheduled: int = 0  # the count at which a refit was last due
    latest_point_ms: int = 0  # of any point from an InfluxDB write
    cluster: int | None = None  # the present regime
    label: str | None = None
    since: float | None = None
    score: float | None = None
    alarm_kind: Kind | None = None
    alarms: int = 0  # ever raised
    silent_after: int | None = None  # seconds after the last arrival at which an alarm is due
    arrival_gap: int = 0  # the longest recent one in milliseconds
    has_baseline: bool = False
    patience: int | None = None  # seconds without a sample that its clock would call a silence
    loose_rows: int = 0  # the newest in the window, which came in small entries
    page_rows: int = 64  # of those that would fill a packed entry

    @property
    def alarm(self) -> bool:
        return self.alarm_kind is not None

    def record(self, novel: bytes, now: float) -> None:
        """`novel` has a 0 or a 1 for each sample that has arrived."""
        if self.last_arrival and now > self.last_arrival:
            self.rate *= math.exp((self.last_arrival - now) / _RATE_SECONDS)
            self._record_gap((now - self.last_arrival) * 1000)
        self.rate += len(novel) / _RATE_SECONDS
        self.last_arrival = now
        # An exponentially weighted mean, divided by its weights' sum so that it is right at once.
        former = (1 - _KEEP**self.samples_seen) * _KEEP ** len(novel)
        self.samples_seen += len(novel)
        weights = 1 - _KEEP**self.samples_seen
        self.novel_rate *= former / weights
        if 1 in novel:
            ages = np.flatnonzero(np.frombuffer(novel, np.bool_)[::-1])
            added = (1 - _KEEP) * float(np.sum(_KEEP**ages)) / weights
            self.novel_rate = min(self.novel_rate + added, 1.0)

    def _record_gap(self, gap: float) -> None:
        fading = math.exp(-gap / (_GAPS_REMEMBERED * self.arrival_gap + 1))
        # Growth is limited, so that one outage does not hide the next.
        longest = min(gap, 4 * self.arrival_gap + _FIRST_GAP_MS)
        self.arrival_gap = round(max(longest, self.arrival_gap * fading))

    def is_quiet(self, now: float) -> bool:
        """Whether a live sensor is overdue. One that sends in batches has its usual wait too."""
        if self.patience is None or self.last_arrival is None:
            return False
        return now - self.last_arrival > max(self.patience, _QUIET_GAPS * self.arrival_gap / 1000)

    def rate_at(self, now: float) -> float:
        """Samples a second, averaged over about the last ten seconds."""
        silence = max(0.0, now - (self.last_arrival or now))
        return self.rate * math.exp(-silence / _RATE_SECONDS)

    def check_drift(self, model: Model, anchors: bytes) -> bytes:
        """Measure how far the clusters in use are from where they were, in their own spreads.

        An anchor is a row of id, count and a centre that trails the cluster's. Returns new ones.
        """
        self.next_drift_check = self.samples_seen + min(max(self.samples_seen // 8, 100), 10_000)
        scale, clusters = model.scale, model.own_clusters()
        if not clusters:
            return b""
        new = np.array([[each.id, each.count] for each in clusters], np.float64)
        centers = np.nan_to_num([each.center for each in clusters])
        spreads = np.linalg.norm(np.nan_to_num([each.spread for each in clusters]) / scale, axis=1)
        old = np.frombuffer(anchors).reshape(-1, len(scale) + 2)
        _, now, before = np.intersect1d(new[:, 0], old[:, 0], True, return_indices=True)
        lag = centers[now] - old[before, 2:]
        arrived = np.maximum(new[now, 1] - old[before, 1], 0) * (spreads[now] > 0)
        moved = np.linalg.norm(lag / scale, axis=1) / np.where(arrived > 0, spreads[now], 1)
        self.drift = float(np.average(moved, weights=arrived)) if arrived.any() else 0.0
        centers[now] = old[before, 2:] + _ANCHOR_PULL * lag
        return np.hstack([new, centers]).tobytes()


encode_stats = msgspec.msgpack.Encoder().encode
decode_stats = msgspec.msgpack.Decoder(StreamStats).decode
