"""One web worker, on a listening socket that `shoal serve` shares among them."""

import asyncio
import gc
import os
import socket
import sys
import threading
from pathlib import Path
from types import FrameType

import uvicorn

from shoal.api.app import create_app
from shoal.logs import log, start_logging
from shoal.serving import demo
from shoal.serving.kernels import warm_kernels
from shoal.serving.parent import exit_with_parent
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
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            backlog=4096,
            timeout_keep_alive=75,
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
        gc.freeze()  # what is loaded stays, so collections need not walk it
        gc.set_threshold(50_000)
        self._app.state.warm = True
        self._warmth.mark(self._number)

    async def main_loop(self) -> None:
        feeding = asyncio.create_task(self._feed_demo())
        await super().main_loop()
        feeding.cancel()

    async def _feed_demo(self) -> None:
        while self._feeds_demo:
            if self._app.state.warm:
                await demo.feed(self._app.state.streams)
            await asyncio.sleep(demo.PUSH_SECONDS)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self._app.state.stopping = self.should_exit = True


def main() -> None:
    number, listener, run_dir = sys.argv[1:]
    settings = ServerSettings()
    start_logging(settings.log_level)
    exit_with_parent()
    worker = WebWorker(settings, int(number), Warmth(Path(run_dir), settings.workers))
    worker.work(socket.socket(fileno=int(listener)))


if __name__ == "__main__":
    main()
