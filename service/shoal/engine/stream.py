"""A stream in memory, and a change to it that is not yet committed."""

import time
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, Self

import msgspec
from pydantic import BaseModel, ConfigDict

from shoal.engine.stats import StreamStats, decode_stats
from shoal.engine.stream_settings import StreamSettings
from shoal.errors import Conflict
from shoal.store import events, window
from shoal.store.commits import new_token
from shoal.store.snapshot import Snapshot, Write
from shoal_algorithms.model import Model


class Definition(BaseModel):
    """What seldom changes about a stream."""

    model_config = ConfigDict(frozen=True)

    uid: str
    """Tells a stream from an earlier one of the same name."""
    settings: StreamSettings
    features: tuple[str, ...] = ()
    left_out: dict[str, str] = {}

    def replace(self, **changes: Any) -> Self:
        return type(self)(**dict(self) | changes)

    @cached_property
    def stored(self) -> bytes:
        return self.model_dump_json().encode()

    @cached_property
    def window_capacity(self) -> int:
        row_bytes = window.row_type(len(self.features)).itemsize
        return min(self.settings.window_size, self.settings.window_bytes // row_bytes)


@lru_cache(maxsize=1024)
def decode_definition(stored: bytes) -> Definition:
    return Definition.model_validate_json(stored)


@dataclass(slots=True)
class Stream:
    name: str
    definition: Definition
    model: Model | None = None
    """None until the features are known."""
    stats: StreamStats = field(default_factory=StreamStats)
    anchors: bytes = b""
    token: bytes = b""
    """Of the commit that this state was read from."""

    @classmethod
    def new(cls, name: str, settings: StreamSettings) -> Self:
        stream = cls(name, Definition(uid=new_token().decode(), settings=settings))
        if settings.features:
            stream.fix_features(settings.features)
        return stream

    @classmethod
    def restore(cls, name: str, snapshot: Snapshot) -> Self:
        return cls(
            name,
            decode_definition(snapshot.definition),
            Model.from_bytes(snapshot.model) if snapshot.model else None,
            decode_stats(snapshot.stats),
            snapshot.anchors,
            snapshot.token,
        )

    def snapshot(self) -> Snapshot:
        model = self.model.to_bytes() if self.model else b""
        stats = msgspec.json.encode(self.stats)
        return Snapshot(self.token, self.definition.stored, stats, self.anchors, model)

    def copy(self) -> Self:
        """One that a thread may use while readers share this one."""
        return self.restore(self.name, self.snapshot())

    def fix_features(self, features: tuple[str, ...]) -> None:
        self.model = Model(self.settings, n_features=len(features))
        self.definition = self.definition.replace(features=features)

    def require_model(self) -> Model:
        if self.model is None:
            raise Conflict(f"stream {self.name!r} has no samples yet", "Push some first.")
        return self.model

    @property
    def vitals(self) -> StreamStats:
        return self.stats

    @property
    def settings(self) -> StreamSettings:
        return self.definition.settings

    @property
    def features(self) -> tuple[str, ...]:
        return self.definition.features

    @property
    def window_start(self) -> int:
        """The oldest seq that the window has room for."""
        return max(0, self.stats.samples_seen - self.definition.window_capacity)


@dataclass(slots=True)
class Transaction:
    """What one commit will hold: the stream as changed, further writes, and events."""

    stream: Stream
    writes: list[Write] = field(default_factory=list)
    events: list[dict[str, Any]] = field(default_factory=list)

    def record(self, kind: str, **details: Any) -> None:
        """Add an event of the service's own. The model's events are collected by themselves."""
        self.collect_model_events()
        self._add_event(kind, self.stream.stats.samples_seen, details)

    def finish(self) -> Snapshot:
        self.collect_model_events()
        if self.events:
            self.writes += events.append(self.events)
            if self.stream.model:
                self.stream.stats.clusters = self.stream.model.n_clusters
        return self.stream.snapshot()

    def collect_model_events(self) -> None:
        for event in self.stream.model.take_events() if self.stream.model else ():
            self._add_event(
                event.kind, event.seq, {"cluster": event.cluster, "others": event.others}
            )

    def _add_event(self, kind: str, seq: int, details: dict[str, Any]) -> None:
        self.stream.stats.events += 1
        number = self.stream.stats.events
        self.events.append({"id": number, "kind": kind, "seq": seq, "time": time.time(), **details})
