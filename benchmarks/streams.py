"""Labelled streams: a folder of CSV files, each with a `label` column, rows in arrival order."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from shoal_algorithms.arrays import Floats, Ints


class LabelledStream(NamedTuple):
    name: str
    x: Floats  # (n, d), in raw units
    truth: Ints  # (n,), an index into `classes`
    classes: list[str]

    @property
    def scored(self) -> slice:
        """The rows that count: all but the first tenth, in which a learner finds its feet."""
        return slice(len(self.x) // 10, None)


def load_streams(folder: Path) -> Iterator[LabelledStream]:
    """Every `*.csv` and `*.csv.gz` in the folder, by name."""
    paths = sorted([*folder.glob("*.csv"), *folder.glob("*.csv.gz")])
    if not paths:
        raise SystemExit(f"{folder} holds no .csv or .csv.gz file.")
    for path in paths:
        table = pd.read_csv(path)
        truth, classes = pd.factorize(table.pop("label"))
        x = np.array(table, dtype=np.float64, order="C")
        name = path.name.removesuffix(".gz").removesuffix(".csv")
        yield LabelledStream(name, x, truth.astype(np.int64), [str(label) for label in classes])
