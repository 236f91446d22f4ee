"""How a server is set up. Each field is also a SHOAL_* variable."""

import base64
import ipaddress
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from shoal.errors import Invalid, first_fault


class ServerSettings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="SHOAL_", env_ignore_empty=True, hide_input_in_errors=True
    )

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    data_dir: Path = Path("shoal-data")
    workers: int = Field(1, ge=1, le=256)
    redis_url: SecretStr | None = None
    redis_memory_mb: int | None = Field(None, ge=1)
    accept_data_loss: bool = False
    admin_key: SecretStr | None = None
    demo: bool = False
    allowed_hosts: str = ""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    max_streams: int = Field(100_000, ge=1)
    cache_mb: int = Field(256, ge=1)
    refit_workers: int = Field(1, ge=0, le=64)
    job_seconds: float = Field(600, gt=0, le=1e6)
    job_memory_mb: int = Field(4096, ge=1)
    webhook_url: SecretStr | None = None
    webhook_secret: SecretStr | None = None
    notify: SecretStr | None = None

    @field_validator("admin_key")
    @classmethod
    def _sendable(cls, key: SecretStr | None) -> SecretStr | None:
        text = key.get_secret_value().strip() if key else ""
        if not (text.isascii() and text.isprintable()):
            raise ValueError("a header can carry only printable ASCII")
        return SecretStr(text) if text else None

    @field_validator("webhook_url")
    @classmethod
    def _postable(cls, url: SecretStr | None) -> SecretStr | None:
        if url:
            parts = urlsplit(text := url.get_secret_value())
            plain = text.isprintable() and " " not in text
            if not (
                plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
            ):
                raise ValueError("write it as https://HOST/PATH")
        return url

    @field_validator("webhook_secret")
    @classmethod
    def _decodable(cls, secret: SecretStr | None) -> SecretStr | None:
        if secret:
            signing_key(secret.get_secret_value())
        return secret

    @property
    def redis_address(self) -> str:
        """The URL with its password, which `redis_url` hides from logs and errors."""
        return self.redis_url.get_secret_value() if self.redis_url else ""

    @property
    def exposed(self) -> bool:
        """Whether other machines can reach it, directly or through a proxy."""
        return bool(self.allowed_hosts.strip()) or not is_loopback(self.host)

    def environment(self) -> dict[str, str]:
        """The variables that give a child process these same settings."""
        return {
            f"SHOAL_{name.upper()}": (
                value.get_secret_value() if isinstance(value, SecretStr) else str(value)
            )
            for name, value in self
            if value is not None
        }


def load_settings(**options: Any) -> ServerSettings:
    """From a command's options, and from the environment for those that are None."""
    try:
        return ServerSettings(**{name: v for name, v in options.items() if v is not None})
    except ValidationError as error:
        name, message = first_fault(error)
        raise Invalid(f"{name} (SHOAL_{name.upper()}): {message}" if name else message) from None


def signing_key(secret: str) -> bytes:
    try:
        key = base64.b64decode(secret.strip().removeprefix("whsec_"), validate=True)
    except ValueError:
        key = b""
    if len(key) < 16:
        raise ValueError("give whsec_ and then random bytes in base64: `openssl rand -base64 32`")
    return key


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
