"""A stream in memory, and a change to it that is not yet committed."""

import time
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Annotated, Any, Self

import msgspec
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator

from shoal.engine.offload import Pace
from shoal.engine.state import monitoring
from shoal.engine.state.stats import StreamStats, decode_stats, encode_stats
from shoal.engine.state.stream_settings import StreamSettings
from shoal.errors import Conflict
from shoal.formats.schema.fields import Schema, declared_in
from shoal.store import events, notices, window
from shoal.store.commits import new_token
from shoal.store.keys import Write
from shoal.store.rows import Layouts, row_type
from shoal.store.snapshot import Checkpoint, Snapshot, writes_between
from shoal_algorithms.model import Event, Model
from shoal_algorithms.monitor.monitor import MonitorEvent
from shoal_algorithms.monitor.rules import check_rules

# A checkpoint is due once the tail is this long, which bounds the work of a load.
_TAIL_BYTES = 2**20
_TAIL_ROWS = 8192
_TAIL_ENTRIES = 256, 2048  # between these, so that a commit's share of a checkpoint is at most:
_SHARE_BYTES = 64
_FEWEST_PAGES = 8  # in a window, which is trimmed by whole entries

StoredSchema = Annotated[
    Schema,
    PlainValidator(
        lambda given: given if type(given) is Schema else msgspec.convert(given, Schema)
    ),
    PlainSerializer(msgspec.to_builtins),
]


class Definition(BaseModel):
    """What seldom changes about a stream."""

    model_config = ConfigDict(frozen=True)

    uid: str
    """Tells a stream from an earlier one of the same name."""
    settings: StreamSettings
    stored_schema: StoredSchema = Schema()
    layouts: Layouts = ()
    """The features that it had earlier, one entry for each change."""
    tag_bytes: int = 0
    """The room that the window allows for a sample's tags."""

    @property
    def features(self) -> tuple[str, ...]:
        return self.stored_schema.features

    def in_features(self, values: list[float | None], layout: int) -> list[float | None]:
        """Values that were stored after `layout` changes of the features, in today's."""
        if layout >= len(self.layouts):
            return values
        padded = [*values, None]
        return [padded[column] for column in self.layouts[layout].sources(len(self.features))]

    def replace(self, **changes: Any) -> Self:
        return type(self)(**dict(self) | changes)

    @cached_property
    def stored(self) -> bytes:
        return self.model_dump_json().encode()

    @cached_property
    def row_bytes(self) -> int:
        return row_type(len(self.features)).itemsize + self.tag_bytes

    @cached_property
    def window_capacity(self) -> int:
        return min(self.settings.window_size, max(1, self.settings.window_bytes // self.row_bytes))

    @cached_property
    def tail_capacity(self) -> int:
        """The rows at which a checkpoint is due. The window must not drop one before that."""
        if self.settings.window_age:  # Redis drops these by itself
            return 1
        return min(self.window_capacity, _TAIL_ROWS, _TAIL_BYTES // self.row_bytes)

    @cached_property
    def most_loose_rows(self) -> int:
        """That one packed entry may hold. Under `window_age` none, as each must go on time."""
        if self.settings.window_age:
            return 0
        return min(window.ENTRY_BYTES // self.row_bytes, self.window_capacity // _FEWEST_PAGES)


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
    extras: dict[str, bytes] = field(default_factory=dict)
    """Further small state. An entry is stored whenever it has changed."""
    stored: Snapshot = field(default_factory=Snapshot)
    """What Redis held at the commit that this state was read from."""
    tail_entries: int = 0
    checkpoint_due: bool = False
    """At the next change, however short the tail."""
    pace: Pace = field(default_factory=Pace)
    read_only: bool = False
    _model_bytes: bytes = b""

    @classmethod
    def new(cls, name: str, settings: StreamSettings) -> Self:
        schema = Schema(angles=settings.angles).configured(settings.features, declared_in(settings))
        definition = Definition(uid=new_token().decode(), settings=settings, stored_schema=schema)
        model = Model(settings, n_features=len(schema.features)) if schema.features else None
        if model:
            check_rules(settings.rules, schema.features, len(schema.features))
            model.feature_names = schema.features
        return cls(name, definition, model)

    @classmethod
    def restore(cls, name: str, snapshot: Snapshot) -> Self:
        """All but the model."""
        definition, stats = decode_definition(snapshot.definition), decode_stats(snapshot.stats)
        # As this version spells them, or it would take that for a change.
        stored = msgspec.structs.replace(
            snapshot, definition=definition.stored, stats=encode_stats(stats)
        )
        return cls(name, definition, None, stats, dict(snapshot.extras), stored)

    def model_bytes(self) -> bytes:
        """The model as it is now, tail included."""
        saved = self._model_bytes or (self.model.to_bytes(whole=True) if self.model else b"")
        if self.read_only:
            self._model_bytes = saved
        return saved

    def copy(self, read_only: bool = False) -> Self:
        """One that a thread may use while readers share this one."""
        saved = self.model_bytes()
        return replace(
            self,
            model=Model.from_bytes(saved) if saved else None,
            stats=decode_stats(encode_stats(self.stats)),
            extras=self.extras.copy(),
            read_only=read_only,
            _model_bytes=saved if read_only else b"",
        )

    def needs_checkpoint(self, last: Checkpoint) -> bool:
        """Whether the tail after that one has grown too long."""
        rows = self.stats.samples_seen - last.samples_seen
        if self.checkpoint_due or rows >= self.definition.tail_capacity:
            return True
        (fewest, most), entries = _TAIL_ENTRIES, self.tail_entries
        return entries >= fewest and entries >= min(len(last.model) // _SHARE_BYTES, most)

    @property
    def needs_packing(self) -> bool:
        loose, most = self.stats.loose_rows, self.definition.most_loose_rows
        return most >= window.LOOSE_ROWS and (loose >= most or loose >= self.stats.page_rows)

    def require_model(self) -> Model:
        if self.model is None:
            raise Conflict(f"stream {self.name!r} has no samples yet", "Push some first.")
        return self.model

    @property
    def token(self) -> bytes:
        """Empty for a stream that is not stored yet."""
        return self.stored.token

    @property
    def settings(self) -> StreamSettings:
        return self.definition.settings

    @property
    def features(self) -> tuple[str, ...]:
        return self.definition.stored_schema.features

    @property
    def schema(self) -> Schema:
        return self.definition.stored_schema

    @property
    def window_start(self) -> int:
        """The oldest seq that the window has room for."""
        return max(0, self.stats.samples_seen - self.definition.window_capacity)


class Transaction(msgspec.Struct):
    """What one commit will hold: the stream as changed, further writes, and events."""

    stream: Stream
    token: bytes
    """That the commit will have."""
    writes: list[Write] = []
    events: list[dict[str, Any]] = []
    checkpoint: bool = False
    """Whether the model must be stored, as learning the window's tail would not restore it."""
    has_notices: bool = False
    """Among its writes, for the stream's outbox."""

    def record(self, kind: str, **details: Any) -> None:
        """Add an event of the service's own. The model's events are collected by themselves."""
        self.collect_model_events()
        self._add_event(kind, self.stream.stats.samples_seen, details)
        self.checkpoint = True

    def finish(self, base: Snapshot, even_unchanged: bool) -> list[Write]:
        """The writes that take Redis from `base` to the stream, which then counts as stored."""
        stream, model = self.stream, self.stream.model
        self.collect_model_events()
        if self.events:
            self.writes += events.append(self.events)
            stream.stats.clusters = model.n_clusters if model else 0
        definition = stream.definition.stored
        self.checkpoint |= definition != base.definition
        if model and (self.checkpoint or base.upgraded):  # or else its wave has done it
            monitoring.update_status([stream.stats], [model])
        stats = encode_stats(stream.stats)
        extras = base.extras if stream.extras == base.extras else stream.extras.copy()
        changed = self.writes or self.checkpoint or stats != base.stats or extras is not base.extras
        if not (changed or even_unchanged):
            return []

        checkpoint = base.checkpoint
        if self.checkpoint or base.upgraded or stream.needs_checkpoint(checkpoint):
            seen, stream.tail_entries, stream.checkpoint_due = stream.stats.samples_seen, 0, False
            if model:
                self.writes += monitoring.take_closed(model, stream.features)
            checkpoint = Checkpoint(b"%d:%s" % (seen, self.token), stream.model_bytes(), seen)
        stream.stored = Snapshot(self.token, definition, stats, extras, checkpoint)
        if checkpoint is base.checkpoint and extras is base.extras:
            return self.writes
        return writes_between(base, stream.stored) + self.writes

    def collect_model_events(self) -> None:
        model = self.stream.model
        if model is None or not (model.registry.events or model.monitor.events):
            return
        found: list[Event | MonitorEvent] = [*model.take_events(), *model.monitor.take_events()]
        for event in sorted(found, key=lambda each: each.seq):
            if isinstance(event, MonitorEvent):
                self._add_monitor_event(event)
                continue
            self.checkpoint = True
            details = {name: value for name, value in event._asdict().items() if name != "time"}
            self._add_event(event.kind, event.seq, details, event.time)

    def _add_monitor_event(self, event: MonitorEvent) -> None:
        self.checkpoint |= event.kind != "regime"
        details = monitoring.event_details(event, self.stream.features)
        if not event.notify:
            details["hindsight"] = True
        self._add_event(event.kind, event.seq, details, event.time)
        if event.alarm and event.notify:
            self.writes.append(notices.add(self.events[-1]))
            self.has_notices = True

    def _add_event(
        self, kind: str, seq: int, details: dict[str, Any], at: float | None = None
    ) -> None:
        """`at` is its sample's time: by default the latest sample's, or else the wall clock."""
        self.stream.stats.events += 1
        model, now = self.stream.model, time.time()
        latest = model.latest_time if model else None
        at = next(each for each in (at, latest, now) if each is not None)
        event = {"id": self.stream.stats.events, "kind": kind, "seq": seq}
        self.events.append(event | {"time": at, "recorded_at": now} | details)
