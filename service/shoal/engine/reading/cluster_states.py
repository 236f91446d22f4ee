"""A stream's clusters as the API shows them: each with the readings that set it apart."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, Field

from shoal.engine.state.stream import Stream
from shoal_algorithms.online import traits


class Trait(BaseModel):
    feature: str
    value: float = Field(description="The cluster's mean, in raw units.")
    spread: float
    elsewhere: float | None = Field(description="The mean of the other clusters, if there are any.")


def named_traits(found: list[traits.Trait], features: Sequence[str]) -> list[dict[str, Any]]:
    return [vars(trait) | {"feature": features[trait.feature]} for trait in found]


def cluster_states(stream: Stream) -> list[dict[str, Any]]:
    if stream.model is None:
        return []
    clusters = stream.model.clusters()
    found = stream.model.traits(clusters)
    # Until its first sample, a copy shows the sizes that it came with.
    if stream.stats.samples_seen and not stream.model.history.notes.dormant:
        sizes = stream.model.history.sizes(stream.model.registry.last_id)
        clusters = [replace(cluster, count=sizes[cluster.id]) for cluster in clusters]
    return [
        vars(cluster) | {"traits": named_traits(found[cluster.id], stream.features)}
        for cluster in clusters
    ]
