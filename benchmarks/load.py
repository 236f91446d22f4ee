"""HTTP load from wrk, which leaves the processor to the server that it measures."""

import io
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import orjson


class Bodies(NamedTuple):
    content_type: str
    each: Sequence[bytes]


class Load(NamedTuple):
    requests_per_second: float
    p50_ms: float
    p99_ms: float


def as_json(batches: Iterable[np.ndarray]) -> Bodies:
    return Bodies("application/json", [orjson.dumps({"samples": x.tolist()}) for x in batches])


def as_npy(batches: np.ndarray) -> Bodies:
    buffers = [io.BytesIO() for _ in batches]
    for buffer, x in zip(buffers, batches, strict=True):
        np.save(buffer, x)
    return Bodies("application/x-npy", [buffer.getvalue() for buffer in buffers])


def post(url: str, bodies: Bodies, connections: int, seconds: int, streams: int = 1) -> Load:
    """Keep posting the bodies in turn. NUMBER in the URL goes through `streams` numbers."""
    with tempfile.NamedTemporaryFile() as file:
        file.writelines(b"%d\n%s" % (len(body), body) for body in bodies.each)
        file.flush()
        options = f"--threads 1 --connections {connections} --duration {seconds} --timeout 30"
        script = Path(__file__).with_suffix(".lua")
        arguments = [url, "--", file.name, bodies.content_type, str(streams)]
        report = subprocess.check_output(["wrk", *options.split(), "--script", script, *arguments])
    *figures, errors = map(float, report.splitlines()[-1].split())
    if errors:
        raise RuntimeError(f"{errors:.0f} requests to {url} failed")
    return Load(*figures)
