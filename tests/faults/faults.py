"""What can go wrong for a `shoal serve` with its managed Redis. Each method is one fault."""

import time
from contextlib import contextmanager, suppress

import psutil
import redis

from shoal.store.keys import Part, key
from tests.servers import wait_for

# How often each is drawn in a long run. Redis restarts far sooner than a Python process.
KILLS = {
    "kill_redis": 20,
    "tear_append_only_file": 12,
    "kill_web_worker": 4,
    "kill_refit_worker": 1,
    "kill_everything": 0.6,
}
OTHERS = {
    "lose_reply_to_client": 2,
    "lose_replies_from_redis": 3,
    "pause_writer": 1,
    "freeze_redis": 0.5,
    "fill_redis": 2,
    "recreate_stream": 3,
    "rewrite_log": 1,
    "terminate": 0.3,
}


class Faults:
    def __init__(self, service, traffic, rng):
        self._service, self._traffic, self._rng = service, traffic, rng

    def kill_redis(self):
        self._child("redis-server").kill()

    def kill_web_worker(self):
        self._child("serving.web").kill()

    def kill_refit_worker(self):
        self._child("shoal worker").kill()

    def kill_everything(self):
        self._service.kill()
        self._service.start()

    def terminate(self):
        self._service.stop()
        assert self._service.process.returncode == 0
        self._service.start()

    def tear_append_only_file(self):
        """As a power cut does: the log ends inside a commit, perhaps followed by zeros."""
        server = self._child("redis-server")
        with _paused(psutil.Process(self._service.process.pid)):  # or it would restart Redis
            server.kill()
            wait_for(lambda: server.status() == psutil.STATUS_ZOMBIE)
            logs = self._service.data_dir.glob("appendonlydir/*.incr.aof")
            with max(logs, key=lambda path: int(path.name.split(".")[-3])).open("ab") as log:
                commands = [["MULTI"], ["DEL", key("hot", Part.WINDOW)], ["EXEC"]]
                commit = b"".join(redis.Connection().pack_commands(commands))
                log.write(commit[: self._rng.integers(1, len(commit))])
                log.write(bytes(int(self._rng.choice([0, 100, 100_000]))))

    def lose_reply_to_client(self):
        self._traffic.lose_reply(self._rng)

    def lose_replies_from_redis(self):
        """Commits pile up at a paused Redis, which runs them and then drops their connections."""
        with self._redis() as store:
            line = store.connection_pool.get_connection()
            with _paused(self._child("redis-server")):
                time.sleep(0.2)
                line.send_command("CLIENT", "KILL", "TYPE", "normal")
            line.read_response()

    def pause_writer(self):
        with _paused(self._child("serving.web")):
            time.sleep(1.2)  # longer than its lease

    def freeze_redis(self):
        refused = self._traffic.refusals[503]
        with _paused(self._child("redis-server")):
            wait_for(lambda: self._traffic.refusals[503] > refused)

    def fill_redis(self):
        refused = self._traffic.refusals[503]
        with self._redis() as store:
            store.config_set("maxmemory", 1)
            wait_for(lambda: self._traffic.refusals[503] > refused + 5)
            store.config_set("maxmemory", 0)

    def rewrite_log(self):
        """The next kill may fall inside it. It also keeps restarts short in a long run."""
        with self._redis() as store, suppress(redis.ResponseError):  # one is under way
            store.bgrewriteaof()

    def recreate_stream(self):
        self._traffic.recreate()

    def _redis(self):
        return redis.Redis.from_url(self._service.redis_url)

    def _child(self, word):
        def living():
            with suppress(psutil.Error):
                parent = self._service.process.pid
                return [each for each in self._service.children(word) if each.ppid() == parent]

        children = wait_for(living)
        return children[int(self._rng.random() * len(children))]


@contextmanager
def _paused(process):
    process.suspend()
    try:
        yield
    finally:
        process.resume()
