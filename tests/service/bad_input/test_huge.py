"""Small requests that ask for much, and large ones. Each is refused within the memory cap."""

import io
import zlib
from functools import cache

import numpy as np
import orjson
import pytest

from shoal.limits import MAX_BODY_BYTES, MAX_DOCUMENT_BYTES

JSON, CSV, NPY = "application/json", "text/csv", "application/x-npy"
NDJSON, SENML = "application/x-ndjson", "application/senml+json"
NEAR_LIMIT = MAX_BODY_BYTES - 100


@cache
def bomb():
    """Two gigabytes of zeros as two megabytes of gzip: one flushed block, many times over."""
    packer, zeros = zlib.compressobj(9, wbits=31), bytes(2**20)
    head, block = (packer.compress(zeros) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return head + block * 2048


def repeated(item, before=b"", after=b"", size=NEAR_LIMIT):
    return before + item * (size // len(item)) + after


def npy_claiming(shape):
    header = io.BytesIO()
    fields = {"descr": "<f8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, fields)
    return header.getvalue() + bytes(64)


SAMPLES = {
    "over the limit": (JSON, lambda: bytes(MAX_BODY_BYTES + 1)),
    "over the limit, of no stated length": (CSV, lambda: (bytes(2**20) for _ in range(40))),
    "nested lists": (JSON, lambda: repeated(b"[")),
    "nested objects": (JSON, lambda: b'{"a":' * 100_000 + b"1" + b"}" * 100_000),
    "nested on one line": (NDJSON, lambda: b'{"a":' * 100_000 + b"1" + b"}" * 100_000),
    "millions of empty lists": (JSON, lambda: repeated(b"[],", b"[", b"[]]")),
    "millions of empty objects": (JSON, lambda: repeated(b"{},", b"[", b"{}]")),
    "millions of lists in a field": (JSON, lambda: repeated(b"[[]],", b'{"a":[', b"[]]}")),
    "millions of lines": (NDJSON, lambda: repeated(b"{}\n")),
    "millions of records": (SENML, lambda: repeated(b"{},", b"[", b"{}]")),
    "millions of rows": (CSV, lambda: repeated(b"1\n", b"x0\n")),
    "millions of columns": (CSV, lambda: repeated(b"1,")),
    "one endless row": (JSON, lambda: repeated(b"1,", b"[[", b"1]]")),
    "a new field in each row": (JSON, lambda: orjson.dumps([{f"f{n}": 1} for n in range(99_000)])),
    "a number without end": (JSON, lambda: repeated(b"9", b"[[1,", b"]]")),
    "a shape that is not there": (NPY, lambda: npy_claiming((10**6, 10**6))),
}

WIDE = [f"f{number}" for number in range(1024)]
DOCUMENTS = [
    ("PUT", "-new", {"max_clusters": 10**9}),
    ("PUT", "-new", {"algorithm": "kmeans", "k": 10**9}),
    ("PUT", "-new", {"algorithm": "mixture", "k": 9999, "max_clusters": 9999, "features": WIDE}),
    ("PUT", "-new", {"features": [f"f{number}" for number in range(100_000)]}),
    ("PUT", "-new", {f"f{number}": 1 for number in range(500_000)}),
    ("PUT", "-new", {"means": [[{}] * 100] * 190}),
    ("PATCH", "", {"window_size": 10**12}),
    ("PATCH", "", {"max_clusters": 10**9}),
    ("POST", "/refits", {"method": "kmeans", "k": 10**9}),
    ("POST", "/refits", {"method": "em", "restarts": 10**9}),
    ("POST", "/critiques", {"critiques": [{"seq": 0, "verdict": "right"}] * 100_000}),
]
DOCUMENT_ROUTES = [
    ("PUT", "-new", b'{"scaling":['),
    ("PUT", "-new", b'{"means":['),
    ("PATCH", "", b'{"scaling":['),
    ("POST", "/critiques", b'{"critiques":['),
    ("POST", "/clusters/merge", b'{"clusters":['),
]


@pytest.fixture
def refuse(capped, fill, stream):
    fill(stream)
    url = f"/v1/streams/{stream}"
    before = capped.get(url).headers["etag"]

    def refuse(method, path, body, **headers):
        target = path if path.startswith("/api") else url + path
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        response = capped.request(method, target, content=body, headers=headers)
        assert response.status_code in (400, 409, 413, 415, 422), response.text[:500]
        assert response.json()["detail"] and len(response.content) < 10_000
        assert capped.get(url).headers["etag"] == before
        assert capped.get(f"{url}-new").status_code == 404

    return refuse


@pytest.mark.parametrize("case", SAMPLES)
def test_samples(refuse, case):
    media_type, body = SAMPLES[case]
    refuse("POST", "/samples", body(), content_type=media_type)


@pytest.mark.parametrize(
    ("method", "path"),
    [("POST", "/samples"), ("POST", "-new/import"), ("POST", "/api/v2/write"), ("PUT", "-new")],
)
def test_a_body_that_inflates_without_end(refuse, method, path):
    refuse(method, path, bomb(), content_encoding="gzip")


@pytest.mark.parametrize(("method", "path", "document"), DOCUMENTS, ids=range(len(DOCUMENTS)))
def test_settings_that_would_need_huge_memory(refuse, method, path, document):
    refuse(method, path, orjson.dumps(document))


@pytest.mark.parametrize(("method", "path", "start"), DOCUMENT_ROUTES)
def test_a_document_with_millions_of_faults(refuse, method, path, start):
    refuse(method, path, repeated(b"{},", start, b"{}]}", MAX_DOCUMENT_BYTES - 100))
    refuse(method, path, repeated(b"[", start, size=MAX_DOCUMENT_BYTES - 100))
