"""A model's layers as bytes and back, in the versioned format of `snapshot`."""

from functools import lru_cache
from typing import Any

import numpy as np
import orjson

from shoal_algorithms import snapshot, upgrade
from shoal_algorithms.critic.critic import Critic
from shoal_algorithms.errors import Refused
from shoal_algorithms.history.timeline import Timeline
from shoal_algorithms.layers import Layers
from shoal_algorithms.monitor.monitor import Monitor
from shoal_algorithms.online.learners import LEARNERS, load_learner, new_learner, saved_state
from shoal_algorithms.online.table import Arrays, saved_arrays
from shoal_algorithms.settings import LearnerSettings
from shoal_algorithms.signal.clock import Clock

CHOICES = "regimes", "density"  # of `auto`
NAMES = {kind: name for name, kind in LEARNERS.items() if name != "auto"}


def save(model: Layers, whole: bool) -> bytes:
    critic, learner = model.critic, model.learner
    endings, about_registry = critic.registry.save()
    critiques, about_critic = ([], None) if critic.is_blank else critic.save()
    description = {
        "n_features": learner.n_features,
        "settings": _write_settings(learner.settings),
        "learner": NAMES[type(learner)],
        "registry": about_registry,
        "critic": about_critic,
        "features": model.feature_names,
    }
    parts = {
        "clock": model.clock.states.tobytes(),
        "history": model.history.to_bytes(whole),
        "monitor": model.monitor.to_bytes(),
    }
    groups = [saved_arrays(learner.table), saved_state(learner), endings, *critiques]
    groups.append({name: np.frombuffer(part, np.uint8) for name, part in parts.items()})
    return snapshot.pack(groups, description)


def load(model: Layers, data: bytes) -> None:
    """Give a model the layers that were saved, in this release or an earlier one."""
    version, description = snapshot.read_description(data, upgrade.CHECKSUMS)
    if not 0 <= description["n_features"] <= len(data):
        raise Refused("its number of features is impossible")
    settings = _read_settings(description["settings"])
    if version < snapshot.VERSION:
        critic = Critic(new_learner(settings, description["n_features"]))
        layers = critic, *upgrade.restore(version, data, description, critic)
    else:
        layers = _restore(data, description, settings)
    model.consist_of(*layers, tuple(map(str, description.get("features") or ())) or None)


def _restore(
    data: bytes, description: dict[str, Any], settings: LearnerSettings
) -> tuple[Critic, Clock, Timeline, Monitor]:
    d, kind, about_critic = description["n_features"], description["learner"], description["critic"]
    table, state, endings, *critiques, parts = map(dict, _layout(description["settings"], d, kind))
    critiques = critiques if about_critic else []
    snapshot.read_arrays(data, description["shapes"], [table, state, endings, *critiques, parts])
    learner = load_learner(settings, d, LEARNERS[kind], table, state)
    learner.registry.load(endings, description["registry"])
    critic = Critic(learner)
    if about_critic:
        for own, saved in zip(critic.save()[0], critiques, strict=True):
            own.update(saved)
        critic.load(about_critic)
    clock = Clock(settings.hold_seconds)
    clock.load(parts["clock"].tobytes())
    monitor = Monitor(learner.n_features, *settings.baseline_due)
    monitor.load(parts["monitor"].data)
    return critic, clock, Timeline.from_bytes(parts["history"].data, learner.n_features), monitor


@lru_cache(maxsize=256)
def _layout(settings_text: str, n_features: int, kind: str) -> list[Arrays]:
    """The arrays that such a model saves, without any rows."""
    settings = _read_settings(settings_text)
    if kind not in (CHOICES if settings.algorithm == "auto" else [settings.algorithm]):
        raise Refused("its learner is not that of its settings")
    learner = new_learner(settings, n_features, LEARNERS[kind])
    parts = dict.fromkeys(("clock", "history", "monitor"), np.empty(0, np.uint8))
    critiques, endings = Critic(learner).save()[0], learner.registry.save()[0]
    # An empty axis may be of any length, and the learner checks its own shapes.
    state = {
        name: np.empty([0] * each.ndim, each.dtype) for name, each in saved_state(learner).items()
    }
    groups = [saved_arrays(learner.table), state, endings, *critiques, parts]
    return [{name: array[:0].copy() for name, array in group.items()} for group in groups]


@lru_cache(maxsize=256)
def _write_settings(settings: LearnerSettings) -> str:
    return settings.model_dump_json(exclude_none=True)


@lru_cache(maxsize=256)
def _read_settings(text: str) -> LearnerSettings:
    return LearnerSettings(**orjson.loads(text))
