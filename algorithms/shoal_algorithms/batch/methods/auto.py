from typing import Literal

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.batch.method import Data, Fit, Method
from shoal_algorithms.online import driving
from shoal_algorithms.online.answers import Assignments
from shoal_algorithms.online.auto.learner import Auto as Learner
from shoal_algorithms.online.auto.order import is_smooth
from shoal_algorithms.online.auto.search import search
from shoal_algorithms.online.clusters import ESTABLISHED
from shoal_algorithms.online.registry import Registry
from shoal_algorithms.settings import LearnerSettings

SAMPLE = 2500
ROUNDS = 4
CHUNK = 20_000


class Auto(Method):
    """What the `auto` learner finds with hindsight: regimes in time order, or else a mixture."""

    method: Literal["auto"] = "auto"

    def fit(self, data: Data) -> Fit:
        if not self.k and (labels := self._regimes(data.during(0, 0.5))) is not None:
            return Fit(labels, by_stay=True)
        x, reduction = data.sampled(max(SAMPLE, 20 * (self.k or 0)))
        owners = np.zeros(len(x), np.int64)
        for done in range(ROUNDS):
            data.progress(0.5 + done / ROUNDS / 2)
            mixture = search(x, owners, None, data.rng, self.k, self.k or self.k_max)
            owners = mixture.shares.argmax(axis=0)
        chunks = np.array_split(data.x, -(-len(data.x) // CHUNK))
        clusters = mixture.groups[np.concatenate([mixture.owners(chunk) for chunk in chunks])]
        return Fit(clusters, reduction=reduction, details={"components": len(mixture.means)})

    def _regimes(self, data: Data) -> Ints | None:
        """Each row's regime, from where its stay began. None if the rows are in no time order."""
        x: Floats = data.x if data.exact is None else data.exact
        settings = LearnerSettings(context=data.context, max_clusters=self.k_max)
        learner, out = Learner(settings, x.shape[1], Registry()), Assignments.empty(len(x))
        times, start, mixed = np.full(len(x), np.nan), 0, 0
        while start < len(x):
            end = driving.learn_run(learner, x, times, start, min(start + CHUNK, len(x)), out)
            learner.registry.drain()
            mixed, start = mixed + (end - start) * learner.state.run["mixed"][0], end
            if 2 * mixed > min(len(x), 2 * CHUNK):
                return None
            data.progress(start / len(x))
        labels = learner.registry.resolve_all(out.cluster)
        for row in np.flatnonzero(out.lag).tolist():
            labels[max(row - out.lag[row], 0) : row] = labels[row]
        lasting = (labels >= 0) & (np.bincount(labels + 1)[labels + 1] >= ESTABLISHED)
        several = len(np.unique(labels[lasting])) > 1
        ordered = several or data.context or is_smooth(learner.state.readings)
        if not (lasting.any() and ordered) or learner.state.run["mixed"][0]:
            return None
        # A stray belongs to the stay that it interrupted.
        latest = np.maximum.accumulate(np.where(lasting, np.arange(len(x)), lasting.argmax()))
        return np.asarray(labels[latest])
