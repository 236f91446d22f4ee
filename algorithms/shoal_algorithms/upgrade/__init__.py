"""Opening a model that an earlier release saved. Nothing outside this package knows of those."""

from typing import Any

from shoal_algorithms.critic.critic import Critic
from shoal_algorithms.monitor.monitor import Monitor
from shoal_algorithms.upgrade import format1, format2, timeline

CHECKSUMS = {1: format1.checksum}


def restore(
    version: int, data: bytes, description: dict[str, Any], critic: Critic
) -> format2.Layers:
    """Fill a blank critic, its learner and its registry, and return the model's other layers."""
    if version == 1:
        format1.restore(critic, data, description)
        return *timeline.from_format1(critic.registry), Monitor(critic.learner.n_features)
    return format2.restore(critic, data, description)
