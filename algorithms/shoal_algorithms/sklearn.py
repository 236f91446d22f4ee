"""`Model` as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from shoal_algorithms.adapters import SettingsAsKeywords, new_model
from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.inputs import times_of
from shoal_algorithms.model import Model


class OnlineClusterer(SettingsAsKeywords, ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """Online clustering of rows in arrival order. It takes the settings of `Model` as keywords.

    Labels count from 0 and keep their meaning through `partial_fit`. A row with no readings is -1.

    Attributes
    ----------
    model_ : Model
        For critiques, names and events.
    labels_ : ndarray of shape (n_samples,)
        What `predict` gives for the rows last fitted.
    cluster_ids_ : ndarray of shape (n_labels,)
        The model's cluster id for each label.
    cluster_centers_ : ndarray of shape (n_labels, n_features)
        In raw units; NaN for a cluster that has since been merged or retired.
    """

    def fit(self, X: ArrayLike, y: object = None, times: ArrayLike | None = None) -> Self:
        """Start afresh and learn each row in turn. `y` is ignored."""
        return self._learn(X, times, reset=True)

    def partial_fit(self, X: ArrayLike, y: object = None, times: ArrayLike | None = None) -> Self:
        """Go on learning. `y` is ignored."""
        return self._learn(X, times, reset=not hasattr(self, "model_"))

    def predict(self, X: ArrayLike) -> Ints:
        check_is_fitted(self)
        ids = self.model_.predict(self._validated(X, reset=False)).cluster
        return _places(ids, self._with_new_ids(self.cluster_ids_))

    def _learn(self, X: ArrayLike, times: ArrayLike | None, reset: bool) -> Self:
        model = new_model(self) if reset else self.model_
        x = self._validated(X, reset)
        model.partial_fit(x, times=times_of(X, None, times))
        self.model_: Model = model
        ids = model.predict(x).cluster
        known = np.empty(0, np.int64) if reset else self.cluster_ids_
        # Clusters that hold some of these rows are numbered first, so that labels have no gaps.
        self.cluster_ids_: Ints = self._with_new_ids(np.append(known, np.unique(ids[ids >= 0])))
        self.labels_ = _places(ids, self.cluster_ids_)
        return self

    def _with_new_ids(self, ids: Ints) -> Ints:
        """These ids, each once, followed by the model's others."""
        every = np.concatenate([ids, np.unique(self.model_.prototypes()[1])])
        return every[np.sort(np.unique(every, return_index=True)[1])]

    @property
    def cluster_centers_(self) -> Floats:
        centers = {cluster.id: cluster.center for cluster in self.model_.clusters()}
        gone = np.full(self.n_features_in_, np.nan)
        return np.array([centers.get(each, gone) for each in self.cluster_ids_], np.float64)

    def _validated(self, X: ArrayLike, reset: bool) -> Floats:
        x: Floats = validate_data(
            self, X, reset=reset, dtype=np.float64, ensure_all_finite="allow-nan"
        )
        return x

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _places(ids: Ints, among: Ints) -> Ints:
    """Where each id stands in `among`, or -1."""
    place = {cluster: at for at, cluster in enumerate(among.tolist())}
    distinct, which = np.unique(ids, return_inverse=True)
    return np.array([place.get(cluster, -1) for cluster in distinct.tolist()], np.int64)[which]
