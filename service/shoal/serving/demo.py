"""A simulated pump: a healthy week in four regimes as its baseline, then a failing bearing."""

import time
from contextlib import suppress

import numpy as np

from shoal.engine.state.stream_settings import StreamSettings
from shoal.engine.writing import configure
from shoal.engine.writing.ingest import Push
from shoal.engine.writing.streams import Streams
from shoal.errors import NotFound, ShoalError
from shoal.formats.table import Table
from shoal.store.connection import RedisError
from shoal_algorithms.arrays import Floats, Ints

STREAM = "demo-pump"
PUSH_SECONDS = 1.0

# The samples of each day's run, up to today's.
_RUNS = np.array([4200, 6600, 5400, 2400, 7200, 6000, 3000])
HISTORY = int(_RUNS.sum())
FIRST_FAULT = HISTORY + 45
_FAULT_LASTS, _FAULT_RETURNS = 300, 720

_FEATURES = ("temperature_c", "vibration_mm_s", "current_a", "pressure_bar", "flow_l_min")
_REGIMES = np.array(
    [
        [31.0, 0.6, 2.1, 1.1, 12.0],  # idle
        [52.0, 2.2, 11.5, 4.2, 310.0],  # normal
        [66.0, 3.4, 17.8, 5.9, 455.0],  # full load
        [74.0, 1.7, 8.2, 2.3, 390.0],  # hot flush
        [68.0, 7.5, 11.5, 4.2, 310.0],  # failing bearing
    ]
)
_NOISE = np.array([0.25, 0.16, 0.3, 0.06, 6.0])
_RESOLUTION = np.array([0.5, 0.1, 0.1, 0.1, 5.0])
_SPELL = 90
# The temperature's wander: degrees, and periods in samples that share no rhythm.
_WANDER, _PERIODS = np.array([2.0, 1.2, 0.6]), np.array([9700, 2300, 610])


def regimes(seq: Ints) -> Ints:
    """The row of `_REGIMES` at each sample: a function of seq alone, so a restart goes on."""
    choices = np.random.default_rng(0).choice(4, 997, p=[0.2, 0.45, 0.23, 0.12])
    failing = (seq >= FIRST_FAULT) & ((seq - FIRST_FAULT) % _FAULT_RETURNS < _FAULT_LASTS)
    return np.where(failing, 4, choices[seq // _SPELL % len(choices)])


def readings(seq: Ints) -> Floats:
    noise = np.random.default_rng(int(seq[0])).normal(size=(len(seq), len(_FEATURES)))
    regime = regimes(seq)
    noise[regime == 0] /= 3  # an idle pump is quiet
    exact = _REGIMES[regime] + noise * _NOISE
    exact[:, 0] += np.sin(2 * np.pi * seq[:, None] / _PERIODS) @ _WANDER
    values: Floats = np.round(np.round(exact / _RESOLUTION) * _RESOLUTION, 1)
    return values


def history_times(now: float) -> Floats:
    """Each day's run ends at this time of day."""
    days_ago = np.arange(len(_RUNS))[::-1]
    runs = [
        86400 * days + PUSH_SECONDS * np.arange(n)[::-1]
        for days, n in zip(days_ago, _RUNS, strict=True)
    ]
    times: Floats = now - np.concatenate(runs)
    return times


async def feed(streams: Streams) -> None:
    """Push the next sample, or a new stream's history."""
    with suppress(ShoalError, RedisError):  # the next push tries again
        seen, now = 0, time.time()
        with suppress(NotFound):
            seen = (await streams.read(STREAM)).stats.samples_seen
        if not seen:
            settings = StreamSettings(baseline_after=HISTORY)
            await configure.create(streams, STREAM, settings, lambda *_: b"{}")
        times = np.array([now]) if seen else history_times(now)
        values = readings(seen + np.arange(len(times)))
        await streams.push(STREAM, Push(Table(_FEATURES, _FEATURES, values, times=times), now))
