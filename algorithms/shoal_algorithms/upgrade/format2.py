"""Opening a model that was saved in format 2."""

from typing import Any

import msgspec
import numpy as np

from shoal_algorithms import snapshot
from shoal_algorithms.critic.critic import Critic
from shoal_algorithms.history.timeline import Timeline
from shoal_algorithms.monitor.monitor import Monitor
from shoal_algorithms.online import table as tables
from shoal_algorithms.signal.clock import Clock
from shoal_algorithms.upgrade import baseline, learners, timeline
from shoal_algorithms.upgrade import critic as old_critic

Layers = tuple[Clock, Timeline, Monitor]

_HEAD = learners.records(
    "size:i8 verdicts:i8 seen:i8 widened:i8 inherited:i8 clusters:i8 next_id:i8 stay_cluster:i8 "
    "stay_start:i8 clock:f8 time:f8 unused:V16"
)


def restore(critic: Critic, data: bytes, description: dict[str, Any]) -> Layers:
    """Fill a blank critic, its learner and its registry, and return the model's other layers."""
    learner, endings = critic.learner, critic.registry.save()[0]
    table = tables.saved_arrays(learner.table) | {"head": _HEAD}
    monitor = {"monitor": np.empty(0, np.uint8)}
    judged = old_critic.blank_groups(learner.n_features)
    own = learners.blanks2(learner)
    groups = [table, own, *judged, endings, monitor]
    snapshot.read_arrays(data, description["shapes"], groups)
    learners.load(critic, table, own)
    critic.registry.load(endings, description["registry"])
    learners.restore2(critic, own)
    old_critic.restore(critic, judged, description["critic"])
    saved = msgspec.msgpack.decode(monitor["monitor"].data)
    clock, history = timeline.from_format2(saved.pop("timeline"), critic.registry)
    saved |= {"seq": int(history.state["seq"]), "clock": clock.time}
    blank = Monitor(learner.n_features, *learner.settings.baseline_due)
    return clock, history, blank.load(baseline.from_format2(saved, learner.n_features))
