"""What a commit takes from the monitor: the stream's status, and the rows that leave its model."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from shoal.engine.state.stats import StreamStats
from shoal.store import alarms, timeline
from shoal.store.keys import Part, Write
from shoal_algorithms.history import logs
from shoal_algorithms.history.packing import pack
from shoal_algorithms.history.timeline import MAX_ROWS, PAGE_ROWS, Stay, Timeline, last_stays
from shoal_algorithms.model import Model
from shoal_algorithms.monitor.alarms import Alarm
from shoal_algorithms.monitor.baseline import UNKNOWN_PACE_SECONDS
from shoal_algorithms.monitor.monitor import MAX_ALARMS, Monitor, MonitorEvent
from shoal_algorithms.signal.clock import STATE

_LIVE_SECONDS = 86_400  # by which a live sensor's clock may be off; older samples are history


class Evidence(msgspec.Struct):
    """An alarm, with the features that its columns stood for."""

    alarm: Alarm
    features: tuple[str, ...]


def show_alarm(alarm: Alarm, features: Sequence[str]) -> dict[str, Any]:
    shown = {name: value for name, value in vars(alarm).items() if name != "covers"}
    readings = [vars(each) | {"feature": features[each.feature]} for each in alarm.readings]
    return shown | {"readings": readings, "stay": alarm.stay and vars(alarm.stay)}


def event_details(event: MonitorEvent, features: Sequence[str]) -> dict[str, Any]:
    if event.alarm:
        return {"alarm": show_alarm(event.alarm, features)}
    if event.kind == "regime":
        start = {"start_seq": event.start_seq, "start": event.time}
        return {"cluster": event.cluster, "others": [event.former], **start}
    return {}


def latest_time(stats: StreamStats, time: float, latest: float) -> float:
    """Given a clock's. A sample that lies in the future does not hide those that came since."""
    return latest if time < latest <= (stats.last_arrival or 0) + _LIVE_SECONDS else time


def update_status(all_stats: Sequence[StreamStats], models: Sequence[Model]) -> None:
    """Copy what the list of streams shows, so that it needs no model.

    For a whole wave, as reading one model's arrays costs as much as learning its sample.
    """
    clocks = np.frombuffer(b"".join([model.clock.states.tobytes() for model in models]), STATE)
    times, latests = clocks["time"].tolist(), clocks["latest"].tolist()
    stays = last_stays([model.history for model in models])
    for stats, model, time, latest, stay in zip(
        all_stats, models, times, latests, stays, strict=True
    ):
        _update_regime(stats, model, stay, time, latest_time(stats, time, latest))
        is_live = (stats.last_arrival or 0) - time <= _LIVE_SECONDS
        stats.patience = round(model.clock.patience) if is_live else None
        _update_alarms(stats, model.monitor, is_live)


def _update_regime(
    stats: StreamStats, model: Model, stay: Stay, time: float, latest: float
) -> None:
    """The `stay` is that of the sample that came last, at `time`."""
    registry = model.registry
    if time < latest:
        stay = model.history.stay_at(latest)
    if stay[0] >= 0:
        stats.cluster, stats.since = model.history.resolved(stay, registry.last_id)
    elif time == latest:  # it has no samples
        stats.cluster = stats.since = None
    elif stats.cluster is not None:  # late history has pushed that stay out of the model
        stats.cluster = registry.last_id(stats.cluster)
    stats.label = None if stats.cluster is None else registry.names.get(stats.cluster)


def _update_alarms(stats: StreamStats, monitor: Monitor, is_live: bool) -> None:
    stats.score, stats.alarm_kind, stats.alarms = monitor.score, monitor.alarm, monitor.raised
    stats.has_baseline, stats.silent_after = monitor.judge is not None, None
    if monitor.judge and stats.last_arrival and "silent" not in monitor.open:
        seconds = monitor.judge.silent_after
        stats.silent_after = round(seconds if is_live else max(seconds, UNKNOWN_PACE_SECONDS))


def take_closed(model: Model, features: tuple[str, ...]) -> list[Write]:
    """Only for a commit that stores the model, so that no replay can bring these rows back."""
    writes = [write for part in MAX_ROWS for write in _take_pages(model.history, part)]
    # The latest ids are kept. The store may hold any of those that were the latest last time.
    monitor = model.monitor
    too_old = monitor.raised - MAX_ALARMS
    stored = range(max(monitor.taken - MAX_ALARMS, 0) + 1, min(monitor.taken, too_old) + 1)
    writes += alarms.remove(stored)
    for alarm in monitor.take_ended():
        if alarm.id > too_old:
            evidence = msgspec.msgpack.encode(Evidence(alarm, features))
            writes += alarms.add(alarm.id, show_alarm(alarm, features), evidence)
    return writes


def _take_pages(history: Timeline, part: logs.Part) -> list[Write]:
    before = history.notes.reached
    if not len(rows := history.take_closed(part)):
        return []
    reached = np.maximum.accumulate(logs.reach(rows))[PAGE_ROWS - 1 :: PAGE_ROWS].clip(before)
    first, table, pages = history.notes.taken[part] - len(rows), logs.cells(rows), []
    for stop, time in zip(
        range(PAGE_ROWS, len(rows) + 1, PAGE_ROWS), reached.tolist(), strict=True
    ):
        packed = pack(table[stop - PAGE_ROWS : stop])
        pages.append(timeline.Page(b"%d" % (first + stop), packed, history.totals.names, time))
    trim = timeline.trim(Part(part), MAX_ROWS[part] // PAGE_ROWS)
    return [*timeline.append(Part(part), pages), trim]
