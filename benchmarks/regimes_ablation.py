"""What each mechanism of `regimes` earns: `python -m benchmarks.regimes_ablation FOLDER`.

Each is switched off in turn through its constant. The scores are mean ARIs at arrival on the `tune`
streams of `benchmarks.quality`, forwards and backwards. The last columns are the ids that the
machines spend, and the switches in a steady machine whose readings wander.
"""

import json
import math
import sys
from pathlib import Path

import numpy as np
from sklearn.metrics import adjusted_rand_score

from benchmarks.ablation import answers, in_own_process
from benchmarks.report import print_table
from benchmarks.shapes import wander
from benchmarks.streams import load_streams

FAMILIES = ("machines", "plants", "pumps", "motion", "waves")
SWITCHES: dict[str, dict[str, object]] = {
    "Nothing": {},
    "The tree": {"FIRST_TREE": math.inf},
    "Windows": {"LENGTHS": (1,)},
    "Leaving out minor cuts": {"MINOR": 0.0, "STAND": 0.0},
    "Keeping a standing cut": {"STAND": 0.25},
    "The preference for cuts in the readings": {"RAW_BONUS": 1.0},
    "Doubt of a shallow valley": {"CERTAIN": 0.0},
    "Activity counting for less beside a strong cut": {"STRONG": math.inf},
    "The trial of a new regime": {"TRIAL": 0},
    "Births from windows": {"FAR_WINDOW": math.inf},
    "The tests of a leap across a valley": {"CONTRAST": 0.0, "SHARP": 0.0},
    "Waiting for a major, settled run": {"MAJOR": 0.0, "SETTLED": math.inf},
}
IN_KERNELS = {"FAR_WINDOW", "CONTRAST", "MAJOR"}


def scores(folder: Path, switched: dict[str, object]) -> list[str]:
    from shoal_algorithms.online.regimes import constants

    vars(constants).update(switched)
    from shoal_algorithms.online.regimes.learner import Regimes

    uses = {each["name"]: each["use"] for each in json.loads((folder / "index.json").read_text())}
    row, spent = [], []
    for family in FAMILIES:
        aris = []
        for stream in load_streams(folder / family):
            for way in (1, -1) if uses[f"{family}/{stream.name}"] == "tune" else ():
                ids = answers(Regimes, np.ascontiguousarray(stream.x[::way]))
                aris.append(
                    adjusted_rand_score(stream.truth[::way][stream.scored], ids[stream.scored])
                )
                spent += [ids.max() + 1] * (family == "machines")
        row.append(f"{np.mean(aris):.2f}")
    steady = (wander(np.random.default_rng(seed), 6000, 3, 0.998) for seed in range(10))
    switches = [np.count_nonzero(np.diff(answers(Regimes, x))) for x in steady]
    return [*row, f"{np.mean(spent):.1f}", f"{np.mean(switches):.1f}"]


if __name__ == "__main__":
    rows = (
        [
            name,
            *in_own_process(scores, Path(sys.argv[1]), switched, bool(IN_KERNELS & set(switched))),
        ]
        for name, switched in SWITCHES.items()
    )
    print_table(["Switched off", *map(str.title, FAMILIES), "Ids", "Switches"], rows)
