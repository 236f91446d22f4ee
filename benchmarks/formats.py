"""Every format beside JSON, the client beside bare requests, and the command line.

python -m benchmarks.formats [bodies] [client] [cli]
"""

import argparse
import gzip
import io
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.csv

from benchmarks.report import best_time, print_table
from shoal.client import Client
from shoal.formats import read_table
from shoal.formats.bodies import decompressed
from shoal.formats.schema.fields import Schema
from shoal.formats.schema.reading import read_samples
from tests.servers import Service

FEATURES = [f"f{number}" for number in range(16)]
START = 1_700_000_000

Rows = Sequence[tuple[int, list[float]]]


def readings(rows: int) -> np.ndarray:
    """Eight regimes, to the six digits that a logger writes."""
    rng = np.random.default_rng(0)
    centers = rng.normal(size=(8, len(FEATURES))) * 10
    return (centers[rng.integers(8, size=rows)] + rng.normal(size=(rows, len(FEATURES)))).round(4)


def records(rows: Rows) -> list[dict[str, float]]:
    return [{"time": at, **dict(zip(FEATURES, row, strict=True))} for at, row in rows]


def as_csv(rows: Rows) -> str:
    lines = [["time", *FEATURES], *([at, *row] for at, row in rows)]
    return "".join(",".join(map(str, line)) + "\n" for line in lines)


def as_spreadsheet(rows: Rows) -> str:
    text = as_csv([(f"{datetime.fromtimestamp(at, UTC):%d/%m/%Y %X}", row) for at, row in rows])
    return text.replace(",", ";").replace(".", ",").replace("\n", "\r\n")


def as_senml(rows: Rows) -> str:
    pack = [
        {"n": n, "t": at, "v": v} for at, row in rows for n, v in zip(FEATURES, row, strict=True)
    ]
    return json.dumps(pack)


def as_lines(rows: Rows, stream: str = "m") -> str:
    fields = (",".join(f"{n}={v}" for n, v in zip(FEATURES, row, strict=True)) for _, row in rows)
    return "".join(f"{stream} {f} {at}000000000\n" for f, (at, _) in zip(fields, rows, strict=True))


def as_metrics(rows: Rows, stream: str = "m") -> str:
    metrics = [{"name": stream, "timestamp": r.pop("time"), "fields": r} for r in records(rows)]
    return json.dumps({"metrics": metrics})


def as_npy(array: np.ndarray) -> bytes:
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


JSON = "application/json"
FORMATS: dict[str, tuple[str, Callable[[Rows], str | bytes]]] = {
    "JSON objects": (JSON, lambda rows: json.dumps(records(rows))),
    "JSON lists": (JSON, lambda rows: json.dumps([row for _, row in rows])),
    ".npy": ("application/x-npy", lambda rows: as_npy(np.array([row for _, row in rows]))),
    "CSV": ("text/csv", as_csv),
    "CSV, gzipped": ("text/csv", as_csv),
    "CSV with dates and decimal commas": ("text/csv", as_spreadsheet),
    "NDJSON": ("application/x-ndjson", lambda rows: "\n".join(map(json.dumps, records(rows)))),
    "SenML": ("application/senml+json", as_senml),
    "Line protocol, to /write": ("text/plain", partial(as_lines, stream="lines")),
    "Telegraf JSON, to /write": (JSON, partial(as_metrics, stream="metrics")),
}


def medians(runs: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Seconds for each, taking turns so that all meet the same disk and the same noise."""
    times: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(rounds):
        for name, run in runs.items():
            times[name].append(best_time(run, 1))
    return {name: statistics.median(each) for name, each in times.items()}


def time_bodies(service: Service) -> Iterator[list[str]]:
    http, clock = service.client(), count(START)
    for size, rounds in (1, 200), (1000, 15), (20_000, 3):
        values = readings(size).tolist()
        batches = [[(next(clock), row) for row in values] for _ in range(rounds)]
        posts, reads = {}, {}
        for number, (name, (media_type, encode)) in enumerate(FORMATS.items()):
            bodies = [b if isinstance(b := encode(rows), bytes) else b.encode() for rows in batches]
            encoding = "gzip" if "gzip" in name else ""
            bodies = [gzip.compress(body, 1) for body in bodies] if encoding else bodies
            path = "/write" if "/write" in name else f"/v1/streams/s{number}/samples"
            headers = {"Content-Type": media_type, "Content-Encoding": encoding}
            reads[name] = reader(bodies[0], media_type, encoding)
            posts[name] = partial(post_next, http, path, headers, bodies)
        read, posted = medians(reads, rounds), medians(posts, rounds)
        for name in FORMATS:
            ratios = (f"{posted[name] / posted[base]:.2f}" for base in list(FORMATS)[:2])
            yield [
                f"{size:,}",
                name,
                f"{read[name] * 1e3:.3f}",
                f"{posted[name] * 1e3:.2f}",
                *ratios,
            ]


def reader(body: bytes, media_type: str, encoding: str) -> Callable[[], object]:
    """Reads the body as a stream does that has seen its like."""

    def read(schema: Schema) -> Schema:
        return read_samples(read_table(decompressed(body, encoding), media_type), schema)[1]

    return partial(read, read(Schema()))


def post_next(http, path: str, headers: dict[str, str], bodies: list[bytes]) -> None:
    http.post(path, content=bodies.pop(0), headers=headers).raise_for_status()


def time_client(service: Service) -> Iterator[list[str]]:
    http, client = service.client(), Client(service.url)

    def bare(bodies: list[bytes]) -> None:
        headers = {"Content-Type": "application/x-npy"}
        for body in bodies:
            http.post("/v1/streams/bare/samples", content=body, headers=headers).json()

    for rows, batch, rounds in (1, 1, 200), (20_000, 1000, 9), (100_000, 10_000, 5):
        x = readings(rows)
        frame = pd.DataFrame(x, columns=FEATURES)
        seconds = medians(
            {
                "bare": partial(bare, [as_npy(x[at : at + batch]) for at in range(0, rows, batch)]),
                "array": partial(client.push, "array", x, batch_size=batch),
                "frame": partial(client.push, "frame", frame, batch_size=batch),
            },
            rounds,
        )
        shares = (f"{seconds['bare'] / seconds[name]:.0%}" for name in ("array", "frame"))
        yield [f"{batch:,}", f"{rows / seconds['bare']:,.0f}", *shares]


def command(*arguments: object) -> tuple[float, float]:
    """The seconds and the peak megabytes of a command."""
    # A small parent, as a child's peak starts from its parent's size.
    measure = (
        "import resource, subprocess, sys, time; started = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)[2])"
    )
    words = [sys.executable, "-c", measure, sys.executable, "-m", "shoal", *map(str, arguments)]
    seconds, kilobytes = subprocess.check_output(words).split()
    return float(seconds), int(kilobytes) / 1024


def time_commands(service: Service) -> Iterator[list[str]]:
    os.environ["SHOAL_URL"] = service.url

    def timed(name: str, *arguments: object, repeats: int = 1) -> list[str]:
        seconds, megabytes = min(command(*arguments) for _ in range(repeats))
        return [name, f"{seconds:.2f}", f"{megabytes:.0f}"]

    yield timed("`shoal --help`", "--help", repeats=5)
    text, x = as_csv(list(enumerate(readings(100_000).tolist(), START))), readings(100_000)
    header, _, lines = text.partition("\n")
    for rows, content in (100, text[: text.index(f"\n{START + 100}")]), (100_000, text):
        (path := service.folder / "file.csv").write_text(content)
        yield timed(f"`shoal push`, {rows:,} rows of CSV", "push", f"csv-{rows}", path)
    path.write_text(f"{header}\n{lines * 10}")
    yield timed("`shoal push`, 1,000,000 rows of CSV", "push", "large", path)
    parsing = best_time(lambda: pyarrow.csv.read_csv(path), 2)
    yield ["`pyarrow.csv.read_csv` of that file", f"{parsing:.2f}", ""]
    np.save(path := path.with_suffix(".npy"), np.tile(x, (10, 1)))
    yield timed("`shoal push`, 1,000,000 rows of .npy", "push", "array", path)
    pd.DataFrame(np.tile(x, (10, 1)), columns=FEATURES).to_parquet(
        path := path.with_suffix(".parquet")
    )
    yield timed("`shoal push`, 1,000,000 rows of Parquet", "push", "parquet", path)
    yield timed("`shoal show`", "show", "large", repeats=3)
    for suffix in ".csv", ".parquet", ".shoal":
        path = path.with_suffix(suffix)
        yield timed(f"`shoal export`, 100,000 rows to {suffix}", "export", "large", path, repeats=2)
    yield timed("`shoal import`, 100,000 rows", "import", "copy", path)


PARTS = {
    "bodies": (
        time_bodies,
        ["Samples", "Format", "Read, ms", "Request, ms", "To JSON objects", "To JSON lists"],
    ),
    "client": (
        time_client,
        ["Batch", "Bare .npy, samples/s", "Client, array", "Client, DataFrame"],
    ),
    "cli": (time_commands, ["Command", "Seconds", "Peak MB"]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parts = parser.parse_args().parts
    with (
        tempfile.TemporaryDirectory() as folder,
        Service(Path(folder), env={"SHOAL_REFIT_WORKERS": "0"}) as service,
    ):
        for measure, header in map(PARTS.__getitem__, parts):
            print_table(header, measure(service))
            print()


if __name__ == "__main__":
    main()
