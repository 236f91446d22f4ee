"""Logs as one JSON object a line, on standard error."""

import logging
import os
import re
from datetime import UTC, datetime

import orjson

log = logging.getLogger("shoal")

# A stored key, a URL's password, and the admin key if it is too long to be a common word.
_SECRETS = [r"shoal_[0-9a-f]{48}", r"(?<=://)[^\s/@\"]*:[^\s/\"]*(?=@)"]
if len(_admin_key := os.environ.get("SHOAL_ADMIN_KEY", "").strip()) >= 8:
    _SECRETS.append(re.escape(orjson.dumps(_admin_key)[1:-1].decode()))
_SECRET = re.compile("|".join(_SECRETS))


class JsonFormatter(logging.Formatter):
    """Adds whatever a call passed as `extra={"fields": {...}}`."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "process": record.process,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return _SECRET.sub("***", orjson.dumps(entry, default=str).decode())


def start_logging(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    log.setLevel(level.upper())
