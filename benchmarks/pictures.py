"""Draw what each learner answers on the made-up shapes: `python -m benchmarks.pictures OUT.png`."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.metrics import adjusted_rand_score

from benchmarks.shapes import SHAPES
from shoal_algorithms import Model

LEARNERS = ("auto", "leader_follower", "art", "kmeans", "mixture")
SHOWN = 1200  # of the samples that are scored


def draw(out: Path) -> None:
    figure = Figure(figsize=(1.7 * len(SHAPES), 1.7 * len(LEARNERS)), layout="constrained")
    columns = figure.subplots(len(LEARNERS), len(SHAPES)).T
    for column, (name, shape) in zip(columns, SHAPES.items(), strict=True):
        x, truth = shape(np.random.default_rng(0))
        scored = np.arange(len(x) // 10, len(x))
        shown = scored[:: len(scored) // SHOWN]
        column[0].set_title(name)
        for axes, algorithm in zip(column, LEARNERS, strict=True):
            k = int(truth.max()) + 1 if algorithm in ("kmeans", "mixture") else None
            ids = Model(algorithm=algorithm, k=k).partial_fit(x).cluster
            _, which, sizes = np.unique(ids[shown], return_inverse=True, return_counts=True)
            colours = np.argsort(np.argsort(-sizes))[which] % 10
            axes.scatter(*x[shown].T, c=colours, s=3, cmap="tab10", vmin=0, vmax=9, linewidths=0)
            ari = adjusted_rand_score(truth[scored], ids[scored])
            axes.set(xticks=[], yticks=[], xlabel=f"ARI {ari:.2f}")
            if name == next(iter(SHAPES)):
                axes.set_ylabel(f"{algorithm}, true k" if k else algorithm)
    figure.savefig(out, dpi=90)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    draw(parser.parse_args().out)
