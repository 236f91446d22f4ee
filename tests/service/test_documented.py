from pathlib import Path

from shoal.engine.state.stream_settings import StreamSettings
from shoal.settings import ServerSettings

DOCS = Path(__file__).parents[2] / "docs"


def test_every_setting_is_documented():
    page = (DOCS / "settings.md").read_text()
    variables = [f"SHOAL_{name.upper()}" for name in ServerSettings.model_fields]
    assert [
        name for name in [*variables, *StreamSettings.model_fields] if f"`{name}`" not in page
    ] == []
