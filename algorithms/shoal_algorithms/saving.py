"""A model's layers as bytes and back, in the versioned format of `snapshot`."""

from functools import lru_cache
from typing import Any

import numpy as np
import orjson

from shoal_algorithms import snapshot, upgrade
from shoal_algorithms.critic.critic import Critic
from shoal_algorithms.errors import Refused
from shoal_algorithms.history.timeline import Timeline
from shoal_algorithms.inputs import Names
from shoal_algorithms.monitor.monitor import Monitor
from shoal_algorithms.online.checking import check_table
from shoal_algorithms.online.density.learner import Density
from shoal_algorithms.online.learners import new_learner
from shoal_algorithms.online.registry import Registry
from shoal_algorithms.online.search import reindex
from shoal_algorithms.online.table import assemble, saved_arrays
from shoal_algorithms.settings import LearnerSettings
from shoal_algorithms.signal.clock import Clock

Layers = tuple[Critic, Clock, Timeline, Monitor]  # the critic has the learner and the registry


def save(layers: Layers, features: Names | None, whole: bool) -> bytes:
    critic, clock, history, monitor = layers
    learner = critic.learner
    endings, about_registry = critic.registry.save()
    critiques, about_critic = critic.save()
    description = {
        "n_features": learner.n_features,
        "settings": _write_settings(learner.settings),
        "density": isinstance(learner, Density),
        "registry": about_registry,
        "critic": about_critic,
        "features": features,
    }
    parts = {
        "clock": clock.states.tobytes(),
        "history": history.to_bytes(whole),
        "monitor": monitor.to_bytes(),
    }
    groups = [saved_arrays(learner.table), learner.arrays, *critiques, endings]
    groups.append({name: np.frombuffer(part, np.uint8) for name, part in parts.items()})
    return snapshot.pack(groups, description)


def load(data: bytes) -> tuple[Layers, Names | None]:
    """What `save` was given, in this release or an earlier one."""
    version, description = snapshot.read_description(data)
    if not 0 <= description["n_features"] <= len(data):
        raise Refused("its number of features is impossible")
    settings = _read_settings(description["settings"])
    critic = Critic(new_learner(settings, description["n_features"], Registry()))
    if version < snapshot.VERSION:
        others = upgrade.restore(version, data, description, critic)
    else:
        others = _restore(data, description, critic)
    return (critic, *others), tuple(map(str, description.get("features") or ())) or None


def _restore(
    data: bytes, description: dict[str, Any], critic: Critic
) -> tuple[Clock, Timeline, Monitor]:
    """Fill a blank critic, its learner and its registry, and return the other layers."""
    settings = critic.learner.settings
    if description["density"] and settings.algorithm == "auto":
        critic.learner = Density.after(critic.learner)
    learner, registry = critic.learner, critic.registry
    table, endings = saved_arrays(learner.table), registry.save()[0]
    parts = dict.fromkeys(("clock", "history", "monitor"), np.empty(0, np.uint8))
    groups = [table, learner.arrays, *critic.save()[0], endings, parts]
    snapshot.read_arrays(data, description["shapes"], groups)
    registry.table = assemble(table, learner.table.rules)
    check_table(learner.table, learner.n_features, learner.extra_columns())
    reindex(learner.table)
    learner.check()
    registry.load(endings, description["registry"])
    critic.load(description["critic"])
    clock = Clock(settings.hold_seconds)
    clock.load(parts["clock"].tobytes())
    monitor = Monitor(learner.n_features, *settings.baseline_due)
    monitor.load(parts["monitor"].data)
    return clock, Timeline.from_bytes(parts["history"].data, learner.n_features), monitor


@lru_cache(maxsize=256)
def _write_settings(settings: LearnerSettings) -> str:
    return settings.model_dump_json(exclude_none=True)


@lru_cache(maxsize=256)
def _read_settings(text: str) -> LearnerSettings:
    return LearnerSettings(**orjson.loads(text))
