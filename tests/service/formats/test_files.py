import gzip
import io
import os
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from shoal.errors import Invalid, Malformed, UnsupportedType
from shoal.formats import ReadOptions
from shoal.formats.files import source
from shoal.formats.schema.fields import Schema
from shoal.formats.schema.reading import read_samples
from tests.service.formats.reading import read_file

nan = np.nan


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(source, "_PIECE_BYTES", 37)


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "file"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_file(path, **options)

    return read


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("head", "row", "foot"),
    [
        ("Title\n\nnote,a,b\r\n", '"two\nlines, é",{0}.5,{0}\r\n', ""),
        ("", '{{"a": {0}.5, "b": {0}}}\n', ""),
        ("", '{{\n  "a": {0}.5,\n  "b": {0}\n}}', ""),
        ("", 'm a={0}.5,b={0}i,s="x\nm a=1\ny"\n', ""),
        ("# comment\n", "m a={0}.5,b={0}i\n", ""),
        ('{\n"samples": [\n', '{{"a": {0}.5, "b": {0}}},\n', '{"a": null}]}'),
    ],
    ids=["csv", "ndjson", "indented", "strings", "influx", "json"],
)
def test_pieces_change_nothing(read, pack, head, row, foot):
    numbers = range(0, 90, 3)
    blocks, values = read(pack((head + "".join(map(row.format, numbers)) + foot).encode()))
    assert blocks[0].names == ("a", "b")
    assert values[:30].tolist() == [[n + 0.5, n] for n in numbers]


def test_what_comes_late_in_a_file_holds_from_its_start(read):
    blocks, values = read("date;a;b\n" + "12/03/2024;1,500;\n" * 9 + "13/03/2024;2,5;7\n")
    assert_array_equal(values[[0, -1]], [[1.5, nan], [2.5, 7]])
    assert blocks[-1].times[-1] - blocks[0].times[0] == 86400
    assert_array_equal(read('{"a": 1}\n' * 9 + '{"b": 2}')[1][[0, -1]], [[1, nan], [nan, 2]])


def test_a_late_fault_is_found_by_the_check_with_its_line(read):
    with pytest.raises(Invalid, match="not a number") as caught:
        read("a,b\n" + "1,2\n" * 50 + "1,x\n")
    assert caught.value.detail.startswith("Line 52")


def test_parquet_and_npy(read, tmp_path):
    frame = pd.DataFrame(
        {
            "id": [1, 2],
            "at": pd.to_datetime(["2024-01-01T01:00:00+01:00", "2024-01-01T01:00:01+01:00"]),
            "wind": pd.Categorical(["north", "south"]),
            "a": pd.array([1, None], "Int64"),
            "axis": [{"x": 0.5}, {"x": 1.5}],
            "pair": [[1.0, 2.0], [3.0, 4.0]],
        }
    )
    (block,), values = read(frame.to_parquet())
    assert block.names == ("a", "axis.x", "pair.0", "pair.1")
    assert block.left_out == {"id": "row counter", "wind": "text"}
    assert_array_equal(values, [[1, 0.5, 1, 2], [nan, 1.5, 3, 4]])
    assert_array_equal(block.times, [1704067200, 1704067201])
    np.save(tmp_path / "array.npy", array := np.arange(40.0).reshape(20, 2))
    assert_array_equal(read((tmp_path / "array.npy").read_bytes())[1], array)


def test_parquet_durations_are_seconds_and_periods_are_refused(read):
    frame = pd.DataFrame({"time": pd.to_timedelta([0, 90], "s").as_unit("ms"), "a": [1.5, 2.5]})
    assert read(frame.to_parquet())[0][0].times.tolist() == [0, 90]
    with pytest.raises(Invalid, match="periods"):
        read(frame.assign(time=pd.period_range("2025", periods=2, freq="h")).to_parquet())


def test_other_encodings_and_damage(read):
    assert read("°C\tb\n1\t2\n".encode("utf-16"), encoding="utf-16")[0][0].names == ("°C", "b")
    for content, error in (
        ("日時,温度(℃)\n1,2\n".encode("cp932"), Malformed),
        (gzip.compress(b"a\n1\n" * 99)[:-9], Malformed),
        (b"PAR1\x15 and no more", Malformed),
        (b"PK\x03\x04", Malformed),
        (gzip.compress(b"PAR1\x15 and more"), UnsupportedType),
    ):
        with pytest.raises(error):
            read(content)


def test_parquet_ids_and_indexes_are_no_features(read):
    ids = pa.array([uuid.UUID(int=7).bytes] * 2, pa.uuid())
    table = pa.table(
        {"key": ids, "blob": [b"\xff", b"1"], "a": [1.5, 2.5], "__index_level_0__": [7, 3]}
    )
    pq.write_table(table, file := io.BytesIO())
    (block,), _ = read(file.getvalue(), tags=["key"])
    assert block.names == ("a",) and block.tags[0] == {"key": str(uuid.UUID(int=7))}


def test_a_fault_in_a_long_document_is_named_with_its_line(read):
    with pytest.raises(Malformed, match="line 42"):
        read("[\n" + '  {"a": 1},\n' * 40 + '  {"a" 2}\n]\n')


@pytest.mark.parametrize(
    ("content", "lines"),
    [
        (b"a,b\n1,2\n3,4\n5,x\n6,7\n99,9\n8,9", [4, 6]),
        (b"a,b\n1,2\n3,4\n\xff,1\n6,7\n8,9\n", [4]),
        (b'online\n{"a":1,"b":2}{"a":3,"b":4}\n{\n "a": 6,\n "b": 7\n}\n{"a":8,"b":9}', [1]),
        (
            b'{"a":1,"b":2}\n{"a":\n{"a":3,"b":4}\n{"a":"\xe9"}\n{"a":6,\n"b":7}\n{"a":8,"b":9}',
            [2, 4],
        ),
        (
            b'{"a":1,"b":2}\n{\n "a": 1,\n "b\n}\n{"a":3,"b":4}\n[{"a":6,"b":7},\n{"a":8,"b":9}]',
            [2],
        ),
        (b"online\nm a=1,b=2\nm a=3,b=4\nm a=\nm a=6,b=7\nm a=8,b=9\n", [1, 4]),
    ],
    ids=range(6),
)
@pytest.mark.parametrize("size", [1, 7, 1000])
def test_a_pipe_skips_only_the_messages_that_are_refused(content, lines, size, monkeypatch):
    monkeypatch.setattr(source, "_PIECE_BYTES", size)
    outlet, inlet = os.pipe()
    os.write(inlet, content)
    os.close(inlet)
    sent, warnings = [], []

    def send(table):
        if len(table):
            block, _ = read_samples(table, Schema.of("ab", {}))
            if 99 in block.values:
                raise Invalid("The server would not.", row=0)
            sent.extend(block.values.tolist())

    with os.fdopen(outlet, "rb") as pipe:
        source.Source(pipe, ReadOptions(), send, warnings.append).read()
    assert sent == [[1, 2], [3, 4], [6, 7], [8, 9]]
    assert len(warnings) == len(lines) and warnings[0].detail.startswith(f"Line {lines[0]}:")
