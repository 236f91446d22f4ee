"""Kernels run wherever Shoal is installed, and on narrow SIMD too."""

import os
import re
import subprocess
import sys

import numba
import numpy as np

from shoal_algorithms.compiling import helper
from shoal_algorithms.linking import Dispatcher, WholeProgram

PROGRAM = """
import numpy as np
from shoal_algorithms import Model
from shoal_algorithms.batch.kernels.centres import _k_means_plus_plus
from shoal_algorithms.simd import WIDTH

models = [Model(algorithm="kmeans", n_features=d) for d in range(1, 30)]
x = np.repeat([[0.0], [5.0], [9.0]], 20, axis=0)
centres = _k_means_plus_plus(x, 3, np.random.default_rng(0), lambda done: None)
print(WIDTH, *sorted(centres.ravel()))
"""


def test_with_no_writable_cache_folder_and_no_wide_vectors():
    environment = os.environ | {
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": f"{os.devnull}/cache",
        "NUMBA_CPU_NAME": "generic",
    }
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment, text=True)
    assert printed == "8 0.0 5.0 9.0\n"


def test_a_helper_is_compiled_once_whatever_literals_it_is_given():
    @helper
    def double(n):
        return 2 * n

    assert numba.njit(lambda n: double(1) + double(2) + double(n))(3) == 12
    assert len(double.signatures) == 1


def test_a_loop_over_a_range_does_not_check_for_a_negative_index():
    """With that check, a vectorised loop gathers its values one by one."""

    def total(x):
        result = 0.0
        for i in range(len(x)):
            result += x[i]
        return result

    options = {"nopython": True, "fastmath": True}
    compiled = Dispatcher(total, targetoptions=options, pipeline_class=WholeProgram)
    assert compiled(np.ones(100)) == 100
    (code,) = compiled.inspect_llvm().values()
    assert re.search(r"load <\d+ x double>", code)
    assert "gather" not in code
