"""One web worker, on a listening socket that `shoal serve` shares among them."""

import asyncio
import gc
import os
import socket
import sys
import threading
from contextlib import suppress
from types import FrameType

import uvicorn

from shoal import limits
from shoal.api import metrics
from shoal.api.app import create_app
from shoal.logs import log, start_logging
from shoal.serving import connections, demo
from shoal.serving.kernels import warm_kernels
from shoal.serving.warmth import Warmth
from shoal.settings import ServerSettings


class WebWorker(uvicorn.Server):
    def __init__(self, settings: ServerSettings, number: int, warmth: Warmth) -> None:
        self._number, self._warmth = number, warmth
        self._feeds_demo = settings.demo and number == 0
        self._app = create_app(settings, warmth.all_warm)
        config = uvicorn.Config(
            self._app,
            lifespan="on",
            http=connections.Connection,
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            backlog=4096,
            timeout_keep_alive=limits.MAX_IDLE_SECONDS,
            timeout_graceful_shutdown=10,
        )
        super().__init__(config)

    def work(self, listener: socket.socket) -> None:
        if self._warmth.all_warm():  # a replacement: let requests queue, or go to the others
            self._warm()
        else:  # answer /healthz meanwhile
            threading.Thread(target=self._warm, daemon=True).start()
        self.run([listener])

    def _warm(self) -> None:
        try:
            self._warmth.warm(warm_kernels)
        except Exception:
            log.exception("the kernels could not be compiled")
            os._exit(1)
        gc.collect()
        gc.freeze()  # what is loaded stays, so collections need not walk it
        self._app.state.warm = True
        self._warmth.mark(self._number)

    async def main_loop(self) -> None:
        with suppress(OSError):  # on a disk that is already full, deletes must still be served
            metrics.allocate_files()
        feeding = asyncio.create_task(self._feed_demo())
        await super().main_loop()
        feeding.cancel()

    async def on_tick(self, counter: int) -> bool:
        if counter % 10 == 0:  # once a second
            connections.drop_stalled(self.server_state.connections)
        return await super().on_tick(counter)

    async def _feed_demo(self) -> None:
        while self._feeds_demo:
            if self._app.state.warm:
                await demo.feed(self._app.state.streams)
            await asyncio.sleep(demo.PUSH_SECONDS)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self._app.state.stopping = self.should_exit = True


def main() -> None:
    number, listener, warmth = map(int, sys.argv[1:])
    settings = ServerSettings()
    start_logging(settings.log_level)
    connections.allow_more_files()
    worker = WebWorker(settings, number, Warmth(warmth, settings.workers))
    worker.work(socket.socket(fileno=listener))


if __name__ == "__main__":
    main()
