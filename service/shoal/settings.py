"""How a server is set up. Each field is also a SHOAL_* variable."""

from pathlib import Path
from typing import Literal

from pydantic import Field, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict


class ServerSettings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="SHOAL_", env_ignore_empty=True, hide_input_in_errors=True
    )

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    data_dir: Path = Path("shoal-data")
    workers: int = Field(1, ge=1, le=256)
    redis_url: SecretStr | None = None
    demo: bool = False
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    max_streams: int = Field(100_000, ge=1)
    cache_mb: int = Field(256, ge=1)

    def environment(self) -> dict[str, str]:
        """The variables that give a child process these same settings."""
        return {
            f"SHOAL_{name.upper()}": (
                value.get_secret_value() if isinstance(value, SecretStr) else str(value)
            )
            for name, value in self
            if value is not None
        }
