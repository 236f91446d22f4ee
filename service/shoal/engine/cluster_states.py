"""A stream's clusters as the API shows them: each with the readings that set it apart."""

from typing import Any

from shoal.engine.stream import Stream
from shoal_algorithms.monitor.traits import cluster_traits


def cluster_states(stream: Stream) -> list[dict[str, Any]]:
    if stream.model is None:
        return []
    clusters = stream.model.clusters()
    traits = cluster_traits(clusters, stream.model.learner.table)
    return [
        vars(cluster)
        | {
            "traits": [
                vars(t) | {"feature": stream.features[t.feature]} for t in traits[cluster.id]
            ]
        }
        for cluster in clusters
    ]
