"""Runs the `sh` and `python` blocks of the README and of every docs page against a real service.

A page starts in an empty folder with no streams, and its blocks run in order. A block fenced as
`sh fails` must fail, and one fenced with `no-run` is left alone, as are those that install, serve
or benchmark.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from shoal.cli import app
from shoal.client import Client

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

BLOCK = re.compile(r"^```(sh|python)\b *(.*?)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
SET_UP = re.compile(
    r"^(\w+=\S* )*(make|git|pip|docker|(\S+/)?shoal (serve|worker))\b|\bbenchmarks\b|\bpytest\b",
    re.MULTILINE,
)
DOCUMENTED_ADDRESS = re.compile(r"(127\.0\.0\.1|localhost):8000")
PRELUDE = f"""set -euo pipefail
shoal() {{ {shlex.quote(sys.executable)} -m shoal "$@"; }}
python() {{ {shlex.quote(sys.executable)} "$@"; }}
curl() {{ command curl --silent --show-error --fail-with-body --noproxy '*' "$@"; }}
"""


def examples(page):
    return [
        (language, marks, code)
        for language, marks, code in BLOCK.findall(page.read_text())
        if "no-run" not in marks and not (language == "sh" and SET_UP.search(code))
    ]


@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.name)
def test_examples_run(page, service, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SHOAL_URL", service.url)
    monkeypatch.delenv("SHOAL_KEY", raising=False)
    with Client() as client:
        for stream in client.streams():
            client.delete(stream["name"])

    variables = {"__name__": "__main__"}
    for language, marks, written in examples(page):
        hosts = re.findall(r"https?://([^/\s'\"]+)", written)
        assert all(map(DOCUMENTED_ADDRESS.fullmatch, hosts)), f"mark it no-run:\n{written}"
        code = DOCUMENTED_ADDRESS.sub(f"127.0.0.1:{service.port}", written)
        if language == "python":
            exec(compile(code, page.name, "exec"), variables)
            continue
        script = ["bash", "-c", PRELUDE + code]
        done = subprocess.run(script, input="", capture_output=True, text=True, timeout=240)
        assert bool(done.returncode) == ("fails" in marks), f"{written}\n{done.stdout}{done.stderr}"


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_between_pages_lead_somewhere():
    broken = []
    for page in *PAGES, ROOT / "CHANGELOG.md":
        for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_the_command_reference_has_every_command_and_option():
    reference = (ROOT / "docs" / "cli.md").read_text()
    pending, missing = [("shoal", typer.main.get_command(app))], []
    while pending:
        name, command = pending.pop()
        pending += [(f"{name} {n}", inner) for n, inner in getattr(command, "commands", {}).items()]
        options = [o for parameter in command.params for o in parameter.opts if o[:2] == "--"]
        missing += [f"{name}: {word}" for word in (name, *options) if word not in reference]
    assert missing == []
