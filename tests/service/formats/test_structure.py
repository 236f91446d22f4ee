"""Files that only their structure explains, each read with no options."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest

from shoal.client.frames import frame_bodies
from shoal.errors import Invalid
from shoal.formats.files import source
from shoal.formats.schema.fields import Schema
from tests.service.formats.reading import CSV, JSON, Stream, read, read_file
from tests.service.formats.test_cases import FOLDER, by_line
from tests.service.formats.workbooks import cells_of, workbook


def at(moment):
    return datetime.fromisoformat(f"{moment}Z").timestamp()


ELEVEN, MARCH = at("2025-06-14T11:00"), at("2026-03-02T00:00")
MACHINE = ("Temp", "Pressure", "Speed")
ENERGY = ("PV (kWh)", "Export (kWh)", "Import (kWh)", "Used (kWh)")

# The number of samples, the features, and the first time.
FILES = {
    "zone-in-header.csv": (30, ("Temperature (C)",), at("2025-06-14T18:00")),
    "zone-name-and-offset.json": (30, ("value",), at("2025-06-14T09:00")),
    "unpadded-seconds.csv": (40, ("Load [%]", "Fan [RPM]"), at("2025-06-14T11:20:50.25")),
    "ini-preamble.mon": (40, ("x0", "x1", "x2"), ELEVEN),
    "title-as-header.xlsx": (30, ENERGY, at("2025-06-01T00:00")),
    "comment-as-header.dat": (40, ("x0", "x1", "x2", "x3"), ELEVEN),
    "comment-header-no-colon.csv": (80, ("a", "b"), 0),
    "summary-then-data.csv": (400, ("Activity", "Marker"), ELEVEN),
    "unlabelled-totals.xlsx": (48, ("Kwh", "Cost"), ELEVEN),
    "headless-counter.csv": (100, ("x0", "x1"), ELEVEN),
    "repeated-x.lvm": (40, ("Volts", "Amps"), 0),
    "meter-number.csv": (40, ("Verbruik",), at("2025-06-14T09:00")),
    "delta-x.lvm": (40, ("Volts",), None),
    "start-and-period.csv": (40, ("x0", "x1", "x2"), None),
    "register-rows.csv": (40, ("Import", "Export"), ELEVEN),
    "sparkplug.ndjson": (60, MACHINE, MARCH),
    "opcua.ndjson": (120, MACHINE, MARCH),
    "cp1252-degree.csv": (20, ("Temp [°C]",), ELEVEN),
    "infinity-sign.csv": (40, ("Speed(km/h)", "Fuel(l/100km)"), ELEVEN),
}


@pytest.fixture
def file(tmp_path):
    def read_content(content, **options):
        (path := tmp_path / "file").write_bytes(
            content if type(content) is bytes else content.encode()
        )
        return read_file(path, **options)

    return read_content


@pytest.mark.parametrize("name", FILES)
def test_files(name):
    (block,), values = read_file(FOLDER / name)
    first = None if block.times is None else block.times[0]
    assert (len(values), block.names, first) == FILES[name]
    if not name.endswith(("xlsx", "json")):
        body = read((FOLDER / name).read_bytes(), CSV)
        np.testing.assert_array_equal(body.values, values)


def test_what_is_passed_over_is_reported():
    def block(name):
        return read_file(FOLDER / name)[0][0]

    assert block("summary-then-data.csv").skipped["another table, from line 6"] == 21
    assert block("unlabelled-totals.xlsx").skipped["no time"] == 1
    assert block("headless-counter.csv").left_out == {"0": "row counter"}
    assert block("meter-number.csv").left_out == {"EAN": "identifier"}
    assert block("repeated-x.lvm").left_out["X_Value (3)"] == "time"
    assert np.isnan(block("infinity-sign.csv").values).sum() == 4
    assert np.diff(block("unpadded-seconds.csv").times).tolist() == [2] * 39


def test_two_tables_of_like_size_are_named_and_one_can_be_chosen():
    with pytest.raises(Invalid, match=r"2 tables: 1 from line 5 .* 2 from line 34") as caught:
        read_file(FOLDER / "two-blocks.csv")
    assert "`table`" in caught.value.remedy
    for number, first in (1, 1.253), (2, 0.897):
        (block,), values = read_file(FOLDER / "two-blocks.csv", table=number)
        assert (values.shape, values[0, 0], block.times[0]) == ((24, 1), first, ELEVEN)
    with pytest.raises(Invalid, match="no table 3"):
        read_file(FOLDER / "two-blocks.csv", table=3)


def test_a_second_table_is_found_far_into_a_file(file, monkeypatch):
    monkeypatch.setattr(source, "_PIECE_BYTES", 3000)

    def text(first, second):
        return "a,b\n" + "1.5,2\n" * first + "\nFan\nc,d\n" + "7,8\n" * second

    assert file(text(3000, 20))[1].tolist() == [[1.5, 2]] * 3000
    with pytest.raises(Invalid, match="2 tables"):
        file(text(3000, 2500))
    assert file(text(3000, 2500), table=2)[1].tolist() == [[7, 8]] * 2500


@pytest.mark.parametrize("note", ['"two\nlines"', '"a ""b""\n7,c"', '5" pipe', 'pipe"'])
def test_quotes_hide_neither_a_row_nor_a_footer(file, monkeypatch, note):
    monkeypatch.setattr(source, "_PIECE_BYTES", 3001)
    rows = "".join(f"{n / 2},{note if n % 7 == 0 else 'fine'}\n" for n in range(2000))
    assert file(f"a,note\n{rows}End of data\n")[1].tolist() == [[n / 2] for n in range(2000)]


@pytest.mark.parametrize("fault", ["ERR,ERR", "OL,OVER", "3,x"])
@pytest.mark.parametrize("before", [2, 9])
def test_a_faulty_row_is_no_header(fault, before):
    with pytest.raises(Invalid, match="is not a number") as caught:
        read("a,b\n" + "1,2\n" * before + f"{fault}\n" + "5,6\n" * 9, CSV)
    assert caught.value.detail.startswith(f"Line {before + 2}:")


@pytest.mark.parametrize("name", ["sparkplug.ndjson", "opcua.ndjson"])
def test_named_readings_a_message_at_a_time(name):
    blocks = by_line(name, Stream())
    assert blocks[-1].names == MACHINE
    assert "tells devices apart" not in blocks[-1].left_out.values()
    late = np.concatenate([block.values for block in blocks[3:]])
    np.testing.assert_array_equal(late, read_file(FOLDER / name)[1][3:])


def test_a_list_of_named_readings_is_read_by_name_wherever_it_stands():
    registers = [{"obis": "1.8.0", "value": 5, "unit": "kWh"}, {"obis": "2.8.0", "value": 1}]
    block = read({"ts": 1.7e9, "meter": {"registers": registers}})
    assert (block.names, block.values.tolist()) == (("meter.1.8.0", "meter.2.8.0"), [[5, 1]])
    backlog = [{"name": n, "timestamp": 1.7e9 + t, "value": t} for t in (1, 2) for n in "ab"]
    assert read({"timestamp": 1.7e9, "metrics": backlog}).values.tolist() == [[1, 1], [2, 2]]


def test_a_stream_that_knows_such_a_list_by_place_goes_on_so():
    stream = Stream()
    stream.schema = Schema.of(["rssi", "metrics.0.value"], {})
    block = stream.read({"rssi": -60, "metrics": [{"name": "Temp", "value": 21}]}, JSON)
    assert block.values.tolist() == [[-60, 21]]


def test_merged_cells_and_hidden_sheets(file):
    rows = [["Day", "Clock", "Pump", None, "Fan"], [None, None, "temp", "flow", "temp"]]
    for day, hour in (14, 11), (14, 12), (15, 11), (15, 12):
        rows.append([f"2025-06-{day}" if hour == 11 else None, f"{hour}:00", day, hour, 3])
    merged = "A1:A2", "B1:B2", "C1:D1", "A3:A4", "A5:A6"
    book = workbook(cells_of(rows), cells_of([[1, 2, 3]] * 9), merged=merged, hidden=[1])
    (block,), values = file(book)
    assert (block.names, values[-1].tolist()) == (("Pump temp", "flow", "Fan temp"), [15, 12, 3])
    assert ((block.times - ELEVEN) / 3600).tolist() == [0, 1, 24, 25]


@pytest.mark.parametrize("batch", [1, 40])
@pytest.mark.parametrize(("name", "starts"), [("motor_id", (0, 0.1)), ("sensor", (16, 17))])
@pytest.mark.parametrize("step", [0.5, 7])
def test_the_first_cell_decides_no_role(name, starts, step, batch):
    roles = set()
    for start in starts:
        rows = [{name: start if n == 0 else n * step + 0.25 * (n == 9), "a": 1} for n in range(40)]
        stream = Stream()
        for first in range(0, 40, batch):
            stream.read(rows[first : first + batch])
        roles.add(stream.schema.fields[name].role)
    assert roles == {"reading"}


@pytest.mark.parametrize("start", [16, 17])
def test_a_few_small_numbers_are_devices_and_many_are_readings(start):
    def names(values):
        return read([{"sensor": value, "a": 1} for value in values]).names

    assert names([start, 18, 19] * 9) == ("a",)
    assert names([start, *range(30, 70)]) == ("sensor", "a")


def test_periods_give_their_times():
    frame = pd.DataFrame(
        {"a": [1.5, 2.5]}, pd.period_range("2025-06-14 11:00", periods=2, freq="h")
    )
    (body,) = frame_bodies(frame, {}, None)
    assert read(*body).times.tolist() == [ELEVEN, ELEVEN + 3600]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_usual_encodings_need_no_option(file, encoding):
    content = "Außen °C;µg/m³\n1,5;2\n".encode(encoding)
    assert file(content)[0][0].names == read(content, CSV).names == ("Außen °C", "µg/m³")


@pytest.mark.parametrize(
    "text",
    ["°C\tb\n1\t2\n", "°C,b\n1,∞\n2,3\n", "°C,b\n1,\u22122\n", "\ufeff```\n°C,b\n1,2\n```\n"],
)
def test_utf_8_is_never_doubted_however_many_signs_it_has(text):
    assert read(text, CSV).names == ("°C", "b")
