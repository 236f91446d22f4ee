"""A stream's stored samples, its critiques and its other lists as tables in constant memory."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, BinaryIO, Literal, TypeVar

import numpy as np

from shoal.engine.reading.history import Span, scan_window
from shoal.engine.reading.present import as_told
from shoal.engine.reading.timeline import read_story
from shoal.engine.state.stream import Stream
from shoal.store import critiques
from shoal.store.connection import Redis
from shoal.store.critiques import Judged
from shoal.store.rows import Samples
from shoal_algorithms.history.logs import Records

Page = TypeVar("Page")
Format = Literal["csv", "parquet"]


async def write_samples(
    redis: Redis, stream: Stream, span: Span, table_format: Format, file: BinaryIO
) -> AsyncIterator[None]:
    pages, none = scan_window(redis, stream, span), Samples.join([], len(stream.features))
    story = await read_story(redis, stream, max(stream.window_start, span.from_seq or 0))
    columns = partial(_sample_columns, stream.copy(), story)
    async for _ in _write(pages, none, columns, table_format, file):
        yield


def write_critiques(
    redis: Redis, stream: Stream, table_format: Format, file: BinaryIO
) -> AsyncIterator[None]:
    pages = critiques.scan(redis, stream.name)
    return _write(pages, [], partial(_critique_columns, stream), table_format, file)


def write_records(
    kinds: Mapping[str, str],
    pages: Iterable[Sequence[Mapping[str, Any]]],
    zone: str,
    table_format: Format,
    file: BinaryIO,
) -> AsyncIterator[None]:
    """`kinds` says of each column whether it is an `id`, a `number`, a `text` or a `time`."""

    async def each_page() -> AsyncIterator[Sequence[Mapping[str, Any]]]:
        for page in pages:
            yield page

    def columns(records: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        import pyarrow as pa

        from shoal.formats.writing import ids, moments, numbers, texts

        def times(cells: list[Any]) -> Any:
            return moments(cells).cast(pa.timestamp("us", zone))

        make: dict[str, Any] = {"id": ids, "number": numbers, "text": texts, "time": times}
        return {name: make[kind]([r.get(name) for r in records]) for name, kind in kinds.items()}

    return _write(each_page(), (), columns, table_format, file)


async def _write(
    pages: AsyncIterator[Page],
    none: Page,
    columns_of: Callable[[Page], dict[str, Any]],
    table_format: Format,
    file: BinaryIO,
) -> AsyncIterator[None]:
    """Yields after each page. The header comes from `none`, so an empty table has one too."""

    def start() -> Any:
        from shoal.formats.writing import TableWriter  # few servers need Arrow, which is large

        table = TableWriter(file, table_format)
        table.write(columns_of(none))
        return table

    table = await asyncio.to_thread(start)
    async for page in pages:
        await asyncio.to_thread(lambda each: table.write(columns_of(each)), page)
        yield
    table.close()
    yield


def _sample_columns(stream: Stream, story: Records, samples: Samples) -> dict[str, Any]:
    from shoal.formats.writing import answer_columns, beside, ids, moments, numbers, texts

    now, labels = as_told(stream.model, story, samples) if stream.model else (samples.seq, [])
    clusters = [None if each < 0 else each for each in now.tolist()]
    answers = {name: samples.rows[name].copy() for name in ("cluster", "distance", "novel")}
    return beside(
        dict(zip(stream.features, map(numbers, samples.values.T), strict=True))
        | {
            name: texts([row and row.get(name) for row in samples.tags])
            for name in stream.schema.tags
        },
        {"seq": ids(samples.seq), "time": moments(samples.times)},
        answer_columns(label=samples.label, **answers)
        | {"current_cluster": ids(clusters), "current_label": texts(labels)},
    )


def _critique_columns(stream: Stream, judged: list[Judged]) -> dict[str, Any]:
    from shoal.formats.writing import beside, ids, moments, numbers, texts

    features = stream.features
    rows = [row for sample in judged for row in sample.rows(stream.definition.in_features)]

    def column(name: str) -> list[Any]:
        return [row[name] for row in rows]

    values = np.array(column("values"), np.float64).reshape(len(rows), len(features))
    words = ("answered_label", "verdict", "label", "labeller")
    return beside(
        dict(zip(features, map(numbers, values.T), strict=True)),
        {"seq": ids(column("seq")), "time": moments(column("time"))},
        {"cluster": ids(column("cluster"))}
        | {name: texts(column(name)) for name in words}
        | {"judged_at": moments(column("judged_at")), "to_seq": ids(column("to_seq"))}
        | {"scope": texts(column("scope"))},
    )
