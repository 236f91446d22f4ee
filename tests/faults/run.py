"""Faults under load, then the check that nothing was lost or doubled.

python -m tests.faults.run --kills 200 --seed 1

A seed gives the same faults, in the same order, and the same readings from each client. How the
processes interleave is up to the operating system.
"""

import argparse
import tempfile
import time
from collections import Counter

import numpy as np

from tests.faults.checker import check
from tests.faults.faults import KILLS, OTHERS, Faults
from tests.faults.traffic import Traffic
from tests.servers import Service


def draw(kills, seed):
    rng, weights = np.random.default_rng(seed), KILLS | OTHERS
    chances = np.array(list(weights.values())) / sum(weights.values())
    while kills:
        fault = str(rng.choice(list(weights), p=chances))
        kills -= fault in KILLS
        yield fault


def survive(folder, schedule, seed):
    """Returns how much was acknowledged and checked."""
    rng = np.random.default_rng(seed)
    with Service(folder, "--workers", 2, env={"SHOAL_CACHE_MB": "1"}) as service:
        with Traffic([service.url], seed) as traffic:
            faults = Faults(service, traffic, rng)
            for number, fault in enumerate(schedule, 1):
                traffic.wait_for_progress()
                if number % 100 == 0:
                    traffic.wait_for_adoption()
                time.sleep(rng.uniform(0, 0.1))
                print(f"{time.strftime('%X')} {number}/{len(schedule)} {fault}", flush=True)
                getattr(faults, fault)()
            traffic.wait_for_progress()
            traffic.wait_for_progress()  # the first may have come before the last fault told
        return check(traffic) | {"refused or unanswered": traffic.refusals.total()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--folder", help="to keep the data and the logs in")
    options = parser.parse_args()
    schedule = list(draw(options.kills, options.seed))
    with tempfile.TemporaryDirectory() as folder:
        tally = survive(options.folder or folder, schedule, options.seed)
    print(f"Nothing was lost or doubled.\n{dict(Counter(schedule))}\n{tally}")


if __name__ == "__main__":
    main()
