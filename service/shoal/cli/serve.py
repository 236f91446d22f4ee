"""`shoal serve`, `worker` and `notify`, which read the server's own settings."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shoal.cli.common import say
from shoal.errors import Invalid

if TYPE_CHECKING:
    from shoal.engine.alarming.receivers.base import Receiver

DataDir = Annotated[
    Path | None, typer.Option(help="The server's folder, with its managed Redis. [shoal-data]")
]


def serve(
    host: Annotated[str | None, typer.Option(help="The address to bind. [127.0.0.1]")] = None,
    port: Annotated[int | None, typer.Option(help="0 takes a free one. [8000]")] = None,
    data_dir: DataDir = None,
    workers: Annotated[int | None, typer.Option(help="Web worker processes. [1]")] = None,
    redis_url: Annotated[
        str | None, typer.Option(help="Use this Redis, and manage none.", metavar="URL")
    ] = None,
    demo: Annotated[bool, typer.Option("--demo", help="Feed a simulated pump.")] = False,
) -> None:
    """Run the service. Each option is also a variable, such as SHOAL_PORT."""
    from shoal.serving import supervisor
    from shoal.settings import load_settings

    settings = load_settings(
        host=host,
        port=port,
        data_dir=data_dir,
        workers=workers,
        redis_url=redis_url,
        demo=demo or None,
    )
    if settings.notify:
        from shoal.engine.alarming.receivers.chat import chats_in

        chats_in(settings.notify.get_secret_value())  # refuses a bad URL before anything starts
    supervisor.serve(settings)


def worker(
    redis_url: Annotated[
        str | None, typer.Option(help="The Redis that the service uses.", metavar="URL")
    ] = None,
    data_dir: DataDir = None,
    job_seconds: Annotated[float | None, typer.Option(help="A job's time limit. [600]")] = None,
    job_memory_mb: Annotated[int | None, typer.Option(help="Its memory limit. [4096]")] = None,
) -> None:
    """Run refits for a service, on this machine or another."""
    import asyncio

    from pydantic import SecretStr

    from shoal.logs import start_logging
    from shoal.settings import load_settings
    from shoal.store.managed import socket_url
    from shoal.worker.loop import work

    settings = load_settings(
        redis_url=redis_url, data_dir=data_dir, job_seconds=job_seconds, job_memory_mb=job_memory_mb
    )
    settings.redis_url = settings.redis_url or SecretStr(socket_url(settings.data_dir.resolve()))
    start_logging(settings.log_level)
    asyncio.run(work(settings))


def notify(
    urls: Annotated[
        list[str] | None, typer.Argument(help="Apprise URLs to try in place of SHOAL_NOTIFY.")
    ] = None,
    data_dir: DataDir = None,
) -> None:
    """Send a test notice to SHOAL_NOTIFY and SHOAL_WEBHOOK_URL. It needs no server."""
    import asyncio

    from shoal.engine.alarming.receivers import receivers_in
    from shoal.settings import load_settings

    receivers = receivers_in(load_settings(notify=urls and " ".join(urls), data_dir=data_dir))
    if not receivers:
        raise Invalid("There is nobody to notify.", "Set SHOAL_NOTIFY or SHOAL_WEBHOOK_URL.")
    taken = [asyncio.run(_test(receiver)) for receiver in receivers]
    raise typer.Exit(0 if all(taken) else 1)


async def _test(receiver: "Receiver") -> bool:
    from shoal.store.notices import Notice

    refusal = await receiver.send("", Notice.of({"kind": "test", "recorded_at": time.time()}))
    await receiver.close()
    outcome = f"failed: {refusal.reason}" if refusal else "sent"
    say(f"{receiver.name}: {outcome}", err=bool(refusal))
    return refusal is None
