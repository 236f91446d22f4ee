"""Use an installed Shoal from an empty folder: python -m tests.installed VENV/bin"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.servers import Service


def main(programs):
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ.pop("PYTHONPATH", None)
        rows = [f"{20 + 30 * (i % 2) + i % 7 / 10},{i % 5}" for i in range(200)]
        Path("readings.csv").write_text("\n".join(["temp,flow", *rows]))
        with Service(folder, program=[programs / "shoal"]) as service, service.client() as http:
            for command in ["push", "pump", "readings.csv"], ["refit", "pump", "--method", "ward"]:
                subprocess.run([programs / "shoal", *command, "--url", service.url], check=True)
            assert http.get("/v1/streams/pump").json()["samples_seen"] == 200
            for page in "/", "/docs":
                assert "<html" in http.get(page).raise_for_status().text


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
