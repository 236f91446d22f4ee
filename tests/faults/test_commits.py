"""Faults at exact moments of a commit."""

import asyncio
import itertools
import signal
from contextlib import asynccontextmanager, suppress
from types import SimpleNamespace

import pytest

from shoal.engine.writing import contention
from shoal.errors import Conflict, Overloaded, Unavailable
from shoal.limits import MAX_WAITING_PER_STREAM
from shoal.store import managed
from shoal.store.connection import RedisError
from shoal.store.durability import NotDurable
from shoal.store.idempotency import IdempotencyKey
from shoal.store.keys import Part, key
from tests.faults.writers import push, writer
from tests.redis_servers import RedisCluster, RedisServer
from tests.servers import wait_for

pytestmark = pytest.mark.anyio


@asynccontextmanager
async def lossy_line(server, losses):
    """The URL of a relay, which awaits each of `losses` and then drops a commit's reply.

    Each new connection goes to the port that `server` then has.
    """

    async def pipe(source, sink, is_reply):
        with suppress(ConnectionError):
            while data := await source.read(2**16):
                if is_reply and losses and b"\r\ndone\r\n" in data:
                    await losses.pop()
                    break
                sink.write(data)
        sink.close()

    async def relay(requests, client):
        replies, store = await asyncio.open_connection("127.0.0.1", server.port)
        await asyncio.gather(pipe(requests, store, False), pipe(replies, client, True))

    async with await asyncio.start_server(relay, "127.0.0.1") as listener:
        yield f"redis://127.0.0.1:{listener.sockets[0].getsockname()[1]}"


async def seen(streams):
    return (await streams.read("s")).stats.samples_seen


async def test_a_writer_that_stalls_past_its_lease_is_refused_and_does_it_again(server):
    async with writer(server.url) as stalling, writer(server.url) as other:
        await push(stalling)
        met = []

        async def stall(transaction):
            met.append(transaction.stream.stats.samples_seen)
            if len(met) < 3:  # the second time it holds the lock, until that runs out
                await push(other)
            transaction.record("mark")

        await stalling.change("s", stall)
        assert met == [1, 2, 3]
        assert await seen(other) == 3
        events = server.client.xrange(key("s", Part.EVENTS))
        assert str(events).count("mark") == 1


async def test_two_busy_writers_take_long_turns_and_neither_starves(server, monkeypatch):
    # Turns go by a clock that ticks when it is read, so that a busy machine does not shorten them.
    ticks = itertools.count()
    monkeypatch.setattr(contention, "time", SimpleNamespace(monotonic=lambda: next(ticks) / 1000))
    monkeypatch.setattr(contention, "_LINGER_SECONDS", 0.2)

    async def keep_pushing(streams):
        return [await push(streams) for _ in range(150)]

    async with writer(server.url) as first, writer(server.url) as other:
        own, others = await asyncio.gather(keep_pushing(first), keep_pushing(other))
    assert sorted(own + others) == list(range(300))
    assert own[0] < others[-1] and others[0] < own[-1]
    assert server.client.llen(key("s", Part.HANDOVERS)) < 128  # of 299 if they alternated


@pytest.mark.parametrize("overtaken", [False, True])
async def test_a_commit_whose_reply_is_lost_counts_once_even_without_a_key(server, overtaken):
    losses = []
    async with lossy_line(server, losses) as url, writer(url) as lossy, writer(server.url) as other:
        await push(lossy)
        losses.append(push(other) if overtaken else asyncio.sleep(0))
        assert await push(lossy) == 1
        assert not losses
        assert await seen(other) == 2 + overtaken


async def test_a_refusal_that_rests_on_an_outdated_state_is_thought_over(server):
    async def need_two(transaction):
        if transaction.stream.stats.samples_seen < 2:
            raise Conflict("too few")
        return "enough"

    async with writer(server.url) as first, writer(server.url) as other:
        await push(first)
        await push(other)
        assert await first.change("s", need_two) == "enough"


@pytest.mark.parametrize("zeros", [0, 5000])
@pytest.mark.parametrize("lacking", [1, 14, 30, 250])
async def test_half_a_commit_on_disk_is_dropped_for_good(tmp_path, lacking, zeros):
    async def restart_and_push():
        with managed.start(tmp_path) as process:
            try:
                async with writer(managed.socket_url(tmp_path)) as streams:
                    while True:
                        with suppress(RedisError):
                            return await push(streams)
                        assert process.poll() is None
                        await asyncio.sleep(0.005)
            finally:
                process.kill()

    assert [await restart_and_push(), await restart_and_push()] == [0, 1]
    (log,) = tmp_path.glob("appendonlydir/*.incr.aof")
    log.write_bytes(log.read_bytes()[:-lacking] + bytes(zeros))
    assert [await restart_and_push(), await restart_and_push()] == [1, 2]


async def test_a_stream_made_again_in_mid_request_gets_nothing_of_the_old_one(server):
    async with writer(server.url) as first, writer(server.url) as other:
        await push(first)
        await push(first)
        await other.delete("s")
        await push(other)
        assert await push(first) == 1
        assert server.client.xlen(key("s", Part.WINDOW)) == 2


async def test_no_answer_leaves_before_a_replica_has_it_not_even_a_repeat(
    tmp_path, server, monkeypatch
):
    retried = IdempotencyKey.of(b"key", b"request")
    with RedisServer(tmp_path / "replica", replicaof=f"127.0.0.1 {server.port}") as replica:
        wait_for(server.has_replica)
        async with writer(server.url) as first, writer(server.url) as other:
            await push(first)
            replica.process.send_signal(signal.SIGSTOP)
            monkeypatch.setattr("shoal.store.durability._REPLICA_MS", 20)
            with pytest.raises(Unavailable, match="may or may not"):
                await push(first, retried)
            assert await seen(other) == 2  # the primary has it
            with pytest.raises(Unavailable):
                await push(other, retried)
            monkeypatch.undo()
            replica.process.send_signal(signal.SIGCONT)
            assert await push(other, retried) == 1
        server.kill()
        replica.client.replicaof("NO", "ONE")
        async with writer(replica.url) as promoted:
            assert (await push(promoted, retried), await seen(promoted)) == (1, 2)


async def test_after_a_failover_behind_a_proxy_every_connection_follows(tmp_path, server):
    route = SimpleNamespace(port=server.port)
    with RedisServer(tmp_path / "replica", replicaof=f"127.0.0.1 {server.port}") as replica:
        wait_for(server.has_replica)
        async with lossy_line(route, []) as url, writer(url) as streams, writer(url) as idle:
            await push(streams)
            for each in streams, idle:
                await asyncio.gather(*(each.redis.ping() for _ in range(20)))  # fills the pool
            server.client.execute_command("FAILOVER")
            wait_for(replica.has_replica)
            route.port = replica.port
            assert [await push(streams) for _ in range(3)] == [1, 2, 3]
            with pytest.raises(RedisError, match="no longer the primary"):
                await idle.redis.durable.ping()  # as /readyz does
            for each in streams, idle:
                roles = await asyncio.gather(*(each.redis.info("replication") for _ in range(20)))
                assert {info["role"] for info in roles} == {"master"}


async def test_a_primary_without_a_disk_acknowledges_nothing_once_its_replica_has_left(tmp_path):
    retried = IdempotencyKey.of(b"key", b"request")
    with (
        RedisServer(tmp_path, appendonly="no") as primary,
        RedisServer(tmp_path / "replica", replicaof=f"127.0.0.1 {primary.port}") as replica,
    ):
        wait_for(primary.has_replica)
        async with writer(primary.url) as streams, writer(f"{primary.url}#lossy-server") as lossy:
            await push(streams)
            replica.client.replicaof("NO", "ONE")
            wait_for(lambda: not primary.has_replica())
            for once in retried, retried, None:
                with pytest.raises(NotDurable, match="no append-only file"):
                    await push(streams, once)
            assert await push(lossy) == 2  # only the first of those was applied
            replica.client.replicaof("127.0.0.1", primary.port)
            wait_for(primary.has_replica)
            assert await push(streams, retried) == 1


async def test_a_stream_that_cannot_keep_up_refuses_more_and_holds_up_no_other(server):
    async with writer(server.url) as streams:
        await push(streams)
        stalled, resumed = asyncio.Event(), asyncio.Event()

        async def stall(_):
            stalled.set()
            await resumed.wait()

        stalling = asyncio.create_task(streams.change("s", stall))
        await stalled.wait()
        waiting = [asyncio.create_task(push(streams)) for _ in range(MAX_WAITING_PER_STREAM)]
        with pytest.raises(Overloaded):
            await asyncio.create_task(push(streams))
        assert await push(streams, stream="other") == 0
        resumed.set()
        await stalling
        assert await asyncio.gather(*waiting) == list(range(1, MAX_WAITING_PER_STREAM + 1))


async def test_a_stream_follows_its_slot_and_its_primarys_replica(tmp_path):
    retried = IdempotencyKey.of(b"key", b"request")
    with RedisCluster(tmp_path, replicas=True) as cluster:
        async with writer(cluster.url) as streams:
            await push(streams)
            moving = asyncio.to_thread(cluster.move, "s")
            assert (await asyncio.gather(moving, push(streams)))[1] == 1
            assert await push(streams, retried) == 2
            cluster.owner("s").kill()
            async with asyncio.timeout(60):
                while True:
                    with suppress(Unavailable, RedisError):
                        assert await push(streams, retried) == 2
                        break
                    await asyncio.sleep(0.05)
            assert await push(streams) == 3


async def test_a_fault_after_one_commit_holds_up_no_other_in_its_script(tmp_path):
    def watcher(committed):
        if committed.stream.name == "a":
            raise RuntimeError

    with RedisServer(tmp_path) as server:
        async with writer(server.url) as streams, asyncio.timeout(20):
            for name in "abc":
                await push(streams, stream=name)
            streams.watch(watcher)
            for seq in 1, 2:
                assert await asyncio.gather(*(push(streams, stream=n) for n in "abc")) == [seq] * 3
            first = asyncio.create_task(push(streams, stream="a"))
            for _ in range(3):  # by when it is sent, so that the next one waits behind it
                await asyncio.sleep(0)
            assert (await push(streams, stream="a"), await first) == (4, 3)
