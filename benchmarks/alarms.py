"""Alarms on labelled faults, by SKAB's protocol: 400 rows are the baseline, the rest are pooled.

Run `python -m benchmarks.alarms FOLDER [HEALTHY]`. FOLDER's `index.json` marks each stream `tune`
or `check`, and label 0 is normal. HEALTHY is SKAB's anomaly-free run, as published.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.report import print_table
from shoal_algorithms import Model
from shoal_algorithms.arrays import Bools, Floats

BASELINE_ROWS = 400
HEADER = ["Streams", "Runs", "F1", "False alarms", "Faults caught", "Median delay", "Alarms a run"]

Run = tuple[Bools, Bools, int]  # whether the alarm is on, whether there is a fault, alarms raised


def watch(x: Floats, fault: Bools, baseline_rows: int) -> Run:
    model = Model(baseline_after=baseline_rows)
    alarm = model.partial_fit(x).alarm
    assert alarm is not None
    return alarm[baseline_rows:], fault[baseline_rows:], len(model.alarms())


def labelled(path: Path) -> Run:
    """A plant's faults begin before row 400, so its baseline is its first normal stretch."""
    table = pd.read_csv(path)
    fault = table.pop("label").to_numpy() != 0
    rows = BASELINE_ROWS if path.parent.name == "pumps" else int(fault.argmax())
    return watch(table.to_numpy(float), fault, rows)


def summary(name: str, runs: list[Run]) -> list[object]:
    alarm, fault = (np.concatenate([run[column] for run in runs]) for column in (0, 1))
    delays = []
    for on, faulty, _ in runs:
        bounds = np.flatnonzero(np.diff(faulty, prepend=False, append=False)).reshape(-1, 2)
        delays += [on[a:b].argmax() if on[a:b].any() else None for a, b in bounds]
    caught = [delay for delay in delays if delay is not None]
    return [
        name,
        len(runs),
        f"{2 * np.sum(alarm & fault) / (alarm.sum() + fault.sum()):.2f}" if delays else "",
        f"{alarm[~fault].mean():.1%}",
        f"{len(caught)} of {len(delays)}" if delays else "",
        f"{np.median(caught):.0f} samples" if caught else "",
        f"{np.mean([run[2] for run in runs]):.1f}",
    ]


def rows(folder: Path, healthy: Path | None) -> Iterator[list[object]]:
    index = json.loads((folder / "index.json").read_text())
    streams = index["streams"] if isinstance(index, dict) else index

    def runs(prefix: str, use: str) -> list[Run]:
        names = [s["name"] for s in streams if s["name"].startswith(prefix) and s["use"] == use]
        return [labelled(folder / f"{name}.csv.gz") for name in names]

    tune, check = runs("pumps/", "tune"), runs("pumps/", "check")
    yield summary("Pumps, `tune`", tune)
    yield summary("Pumps, `check`", check)
    yield summary("Pumps, all", tune + check)
    yield summary("Tennessee Eastman, `check`", runs("plants/tennessee", "check"))
    if healthy:
        x = pd.read_csv(healthy, sep=";", index_col=0).to_numpy(float)
        none = np.zeros(len(x), np.bool_)
        yield summary("Healthy pump, after its first third", [watch(x, none, len(x) // 3)])
        pieces = [x[start : start + 1100] for start in range(0, len(x) - 1100, 350)]
        short = [watch(piece, none[:1100], BASELINE_ROWS) for piece in pieces]
        yield summary("Healthy pump, 700 rows after each 400", short)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("healthy", type=Path, nargs="?")
    print_table(HEADER, rows(**vars(parser.parse_args())))
