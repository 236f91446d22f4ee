"""A simulated pump: four regimes, an impeller that slowly wears, and a late bearing fault."""

import time
from contextlib import suppress

import numpy as np

from shoal.block import Block
from shoal.engine.ingest import Push
from shoal.engine.streams import Streams
from shoal.errors import NotFound, ShoalError
from shoal.store.connection import RedisError
from shoal_algorithms.arrays import Floats, Ints

STREAM = "demo-pump"
PUSH_SECONDS = 0.5
FIRST_FAULT = 3600  # a minute after the history

_FEATURES = ("temperature_c", "vibration_mm_s", "current_a", "pressure_bar", "flow_l_min")
_REGIMES = np.array(
    [
        [31.0, 0.6, 2.1, 1.1, 12.0],  # idle
        [52.0, 2.2, 11.5, 4.2, 310.0],  # normal
        [66.0, 3.4, 17.8, 5.9, 455.0],  # full load
        [74.0, 1.7, 8.2, 2.3, 390.0],  # hot flush
        [71.0, 7.5, 14.0, 3.9, 285.0],  # failing bearing
    ]
)
_NOISE = np.array([1.3, 0.16, 0.4, 0.13, 9.0])
_WEAR = np.array([3.0, 0.3, 0.9, -0.25, -20.0])
_WEAR_SAMPLES = 20_000
_SPELL = 60
_HISTORY = 3000
_SAMPLE_SECONDS = 0.1


def regimes(seq: Ints) -> Ints:
    """The row of `_REGIMES` at each sample: a function of seq alone, so a restart goes on."""
    spell = seq // _SPELL
    choices = np.random.default_rng(0).choice(4, 997, p=[0.2, 0.4, 0.25, 0.15])
    return np.where((seq >= FIRST_FAULT) & (spell % 6 == 0), 4, choices[spell % len(choices)])


def readings(seq: Ints) -> Floats:
    noise = np.random.default_rng(int(seq[0])).normal(size=(len(seq), len(_FEATURES)))
    worn = np.outer(1 - np.exp(-seq / _WEAR_SAMPLES), _WEAR)
    running = regimes(seq)[:, None] > 0
    values: Floats = np.round(_REGIMES[regimes(seq)] + worn * running + noise * _NOISE, 2)
    return values


async def feed(streams: Streams) -> None:
    """Push the next few samples, or a new stream's history."""
    with suppress(ShoalError, RedisError):  # the next push tries again
        seen = 0
        with suppress(NotFound):
            seen = (await streams.read(STREAM)).stats.samples_seen
        seq = seen + np.arange(round(PUSH_SECONDS / _SAMPLE_SECONDS) if seen else _HISTORY)
        now = time.time()
        times = now - (seq[-1] - seq) * _SAMPLE_SECONDS
        await streams.push(STREAM, Push(Block(readings(seq), _FEATURES, times), now))
