"""The running mean and variance that every layer uses."""

from shoal_algorithms.compiling import inline


@inline
def updated_moments(
    mean: float, variance: float, value: float, share: float
) -> tuple[float, float]:
    """West's update (1979), in which `value` gets this share of the weight.

    A share of 1 / count gives the plain moments, and a constant one gives exponential averages.
    """
    gap = value - mean
    return mean + share * gap, max(1 - share, 0.0) * (variance + share * gap * gap)
