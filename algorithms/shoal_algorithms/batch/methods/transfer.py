from typing import Literal

from shoal_algorithms.batch.method import Data, Fit
from shoal_algorithms.batch.methods.kmeans import FromCenters
from shoal_algorithms.batch.transfers import transfer
from shoal_algorithms.validity.criteria import squared_error
from shoal_algorithms.validity.partition import by_first_appearance


class Transfer(FromCenters):
    """Hartigan's method (1975): single-sample moves lower the error where k-means would stop."""

    method: Literal["transfer"] = "transfer"

    def fit(self, data: Data) -> Fit:
        centers, choice = self.start(data)
        return polished(Fit(data.space.nearest(data.x, centers)[1], choice), data, self.max_iter)


def polished(fit: Fit, data: Data, max_passes: int) -> Fit:
    labels, _ = by_first_appearance(fit.labels)
    fit.details["squared_error_before"] = squared_error(data.x, labels)
    fit.labels, fit.details["moves"], fit.details["converged"] = transfer(
        data.x, labels, max_passes
    )
    return fit
