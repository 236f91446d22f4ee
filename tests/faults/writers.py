"""The engine on a real Redis, without HTTP."""

from contextlib import asynccontextmanager

import numpy as np
import orjson

from shoal.engine.writing.ingest import Push
from shoal.engine.writing.streams import Streams
from shoal.formats.readers.npy import table_from_array
from shoal.settings import ServerSettings
from shoal.store.connection import connect
from shoal.store.idempotency import Conditions


@asynccontextmanager
async def writer(url):
    async with connect(url) as redis:
        yield Streams(redis, ServerSettings())


async def answers(streams, x, times=None, once=None, stream="s"):
    table = table_from_array(x)
    table.times = times
    reply = await streams.under(Conditions(once)).push(stream, Push(table, 2e9))
    return orjson.loads(reply)


async def push(streams, once=None, stream="s", x=None):
    """The seq that the first of `x` gets, or one more sample."""
    reply = await answers(streams, np.ones((1, 2)) if x is None else x, None, once, stream)
    return reply["first_seq"]
