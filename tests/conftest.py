import json
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def textbook():
    """Worked examples for chapter 10 of Duda, Hart and Stork, Pattern Classification."""
    return json.loads((Path(__file__).parent / "data" / "textbook.json").read_text())
