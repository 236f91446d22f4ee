from datetime import datetime

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from shoal.errors import Invalid, Malformed, ShoalError
from shoal.formats.readers.csv import cells
from tests.service.formats import reading

nan = np.nan
VALUES = [[21.5, 1200], [-3.25, 980], [22, 1015.5]]
TIMES = [datetime.fromisoformat(f"2024-05-17T13:3{m}:05Z").timestamp() for m in range(3)]


@pytest.fixture(autouse=True, params=["short", "long"])
def by_either_parser(request, monkeypatch):
    monkeypatch.setattr(cells, "_SHORT", 10**6 if request.param == "short" else 0)


def read(text, **options):
    return reading.read(text, "text/csv", **options)


def table(head="time,temp,flow", row="{iso},{temp},{flow}", foot="", end="\n", point="."):
    rows = [
        row.format(
            temp=str(temp).replace(".", point),
            flow=str(flow).replace(".", point),
            iso=f"2024-05-17T13:3{m}:05Z",
            m=m,
            n=m + 1,
            epoch=int(TIMES[m]),
            serial=TIMES[m] / 86400 + 25569,
        )
        for m, (temp, flow) in enumerate(VALUES)
    ]
    return end.join([head, *rows, foot])


SPELLINGS = {
    "plain": table(),
    "tabs": table().replace(",", "\t"),
    "bars": table().replace(",", " | "),
    "aligned": table("time     temp  flow", "  {iso}   {temp}  {flow}"),
    "spaces and tabs": table("time temp flow", "{iso} {temp}\t{flow}"),
    "spaces after commas": table().replace(",", ", "),
    "windows": "\ufeff" + table(end="\r\n"),
    "old mac": table(end="\r"),
    "blank lines": table(end="\n\n", foot=" \n,,\n,,\n"),
    "decimal commas": table("time;temp;flow", "{iso};{temp};{flow}", point=","),
    "quoted decimal commas": table(row='{iso},"{temp}","{flow}"', point=","),
    "thousands": table().replace("1200", '"1,200"').replace("1015.5", '"1,015.5"'),
    "typographic minus": table().replace("-3.25", "\u22123.25"),
    "accounting": table().replace("-3.25", "(3.25)"),
    "units in cells": table(row="{iso},{temp} °C,{flow}l/h"),
    "title": table('"Plot Title: 7"\n\ntime,temp,flow'),
    "padded title": table("Boiler 2,,\n,,\ntime,temp,flow"),
    "details above": table("Serial,1234\nStart,2024-05-17\n# by hand\ntime,temp,flow"),
    "table above": table("lat,lon,height\n52.5,13.4,38\n\ntime,temp,flow"),
    "sep line": "sep=;\n" + table().replace(",", ";"),
    "units row": table("time,temp,flow\nUTC,°C,l/h"),
    "logger header": table('"TOA5","site","CR1000"\ntime,temp,flow\nTS,Deg C,l/h\n,Avg,Smp'),
    "logger units": table("TIMESTAMP,temp,flow\nTS,Celsius,Litres\n,Avg,Smp"),
    "tabs as padding": table("Site:\t,7,\t\t\ntime,temp,flow,\t", "{iso},{temp},{flow}\t"),
    "sparse units": table(
        "time,row,temp,flow,a,b\nTS,RN,,,,\n,,Smp,Smp,Smp,Smp", "{iso},{n},{temp},{flow},x,y"
    ),
    "a count for a footer": table("site,time,temp,flow", "x,{iso},{temp},{flow}", "COUNT$,3,,"),
    "dashes for units": table("time,temp,flow\n-,-,-"),
    "rule and row count": table("time,temp,flow\n----+----+----", foot="(3 rows)"),
    "groups above": table(",boiler,boiler\ntime,temp,flow"),
    "commented header": table("# time,temp,flow"),
    "totals": table(foot="Total,40.25,3195.5\nAverage,13.4,1065\nEnd of data"),
    "fenced": "```csv\n" + table(foot="```"),
    "header again": table(row="{iso},{temp},{flow}\ntime,temp,flow"),
    "comments": table(row="{iso},{temp},{flow}\n# checked, fine"),
    "trailing separators": table("time,temp,flow,,", "{iso},{temp},{flow},,"),
    "trailing in rows only": table(row="{iso},{temp},{flow},"),
    "row names": table('"date","temp","flow"', '"{n}","{iso}",{temp},{flow}'),
    "index": table(",time,temp,flow", "{m},{iso},{temp},{flow}"),
    "counter": table("created_at,entry_id,temp,flow", "{iso},{n}0,{temp},{flow}"),
    "text": table("site,time,temp,flow,note", 'north,{iso},{temp},{flow},"a, b\nand c"'),
    "events": table("time,temp,flow,event", "{iso},{temp},{flow},\n{iso},,,Logged"),
    "date and time": table("Date;Time;temp;flow", "17/05/2024;13.3{m}.05;{temp};{flow}"),
    "twelve hours": table(
        '"Date Time, GMT-04:00",temp,flow', "05/17/24 09:3{m}:05 AM,{temp},{flow}"
    ),
    "zone names": table(row="2024-05-17 15:3{m}:05 CEST,{temp},{flow}"),
    "month names": table("when,temp,flow", '"May 17, 2024 1:3{m}:05 pm",{temp},{flow}'),
    "ctime": table(row="Fri May 17 13:3{m}:05 2024,{temp},{flow}"),
    "compact": table("date,temp,flow", "20240517133{m}05,{temp},{flow}"),
    "parts": table(
        "year,month,day,hour,minute,second,temp,flow", "2024,5,17,13,3{m},5,{temp},{flow}"
    ),
    "epoch": table("read_time_ms,temp,flow", "{epoch}000,{temp},{flow}"),
    "serial": table("Date,temp,flow", "{serial:.8f},{temp},{flow}"),
}


@pytest.mark.parametrize("text", SPELLINGS.values(), ids=SPELLINGS)
def test_every_spelling_gives_the_same_samples(text):
    block = read(text)
    assert (block.names, block.values.tolist()) == (("temp", "flow"), VALUES)
    assert_allclose(block.times, TIMES, rtol=0, atol=0.002)


def test_it_says_what_was_left_out_and_passed_over():
    block = read("#,wind,a,\n1,north,1.5,\n2,south,2.5,\nTotal,,4,\n")
    assert block.left_out == {"#": "row counter", "wind": "text", "column 4": "empty"}
    assert block.skipped == {"summary": 1}


def test_columns_without_a_header_go_by_number():
    block = read("1.5,2,7\n3,4,8\n", ignore=["2"])
    assert (block.names, block.values.tolist()) == (("x0", "x1"), [[1.5, 2], [3, 4]])
    assert read("21.5\n").values.tolist() == [[21.5]]


@pytest.mark.parametrize(
    ("text", "names", "values"),
    [
        ("temp\n21,5\n22\n", ("temp",), [[21.5], [22]]),
        ("a,b\n1,5\n2,7\n", ("a", "b"), [[1, 5], [2, 7]]),
        ("a;b\n1.234;0,5\n", ("a", "b"), [[1234, 0.5]]),
        ("a,b\n1,\nn/a,#DIV/0!\n2,TRUE\n", ("a", "b"), [[1, nan], [nan, nan], [2, 1]]),
        ("a,a\n1,2\n", ("a", "a (2)"), [[1, 2]]),
        ("a,b\n1,2\n3\n4\n5\n", ("a", "b"), [[1, 2], [3, nan], [4, nan], [5, nan]]),
        ("name,400,410,420\nx,.1,.2,.3\n", ("400", "410", "420"), [[0.1, 0.2, 0.3]]),
        ("cycle time,id\n5,7\n3,7\n", ("cycle time",), [[5], [3]]),
        ("firmware,a\n1.10.12,4\n", ("a",), [[4]]),
        ("grade,a\ngood,1\naverage,2\n", ("a",), [[1], [2]]),
    ],
)
def test_what_only_looks_like_something_else(text, names, values):
    block = read(text)
    assert block.names == names
    assert_array_equal(block.values, values)


def test_a_counter_is_known_by_its_name_and_can_be_kept():
    text = "entry_id,a\n" + "".join(f"{n},{n % 3}\n" for n in range(30))
    assert read(text).names == ("a",)
    assert read(text, keep=["Entry_ID"]).names == ("entry_id", "a")


def test_a_zone_in_the_header_that_has_lost_its_sign_is_refused():
    text = "Date Time GMT 04 00,a\n2024-05-17 09:30:05,1\n"
    with pytest.raises(Invalid, match="lost its sign"):
        read(text)
    assert read(text, timezone="America/New_York").times.tolist() == TIMES[:1]


def test_a_comma_for_both_thousands_and_decimals_is_refused():
    with pytest.raises(Invalid, match="decimals or thousands"):
        read("temp;flow\n21,5;980\n21,6;1,015\n")


def test_options():
    block = read("A;B;Label\n-200,0;ERR;1\n1,5;2;0\n", missing=[-200, "err"], ignore=["label"])
    assert_array_equal(block.values, [[nan, nan], [1.5, 2]])
    assert read("at,a\n5,1\n", time_field="at").times.tolist() == [5]
    local = read("time,a\n2024-05-17 15:30:05,1\n", timezone="Europe/Rome")
    assert local.times.tolist() == TIMES[:1]
    body = "Температура\n1\n".encode("cp1251")
    assert reading.read(body, "text/csv; charset=windows-1251").names == ("Температура",)
    with pytest.raises(Malformed) as caught:
        reading.read("日時,温度(℃)\n1,2\n".encode("cp932"), "text/csv")
    assert "`encoding`" in caught.value.remedy


@pytest.mark.parametrize(
    ("text", "option", "choice"),
    [
        ("time,a\n01/02/2024 10:00,1\n", "date_order", "dmy"),
        ("time,a\n24/05/17 09:00,1\n", "date_order", "ymd"),
        ("a;b\n1,234;2\n", "decimal", "comma"),
        ("time,a\n2024-05-17 10:00:00 IST,1\n", "timezone", "Asia/Kolkata"),
    ],
)
def test_real_ambiguity_names_the_option_that_settles_it(text, option, choice):
    with pytest.raises(Invalid) as caught:
        read(text)
    assert f"`{option}`" in caught.value.remedy and caught.value.detail.startswith("Line 2")
    assert len(read(text, **{option: choice}).values) == 1


def test_a_later_date_settles_the_order():
    assert np.diff(read("date,a\n12/03/2024,1\n13/03/2024,2\n").times) == [86400]
    assert np.diff(read("date,a\n24-03-12,1\n24-03-13,2\n").times) == [86400]


@pytest.mark.parametrize(
    ("text", "line", "row", "field"),
    [
        ("a,b\n1,2\n\n3,x\n5,6\n", 4, 1, "b"),
        ("a,b\nx,2\n3,4\n", 2, 0, "a"),
        ("about 1.5,2\n3.5,4\n5.5,6\n", 1, 0, "0"),
        ("a,b\n1,2\n3,inf\n", 3, 1, "b"),
        ("a,b\n1,2\n3,1e31\n", 3, 1, "b"),
        ("a,b\n1,2\n3,4,5\n", 3, 1, None),
        ("a,b\n1,2,3\n", 2, 0, None),
        ("a,b,c\n1,2,3\n4,5\n", 3, 1, None),
        ("a,b\n1 W,2\n1 W,2\n3 V,4\n", 4, 2, "a"),
        ("a;b\n1,200,5;2\n1,300,5;2\n", 2, 0, "a"),
        ("at,a\n2024-05-17T09:30:00 02:00,1\n", 2, 0, "at"),
        ("at,a\n2024-05-17T09:30:000200,1\n", 2, 0, "at"),
        ("at,a\n2024-05-17,1\n9999-12-31,2\n", 3, 1, "at"),
        ("time,a\n2024-05-17,1\n2024-05-18,1\nsoon,2\n2024-05-20,1\n", 4, 2, "time"),
        ("time,a\n2024-05-17,1\n2024-05-18,1\n181,2\n2024-05-20,1\n", 4, 2, "time"),
        ('a,b\n1,x\n2,"y\n3,z\n', 3, None, None),
    ],
)
def test_a_fault_is_named_with_its_place(text, line, row, field):
    with pytest.raises(ShoalError) as caught:
        read(text)
    error = caught.value
    assert (error.detail.split(":")[0], error.row, error.field) == (f"Line {line}", row, field)


@pytest.mark.parametrize(
    "text", ["", "a,b\n", "a,b\nx,y\n", "a,b1,23,4", "a,b,on\n", "Log 1\nname,site\n"]
)
def test_no_samples(text):
    with pytest.raises(Invalid):
        read(text)
