"""Reads bodies that are made to be costly, in 1 GB. Prints each one's status and seconds."""

import gzip
import resource
import time
from pathlib import Path

from shoal.errors import ShoalError
from shoal.formats import read_table
from shoal.formats.bodies import decompressed
from shoal.formats.schema.fields import Schema
from shoal.formats.schema.reading import read_samples
from shoal.limits import MAX_BODY_BYTES

JSON, NDJSON, SENML = "application/json", "application/x-ndjson", "application/senml+json"
CSV, PLAIN = "text/csv", "text/plain"

# A type, a start, what is repeated up to the limit on bodies, and an end.
BOMBS = [
    (JSON, b"", b"[", b""),
    (JSON, b"", b'{"a":', b""),
    (JSON, b"[[", b"1,", b"1]]"),
    (JSON, b"[", b"{},", b"{}]"),
    (JSON, b"[[", b"1.5,     ", b"NaN]]"),
    (JSON, b'{"time":"', b"1 ", b'"}'),
    (NDJSON, b"", b"\n", b""),
    (NDJSON, b"", b"[1]\n", b""),
    (SENML, b"[", b"{},", b"{}]"),
    (SENML, b'[{"x":', b"[ " + b" " * 40, b"]"),
    (CSV, b"", b"\n", b""),
    (CSV, b"", b",", b""),
    (CSV, b"a\n", b"1\n", b""),
    (CSV, b'a,b\n1,"', b"x" * 99 + b"\n", b""),
    (CSV, b"", b"1," * 1000 + b"1\n", b""),
    (CSV, b"", b"1," * 100_000 + b"1\n", b""),
    (CSV, b"", b"x," * 2000 + b"\n", b""),
    (CSV, b"", b"x1," * 2000 + b"\n", b"1"),
    (CSV, b"", b"1" * 100_000 + b"x\n", b""),
    (CSV, b"a b\n1 2\n", b"1 " * 100_000 + b"\n", b""),
    (PLAIN, b"", b"m a=1\n", b""),
    (PLAIN, b"m a=1\nm ", b"a=1,", b""),
    (PLAIN, b"m a=1\n", b"m " + b'a="' * 20_000 + b"\n", b""),
    (PLAIN, b"m a=1\n", b"\\" * 200_000 + b"\n", b""),
    (PLAIN, b"", b" ", b""),
]


def attempt(name, body, media_type, encoding=""):
    started, status = time.process_time(), 200
    try:
        read_samples(read_table(decompressed(body, encoding), media_type), Schema())
    except ShoalError as error:
        status = error.status
    print(status, f"{time.process_time() - started:.2f}", name, flush=True)


if __name__ == "__main__":
    read_table(b"a\n" + b"1\n" * 9000, CSV)  # Arrow reserves address space on first use
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**30, in_use + 2**30))
    attempt("10 GB of zeros", gzip.compress(bytes(10**7)) * 1000, CSV, "gzip")
    for media_type, start, unit, end in BOMBS:
        body = start + unit * ((MAX_BODY_BYTES - 100) // len(unit)) + end
        attempt(f"{media_type} {body[:30]}", body, media_type)
