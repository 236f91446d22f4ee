"""A real `shoal serve` on loopback, for tests and benchmarks."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
import redis

from shoal.store import managed


class Service:
    """`with Service(folder, "--workers", "2") as service:` runs it until the block ends."""

    def __init__(self, folder, *arguments, env=None, program=(sys.executable, "-m", "shoal")):
        self.folder = Path(folder)
        self.data_dir = self.folder.resolve() / "data"
        self.log = self.folder / "serve.log"
        self.redis_url = managed.socket_url(self.data_dir)
        self.arguments = [str(argument) for argument in arguments]
        self.env = env or {}
        self.program = program
        self.port = 0

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        """Start it, on the same port and data as before, and wait until it is ready."""
        self.folder.mkdir(parents=True, exist_ok=True)
        command = [*self.program, "serve", "--data-dir", str(self.data_dir)]
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("SHOAL_")}
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [*command, "--port", str(self.port), *self.arguments],
                stdout=subprocess.PIPE,
                stderr=log,
                env=inherited | self.env,
                text=True,
            )
        with self.process.stdout as lines:
            for line in lines:
                if "ready at" in line:
                    self.port = int(line.rpartition(":")[2])
                    self.url = f"http://127.0.0.1:{self.port}"
                    return self
        self.process.wait()
        raise RuntimeError(f"shoal serve did not start:\n{self.log.read_text()}")

    def stop(self):
        self.process.terminate()
        self.process.wait(60)

    def client(self, **options):
        # Plain HTTP, so the certificates need not be loaded.
        return httpx.Client(base_url=self.url, timeout=60, trust_env=False, verify=False, **options)

    def store(self, stream):
        """A client of the Redis server that holds the stream."""
        return redis.Redis.from_url(self.redis_url)

    def children(self, word=""):
        """Its processes whose command holds `word`: "redis", "serving.web" or "shoal worker"."""
        found = []
        for child in psutil.Process(self.process.pid).children(recursive=True):
            with suppress(psutil.Error):
                if word in " ".join(child.cmdline()).replace(str(self.data_dir), ""):
                    found.append(child)
        return found

    def kill(self):
        """`kill -9` it and every process that it started."""
        self.process.send_signal(signal.SIGSTOP)
        children = self.children()
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()
        self.process.kill()
        self.process.wait()


def wait_for(condition, seconds=60):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value
