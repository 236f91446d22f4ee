"""`shoal push --out`: the rows that were read, each with its answer."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO, Self

import numpy as np

from shoal.client import Answers
from shoal.client.feed import Part
from shoal.errors import Invalid
from shoal.formats import writing
from shoal.formats.schema.fields import folded
from shoal.formats.table import listed


class AnsweredRows:
    """The first rows fix the columns: the `fields` seen so far, of which `features` are numbers."""

    def __init__(self, path: Path, source: BinaryIO, features: set[str], is_split: bool) -> None:
        if path.exists() and os.path.samestat(path.stat(), os.fstat(source.fileno())):
            raise Invalid("--out names the file that is being read.", "Name another.")
        self._path = path
        self._is_output = str(path) == "-"
        self._file = sys.stdout.buffer if self._is_output else path.open("ab")
        is_parquet = path.suffix.lower() == ".parquet"
        self._table = writing.TableWriter(self._file, "parquet" if is_parquet else "csv")
        self._features, self._is_split = features, is_split
        self._is_reading: dict[str, bool] = {}
        self._with_time = self._with_score = False
        self.fields: Mapping[str, None] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._table.close()
        if not self._is_output:
            self._file.close()

    def write(self, stream: str, part: Part, answers: Answers) -> None:
        table, block = part.table, part.block
        cells = (table if block.kept is None else table.take(block.kept)).columns()
        readings = dict(zip(block.names, block.values.T, strict=True))
        if table.typed and not table.named:
            cells = {}
        elif table.named:  # as the file spells them
            spelt = {folded(name): column for name, column in readings.items()}
            readings = {name: readings.get(name, spelt.get(folded(name))) for name in cells}
        if not self._is_reading:
            if not self._is_output and self._path.is_file():
                self._file.truncate(self._file.seek(0))  # only now, in case no row is sent
            features = {folded(name) for name in (*self._features, *block.names)}
            unused = self._is_split or table.times is not None  # fields that no row here has
            names = [n for n in self.fields if n in cells or not unused or folded(n) in features]
            self._is_reading = {n: folded(n) in features for n in (names if cells else readings)}
            # As in SenML and line protocol, where the time is no field.
            self._with_time = table.times is not None and not np.isnan(table.times).all()
            self._with_score = any(score is not None for score in answers.score)
        nothing = [None] * len(block.values)
        data: dict[str, Any] = {
            name: writing.numbers(nothing if readings.get(name) is None else readings[name])
            if is_reading
            else writing.texts(listed(cells.get(name, nothing)))
            for name, is_reading in self._is_reading.items()
        }
        before = {"stream": writing.texts([stream] * len(nothing))} if self._is_split else {}
        if self._with_time:
            before["time"] = writing.moments(nothing if block.times is None else block.times)
        after = {"seq": writing.ids(answers.seq)} | writing.answer_columns(
            answers.cluster, answers.label, answers.distance, answers.novel
        )
        if self._with_score:
            after |= {
                "score": writing.numbers(answers.score),
                "alarm": writing.truths(answers.alarm),
            }
        self._table.write(writing.beside(data, before, after))
        self._file.flush()
