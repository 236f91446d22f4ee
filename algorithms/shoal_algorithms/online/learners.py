"""Every learner, under the name that the `algorithm` setting gives it."""

import numpy as np

from shoal_algorithms.errors import Refused
from shoal_algorithms.online.art import Art
from shoal_algorithms.online.checking import check_table
from shoal_algorithms.online.density.learner import Density
from shoal_algorithms.online.kmeans import Competitive, KMeans
from shoal_algorithms.online.leader_follower import LeaderFollower
from shoal_algorithms.online.learner import SPARE_ROWS, Learner
from shoal_algorithms.online.mixture import Mixture
from shoal_algorithms.online.regimes.learner import Regimes
from shoal_algorithms.online.registry import Registry
from shoal_algorithms.online.search import reindex
from shoal_algorithms.online.table import RULES, Arrays, assemble, blank_arrays, per_feature
from shoal_algorithms.settings import LearnerSettings

MAX_CELLS = 2**20  # clusters times features, which bounds a model's memory

LEARNERS: dict[str, type[Learner]] = {
    "auto": Regimes,  # at first: see `auto.choose`
    "regimes": Regimes,
    "density": Density,
    "leader_follower": LeaderFollower,
    "competitive": Competitive,
    "art": Art,
    "kmeans": KMeans,
    "mixture": Mixture,
}


def new_learner(
    settings: LearnerSettings, n_features: int, kind: type[Learner] | None = None
) -> Learner:
    """With a registry of its own. Zero features stands for not yet known."""
    if not 0 <= settings.max_clusters * n_features <= MAX_CELLS:
        raise Refused(
            f"with {n_features} features, max_clusters can be at most {MAX_CELLS // n_features}"
        )
    kind = kind or LEARNERS[settings.algorithm]
    whitened = settings.metric == "mahalanobis"
    blank = blank_arrays(n_features, kind.extra_columns(n_features), whitened)
    if isinstance(settings.scaling, tuple) and n_features:
        blank["inverse_scale"] = 1 / per_feature("scaling", settings.scaling, n_features)
    return kind(settings, Registry(assemble(blank, np.zeros(1, RULES))))


def load_learner(
    settings: LearnerSettings,
    n_features: int,
    kind: type[Learner],
    table: Arrays,
    state: Arrays | None,
) -> Learner:
    """From saved arrays, which may be damaged."""
    registry = Registry(assemble(table, np.zeros(1, RULES)))
    check_table(
        registry.table,
        n_features,
        kind.extra_columns(n_features),
        settings.max_clusters + SPARE_ROWS,
    )
    learner = kind(settings, registry, state)
    reindex(registry.table)
    return learner


def saved_state(learner: Learner) -> Arrays:
    arrays = learner.state._asdict()
    return {name: array for name, array in arrays.items() if name not in learner.unsaved}
