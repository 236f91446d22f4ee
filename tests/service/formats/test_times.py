"""A time is read, or refused with its column. It is never wrong in silence."""

import gzip
from datetime import datetime
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
import pytest

from shoal.errors import Invalid
from shoal.formats.schema.fields import Schema
from tests.service.formats.reading import CSV, Stream, read, read_file
from tests.service.formats.test_cases import FOLDER

TIMES = [datetime.fromisoformat(f"2025-06-14T23:{m}0Z").timestamp() for m in range(6)]


def table(header, row):
    return "\n".join([f"{header};a", *(f"{row.format(m=m, n=m + 1)};{m}.5" for m in range(6))])


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Date;Time", "20250614;23{m}000"),
        ("Date;Time", "2025-06-14;23{m}0"),
        ("Nr.;Tag;Uhr", "{n};14.06.25;23.{m}0.00"),
        ("site;stamp", "x;2025061423{m}0"),
        ("time(UTC)", "20250614:23{m}0"),
        ("time", "14/Jun/2025:23:{m}0:00 +0000"),
        ("time", "23:{m}0:00 14/06/2025"),
        ("time", "Sat, 14 Jun 2025 23:{m}0:00 GMT"),
        ("time", "Sun Jun 15 2025 01:{m}0:00 GMT+0200 (Central European Summer Time)"),
        ("time", "2025-06-15 01:{m}0:00 +0200 CEST"),
        ("time", "2025-06-15T01:{m}0:00+02:00[Europe/Rome]"),
        ("time", "June 14th, 2025 at 11:{m}0 PM"),
        ("日時", "2025年06月14日 23:{m}0"),
        ("period", "2025-06-14T23:{m}0:00/2025-06-14T23:{m}9:59"),
        ("period", "14.06.2025 23:{m}0 - 14.06.2025 23:{m}9"),
        ("Datum;Zeit", "14.06.2025;23:{m}0 - 23:{m}9"),
        ("YY;MM;DD;hh;mm", "2025;06;14;23;{m}0"),
        ("Time (EST)", "2025-06-14 18:{m}0"),
        ("Time CEST", "2025-06-15 01:{m}0"),
        ("Time (Europe/Rome)", "2025-06-15 01:{m}0"),
        ("Time zone: GMT+02:00\n\nTime", "2025-06-15 01:{m}0"),
        ("Time;a\nPDT", "2025-06-14 16:{m}0"),
        ("datetime;tz_cd", "2025-06-14 19:{m}0;EDT"),
    ],
)
def test_spellings(header, row):
    block = read(table(header, row).replace("PDT;a", "PDT;V"), CSV)
    assert (block.names, block.times.tolist()) == (("a",), TIMES)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Date", "14 juin 2025 23:{m}0"),
        ("logged", "Jun 14 23:{m}0:00"),
        ("Date", "week 2{m}"),
        ("Time (CST)", "2025-06-14 23:{m}0"),
        ("Time (CET/CEST)", "2025-06-14 23:{m}0"),
        ("Time (AKDT)", "2025-06-14 23:{m}0"),
        ("(India Standard Time)(-330)", "2025-06-14 23:{m}0"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_column(header, row):
    with pytest.raises(Invalid) as caught:
        read(table(header, row), CSV)
    assert caught.value.field == header


def test_a_spreadsheet_date_under_the_name_time():
    first = datetime.fromisoformat("2025-03-14T12:00Z").timestamp()
    assert read("time,a\n45730.5,1\n45730.75,2\n", CSV).times.tolist() == [first, first + 21_600]
    assert read("time,a\n45730,1\n45731,2\n", CSV).times.tolist() == [45730, 45731]


def test_a_spreadsheet_date_comes_before_a_stopwatch():
    first = datetime.fromisoformat("2025-03-14T12:00Z").timestamp()
    assert read("Date,Time,a\n45730.5,0,1\n45730.75,21600,2\n", CSV).times[0] == first


@pytest.mark.parametrize("first", [0, 1])
def test_hours_beside_a_date_under_any_name(first):
    rows = "".join(f"2025-06-1{4 + n // 24};{first + n % 24};1.5\n" for n in range(40))
    block = read(f"Datum;Stunde;a\n{rows}", CSV)
    assert (block.names, set(np.diff(block.times))) == (("a",), {3600})


def test_a_first_column_that_rises_in_units_of_time():
    block = read("Zeit [ms];a\n" + "".join(f"{500 * n};1\n" for n in range(6)), CSV)
    assert (block.names, block.times[-1]) == (("a",), 2.5)


def test_a_row_of_a_timed_file_never_gets_the_time_of_arrival(tmp_path):
    block = read("time,a\n1700000000,1\n,2\n1700000002,3\n", CSV)
    assert (block.values.tolist(), block.skipped) == ([[1], [3]], {"no time": 1})
    (path := tmp_path / "file").write_text('{"ts": 1700000000, "a": 1}\n{"a": 2}\n')
    assert read_file(path)[0][0].skipped == {"no time": 1}


@pytest.mark.parametrize("batch", [1000, 7, 1])
def test_the_night_that_clocks_go_back(batch):
    header, *rows = gzip.decompress((FOLDER / "clocks-go-back.csv.gz").read_bytes()).split(b"\n")
    stream, times, rows = Stream(), [], rows[280:380]
    for at in range(0, len(rows), batch):
        body = b"\n".join([header, *rows[at : at + batch], b""])
        times += stream.read(body, CSV, timezone="Europe/Berlin").times.tolist()
        stream.schema = msgspec.json.decode(msgspec.json.encode(stream.schema), type=Schema)
    assert set(np.diff(times)) == {300}
    assert stream.schema.recent_times is None


@pytest.mark.parametrize("batch", [1000, 1])
@pytest.mark.parametrize("devices", [1, 2])
@pytest.mark.parametrize("step", [3600, 1800, 600, -3600, -600])
def test_the_repeated_hour_at_any_pace_and_in_either_direction(step, devices, batch):
    middle, zone = datetime.fromisoformat("2025-10-26T01:00Z").timestamp(), "Europe/Berlin"
    times = (middle + step * np.arange(-4 * 3600 // abs(step), 4 * 3600 // abs(step))).repeat(
        devices
    )
    rows = [{"time": f"{datetime.fromtimestamp(t, ZoneInfo(zone)):%F %X}", "a": 1} for t in times]
    stream = Stream()
    blocks = [
        stream.read(rows[at : at + batch], timezone=zone) for at in range(0, len(rows), batch)
    ]
    assert np.concatenate([block.times for block in blocks]).tolist() == times.tolist()


def test_a_spreadsheet_date_takes_the_time_of_day_beside_it():
    first = datetime.fromisoformat("2025-03-14T06:30Z").timestamp()
    assert read("date,clock,a\n45730,06:30:00,1\n45730,12:30:00,2\n", CSV).times[0] == first


@pytest.mark.parametrize("batch", [1000, 7, 1])
@pytest.mark.parametrize("step", [1500, -1500])
def test_times_of_day_run_on_through_midnight(step, batch):
    times = 80_000 + step * np.arange(150)
    rows = [{"time": f"{datetime.fromtimestamp(t, ZoneInfo('UTC')):%X}", "a": 1} for t in times]
    stream = Stream()
    blocks = [stream.read(rows[at : at + batch]) for at in range(0, len(rows), batch)]
    assert np.concatenate([block.times for block in blocks]).tolist() == times.tolist()


def test_a_row_whose_time_is_spoilt_is_counted_as_that():
    block = read("time,a\n<b>23:00,1\n2025-06-14 23:10,2\n2025-06-14 23:20,3\nMean,2\n", CSV)
    assert block.skipped == {"unreadable time": 1, "summary": 1}
