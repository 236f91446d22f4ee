"""JSON: {"samples": [...]}, the bare list, one flat object, SenML, or Telegraf's metrics."""

from collections.abc import Iterator
from typing import Any

from shoal.block import Block
from shoal.errors import Invalid
from shoal.formats.json_text import parse_json
from shoal.formats.options import ReadOptions
from shoal.formats.points import block_for_one_stream, is_metric, parse_metrics
from shoal.formats.records import block_from_samples
from shoal.formats.senml import block_from_senml, is_senml

_FILE_BATCH = 2000


def read_json(body: bytes, options: ReadOptions) -> Block:
    return block_from_json(samples_in(parse_json(body)), options)


def json_file_blocks(content: bytes, options: ReadOptions) -> Iterator[Block]:
    samples = samples_in(parse_json(content))
    step = len(samples) if is_senml(samples) else _FILE_BATCH
    return (
        block_from_json(samples[at : at + step], options) for at in range(0, len(samples), step)
    )


def block_from_json(samples: list[Any], options: ReadOptions) -> Block:
    if samples and type(samples[0]) is dict:
        if is_senml(samples):
            return block_from_senml(samples, options)
        if is_metric(samples[0]):
            return block_for_one_stream(parse_metrics(samples), options)
    return block_from_samples(samples, options)


def samples_in(document: Any) -> list[Any]:
    if type(document) is list:
        return document
    if type(document) is not dict:
        raise Invalid("The JSON holds no samples.", 'Send {"samples": [[1.2, 3.4], ...]}.')
    if type(metrics := document.get("metrics")) is list and any(map(is_metric, metrics)):
        return metrics
    if "samples" not in document or (len(document) > 1 and type(document["samples"]) is not list):
        return [document]
    samples = document["samples"]
    if len(document) > 1:
        raise Invalid(
            'Nothing may stand beside "samples".',
            "Move the field into each sample, or drop it.",
            field=next(name for name in document if name != "samples")[:200],
        )
    if type(samples) is dict:
        return [samples]
    if type(samples) is not list:
        raise Invalid('"samples" is not a list.', 'Send {"samples": [[1.2, 3.4], ...]}.')
    return samples
