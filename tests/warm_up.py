"""Compile the kernels once, two sets at a time, before test processes would each do it."""

import importlib
from concurrent.futures import ProcessPoolExecutor


def warm(module):
    importlib.import_module(module).warm_up()


if __name__ == "__main__":
    with ProcessPoolExecutor(2) as pool:
        list(pool.map(warm, ["shoal_algorithms.warm_up", "shoal_algorithms.batch.refit"]))
