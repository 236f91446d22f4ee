"""A browser on PATH, driven by Playwright, for tests and benchmarks."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

PROGRAMS = {
    # The headless shell is Chromium without its own windows, which cost more than the page does.
    "chromium": ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"),
    "firefox": ("firefox-esr", "firefox"),
}


@contextmanager
def launched(name="chromium"):
    program = next(filter(None, map(shutil.which, PROGRAMS[name])), None)
    if program is None:
        raise RuntimeError(f"none of {', '.join(PROGRAMS[name])} is on PATH; make installs one")
    # This channel drives a stock Firefox over WebDriver BiDi, in place of Playwright's own build.
    channel = "moz-firefox" if name == "firefox" else None
    with (
        sync_playwright() as playwright,
        playwright[name].launch(executable_path=program, channel=channel) as browser,
    ):
        yield browser
