"""Compile every refit kernel, or load it from the cache, ahead of the first job."""

import numpy as np

from shoal_algorithms.batch.kernels.cuts import cut_by_count
from shoal_algorithms.batch.kernels.mixture import fit_mixture
from shoal_algorithms.batch.kernels.spanning_tree import spanning_tree
from shoal_algorithms.batch.kernels.ward import ward_linkage


def warm_up() -> None:
    """Each kernel has one signature, so one small input reaches them all."""
    x = np.random.default_rng(0).normal(size=(40, 16))
    cut_by_count(spanning_tree(x), 2)
    ward_linkage(x)
    fit_mixture(x, 2, max_iter=1)
