"""`shoal serve`: one light process that keeps Redis, the web workers and a refit worker running."""

import errno
import fcntl
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import redis
from pydantic import SecretStr

from shoal.errors import Conflict, Unavailable
from shoal.logs import start_logging
from shoal.serving import preflight
from shoal.serving.children import Child, stop
from shoal.serving.parent import SUPERVISED
from shoal.serving.warmth import Warmth
from shoal.settings import ServerSettings, is_loopback
from shoal.store import managed

_TICK_SECONDS = 0.05
_COLD_SECONDS = 6.0
_PORT_SECONDS = 3.0  # for the workers of a killed service to let go of it


def serve(settings: ServerSettings) -> None:
    start_logging(settings.log_level)
    with ExitStack() as cleanup:
        Supervisor(settings, cleanup).run()


class Supervisor:
    def __init__(self, settings: ServerSettings, cleanup: ExitStack) -> None:
        self._stopping = False
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN or number != signal.SIGHUP:  # nohup
                signal.signal(number, lambda *_: setattr(self, "_stopping", True))
        self._settings = settings
        self._redis: list[Child] = []
        self._workers: list[Child] = []
        if settings.redis_url is None:
            self._run_dir = cleanup.enter_context(_claimed(settings.data_dir.resolve()))
        else:
            self._run_dir = Path(cleanup.enter_context(tempfile.TemporaryDirectory("", "shoal-")))
        cleanup.callback(stop, self._redis)  # last, so that the workers can finish their commits
        cleanup.callback(stop, self._workers)
        self._prepare_store()
        self._listener = cleanup.enter_context(_listen(settings.host, settings.port))
        cleanup.callback(self._listener.close)

    def _prepare_store(self) -> None:
        if self._settings.redis_url is None:
            data_dir = self._settings.data_dir.resolve()
            self._redis.append(Child("redis", partial(managed.start, data_dir)))
            self._settings.redis_url = SecretStr(managed.socket_url(data_dir))
        else:
            preflight.check_redis(self._settings)
        if not is_loopback(self._settings.host):
            while not (self._settings.admin_key or self._redis_answers()):
                if self._stopping:
                    sys.exit()
                self._check_children()
                time.sleep(_TICK_SECONDS)
            preflight.require_key(self._settings)

    def run(self) -> None:
        for number in range(self._settings.workers):
            arguments = map(str, (number, self._listener.fileno(), self._run_dir))
            self._start("web worker", "shoal.serving.web", *arguments, listens=True)
        if self._wait_until_ready():
            for _ in range(self._settings.refit_workers):
                self._start("refit worker", "shoal", "worker")
            host, port = self._listener.getsockname()[:2]
            print(
                f"Shoal is ready at http://{f'[{host}]' if ':' in host else host}:{port}",
                flush=True,
            )
        while not self._stopping:
            for child in self._redis + self._workers:
                child.keep_alive()
            time.sleep(_TICK_SECONDS)

    def _start(self, name: str, *module_and_arguments: str, listens: bool = False) -> None:
        environment = os.environ | self._settings.environment()
        environment |= {SUPERVISED: "1", "PROMETHEUS_MULTIPROC_DIR": str(self._run_dir)}
        if listens:  # a web worker's arrays are too small to gain from threads
            environment["OPENBLAS_NUM_THREADS"] = "1"
        start: partial[subprocess.Popen[Any]] = partial(
            subprocess.Popen,
            [sys.executable, "-P", "-m", *module_and_arguments],
            stdin=subprocess.PIPE,
            env=environment,
            pass_fds=[self._listener.fileno()] if listens else [],
        )
        self._workers.append(Child(name, start))

    def _wait_until_ready(self) -> bool:
        warmth = Warmth(self._run_dir, self._settings.workers)
        cold_at: float | None = time.monotonic() + _COLD_SECONDS
        while not self._stopping:
            self._check_children()
            if warmth.all_warm():
                if self._redis_answers():
                    return True
            elif cold_at and time.monotonic() > cold_at:
                cold_at = None
                print("Compiling the kernels, which only a first start does...", flush=True)
            time.sleep(_TICK_SECONDS)
        return False

    def _check_children(self) -> None:
        for child in self._redis + self._workers:
            if (code := child.process.poll()) is not None and not self._stopping:
                log = self._settings.data_dir / "redis.log"
                remedy = f"See {log}." if child in self._redis else "See the messages above."
                raise Unavailable(f"the {child.name} stopped with exit code {code}", remedy)

    def _redis_answers(self) -> bool:
        if not self._redis:
            return True
        url = managed.socket_url(self._settings.data_dir.resolve())
        with suppress(redis.RedisError), redis.Redis.from_url(url, socket_timeout=1) as client:
            return bool(client.ping())
        return False


@contextmanager
def _claimed(data_dir: Path) -> Iterator[Path]:
    """Lock the data folder, and give an empty folder in it for what lasts only for this run."""
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (data_dir / "serve.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Conflict(
                f"another `shoal serve` is already using {data_dir}",
                "Stop it, or choose another --data-dir.",
            ) from None
        run_dir = data_dir / "run"
        shutil.rmtree(run_dir, ignore_errors=True)
        run_dir.mkdir(exist_ok=True)
        yield run_dir


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    deadline = time.monotonic() + _PORT_SECONDS
    while True:
        try:
            return socket.create_server((host, port), family=family, backlog=4096)
        except OSError as error:
            if error.errno != errno.EADDRINUSE or time.monotonic() > deadline:
                raise Unavailable(
                    f"cannot listen: {error.strerror}", "Choose another --host or --port."
                ) from None
            time.sleep(_TICK_SECONDS)
