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
from shoal.settings import ServerSettings
from shoal.store import managed, resources

_TICK_SECONDS = 0.05
_SHARED_MEMORY = "/dev/shm"
_COLD_SECONDS = 6.0
_RELEASE_SECONDS = 5.0  # for a killed service to let go of its port and its folder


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
        self._disk: resources.DiskGuard | None = None
        if settings.redis_url is None:
            self._run_dir = cleanup.enter_context(_claimed(settings.data_dir.resolve()))
        else:
            # The workers' counters are files, which a cleaner of /tmp would take for stale ones.
            place = _SHARED_MEMORY if os.access(_SHARED_MEMORY, os.W_OK) else None
            folder = tempfile.TemporaryDirectory(prefix="shoal-", dir=place)
            self._run_dir = Path(cleanup.enter_context(folder))
        cleanup.callback(stop, self._redis)  # last, so that the workers can finish their commits
        cleanup.callback(stop, self._workers)
        self._prepare_store()
        marks = cleanup.enter_context(tempfile.TemporaryFile(dir=self._run_dir))  # noqa: SIM115
        self._warmth = Warmth(marks.fileno(), settings.workers)
        self._listener = cleanup.enter_context(_listen(settings.host, settings.port))
        cleanup.callback(self._listener.close)

    def _prepare_store(self) -> None:
        if self._settings.redis_url is None:
            data_dir = self._settings.data_dir.resolve()
            url, settings = managed.socket_url(data_dir), self._settings
            memory = (settings.redis_memory_mb or 0) * 2**20
            memory = memory or resources.memory_limit(settings.workers + settings.refit_workers)
            self._disk = resources.DiskGuard(data_dir, url, memory)
            self._redis.append(Child("redis", partial(managed.start, data_dir, self._disk.options)))
            settings.redis_url = SecretStr(url)
        else:
            preflight.check_redis(self._settings)
        if self._settings.exposed:
            while not (self._settings.admin_key or self._redis_answers()):
                if self._stopping:
                    sys.exit()
                self._check_children()
                time.sleep(_TICK_SECONDS)
            preflight.require_key(self._settings)

    def run(self) -> None:
        for number in range(self._settings.workers):
            arguments = map(str, (number, self._listener.fileno(), self._warmth.file))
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
            self._look_after_files()
            for child in self._redis + self._workers:
                child.keep_alive()
            time.sleep(_TICK_SECONDS)

    def _look_after_files(self) -> None:
        """Watch the disk, and put back what a cleaner of the temporary folder has removed."""
        with suppress(OSError):
            self._run_dir.mkdir(mode=0o700)
        if self._disk:
            self._disk.check()
            (store,) = self._redis
            socket_path = managed.socket_path(self._settings.data_dir.resolve())
            if store.age > _RELEASE_SECONDS and not socket_path.exists():
                store.process.terminate()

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
            pass_fds=[self._listener.fileno(), self._warmth.file] if listens else [],
            # A busy or starting worker would keep the port from the next service.
            preexec_fn=managed.at_parents_death(signal.SIGKILL) if listens else None,
        )
        self._workers.append(Child(name, start))

    def _wait_until_ready(self) -> bool:
        cold_at: float | None = time.monotonic() + _COLD_SECONDS
        while not self._stopping:
            self._check_children()
            self._look_after_files()
            if self._warmth.all_warm():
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
        deadline = time.monotonic() + _RELEASE_SECONDS / 5
        while not _locked(lock.fileno()):
            if time.monotonic() > deadline:
                raise Conflict(
                    f"another `shoal serve` is already using {data_dir}",
                    "Stop it, or choose another --data-dir.",
                )
            time.sleep(_TICK_SECONDS)
        resources.release_reserve_if_needed(data_dir)
        run_dir = data_dir / "run"
        shutil.rmtree(run_dir, ignore_errors=True)
        run_dir.mkdir(exist_ok=True)
        yield run_dir


def _locked(file: int) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    deadline = time.monotonic() + _RELEASE_SECONDS
    while True:
        try:
            return socket.create_server((host, port), family=family, backlog=4096)
        except OSError as error:
            if error.errno != errno.EADDRINUSE or time.monotonic() > deadline:
                raise Unavailable(
                    f"cannot listen: {error.strerror}", "Choose another --host or --port."
                ) from None
            time.sleep(_TICK_SECONDS)
