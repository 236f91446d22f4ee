"""What each mechanism of `density` earns: `python -m benchmarks.density_ablation FOLDER`.

Each is switched off in turn through its constant, in a process of its own with its own kernels.
The scores are mean ARIs at arrival, on the `tune` streams of `benchmarks.quality` and on made-up
streams. The last column is the share of samples that a square body gives to its main id.
"""

import json
import math
import sys
from pathlib import Path

import numpy as np
from sklearn.metrics import adjusted_rand_score

from benchmarks.ablation import answers, in_own_process
from benchmarks.report import print_table
from benchmarks.shapes import SHAPES, blobs
from benchmarks.streams import load_streams

FAMILIES = ("points", "drift", "embeddings")
OFFSETS = (0, 7)
SEEDS = 10
UNSCORED = -1
SWITCHES: dict[str, dict[str, float]] = {
    "Nothing": {},
    "Stretching features that have modes": {"NARROWEST_MODE": 1.0},
    "Blur in many dimensions": {"BLUR": 0.0},
    "The margin for one body": {"ONE_BODY": 0.0},
    "All joining of components": {"VALLEY": -math.inf},
    "Joining end to end": {"END_TO_END": 0.0},
    "Hysteresis along a line": {"HYSTERESIS": 1.0},
    "The bar on thin bridges": {"BRIDGE": math.inf},
    "Following drift": {"SIGNIFICANT": math.inf},
    "Velocity": {"INERTIA": 0.0},
    "Play before the memory follows": {"PLAY": 0.0},
    "Searching on a misfit": {"MISFIT": math.inf},
}
IN_KERNELS = {"SIGNIFICANT", "INERTIA", "PLAY", "MISFIT"}


def orbit(rng: np.random.Generator, n: int = 6000) -> tuple[np.ndarray, np.ndarray]:
    """Four groups that circle ever faster, up to a deviation in five of their own samples."""
    truth = rng.integers(4, size=n)
    angle = truth * np.pi / 2 + np.cumsum(np.linspace(0, 0.2, n)) / 4 / 8
    return rng.normal(8 * np.column_stack([np.cos(angle), np.sin(angle)])), truth


def noisy_cigars(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    x, truth = SHAPES["cigars"](rng)
    noise = rng.random(len(x)) < 0.08
    x[noise], truth[noise] = rng.uniform(x.min(axis=0), x.max(axis=0), (noise.sum(), 2)), 3
    return x, truth


def parting(rng: np.random.Generator, n: int = 12_000) -> tuple[np.ndarray, np.ndarray]:
    """One group that slowly becomes two. Either may keep its id, so only the two are scored."""
    x, truth = blobs(rng, [(0, 0), (0, 0)], n)
    x[:, 0] += (2 * truth - 1) * np.clip(np.linspace(-4, 12, n), 0, 5)
    return x, np.where(np.arange(n) > n / 3, truth, UNSCORED)


MADE_UP = {
    "Curves": (SHAPES["rings"], SHAPES["moons"], SHAPES["spirals"]),
    "Noisy": (noisy_cigars,),
    "Fast": (orbit,),
    "Parting": (parting,),
}


def scores(folder: Path, switched: dict[str, float]) -> list[float]:
    from shoal_algorithms.online.density import constants

    assert switched.keys() <= vars(constants).keys(), f"{switched} has no such constant"
    vars(constants).update(switched)
    from shoal_algorithms.online.density.learner import Density

    def ari(x: np.ndarray, truth: np.ndarray) -> float:
        scored = (np.arange(len(x)) >= len(x) // 10) & (truth != UNSCORED)
        return adjusted_rand_score(truth[scored], answers(Density, x)[scored])

    uses = {each["name"]: each["use"] for each in json.loads((folder / "index.json").read_text())}
    row, rngs = [], [np.random.default_rng(seed) for seed in range(SEEDS)]
    for family in FAMILIES:
        tune = [s for s in load_streams(folder / family) if uses[f"{family}/{s.name}"] == "tune"]
        row.append(np.mean([ari(s.x[at:], s.truth[at:]) for s in tune for at in OFFSETS]))
    for makers in MADE_UP.values():
        row.append(np.mean([ari(*make(rng)) for make in makers for rng in rngs]))
    bodies = (answers(Density, rng.random((2000, 2))) for rng in rngs)
    return [*row, np.mean([np.bincount(ids).max() / len(ids) for ids in bodies])]


def main() -> None:
    def row(name: str, switched: dict[str, float]) -> list[str]:
        found = in_own_process(scores, Path(sys.argv[1]), switched, bool(IN_KERNELS & {*switched}))
        return [name, *(f"{score:.2f}" for score in found)]

    header = ["Switched off", *map(str.title, FAMILIES), *MADE_UP, "One body"]
    print_table(header, (row(*each) for each in SWITCHES.items()))


if __name__ == "__main__":
    main()
