"""NDJSON, SenML, line protocol and Telegraf's JSON."""

import json
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from shoal.errors import Invalid, Malformed
from shoal.formats.readers.line_protocol import parse_lines
from shoal.formats.readers.points import Series
from tests.service.formats.reading import read

nan = np.nan


def senml(*records):
    return read(json.dumps(records).encode(), "application/senml+json")


def ndjson(text):
    return read(text.encode(), "application/x-ndjson")


def test_ndjson_takes_rows_objects_batches_and_packs():
    assert ndjson("[1, 2]\r\n\n[[3, 4], [5, 6]]").values.tolist() == [[1, 2], [3, 4], [5, 6]]
    assert_array_equal(ndjson('{"a": 1}\n{"samples": [{"b": 2}]}').values, [[1, nan], [nan, 2]])
    assert ndjson('[{"n": "a", "v": 1}]\n[{"n": "a", "v": 2}]').values.tolist() == [[1], [2]]


@pytest.mark.parametrize(
    ("line", "error"), [('{"a": NaN}', Invalid), ('{"a": "x"}', Invalid), ('{"a"', Malformed)]
)
def test_ndjson_names_the_line(line, error):
    with pytest.raises(error) as caught:
        ndjson('{"a": 1}\n\n' + line)
    assert caught.value.detail.startswith("Line 3") and caught.value.row == 1


def test_senml_base_fields_carry_over_until_replaced():
    block = senml(
        {"bn": "a/", "bt": 1.7e9, "bv": 100, "n": "temp", "v": 1, "t": 60},
        {"n": "temp", "v": 2},
        {"n": "open", "vb": True},
        {"n": "site", "vs": "north"},
        {"bn": "b/", "bv": 0, "bs": 5, "n": "energy", "s": 3, "t": 60},
    )
    assert (block.names, block.left_out) == (("a/temp", "a/open", "b/energy"), {"a/site": "text"})
    assert_array_equal(block.values, [[102, 1, nan], [101, nan, 8]])
    assert block.times.tolist() == [1.7e9, 1.7e9 + 60]


def test_senml_units_tell_apart_records_of_one_name():
    block = senml({"bn": "probe", "bu": "%RH", "v": 20}, {"u": "lon", "v": 24.3})
    assert block.names == ("probe [%RH]", "probe [lon]") and np.isnan(block.times).all()


def test_senml_small_times_count_from_now():
    block = senml({"n": "a", "v": 1, "t": -600}, {"n": "a", "v": 2})
    assert block.times == pytest.approx([time.time() - 600, time.time()], abs=60)


def test_senml_sent_as_plain_json_is_recognised():
    assert read(b'[{"n": "a", "v": 1}, {"n": "b", "v": 2}]').names == ("a", "b")


@pytest.mark.parametrize(
    "records",
    [
        [{"n": "a", "v": 1, "must_": 1}],
        [{"n": "a", "v": 1, "bver": 99}],
        [{"n": "a", "v": 1}, {"n": "a", "v": 2}],
        [{"n": "a", "v": "1"}],
        [{"n": "a", "v": 1e308, "bv": 1e308}],
        [{"n": "a", "vs": "text"}],
        [],
    ],
)
def test_senml_refusals(records):
    with pytest.raises((Invalid, Malformed)):
        senml(*records)


def test_line_protocol_values_and_escapes():
    line = rb'my\ pump,b=x\,y,a=1 f\=1=1.,i=-2i,u=3u,on=t,off=FALSE,s="a \"b\", c=d",e=1e3 5'
    (point,), faults = parse_lines(line, 1)
    assert point.series == Series("my pump", (("a", "1"), ("b", "x,y"))) and not faults
    numbers = {"f=1": 1, "i": -2, "u": 3, "on": True, "off": False, "e": 1000}
    assert (point.fields, point.seconds) == (numbers | {"s": 'a "b", c=d'}, 5)


@pytest.mark.parametrize(
    "line", ["m", "m a", "m a=", "m a=x", "m a=1 soon", "m,t a=1", "m a=[1]", 'm a="x', "m a=1,"]
)
def test_a_bad_line_spoils_no_other(line):
    points, faults = parse_lines(f"# note\nm a=1i\n{line}\nm a=2\n".encode())
    assert [point.fields for point in points] == [{"a": 1}, {"a": 2}]
    assert [fault.detail[:6] for fault in faults] == ["Line 3"]


def test_lines_of_one_series_and_time_make_one_sample():
    block = read(b"m,host=x a=1 9\nm,host=x b=2 9\nm,host=x a=3,b=4 9", "text/plain")
    assert (block.values.tolist(), block.left_out) == ([[1, 2], [3, 4]], {"host": "text"})


def test_series_that_a_name_cannot_spell_stay_apart():
    assert Series.of("cpu", [("host", "a"), ("core", "0")]).stream_name() == "cpu,core=0,host=a"
    paths = "/var", "_var", " var", "x" * 300, "x" * 301, "a,b=c"
    names = {Series.of("disk", [("path", path)]).stream_name() for path in paths}
    assert len(names) == len(paths) and max(map(len, names)) <= 200
