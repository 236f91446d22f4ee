"""The web application. A resource is one router file here and one line in `ROUTERS`."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from types import SimpleNamespace
from typing import cast

from fastapi import FastAPI
from starlette.datastructures import State

from shoal import __version__
from shoal.api import (
    alarms,
    clusters,
    critiques,
    events,
    exports,
    health,
    influx,
    influx_checks,
    keys,
    messages,
    metrics,
    pages,
    problems,
    projections,
    readings,
    refits,
    review,
    samples,
    streams,
    timeline,
    window,
)
from shoal.api.gate import Gate
from shoal.api.openapi import Application
from shoal.api.shortcut import Shortcut
from shoal.engine.alarming import notices, watchdog
from shoal.engine.background import story
from shoal.engine.background.refit_schedule import RefitSchedule
from shoal.engine.keyring import Keyring
from shoal.engine.writing.streams import Streams
from shoal.settings import ServerSettings
from shoal.store.connection import connect

# Routes are tried in order, so the busiest come first.
ROUTERS = (
    samples.router,
    window.router,
    streams.router,
    timeline.router,
    alarms.router,
    critiques.router,
    review.router,
    clusters.router,
    events.router,
    readings.router,
    projections.router,
    refits.router,
    keys.router,
    messages.router,
    influx.router,
    influx_checks.router,
    exports.router,
    health.router,
    metrics.router,
    pages.router,
)


def create_app(settings: ServerSettings, all_warm: Callable[[], bool]) -> FastAPI:
    """It answers 503 until its caller has warmed the kernels and set `state.warm`."""

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with connect(settings.redis_address) as redis:
            app.state.streams = Streams(redis, settings)
            app.state.streams.watch(RefitSchedule(app.state.streams).check)
            app.state.streams.watch(story.Catcher(app.state.streams).check)
            app.state.keyring = Keyring(redis, settings)
            app.state.settings = settings
            watching = asyncio.create_task(app.state.keyring.watch())
            async with (
                watchdog.watching(app.state.streams, settings),
                notices.sending(app.state.streams, settings),
            ):
                yield
            watching.cancel()
            await app.state.streams.finish()

    app = Application(
        title="Shoal",
        summary="Push samples, get cluster ids that keep their meaning.",
        version=__version__,
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False},
        exception_handlers=dict.fromkeys(problems.EXPECTED_ERRORS, problems.handle),
    )
    # Flat, as `include_router` would make every request search each router in turn.
    app.router.routes[:0] = [route for router in ROUTERS for route in router.routes]
    app.add_middleware(Gate, settings=settings)
    app.middleware_stack = Shortcut(app.build_middleware_stack(), samples.router.routes, settings)
    # Starlette's own finds each attribute only after a failed search, three times in every push.
    app.state = cast(State, SimpleNamespace(all_warm=all_warm, warm=False, stopping=False))
    return app
