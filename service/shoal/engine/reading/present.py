"""The cluster and the label that stored samples have today."""

import numpy as np

from shoal.store.rows import Samples
from shoal_algorithms.arrays import Ints
from shoal_algorithms.history.logs import Records
from shoal_algorithms.history.story import look_up
from shoal_algorithms.model import Answers, Model


def present_answers(model: Model, samples: Samples) -> Answers:
    """The model's own answer to each, which knows nothing of the stays around it."""
    return model.revisit(samples.values, samples.seq, samples.rows["cluster"])


def as_told(model: Model, story: Records, samples: Samples) -> tuple[Ints, list[str | None]]:
    """As the history has them, in these rows of episodes. Where it has none, the model answers.

    The cluster is -1 for a sample that has no readings, or whose cluster is gone for good.
    """
    told, codes, known = look_up(story, samples.seq)
    known &= not model.history.notes.dormant
    clusters = model.registry.resolve_all(np.where(samples.rows["cluster"] < 0, -1, told))
    today = model.today
    labels = np.array(today.labels, object)[today.places(clusters, codes)]
    labels[clusters < 0] = None
    if not known.all():
        now = present_answers(model, samples[~known])
        clusters[~known], labels[~known] = now.cluster, now.label
    return clusters, labels.tolist()
