"""Running a learner with some of its constants changed, to see what each mechanism earns."""

import multiprocessing
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np


def answers(kind: type, x: np.ndarray) -> np.ndarray:
    """A learner's ids. The model is imported only once the constants are set."""
    from shoal_algorithms import Model

    return Model(algorithm=kind.__name__.lower()).partial_fit(x).cluster


def in_own_process(scores: Callable, folder: Path, switched: dict, in_kernels: bool) -> list:
    """Kernels freeze their constants, so those with other ones must stay out of the cache."""
    with tempfile.TemporaryDirectory() as cache:
        os.environ.pop("NUMBA_CACHE_DIR", None)
        if in_kernels:
            os.environ["NUMBA_CACHE_DIR"] = cache
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            return pool.apply(scores, (folder, switched))
