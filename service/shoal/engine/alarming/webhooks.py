"""Posting alarms to the operator's URL, as the Standard Webhooks specification 1.0 describes.

A notice is committed with its alarm and removed only after a 2xx, so it is sent at least once.
"""

import asyncio
import base64
import hmac
import os
import secrets
import tempfile
import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import httpx
import orjson

from shoal.logs import log
from shoal.settings import ServerSettings, signing_key
from shoal.store import alarms
from shoal.store.connection import Redis, RedisError

_TYPES = {"alarm": "alarm.started", "alarm_end": "alarm.ended"}
_TIMEOUT_SECONDS = 15.0
_LEASE_SECONDS = _TIMEOUT_SECONDS + 5
_LONGEST_PAUSE = 60.0
_AT_ONCE = 8


class Webhook:
    def __init__(self, redis: Redis, settings: ServerSettings) -> None:
        self._redis = redis
        self._url = settings.webhook_url.get_secret_value() if settings.webhook_url else None
        self._key = signing_key(_secret(settings)) if self._url else b""
        self._http = httpx.AsyncClient(timeout=None) if self._url else None
        self._room = asyncio.Semaphore(_AT_ONCE)
        self._sending: dict[str, asyncio.Task[None]] = {}

    def wake(self, stream: str) -> None:
        """Start to send the stream's notices, oldest first, unless that is under way."""
        if stream not in self._sending:
            self._sending[stream] = task = asyncio.create_task(self._empty_outbox(stream))
            task.add_done_callback(lambda _: self._sending.pop(stream))

    async def close(self) -> None:
        tasks = list(self._sending.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        if self._http:
            await self._http.aclose()

    async def _empty_outbox(self, stream: str) -> None:
        redis, pause = self._redis, 0.0
        try:
            if self._http is None:
                await alarms.remove_notices(redis, stream)
                return
            async with self._room:
                if not await alarms.lease_outbox(redis, stream, _LEASE_SECONDS):
                    return
                try:
                    pause = await self._send_all(stream)
                finally:
                    await alarms.lease_outbox(redis, stream, pause, renew=True)
        except RedisError:
            pass  # the next round of the watchdog finds what is left

    async def _send_all(self, stream: str) -> float:
        """Returns how long to wait before trying again: longer, the older the refused notice."""
        while notice := await alarms.oldest_notice(self._redis, stream):
            place, message_id, event = notice
            if failure := await self._post(message_id, _body(stream, event)):
                fields = {"stream": stream, "webhook_id": message_id, "error": failure}
                log.warning("the webhook did not take an alarm", extra={"fields": fields})
                return float(min((time.time() - event["recorded_at"]) / 4, _LONGEST_PAUSE))
            await alarms.remove_notice(self._redis, stream, place)
            await alarms.lease_outbox(self._redis, stream, _LEASE_SECONDS, renew=True)
        return 0

    async def _post(self, message_id: str, body: bytes) -> str | None:
        """What went wrong, if anything, without the URL: that may hold a secret."""
        assert self._http and self._url
        now = str(int(time.time()))
        signature = hmac.digest(self._key, f"{message_id}.{now}.".encode() + body, "sha256")
        headers = {
            "content-type": "application/json",
            "webhook-id": message_id,
            "webhook-timestamp": now,
            "webhook-signature": "v1," + base64.b64encode(signature).decode(),
        }
        try:
            async with (
                asyncio.timeout(_TIMEOUT_SECONDS),
                self._http.stream("POST", self._url, content=body, headers=headers) as response,
            ):
                return None if response.is_success else f"status {response.status_code}"
        except (httpx.HTTPError, TimeoutError) as error:
            return type(error).__name__


def _secret(settings: ServerSettings) -> str:
    """The operator's, or else one that is made once and kept in the data folder."""
    if settings.webhook_secret:
        return settings.webhook_secret.get_secret_value()
    path = settings.data_dir / "webhook-secret"
    if not path.exists():
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent) as file, suppress(FileExistsError):
            file.write(b"whsec_" + base64.b64encode(secrets.token_bytes(32)) + b"\n")
            file.flush()
            os.fsync(file.fileno())
            path.hardlink_to(file.name)  # of several workers, the first wins
            log.info("made the webhook's secret", extra={"fields": {"file": str(path)}})
    return path.read_text()


def _body(stream: str, event: dict[str, Any]) -> bytes:
    when = datetime.fromtimestamp(event["recorded_at"], UTC)
    data = {"stream": stream, **event["alarm"]}
    message = {"type": _TYPES[event["kind"]], "timestamp": when, "data": data}
    return orjson.dumps(message, option=orjson.OPT_UTC_Z)
