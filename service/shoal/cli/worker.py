"""`shoal worker`."""

from pathlib import Path
from typing import Annotated

import typer


def worker(
    redis_url: Annotated[
        str | None, typer.Option(help="The Redis that the service uses.", metavar="URL")
    ] = None,
    data_dir: Annotated[
        Path | None, typer.Option(help="Or the folder of its managed Redis. [shoal-data]")
    ] = None,
    job_seconds: Annotated[float | None, typer.Option(help="A job's time limit. [600]")] = None,
    job_memory_mb: Annotated[int | None, typer.Option(help="Its memory limit. [4096]")] = None,
) -> None:
    """Run refits for a service, on this machine or another."""
    from shoal.serving.parent import exit_with_parent

    exit_with_parent()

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
