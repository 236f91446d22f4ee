import subprocess
import sys

import pytest


@pytest.mark.parametrize("path", ["/", "/docs"])
def test_pages_come_with_a_strict_policy(http, path):
    policy = http.get(path).raise_for_status().headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy


def test_plotly_is_sent_compressed_and_only_once(http):
    first = http.get("/static/plotly.min.js")
    assert "plotly.js v" in first.text[:100]
    assert first.num_bytes_downloaded < len(first.content) / 2
    again = http.get("/static/plotly.min.js", headers={"If-None-Match": first.headers["etag"]})
    assert again.status_code == 304


@pytest.mark.parametrize("name", ["missing.js", "common", "..%2Fsettings.py"])
def test_only_the_dashboards_files_are_served(http, name):
    assert http.get(f"/static/{name}").status_code == 404


def test_the_web_process_starts_without_the_batch_libraries():
    code = "import sys, shoal.serving.web; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    heavy = {"sklearn", "scipy.sparse", "scipy.spatial", "scipy.stats", "minisom", "plotly"}
    assert not loaded & heavy
