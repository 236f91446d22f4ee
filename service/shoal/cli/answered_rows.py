"""`shoal push --out`: the rows that were read, each with its answer."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO, Self

import numpy as np

from shoal.block import Block
from shoal.client import Answers
from shoal.errors import Invalid
from shoal.formats import writing


class AnsweredRows:
    """`fields` are those seen so far in the input. The first block fixes the columns."""

    def __init__(self, path: Path, source: BinaryIO, fields: Mapping[str, None]) -> None:
        if path.exists() and os.path.samestat(path.stat(), os.fstat(source.fileno())):
            raise Invalid("--out names the file that is being read.", "Name another.")
        self._file = sys.stdout.buffer if str(path) == "-" else path.open("wb")
        is_parquet = path.suffix.lower() == ".parquet"
        self._table = writing.TableWriter(self._file, "parquet" if is_parquet else "csv")
        self._fields = fields
        self._is_reading: dict[str, bool] = {}
        self._with_time = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._table.close()
        if self._file is not sys.stdout.buffer:
            self._file.close()

    def write(self, block: Block, answers: Answers) -> None:
        rows, width = block.values.shape
        names = block.names or (() if block.source else [f"x{at}" for at in range(width)])
        readings = dict(zip(names, block.values.T, strict=False))
        if not self._is_reading:
            self._is_reading = {name: name in readings for name in [*self._fields, *readings]}
            # As in SenML and line protocol, where the time is no field.
            self._with_time = block.times is not None and block.source.keys() <= {
                *names,
                *block.left_out,
            }
        nothing = np.full(rows, np.nan)
        data: dict[str, Any] = {
            name: writing.numbers(readings.get(name, nothing))
            if is_reading
            else writing.texts(block.source.get(name, [None] * rows))
            for name, is_reading in self._is_reading.items()
        }
        times = nothing if block.times is None else block.times
        before = {"time": writing.moments(times)} if self._with_time else {}
        after = {"seq": writing.ids(answers.seq)} | writing.answer_columns(
            answers.cluster, answers.label, answers.distance, answers.novel
        )
        self._table.write(writing.beside(data, before, after))
        self._file.flush()
