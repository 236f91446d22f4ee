from typing import Literal

from shoal_algorithms.batch.method import Data, Fit, Method
from shoal_algorithms.online.density.search import find_clusters
from shoal_algorithms.online.regimes.constants import FIRST_TREE, HOPS, LENGTHS
from shoal_algorithms.online.regimes.tree import find_regimes
from shoal_algorithms.signal.order import is_ordered
from shoal_algorithms.signal.readings import cleaned


class Auto(Method):
    """Regimes found in hindsight if the samples come in runs, or else a Gaussian mixture."""

    method: Literal["auto"] = "auto"

    def fit(self, data: Data) -> Fit:
        x, span = cleaned(data.raw)
        few = self.k and len(data.x) < FIRST_TREE  # a mixture would not reach k
        if not (few or data.context or is_ordered(x)):
            clusters = find_clusters(data.x, self.k, self.k or self.k_max)
            if clusters.any():
                return Fit(clusters)
        data.progress(0.5)
        lengths = (data.context, HOPS * data.context) if data.context else LENGTHS
        tree = find_regimes(x, self.k, lengths, span=span)
        return Fit(tree.first(self.k or self.k_max), by_stay=True)
