import gzip
import os

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from shoal.errors import Invalid, Malformed, UnsupportedType
from shoal.formats import ReadOptions, files
from shoal.formats.files import SampleFile

nan = np.nan


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(files, "_PIECE_BYTES", 37)


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "file"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        with path.open("rb") as file:
            source = SampleFile(file, ReadOptions(**options))
            count = source.check(lambda block: None)
            blocks = list(source.blocks())
        values = np.concatenate([block.values for block in blocks])
        assert count == len(values) and len({block.names for block in blocks}) == 1
        return blocks, values

    return read


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("head", "row", "foot"),
    [
        ("Title\n\nnote,a,b\r\n", '"two\nlines, é",{0}.5,{0}\r\n', ""),
        ("", '{{"a": {0}.5, "b": {0}}}\n', ""),
        ("# comment\n", "m a={0}.5,b={0}i\n", ""),
        ('{\n"samples": [\n', '{{"a": {0}.5, "b": {0}}},\n', '{"a": null}]}'),
    ],
    ids=["csv", "ndjson", "influx", "json"],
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
            "at": pd.to_datetime(["2024-01-01T01:00:00+01:00", None]),
            "site": pd.Categorical(["north", "south"]),
            "a": pd.array([1, None], "Int64"),
            "axis": [{"x": 0.5}, {"x": 1.5}],
            "pair": [[1.0, 2.0], [3.0, 4.0]],
        }
    )
    (block,), values = read(frame.to_parquet())
    assert block.names == ("a", "axis.x", "pair.0", "pair.1")
    assert block.left_out == {"id": "row counter", "site": "text"}
    assert_array_equal(values, [[1, 0.5, 1, 2], [nan, 1.5, 3, 4]])
    assert_array_equal(block.times, [1704067200, nan])
    np.save(tmp_path / "array.npy", array := np.arange(40.0).reshape(20, 2))
    assert_array_equal(read((tmp_path / "array.npy").read_bytes())[1], array)


def test_other_encodings_and_damage(read):
    assert read("°C\tb\n1\t2\n".encode("utf-16"), encoding="utf-16")[0][0].names == ("°C", "b")
    for content, error in (
        ("°C\n1\n".encode("cp1252"), Malformed),
        (gzip.compress(b"a\n1\n" * 99)[:-9], Malformed),
        (b"PAR1\x15 and no more", Malformed),
        (b"PK\x03\x04", UnsupportedType),
    ):
        with pytest.raises(error):
            read(content)


def test_a_pipe_skips_only_the_lines_that_are_refused():
    outlet, inlet = os.pipe()
    os.write(inlet, b"a,b\n1,2\n3,4\n5,x\n6,7\n99,9\n8,9")
    os.close(inlet)
    sent, warnings = [], []

    def send(block):
        if 99 in block.values:
            raise Invalid("The server would not.", row=0)
        sent.extend(block.values.tolist())

    with os.fdopen(outlet, "rb") as pipe:
        SampleFile(pipe, ReadOptions()).follow(send, warnings.append)
    assert sent == [[1, 2], [3, 4], [6, 7], [8, 9]]
    assert [warning.detail[:6] for warning in warnings] == ["Line 4", "Line 6"]
