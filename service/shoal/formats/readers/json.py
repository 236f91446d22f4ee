"""JSON and NDJSON, which may hold samples, SenML packs or Telegraf's metrics."""

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

import orjson

from shoal.errors import Malformed, Overloaded, ShoalError, TooLarge
from shoal.formats.bodies import as_text, plain_lines, without_bom
from shoal.formats.readers.json_matrix import read_matrix
from shoal.formats.readers.json_shapes import other_samples_in, samples_in
from shoal.formats.readers.points import is_metric, parse_metrics, table_for_one_stream
from shoal.formats.readers.records import NESTED, table_from_samples
from shoal.formats.readers.senml import is_senml, table_from_packs
from shoal.formats.size import SEND_LESS, check_json, check_lines, check_shape
from shoal.formats.table import Table, not_finite, on_line

_LONG = 2000  # bytes, from which a batch is worth a look by `read_matrix`
_MAX_PACKS = 10_000
_PIECE_ROWS, _PIECE_BYTES = 20_000, 2**22


def read_json(body: bytes) -> Table:
    if len(body) > _LONG and (table := read_matrix(body)):
        return table
    document = parse_json(body)
    table = _table(samples := samples_in(document))
    if table.named and type(document) is dict and "samples" not in document and not table.other:
        is_flat = samples[0] is document and len(table.names) <= len(document)
        if not is_flat:
            table.other = lambda: table_from_samples(other_samples_in(document, samples))
    return table


def read_ndjson(body: bytes) -> Table:
    (table,) = ndjson_tables(body, 0, False)
    return table


def ndjson_tables(body: bytes, start: int, in_pieces: bool) -> Iterator[Table]:
    """A sample or a document on each line. `start` lines came before."""
    check_json(body)
    check_lines(body.count(b"\n") + body.count(b"\r"))
    texts = as_text(plain_lines(body)).split("\n")
    numbers = [number for number, text in enumerate(texts, start) if text.strip()]
    check_shape(len(numbers), 0)
    groups: list[list[Any]] = []
    try:
        groups.extend(map(_samples_on, filter(str.strip, texts)))
    except ShoalError as error:
        error.row = sum(map(len, groups)) + (error.row or 0)
        raise on_line(error, numbers[len(groups)]) from None
    samples = list(chain.from_iterable(groups))
    lines = [number for number, found in zip(numbers, groups, strict=True) for _ in found]
    if is_senml(samples):  # base fields and times hold within a pack, not across lines
        if len(groups) > _MAX_PACKS:
            raise TooLarge(f"There are more than {_MAX_PACKS:,} SenML packs.", SEND_LESS)
        yield table_from_packs(groups)
        return
    step = len(samples)
    if in_pieces:
        step = min(_PIECE_ROWS, _PIECE_BYTES * len(samples) // (len(body) + 1))
    for at in range(0, len(samples) or 1, step := step or 1):
        try:
            table = _table(samples[at : at + step])
        except ShoalError as error:
            raise (error if error.row is None else on_line(error, lines[at + error.row])) from None
        if len(table) == len(part := lines[at : at + step]):
            table.lines = part
        yield table


def _samples_on(line: str) -> list[Any]:
    try:
        document = orjson.loads(line)
    except orjson.JSONDecodeError as cause:
        raise _explained(line, cause, f"column {cause.colno}") from None
    if type(document) is dict:
        is_sample = "[" not in line and "{" not in line[1:]
    else:
        is_sample = type(document) is list and bool(document) and type(document[0]) not in NESTED
    return [document] if is_sample else samples_in(document)


def _table(samples: list[Any]) -> Table:
    if samples and type(samples[0]) is dict:
        if is_senml(samples):
            return table_from_packs([samples])
        if is_metric(samples[0]):
            return table_for_one_stream(parse_metrics(samples))
    return table_from_samples(samples)


def parse_json(body: bytes) -> Any:
    check_json(body)
    try:
        return orjson.loads(without_bom(body))
    except orjson.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise _explained(as_text(body), error, place) from None


def _explained(text: str, error: orjson.JSONDecodeError, place: str) -> ShoalError:
    """NaN, Infinity and 1e999 are no JSON, but their sender needs to hear of row and field."""
    if error.msg.startswith("Not enough memory"):  # orjson reserves twelve times the text's size
        detail = "There is not enough memory free to read the JSON."
        return Overloaded(detail, "Send it again in a moment, or send less.")
    if not text.strip():
        return Malformed("The body is empty.", 'Send {"samples": [[1.2, 3.4], ...]}.')
    with suppress(ValueError, RecursionError):
        document = json.loads(text, parse_int=float)
        samples = document.get("samples", document) if type(document) is dict else document
        is_batch = type(samples) is list and not NESTED.isdisjoint(map(type, samples))
        for row, sample in enumerate(samples if is_batch else [samples]):
            if found := _first_not_finite(sample):
                return not_finite(json.dumps(found[1]), row, ".".join(found[0])[:200] or None)
    return Malformed(
        f"The JSON is not valid at {place}: {error.msg}.",
        "Mend it or, if it is another format, name that in Content-Type.",
    )


def _first_not_finite(value: Any) -> tuple[list[str], float] | None:
    if isinstance(value, float):
        return None if math.isfinite(value) else ([], value)
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            if found := _first_not_finite(inner):
                return [str(key), *found[0]], found[1]
    return None
