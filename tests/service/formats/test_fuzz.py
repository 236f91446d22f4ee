"""Whatever bytes arrive, a reader gives a sound block or a 4xx."""

import io
import os
import random
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from shoal.errors import ShoalError
from shoal.formats import ReadOptions, files, read_block
from shoal.formats.writes import read_write
from tests.service.formats.test_csv import SPELLINGS

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "300"))

pytestmark = pytest.mark.filterwarnings("error")


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


METRIC = b'{"name":"m","tags":{"h":"a"},"fields":{"a":1,"s":"x"},"timestamp":1458229140}'
SEEDS = {
    "text/csv": [text.encode() for text in SPELLINGS.values()],
    "application/json": [
        b'{"samples":[[1,2.5],[null,-4e2]]}',
        b'[{"time":"17/05/2024 10:00","a":{"x":[1,2]},"b":"y"},{"ts":1700000000,"c":true}]',
        b'{"metrics":[%s,%s]}' % (METRIC, METRIC),
    ],
    "application/x-ndjson": [
        b'{"a":1,"ts":5}\n{"a":2}\n',
        b"[1,2]\n[[3,4]]",
        METRIC + b"\n" + METRIC,
    ],
    "application/senml+json": [
        b'[{"bn":"d/","bt":1.7e9,"bu":"V","bv":1,"bver":10,"n":"a","v":1},{"u":"A","s":2,"t":-5},'
        b'{"n":"b","vb":true},{"n":"c","vs":"x"}]'
    ],
    "text/plain": [b'm,h=a\\ b a=1,b=2i,s="x, \\"y" 1700000000000000000\nm a=-1.5e3,ts=4,c=t\n'],
    "application/x-npy": [
        npy(np.ones((2, 3))),
        npy(np.zeros(2, [("time", "M8[s]"), ("a", "f4"), ("ts", "f8"), ("s", "U2")])),
    ],
}
TOKENS = [
    *(bytes([byte]) for byte in b",;\t |\n\r\"'\\=#[]{}:.-+e0%/()\x00\xff"),
    *(b"null", b"true", b"NaN", b"inf", b"1e999", b"1e300", b"-1e30", b"9" * 25, b"[]", b"{}"),
    *(b"\xef\xbb\xbf", b"\\ud800", "\u0663\u00b2\u2212\u0130".encode(), b"time", b"year", b"hour"),
    *(b"0000-00-00", b"9999-12-31T23:59:59", b"99:99", b"+99:99", b"Total", b"sep=", b"```"),
]
OPTIONS = [
    ReadOptions(),
    ReadOptions(ignore=["0", "a", "temp"], missing=["1", "x"], timezone="Europe/Rome"),
    ReadOptions(keep=["time", "id"], time_field="flow", decimal="comma", date_order="ymd"),
]


def mutants(seeds, count):
    rng = random.Random(len(seeds[0]))
    for _ in range(count):
        body = rng.choice(seeds)
        for _ in range(rng.choice([1, 1, 2, 3, 8])):
            start = rng.randrange(len(body) + 1)
            other = rng.choice(seeds)[rng.randrange(40) :][: rng.randrange(30)]
            insert = rng.choice([b"", other, rng.choice(TOKENS), rng.choice(TOKENS)])
            body = body[:start] + insert + body[start + rng.choice([0, 0, 1, 1, 3, 9, 60]) :]
        yield body, rng.choice(OPTIONS)


def assert_sound(block):
    rows, fields = block.values.shape
    assert rows and fields and block.values.flags.c_contiguous
    assert not (np.abs(block.values) > 1e30).any()
    assert block.names is None or len(set(block.names)) == fields
    assert block.times is None or (len(block.times) == rows and not np.isinf(block.times).any())


@pytest.mark.parametrize("media_type", SEEDS)
def test_bodies(media_type):
    outcomes = set()
    for body, options in mutants(SEEDS[media_type], ROUNDS * (3 if "csv" in media_type else 1)):
        try:
            assert_sound(read_block(body, media_type, options=options))
            outcomes.add(2)
        except ShoalError as error:
            outcomes.add(error.status // 100)
    assert outcomes == {2, 4}


def test_influx_writes():
    seeds = [*SEEDS["text/plain"], *SEEDS["application/x-ndjson"], SEEDS["application/json"][-1]]
    for body, _ in mutants(seeds, ROUNDS):
        with suppress(ShoalError):
            for batch in read_write(body, 1 if len(body) % 2 else None)[0]:
                assert_sound(batch.block)
                assert len(batch.stamps) == len(batch.block.values)


def test_files_in_small_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_PIECE_BYTES", 50)
    seeds = [seed for media_type in SEEDS for seed in SEEDS[media_type] if "npy" not in media_type]
    for body, options in mutants(seeds, ROUNDS):
        with suppress(ShoalError):
            files.SampleFile(io.BufferedReader(io.BytesIO(body)), options).check(assert_sound)
        (path := tmp_path / "piped").write_bytes(body)
        with suppress(ShoalError), path.open("rb") as file:
            files.SampleFile(file, options).follow(assert_sound, lambda error: None)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux holds a process to RLIMIT_AS")
def test_bombs_are_refused_under_a_memory_cap():
    script = Path(__file__).with_name("bombs.py")
    printed = subprocess.check_output([sys.executable, script], text=True, timeout=120)
    assert {line.split()[0] for line in printed.splitlines()} == {"400", "413", "422"}, printed
