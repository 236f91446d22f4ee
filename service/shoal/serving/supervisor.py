"""`shoal serve`: one light process that keeps Redis, the web workers and a refit worker running."""

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

from pydantic import SecretStr

from shoal import launch
from shoal.errors import Unavailable
from shoal.logs import start_logging
from shoal.serving import claims, preflight
from shoal.serving.children import Child, ManagedRedis, stop
from shoal.serving.warmth import Warmth
from shoal.settings import ServerSettings
from shoal.store import managed

_TICK_SECONDS = 0.05
_COLD_SECONDS = 6.0  # longer than kernels take to load from their cache


def serve(settings: ServerSettings) -> None:
    start_logging(settings.log_level)
    with suppress(_Stopped), ExitStack() as cleanup:
        Supervisor(settings, cleanup).run()


class _Stopped(Exception):
    """By a signal."""


class Supervisor:
    def __init__(self, settings: ServerSettings, cleanup: ExitStack) -> None:
        self._settings, self._stopping = settings, False
        under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
        for number in signal.SIGINT, signal.SIGTERM, *([] if under_nohup else [signal.SIGHUP]):
            signal.signal(number, lambda *_: setattr(self, "_stopping", True))

        self._redis: ManagedRedis | None = None
        self._workers: list[Child] = []
        if settings.redis_url is None:
            self._run_dir = cleanup.enter_context(claims.data_folder(settings.data_dir.resolve()))
            self._redis = ManagedRedis(settings)
            cleanup.callback(stop, [self._redis])  # after the workers, which finish their commits
            settings.redis_url = SecretStr(self._redis.url)
        else:
            self._run_dir = cleanup.enter_context(claims.temporary_folder())
            preflight.check_redis(settings)
        cleanup.callback(stop, self._workers)
        if settings.exposed:
            self._wait_for(lambda: bool(settings.admin_key) or self._redis_answers())
            preflight.require_key(settings)
        marks = cleanup.enter_context(tempfile.TemporaryFile(dir=self._run_dir))  # noqa: SIM115
        self._warmth = Warmth(marks.fileno(), settings.workers)
        self._listener = cleanup.enter_context(claims.listen(settings.host, settings.port))

    def run(self) -> None:
        for number in range(self._settings.workers):
            arguments = map(str, (number, self._listener.fileno(), self._warmth.file))
            self._start("web worker", "shoal.serving.web", *arguments, listens=True)
        cold_at = time.monotonic() + _COLD_SECONDS
        self._wait_for(lambda: self._warmth.all_warm() or time.monotonic() > cold_at)
        if not self._warmth.all_warm():
            print("Compiling the kernels, which only a first start does...", flush=True)
        self._wait_for(lambda: self._warmth.all_warm() and self._redis_answers())

        for _ in range(self._settings.refit_workers):
            self._start("refit worker", "shoal", "worker")
        host, port = self._listener.getsockname()[:2]
        print(f"Shoal is ready at http://{f'[{host}]' if ':' in host else host}:{port}", flush=True)
        while True:
            self._tick()
            for child in self._children():
                child.keep_alive()

    def _start(self, name: str, *module_and_arguments: str, listens: bool = False) -> None:
        environment = os.environ | self._settings.environment()
        environment |= {launch.SUPERVISED: "1", "PROMETHEUS_MULTIPROC_DIR": str(self._run_dir)}
        if listens:  # a web worker's arrays are too small to gain from threads
            environment["OPENBLAS_NUM_THREADS"] = "1"
        start: partial[subprocess.Popen[Any]] = partial(
            subprocess.Popen,
            launch.command(*module_and_arguments),
            stdin=subprocess.PIPE,
            env=environment,
            pass_fds=[self._listener.fileno(), self._warmth.file] if listens else [],
            # A busy or starting worker would keep the port from the next service.
            preexec_fn=managed.at_parents_death(signal.SIGKILL) if listens else None,
        )
        self._workers.append(Child(name, start))

    def _wait_for(self, condition: Callable[[], bool]) -> None:
        """Until the service is ready, a child that stops is not started again."""
        while not condition():
            self._tick()
            for child in self._children():
                if (code := child.process.poll()) is not None:
                    detail = f"the {child.name} stopped with exit code {code}"
                    raise Unavailable(detail, child.remedy)

    def _tick(self) -> None:
        with suppress(OSError):  # a cleaner of /tmp may have removed it
            self._run_dir.mkdir(mode=0o700)
        if self._redis:
            self._redis.look_after()
        time.sleep(_TICK_SECONDS)
        if self._stopping:
            raise _Stopped

    def _children(self) -> list[Child]:
        return [self._redis, *self._workers] if self._redis else self._workers

    def _redis_answers(self) -> bool:
        return self._redis is None or self._redis.answers()
