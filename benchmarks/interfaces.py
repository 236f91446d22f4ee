"""What every client call and command costs, on a small stream and on a large one.

python -m benchmarks.interfaces

Each call is one route, so the server's share of a call is the cost of its route.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from benchmarks.report import print_table
from shoal.client import Client
from tests.servers import Service

REPEAT_SECONDS = 0.1  # the system counts another process's time in hundredths of a second
KEY = "a-key-for-this-benchmark-alone"
STAY = 20
START = 1_767_225_600


class Size(NamedTuple):
    samples: int
    features: int
    clusters: int
    streams: int


class Step(NamedTuple):
    name: str
    run: Callable[[], object]
    repeatable: bool = True


SIZES = Size(1000, 4, 4, 1), Size(100_000, 32, 40, 500)


def history(size: Size) -> np.ndarray:
    """A sample a minute, with its time in the first column, and a fault in every 500."""
    rng = np.random.default_rng(0)
    centers = 10 * rng.normal(size=(size.clusters, size.features))
    regimes = rng.integers(size.clusters, size=size.samples // STAY).repeat(STAY)
    seq = np.arange(size.samples)
    values = centers[regimes] + rng.normal(size=(size.samples, size.features))
    values[(seq > size.samples // 2) & (seq % 500 >= 480), 0] += 8
    values[-STAY:, 0] += 80  # so that there is an alarm to accept, however poor the baseline
    return np.column_stack([START + 60.0 * seq, values])


def calls(client: Client, size: Size, folder: Path) -> Iterator[Step]:
    """The steps build on each other, so each is run before the next is made."""

    def call(
        method: str, *arguments: object, once: bool = False, note: str = "", **options: object
    ) -> Step:
        files = [each.suffix for each in arguments if isinstance(each, Path)]
        run = partial(getattr(client, method), *arguments, **options)
        return Step(" ".join([f"`{method}`", *files, note]).strip(), run, not once)

    def first_read(after: str) -> Step:
        """A change to the past is paid for by the next read, which rewrites the history."""
        return call("usage", "pump", note=f"first after {after}", once=True)

    log, half = np.loadtxt(folder / "log.csv", delimiter=",", skiprows=1), size.samples // 2
    names = ["time", *(f"x{j}" for j in range(size.features))]
    rows = [dict(zip(names, row, strict=True)) for row in log.tolist()]
    message = {"body": json.dumps(rows[0])}
    batch = {"messages": [message | {"stream": f"other-{n}"} for n in range(size.streams)]}
    yield call("request", "POST", "/v1/messages", batch, note="a message a stream", once=True)
    yield call("create", "pump", baseline_after=half, once=True)
    yield call("push", "pump", rows, once=True)
    yield first_read("a push")
    yield call("assign", "pump", rows[: size.samples // 10])
    for method in "health", "ready", "access", "metrics", "streams", "keys":
        yield call(method)
    yield call("streams", order="score", status="alarm", note="in alarm")
    yield call("create_key", "read", once=True)
    yield call("revoke_key", client.keys()[0]["id"], once=True)
    for method in "state", "window", "readings", "episodes", "usage", "baseline", "alarms":
        yield call(method, "pump")
    for method in "events", "review", "map":
        yield call(method, "pump")
    for route in "review/typical", "review/history":
        yield call("request", "GET", f"/v1/streams/pump/{route}", note=route)
    alarm = client.alarms("pump")[0]["id"]
    yield call("accept_alarm", "pump", alarm, once=True)
    yield call("take_back_alarm", "pump", alarm, once=True)
    yield call("try_baseline", "pump", sensitivity=1.5)
    yield call("create", "twin", copy_of="pump", baseline_after="1d", note="a copy", once=True)
    yield call("delete_baseline", "pump", once=True)
    yield call("set_baseline", "pump")
    rule = {"feature": "x0", "above": 100, "for": "5m"}
    changes = {"totals": ["x0"], "hold": "1h", "rules": [rule], "k": size.clusters}
    for name, value in (changes | {"window_age": 86_400}).items():
        yield call("change", "pump", note=name, once=True, **{name: value})
    yield call("report", "pump", every="8h", by="label", min_stay="30m")
    late = [row | {"time": row["time"] - 60 * size.samples} for row in rows[: size.samples // 100]]
    yield call("push", "pump", late, note="late", once=True)
    yield first_read("late samples")
    span = {"from_seq": half, "to_seq": half + size.samples // 10}
    for note, said in ("a span", {"label": "test", "scope": "span"}), ("undo", {"withdraw": True}):
        yield call("critique", "pump", [span | said], note=note, once=True)
    yield first_read("a span")
    verdicts = [
        {"seq": seq, "verdict": "right"} for seq in range(size.samples // 100, size.samples, 100)
    ]
    yield call("critique", "pump", verdicts, once=True)
    yield first_read("critiques")
    yield call("critiques", "pump")
    for table in "samples", "critiques", "episodes", "usage", "alarms":
        for suffix in "csv", "parquet":
            yield call(f"export_{table}", "pump", folder / f"{table}.{suffix}")
    yield call("export_stream", "pump", folder / "pump.zip")
    yield call("import_stream", "copy", folder / "pump.zip", once=True)
    ids = [cluster["id"] for cluster in client.state("copy")["clusters"]]
    yield call("cluster", "copy", ids[0])
    yield call("name_cluster", "copy", ids[0], "idle")
    yield call("merge_clusters", "copy", ids[:2], once=True)
    yield call("retire_cluster", "copy", ids[2], once=True)
    yield call("retire_clusters", "copy", ids[3:], once=True)
    yield call("delete", "copy", once=True)
    tree = client.refit("pump", "ward", window={"last": size.samples // 10})["id"]
    yield call("refit_linkage", "pump", tree)
    yield call("refit", "pump", once=True)
    refit = client.refits("pump")[0]["id"]
    yield call("refits", "pump")
    for method in "refit_status", "refit_labels", "refit_changes":
        yield call(method, "pump", refit)
    yield call("adopt", "pump", refit, once=True)
    yield call("rollback", "pump", once=True)
    yield call("project", "pump", once=True)


def commands(client: Client, url: str, folder: Path) -> Iterator[Step]:
    def command(line: str) -> Step:
        run = partial(
            subprocess.run,
            [sys.executable, "-m", "shoal", *line.split()],
            cwd=folder,
            env=os.environ | {"SHOAL_URL": url, "SHOAL_KEY": KEY},
            capture_output=True,
            check=True,
        )
        return Step(f"`shoal {line}`", run, repeatable=False)

    yield from map(command, ("--version", "streams", "keys list"))
    for name in "show", "episodes", "usage", "baseline", "alarms", "events", "refit":
        yield command(f"{name} pump")
    yield from map(command, ("baseline pump --dry-run", "configure pump --totals x1"))
    yield from map(command, ("export pump pump.zip", "backup all.zip"))
    newest = client.state("pump")["samples_seen"] - 1
    yield command(f"critique pump {newest} right")._replace(name="`shoal critique pump SEQ right`")
    for stream in client.streams():
        client.delete(stream["name"])
    yield from map(command, ("restore all.zip", "import copy pump.zip", "delete copy --yes"))
    yield command("push log log.csv")


def cancellations(client: Client) -> Iterator[Step]:
    """These come last, since a job's process that is stopped starts again in the background."""
    job = client.start_projection("pump", "nlca")["id"]
    yield Step("`cancel_projection`", partial(client.cancel_projection, "pump", job), False)
    job = client.start_refit("pump", "consensus")["id"]
    yield Step("`cancel_refit`", partial(client.cancel_refit, "pump", job), False)


def measure(service: Service, step: Step) -> list[str]:
    """Milliseconds a run: on the clock, and of processor time in the server and in the caller."""
    spent = dict.fromkeys(service.children(), 0.0)

    def clocks() -> np.ndarray:
        for process in spent:
            with suppress(psutil.NoSuchProcess):
                spent[process] = sum(process.cpu_times()[:2])
        caller = time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        return np.array([time.perf_counter(), sum(spent.values()), caller])

    runs, before = 0, clocks()
    while not runs or (step.repeatable and time.perf_counter() - before[0] < REPEAT_SECONDS):
        step.run()
        runs += 1
    return [f"{ms:,.{int(ms < 10)}f}" for ms in 1000 * (clocks() - before) / runs]


def costs(size: Size) -> dict[str, list[str]]:
    with (
        tempfile.TemporaryDirectory() as name,
        Service(name, env={"SHOAL_ADMIN_KEY": KEY}) as service,
        Client(service.url, KEY) as client,
    ):
        folder = Path(name)
        header = ",".join(["time", *(f"x{j}" for j in range(size.features))])
        np.savetxt(folder / "log.csv", history(size), "%.3f", ",", header=header, comments="")
        # The refit worker warms up in the background, which would count against the first steps.
        client.push("warm", np.eye(3))
        client.refit("warm", "kmeans", k=2)
        steps = chain(
            calls(client, size, folder),
            commands(client, service.url, folder),
            cancellations(client),
        )
        return {step.name: measure(service, step) for step in steps}


def main() -> None:
    small, large = map(costs, SIZES)
    print_table(
        ["Milliseconds", "Small", "Server", "Caller", "Large", "Server", "Caller"],
        ([name, *small[name], *large[name]] for name in small),
    )


if __name__ == "__main__":
    main()
