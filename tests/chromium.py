"""The Chromium on PATH, driven by Playwright, for tests and benchmarks."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

NAMES = ("chromium", "chromium-browser", "google-chrome")


@contextmanager
def chromium():
    program = next(filter(None, map(shutil.which, NAMES)), None)
    if program is None:
        raise RuntimeError(f"none of {', '.join(NAMES)} is on PATH; `make test` installs one")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as it:
        yield it
