"""NDJSON: a sample on each line, or anything else that the JSON reader takes."""

import orjson

from shoal.block import Block
from shoal.errors import ShoalError, TooLarge
from shoal.formats.blocks import check_shape, joined, on_line
from shoal.formats.bodies import SEND_LESS, check_lines
from shoal.formats.json_samples import block_from_json, samples_in
from shoal.formats.json_text import BOM, check_json_size, explained
from shoal.formats.options import ReadOptions
from shoal.formats.senml import block_from_senml, is_senml
from shoal.limits import MAX_ROWS

_MAX_PACKS = 10_000


def read_ndjson(body: bytes, options: ReadOptions, start: int = 0) -> Block:
    """`start` is the number of lines that came before."""
    check_json_size(body)
    check_lines(body.count(b"\n") + body.count(b"\r"))
    groups, lines = [], []
    samples: list[object] = []
    for number, line in enumerate(body.removeprefix(BOM).splitlines(), start):
        if not line or line.isspace():
            continue
        try:
            document = orjson.loads(line)
            is_row = type(document) is list and document and type(document[0]) not in (list, dict)
            found = [document] if is_row else samples_in(document)
        except orjson.JSONDecodeError as cause:
            error = explained(b"[%s]" % line, cause, f"column {cause.colno}")
            error.row = len(samples)
            raise on_line(error, number) from None
        except ShoalError as error:
            raise on_line(error, number) from None
        groups.append(found)
        samples += found
        lines += [number] * len(found)
        if len(groups) > MAX_ROWS:
            check_shape(len(groups), 0)
    if is_senml(samples):  # base fields and times hold within a pack, not across lines
        if len(groups) > _MAX_PACKS:
            raise TooLarge(f"There are more than {_MAX_PACKS:,} SenML packs.", SEND_LESS)
        return joined([block_from_senml(pack, options) for pack in groups])
    try:
        return block_from_json(samples, options)
    except ShoalError as error:
        raise (error if error.row is None else on_line(error, lines[error.row])) from None
