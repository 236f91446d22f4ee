import gzip
import json
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from shoal.errors import Invalid, Malformed, TooLarge, UnsupportedType
from shoal.formats.bodies import decompressed
from shoal.formats.readers.json_matrix import read_matrix
from shoal.limits import MAX_BODY_BYTES, MAX_ROWS
from tests.service.formats.reading import npy, read

nan = np.nan


@pytest.mark.parametrize(
    ("document", "names"),
    [
        ({"samples": [[1, 2.5]]}, ("x0", "x1")),
        ([[1, 2.5]], ("x0", "x1")),
        ({"samples": [{"a": 1, "b": 2.5}]}, ("a", "b")),
        ([{"a": True, "b": 2.5}], ("a", "b")),
        ({"a": 1, "samples": 2.5}, ("a", "samples")),
        ({"a": {"x": 1}, "b": [2.5]}, ("a.x", "b.0")),
    ],
)
def test_every_shape(document, names):
    block = read(document)
    assert (block.names, block.values.tolist()) == (names, [[1, 2.5]])
    assert block.values.flags.c_contiguous and block.values.flags.writeable


@pytest.mark.parametrize("wrap", [list, lambda rows: {"samples": rows}])
def test_a_long_batch_of_rows_is_read_as_a_short_one_is(wrap):
    rows = np.random.default_rng(0).normal(size=(200, 2)).tolist()
    for last in [1, 2**63], [None, -0.0], [True, 1e-320]:
        values = read(wrap([*rows, last])).values
        assert_array_equal(values, np.array([*rows, last], float))
        assert values.flags.writeable
    for last in [[1], [2, 3, 4]], [[1, [2]]], [[1, 1e31]], [[1, "x"]], [{"a": 1, "b": 2}], [5]:
        with pytest.raises(Invalid) as caught:
            read(wrap(rows + last))
        assert caught.value.row == 200
    with pytest.raises(Invalid, match="beside"):
        read({"samples": rows, "k": 3})


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="simdjson has no wheel")
def test_batches_that_share_a_parser_share_no_numbers():
    batches = np.random.default_rng(0).normal(size=(3, 200, 2))
    tables = [read_matrix(json.dumps(rows.tolist()).encode()) for rows in batches]
    assert_array_equal([table.numbers for table in tables], batches)


def test_a_very_long_batch_is_left_to_the_parser_that_holds_no_memory():
    rows = np.random.default_rng(0).normal(size=(10_000, 16))
    assert read_matrix(json.dumps(rows.tolist()).encode()) is None
    assert_array_equal(read(rows.tolist()).values, rows)


def test_missing_text_time_and_options():
    block = read(
        [
            {"ts": 1_700_000_000_500, "a": None, "b": 2, "site": "north", "id": 1},
            {"b": -200, "a": 3, "ts": "2023-11-14T23:13:21+01:00", "id": "x"},
            {"c": 4},
        ],
        ignore=["id"],
        missing=[-200],
    )
    assert (block.names, block.left_out) == (("a", "b", "c"), {"site": "text"})
    assert_array_equal(block.values, [[nan, 2, nan], [3, nan, nan], [nan, nan, 4]])
    assert_array_equal(block.times, [1_700_000_000.5, 1_700_000_001, nan])


@pytest.mark.parametrize(
    "bad", ["NaN", "Infinity", "-Infinity", "1e999", "1e200", '"x"', "9" * 400]
)
def test_bad_readings_name_row_and_field(bad):
    for body, field in ((f"[[1,2],[3,{bad}]]", "1"), (f'[{{"a":1}},{{"a":{bad}}}]', "a")):
        with pytest.raises(Invalid) as caught:
            read(body.encode())
        assert (caught.value.row, caught.value.field) == (1, field)


@pytest.mark.parametrize(
    ("body", "error"),
    [
        (b"", Malformed),
        (b"{", Malformed),
        (b"\xff", Malformed),
        (b"[" * 100_000, Malformed),
        (b'{"a":' * 20 + b"1" + b"}" * 20, Invalid),
        (b"[]", Invalid),
        (b"{}", Invalid),
        (b"[[]]", Invalid),
        (b"[1, 2]", Invalid),
        (b"[[1], [1, 2]]", Invalid),
        (b'[[1], {"a": 1}]', Invalid),
        (b'{"a": "text"}', Invalid),
        (b'{"a": 1, "time": "soon"}', Invalid),
        (b"[" + b"[1]," * MAX_ROWS + b"[1]]", TooLarge),
        (b"[" + b"[]," * 2_000_000 + b"[]]", TooLarge),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_refusals(body, error):
    with pytest.raises(error) as caught:
        read(body)
    assert caught.value.remedy


def test_types_and_gzip():
    body = gzip.compress(b"[[1]]")
    assert read(decompressed(body, "gzip"), "Application/JSON; charset=utf-8").values.tolist() == [
        [1]
    ]
    with pytest.raises(Malformed):
        decompressed(body[:-3], "gzip")
    with pytest.raises(TooLarge):
        decompressed(gzip.compress(bytes(MAX_BODY_BYTES + 1), 1), "gzip")
    with pytest.raises(UnsupportedType):
        read(body, "image/png")


@pytest.mark.parametrize("dtype", ["<f8", ">f4", "<i2"])
@pytest.mark.parametrize("order", "CF")
def test_npy(dtype, order):
    array = np.array([[1, 2, 3], [4, 5, 6]], dtype, order=order)
    assert_array_equal(read(npy(array), "application/x-npy").values, array)


@pytest.mark.filterwarnings("ignore:Stored array in format")
def test_npy_with_named_fields():
    array = np.array([(5.0, 1, "x")], [("time", "f8"), ("温度", "i4"), ("site", "U1")])
    block = read(npy(array), "application/x-npy")
    assert (block.names, block.times[0], block.left_out) == (("温度",), 5, {"site": "text"})


@pytest.mark.parametrize(
    ("body", "error"),
    [
        (npy(np.ones(3)), Invalid),
        (npy(np.array([[np.inf]])), Invalid),
        (npy(np.array([[1j]])), Invalid),
        (npy(np.array([[None]])), Malformed),
        (npy(np.ones((3, 3)))[:-1], Malformed),
        (b"[[1]]", Malformed),
    ],
    ids=range(6),
)
def test_npy_refusals(body, error):
    with pytest.raises(error):
        read(body, "application/x-npy")
