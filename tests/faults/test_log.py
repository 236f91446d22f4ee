"""The window as the log: what a writer that starts from Redis alone must find."""

import asyncio
import signal
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from itertools import product

import numpy as np
import orjson
import pytest

from shoal.engine.reading.history import pick_samples, read_window
from shoal.engine.span import Span
from shoal.engine.state import kernels
from shoal.engine.state.stream_settings import StreamSettings
from shoal.engine.writing import configure
from shoal.engine.writing.ingest import Push
from shoal.errors import Conflict, Invalid, Unavailable
from shoal.formats import read_table
from shoal.store import checkpoints, window
from shoal.store.connection import RedisError, is_full
from shoal.store.idempotency import IdempotencyKey
from shoal.store.keys import Part, key
from shoal.store.rows import row_type
from shoal_algorithms.model import Model
from shoal_algorithms.wave import learn_wave
from tests.faults.writers import answers, push, writer
from tests.redis_servers import RedisServer
from tests.servers import wait_for

pytestmark = pytest.mark.anyio

PLAIN = {"algorithm": "leader_follower", "threshold": 5, "scaling": "none"}


def readings(count, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(count, 2)) + 20 * (np.arange(count) // 50 % 3)[:, None]
    x[rng.random(x.shape) < 0.02] = np.nan
    return x


async def create(streams, **settings):
    await configure.create(streams, "s", StreamSettings(**settings), lambda *_: b"")


def tail_of(stream):
    return stream.stats.samples_seen - stream.stored.checkpoint.samples_seen


async def loaded(server):
    async with writer(server.url) as fresh:
        return await fresh.read("s")


@pytest.mark.parametrize(
    "settings", [{}, {"half_life": "30s"}, {"window_size": 7}, {"window_age": 3600}]
)
async def test_writers_and_readers_agree_with_the_library_to_the_byte(server, settings):
    x, times = readings(400), 1.7e9 + np.arange(400) / 3
    model, tails = Model(StreamSettings(**settings)), []
    async with writer(server.url) as first, writer(server.url) as other:
        await create(first, **settings)
        for number, rows in enumerate(np.array_split(np.arange(400), 80)):
            streams = other if number % 7 < 2 else first
            reply = await answers(streams, x[rows], times[rows])
            assert reply["novel"] == model.partial_fit(x[rows], times[rows]).novel.tolist()
            if number % 3 == 0:
                stream = await (loaded(server) if number % 2 else other.read("s"))
                assert stream.model.prototypes()[0].tobytes() == model.prototypes()[0].tobytes()
                assert stream.model_bytes() == (await first.read("s")).model_bytes()
                tails.append(tail_of(stream))
    most = 0 if "window_age" in settings else settings.get("window_size", 400)
    assert min(most, 1) <= max(tails) <= most


async def test_a_window_that_has_aged_away_takes_nothing_from_the_model(server):
    async with writer(server.url) as streams:
        await create(streams, window_age=1, **PLAIN)
        for _ in range(5):
            await push(streams)
    server.client.delete(key("s", Part.WINDOW))
    assert (await loaded(server)).model.clusters()[0].count == 5


async def test_a_stream_waits_for_its_learner_to_compile_and_holds_up_no_other(server, monkeypatch):
    compiling = Future()
    async with writer(server.url) as streams, writer(server.url) as other:
        await create(other, **PLAIN)
        await push(streams, stream="warm")
        warm = kernels._warming("auto")
        monkeypatch.setattr(kernels, "_warming", lambda name: warm if name == "auto" else compiling)
        new = configure.create(streams, "new", StreamSettings(**PLAIN), lambda *_: b"")
        waiting = [asyncio.create_task(each) for each in (push(streams), streams.read("s"), new)]
        assert [await push(streams, stream="warm") for _ in range(5)] == [1, 2, 3, 4, 5]
        assert not any(each.done() for each in waiting)
        compiling.set_result(None)
        assert (await asyncio.gather(*waiting))[0] == 0


async def test_a_lost_tail_is_passed_over_and_the_stream_goes_on(server):
    async with writer(server.url) as streams:
        await create(streams, **PLAIN)
        for _ in range(5):
            await push(streams)
    server.client.xtrim(key("s", Part.WINDOW), 1, approximate=False)
    async with writer(server.url) as streams:
        assert await push(streams) == 5
    assert (await loaded(server)).model.clusters()[0].count == 3


async def test_a_push_writes_little_and_a_long_tail_brings_a_checkpoint(server):
    x = np.random.default_rng(0).normal(size=(1500, 8))
    async with writer(server.url) as streams:
        await create(streams, **PLAIN | {"threshold": 50})
        await push(streams, x=x[:1])
        before = server.client.info()["aof_current_size"]
        server.client.config_set("appendfsync", "no")
        async with writer(f"{server.url}#lossy-server") as quick:
            for row in x:
                await push(quick, x=row[None])
        assert (server.client.info()["aof_current_size"] - before) / len(x) < 500
    assert 0 < tail_of(await loaded(server)) <= 512


async def test_single_pushes_are_packed_and_read_back_as_they_came(server):
    x, times = readings(700), 1.7e9 + np.arange(700) / 3
    server.client.config_set("appendfsync", "no")
    async with writer(f"{server.url}#lossy-server") as streams:
        await create(streams, tags=["job"], window_size=600, **PLAIN)
        replies = []
        for seq, row in enumerate(x.tolist()):
            sample = {"time": times[seq], "a": row[0], "b": row[1], "job": f"j{seq // 90}"}
            table = read_table(orjson.dumps(sample | {"c": 1} if seq >= 400 else sample, float))
            replies.append(orjson.loads(await streams.push("s", Push(table, 2e9 + seq))))
        stream = await streams.read("s")
        assert server.client.xlen(key("s", Part.WINDOW)) < 200
        assert stream.model_bytes() == (await loaded(server)).model_bytes()
        samples = await read_window(streams.redis, stream, Span())
        picked = await pick_samples(streams.redis, stream, range(0, 700, 7))
        scanning = window.scan(streams.redis, "s", 3, 450, 700, arrived_after=2e9 + 460.5)
        assert (await anext(scanning)).seq[0] == 461
    assert samples.seq.tolist() == list(range(100, 700))
    assert picked.seq.tolist() == list(range(105, 700, 7))
    np.testing.assert_array_equal(samples.values[:, :2], x[100:])
    np.testing.assert_array_equal(samples.times, times[100:])
    assert np.isnan(samples.values[:300, 2]).all() and (samples.values[300:, 2] == 1).all()
    assert samples.rows["distance"].tolist() == [each["distance"][0] for each in replies[100:]]
    assert samples.tags.tolist() == [{"job": f"j{seq // 90}"} for seq in range(100, 700)]


async def test_rows_that_could_not_be_packed_in_time_stay_as_they_are(server):
    x = readings(300)
    server.client.config_set("appendfsync", "no")
    async with writer(f"{server.url}#lossy-server") as streams:
        await create(streams, window_age=3600, **PLAIN)
        for row in x:
            await push(streams, x=row[None])
        changes, then = {"window_age": None}, partial(asyncio.sleep, 0)
        await configure.change_settings(streams, "s", changes, lambda *_: b"", then)
        await push(streams)
    assert server.client.xlen(key("s", Part.WINDOW)) == 301


def test_a_large_model_is_patched_though_its_size_changes(server):
    rng, old = np.random.default_rng(0), b""
    model = bytearray(rng.bytes(300_000))
    for size, most in (300_000, 310_000), (300_008, 500), (299_000, 2000), (900, 1000):
        model[777] += 1
        new = bytes(model[:size].ljust(size, b"x"))
        writes = checkpoints.writes(old, new)
        for write in writes:
            server.client.execute_command(write.command, "model", *write.arguments)
        assert checkpoints.read(server.client.get("model")) == new
        assert sum(len(write.arguments[-1]) for write in writes if write.arguments) < most
        old = new


async def test_a_stream_that_had_to_learn_a_long_tail_stores_its_model(server):
    async with writer(server.url) as streams:
        await create(streams, **PLAIN)
        for count in 1, 8000:
            await push(streams, x=np.ones((count, 2)))
    assert tail_of(await loaded(server)) == 8000
    async with writer(server.url) as evicted:
        await push(evicted)
    assert tail_of(await loaded(server)) == 0


async def test_a_tail_that_an_upgrade_would_learn_differently_changes_no_id(server):
    """The stored rows are swapped for others, which to this learner is the same thing."""
    async with writer(server.url) as streams:
        await create(streams, **PLAIN)
        await push(streams)
        await push(streams, x=np.ones((4, 2)))
    ((entry, fields),) = server.client.xrange(key("s", Part.WINDOW), "5")
    rows = np.frombuffer(fields[b"r"], row_type(2)).copy()
    rows["values"][2] = 1000
    server.client.delete(key("s", Part.WINDOW))
    server.client.xadd(key("s", Part.WINDOW), fields | {b"r": rows.tobytes()}, entry)

    async with writer(server.url) as upgraded:
        model = (await upgraded.read("s")).model
        assert [(each.id, each.count) for each in model.clusters()] == [(0, 3)]
        assert [(each.cluster, each.end_seq) for each in model.episodes()] == [(0, 4)]
        assert await push(upgraded) == 5
        assert (await loaded(server)).model.clusters()[0].count == 4
        await push(upgraded, x=np.full((1, 2), -1000.0))
    assert [each.id for each in (await loaded(server)).model.clusters()] == [0, 1]


@pytest.mark.parametrize(("harm", "told"), [("DEL", "is gone"), ("APPEND", "is damaged")])
async def test_a_lost_model_is_an_error_that_names_the_loss(server, harm, told):
    async with writer(server.url) as cached, writer(server.url) as fresh:
        await push(cached)
        server.client.execute_command(harm, key("s", Part.MODEL), "12345678")
        for streams in [fresh, cached] if harm == "DEL" else [fresh]:
            for call in push(streams), streams.read("s"):
                with pytest.raises(Conflict, match=f"the model of stream 's' {told}"):
                    await call
        await fresh.delete("s")
        assert await push(cached) == 0


def scripts_run(server):
    return server.client.info("commandstats")["cmdstat_evalsha"]["calls"]


async def test_waiting_streams_share_a_script_and_fail_alone(server):
    async with writer(server.url) as streams, writer(server.url) as other:
        names, once = [f"s{number}" for number in range(200)], IdempotencyKey.of(b"once")
        await asyncio.gather(*(push(streams, stream=name) for name in names))
        await push(other, stream="s7")
        await push(streams, once, "s8")
        server.client.hset(key("s9", Part.LOCK), "of the wrong", "type")
        before = scripts_run(server)
        pushes = [push(streams, once, name, np.ones((1, 2 + (name == "s6")))) for name in names]
        seqs = await asyncio.gather(*pushes, return_exceptions=True)
        assert scripts_run(server) - before < 20
        assert isinstance(seqs[6], Invalid) and "WRONGTYPE" in str(seqs[9])
        assert seqs[7:9] == [2, 1] and seqs[:6] + seqs[10:] == [1] * 196
        seen = [(await other.read(f"s{number}")).stats.samples_seen for number in range(5, 11)]
        assert seen == [2, 1, 3, 2, 1, 2]


async def test_a_fault_in_a_waves_kernel_costs_only_the_stream_that_caused_it(server, monkeypatch):
    def faulty(models, x, *rest):
        wave = learn_wave(models, x, *rest)
        if (x == 13).any():
            raise ZeroDivisionError
        return wave

    monkeypatch.setattr("shoal.engine.writing.ingest.learn_wave", faulty)
    async with writer(server.url) as streams:
        await asyncio.gather(*(push(streams, stream=name) for name in "rst"))
        wave = [push(streams, None, n, np.full((1, 2), 13 if n == "t" else 1)) for n in "rst"]
        *seqs, failure = await asyncio.gather(*wave, return_exceptions=True)
        assert seqs == [1, 1] and isinstance(failure, ZeroDivisionError)
        assert await asyncio.gather(*(push(streams, stream=name) for name in "rst")) == [2, 2, 1]
        assert (await streams.read("s")).model_bytes() == (await loaded(server)).model_bytes()


async def test_a_repeat_does_not_open_a_full_redis_to_the_rest_of_its_wave(server):
    async with writer(server.url) as streams:
        once = IdempotencyKey.of(b"once")
        await asyncio.gather(push(streams, once), push(streams, stream="other"))
        server.client.config_set("maxmemory", 1)
        wave = push(streams, once), push(streams, stream="other")
        repeat, refused = await asyncio.gather(*wave, return_exceptions=True)
        assert repeat == 0 and is_full(refused)


async def test_a_fleet_that_returns_to_a_new_worker_is_loaded_a_few_at_a_time(server):
    async with writer(server.url) as streams:
        await create(streams, **PLAIN | {"threshold": 500})
        for count in 1, 1000:
            await push(streams, x=readings(count))
    with server.client.pipeline(transaction=False) as copies:
        for number, part in product(range(640), (Part.HEAD, Part.MODEL, Part.WINDOW)):
            copies.copy(key("s", part), key(f"s{number}", part))
        copies.execute()
    before, tail_bytes = server.client.info()["used_memory"], 1000 * row_type(2).itemsize
    async with writer(server.url) as restarted:
        await asyncio.gather(*(restarted.read(f"s{number}") for number in range(640)))
    assert server.client.info()["used_memory_peak"] - before < 200 * tail_bytes


async def test_sparse_pushes_to_a_wide_stream_are_not_all_learned_at_once(server):
    sparse, commits = read_table(orjson.dumps([{"f0": 1}] * 600), "application/json"), []
    async with writer(f"{server.url}#lossy-server") as streams:
        await create(streams, features=[f"f{n}" for n in range(1000)], **PLAIN)
        streams.watch(commits.append)
        await asyncio.gather(*(streams.push("s", Push(sparse, 2e9)) for _ in range(2)))
    assert len(commits) == 2


async def test_a_failover_in_mid_pipeline_loses_and_doubles_nothing(tmp_path, server):
    """Large batches on several streams, so that some are written while others are learned."""
    batches = {(f"s{n % 3}", n): readings(1500, n) for n in range(18)}

    async def send(streams, name, number, follows=None):
        if follows:
            await follows
        with suppress(Unavailable, RedisError):
            once = IdempotencyKey.of(b"%d" % number)
            return await push(streams, once, name, batches[name, number])

    with RedisServer(tmp_path / "replica", replicaof=f"127.0.0.1 {server.port}") as replica:
        wait_for(server.has_replica)
        async with writer(server.url) as streams:
            sending = [None] * 7  # under way at once
            for each in batches:
                sending.append(asyncio.create_task(send(streams, *each, sending[-7])))
            del sending[:7]
            await sending[4]
            server.process.send_signal(signal.SIGKILL)
            before = await asyncio.gather(*sending)
        replica.client.replicaof("NO", "ONE")
        async with writer(replica.url) as streams:
            after = await asyncio.gather(*(send(streams, *each) for each in batches))
            assert None in before
            assert all(first in (None, again) for first, again in zip(before, after, strict=True))
            assert sorted(after[::3]) == list(range(0, 9000, 1500))
            model = Model(StreamSettings())
            for _, number in sorted(zip(after[::3], range(0, 18, 3), strict=True)):
                model.partial_fit(batches["s0", number], np.full(1500, 2e9))
            stored = (await streams.read("s0")).model
            assert stored.prototypes()[0].tobytes() == model.prototypes()[0].tobytes()


async def test_a_batch_learned_ahead_of_a_refused_commit_is_learned_again(server):
    first, second = readings(1500, 1), readings(1500, 2)
    async with writer(server.url) as streams:
        once = IdempotencyKey.of(b"once")
        await push(streams, once, x=first)
        repeat = asyncio.create_task(push(streams, once, x=first))
        for _ in range(2):
            await asyncio.sleep(0)
        ahead = asyncio.create_task(push(streams, x=second))
        for _ in range(3):
            await asyncio.sleep(0)
        assert await asyncio.gather(repeat, ahead, push(streams)) == [0, 1500, 3000]
        assert (await streams.read("s")).model_bytes() == (await loaded(server)).model_bytes()
