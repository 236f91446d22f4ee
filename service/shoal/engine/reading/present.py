"""What today's model says about stored samples."""

from shoal.store.window import Samples
from shoal_algorithms.model import Answers, Model


def present_answers(model: Model, samples: Samples) -> Answers:
    """The cluster is -1 for a sample that has no readings, or whose cluster is gone for good."""
    return model.revisit(samples.values, samples.seq, samples.rows["cluster"])
