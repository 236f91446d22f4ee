import csv
import gzip
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from shoal import __version__
from shoal.cli import main
from shoal.formats.files import source

CASES = Path(__file__).parents[2] / "data" / "reading"
LOG = "Title\nid;Date;Time;temp;Label\n" + "".join(
    f"{n};17.05.2024;10:{n:02}:00;{20 + 60 * (n % 2)},5;={n % 2}\n" for n in range(40)
)


@pytest.fixture
def shoal(service, tmp_path, monkeypatch, capfd):
    """Runs a command in this process, and gives its status and all that it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SHOAL_URL", service.url)
    Path("log.csv").write_text(LOG)

    def shoal(*arguments):
        monkeypatch.setattr(sys, "argv", ["shoal", *arguments])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, "".join(capfd.readouterr())

    return shoal


def test_usage_has_a_row_for_each_label_with_its_starts_and_totals(shoal, http, stream):
    http.put(f"/v1/streams/{stream}", json={"algorithm": "kmeans", "k": 2})
    shoal("push", stream, "log.csv", "--ignore", "label")
    assert shoal("configure", stream, "--totals", "temp") == (
        0,
        "totals: temp\nangles: -\nhold: -\n",
    )
    for cluster in 0, 1:
        http.patch(f"/v1/streams/{stream}/clusters/{cluster}", json={"label": "on"})
    _, row = shoal("usage", stream)[1].splitlines()
    assert row.split()[2:] == ["on", "0:39:00", "100.0%", "40", "1", "32.33"]


def test_a_baseline_lists_the_normal_ranges_of_unnamed_regimes(shoal, stream):
    shoal("push", stream, "log.csv", "--ignore", "label")
    status, printed = shoal("baseline", stream, "--timezone", "Europe/Oslo")
    sentence, header, first, *_ = printed.splitlines()
    assert status == 0 and "40 samples" in sentence and "(Europe/Oslo)" in sentence
    assert first.split()[header.split().index("reading")] == "temp" and "None" not in printed


def test_push_reports_clusters_in_raw_units_and_writes_the_rows(shoal, http, stream):
    http.put(f"/v1/streams/{stream}", json={"algorithm": "kmeans", "k": 2})
    status, printed = shoal("push", stream, "log.csv", "--ignore", "label", "--out", "out.csv")
    assert status == 0
    for said in "Pushed 40 samples", "id (row counter)", "20.50", "80.50":
        assert said in printed
    with Path("out.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [rows[1][name] for name in ("Time", "temp", "Label")] == ["10:01:00", "80.5", "'=1"]
    assert [row["cluster"] for row in rows] == ["0", "1"] * 20

    http.patch(f"/v1/streams/{stream}/clusters/0", json={"label": "[red]\x1b[2J"})
    assert "[red]\ufffd[2J" in shoal("show", stream)[1]
    assert json.loads(shoal("show", stream, "--json")[1])["features"] == ["temp"]
    assert shoal("streams", "--prefix", stream)[1].splitlines()[1].split()[1:4] == [
        "kmeans",
        "40",
        "2",
    ]


@pytest.mark.parametrize("name", ["delta-x.lvm", "start-and-period.csv"])
def test_a_file_without_times_says_so_and_can_be_given_them(shoal, http, stream, name):
    path = str(CASES / name)
    assert "--start '2025-06-14 09:00' --every 15s" in shoal("push", stream, path, "--dry-run")[1]
    timing = "--start", "2023-11-14 23:13:20", "--timezone", "Europe/Rome"
    assert "--every" in shoal("push", stream, path, *timing)[1]
    status, printed = shoal("push", stream, path, *timing, "--every", "15s")
    assert status == 0 and "No times" not in printed
    samples = http.get(f"/v1/streams/{stream}/samples").json()["samples"]
    assert [each["time"] for each in samples] == [1.7e9 + 15 * n for n in range(40)]


@pytest.mark.parametrize(
    ("name", "options", "features"),
    [
        ("register-rows.csv", [], ["Import", "Export"]),
        ("sparkplug.ndjson", [], ["Temp", "Pressure", "Speed"]),
        ("opcua.ndjson", [], ["Temp", "Pressure", "Speed"]),
        ("two-blocks.csv", ["--table", "2"], ["Usage(kWh)"]),
    ],
)
def test_the_stream_reads_a_file_as_the_command_did(shoal, http, stream, name, options, features):
    status, printed = shoal("push", stream, str(CASES / name), *options, "--out", "out.csv")
    assert status == 0 and "--split-by" not in printed
    assert http.get(f"/v1/streams/{stream}").json()["features"] == features


def test_a_total_that_is_misread_gives_no_huge_rate(shoal, http, stream):
    shoal("push", stream, str(CASES / "total-reads-zero.csv.gz"), "--rates", "energy_total")
    span = {"from_seq": 1499, "limit": 4}
    samples = http.get(f"/v1/streams/{stream}/samples", params=span).json()["samples"]
    usual = pytest.approx(0.0008, abs=0.0002)
    assert [each["values"] for each in samples] == [[usual], [None], [None], [usual]]


def test_a_log_with_only_times_of_day_may_grow_past_midnight(shoal, http, stream):
    rows = [f"{hour % 24:02}:00:00,{hour}\n" for hour in range(20, 60)]
    for end in 10, 10, 40:
        Path("part.csv").write_text("time,a\n" + "".join(rows[:end]))
        assert shoal("push", stream, "part.csv")[0] == 0
    samples = http.get(f"/v1/streams/{stream}/samples").json()["samples"]
    assert [each["time"] / 3600 for each in samples] == list(range(20, 60))


def test_a_log_may_end_within_the_hour_that_comes_twice(shoal, http, stream):
    header, *rows = gzip.decompress((CASES / "clocks-go-back.csv.gz").read_bytes()).splitlines(True)
    for part in rows[:320], rows[320:326], rows[326:327], rows[327:400]:
        Path("part.csv").write_bytes(b"".join([header, *part]))
        assert shoal("push", stream, "part.csv", "--timezone", "Europe/Berlin")[0] == 0
    samples = http.get(f"/v1/streams/{stream}/samples", params={"limit": 1000}).json()["samples"]
    assert [each["time"] - samples[0]["time"] for each in samples] == [300 * n for n in range(400)]


def test_a_start_dates_elapsed_times_and_no_others(shoal, http, stream):
    Path("run.csv").write_text("Time (ms),a\n0,1.5\n500,2.5\n")
    assert shoal("push", stream, "run.csv", "--start", "1700000000")[0] == 0
    samples = http.get(f"/v1/streams/{stream}/samples").json()["samples"]
    assert [each["time"] for each in samples] == [1.7e9, 1.7e9 + 0.5]
    status, printed = shoal("push", f"{stream}-dated", "log.csv", "--start", "1700000000")
    assert status == 1 and "times of their own" in printed


@pytest.mark.parametrize(
    ("content", "options", "said"),
    [
        (LOG + "40;17.05.2024;11:00:00;hot;x\n", [], "Line 43"),
        (LOG.replace("17.05.", "01/05/"), [], "--date-order"),
        (LOG, ["--ignore", "lable"], "no column 'lable'"),
        (LOG, ["--out", "log.csv"], "being read"),
        (LOG, ["--timezone", "Mars"], "no such time zone"),
        ("", [], "no samples"),
    ],
    ids=range(6),
)
def test_a_refused_file_changes_nothing(shoal, http, stream, content, options, said):
    Path("log.csv").write_text(content)
    status, printed = shoal("push", stream, "log.csv", *options)
    assert status and said in printed
    assert http.get(f"/v1/streams/{stream}").status_code == 404
    assert Path("log.csv").read_text() == content


def test_standard_input_is_answered_as_it_arrives(service, stream):
    command = [sys.executable, "-m", "shoal", "push", stream, "-", "--url", service.url]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*command, "--out", "-"], text=True, bufsize=1, **pipes) as bridge:
        bridge.stdin.write('{"temp": 21.5}\n')
        assert bridge.stdout.readline().startswith('"temp","seq","cluster"')
        assert bridge.stdout.readline().startswith("21.5,0,")
        bridge.stdin.write('offline\n{"temp": "hot"}\n{"temp": 22}\n')
        assert bridge.stdout.readline().startswith("22,1,")
        _, errors = bridge.communicate()
    assert bridge.returncode == 1 and errors.count("Skipped") == 2 and "Pushed 2" in errors


def test_a_dry_run_shows_the_schema_and_sends_nothing(shoal, http, stream):
    status, printed = shoal("push", stream, "log.csv", "--dry-run")
    assert status == 0 and "40 samples of 1 features, from 2024-05-17T10:00:00" in printed
    assert ["temp", "reading", "20.5", "to", "80.5"] in [
        line.split() for line in printed.split("\n")
    ]
    assert http.get(f"/v1/streams/{stream}").status_code == 404


def test_a_file_that_is_pushed_again_counts_once_even_when_it_has_grown(
    shoal, http, stream, monkeypatch
):
    def seen_after(*options):
        status, printed = shoal("push", stream, "log.csv", *options)
        assert status == 0, printed
        return http.get(f"/v1/streams/{stream}").json()["samples_seen"], "already pushed" in printed

    monkeypatch.setattr(source, "_PIECE_BYTES", 300)
    assert [seen_after(), seen_after()] == [(40, False), (40, True)]
    Path("log.csv").write_text(LOG + "40;17.05.2024;11:00:00;20,5;x\n")
    assert seen_after("--out", "out.csv") == (41, True)
    assert seen_after("--out", "out.csv") == (41, True)
    assert pd.read_csv("out.csv")[["Time", "seq"]].to_numpy().tolist() == [["11:00:00", 40]]
    assert seen_after("--again") == (82, False)


def test_split_by_makes_a_stream_for_each_device(shoal, http, stream):
    feed = str(Path(__file__).parents[2] / "data/reading/radio-id-channel.ndjson")
    assert "--split-by id" in shoal("push", stream, feed)[1]
    assert (
        shoal("push", stream, feed, "--split-by", "id", "--tags", "battery", "--out", "o.csv")[0]
        == 0
    )
    for device in 5, 65:
        samples = http.get(f"/v1/streams/{stream},id={device}/samples").json()["samples"]
        assert [sample["tags"] for sample in samples] == [{"battery": "OK"}] * 5
    assert pd.read_csv("o.csv")["stream"].nunique() == 2


def test_export_and_import(shoal, stream):
    shoal("push", stream, "log.csv")
    assert shoal("export", stream)[0] == 0
    assert "40 samples" in shoal("import", f"{stream}-2", f"{stream}.shoal")[1]
    shoal("export", f"{stream}-2", "window.parquet", "--last", "3")
    assert pd.read_parquet("window.parquet")["temp"].tolist() == [80.5, 20.5, 80.5]
    assert shoal("export", f"{stream}-3", "log.csv")[0] == 1
    assert Path("log.csv").read_text() == LOG


def test_help_loads_nothing_heavy():
    heavy = "{'httpx', 'numpy', 'pydantic', 'rich'}"
    code = f"import sys, shoal.cli; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_version(shoal):
    assert shoal("--version") == (0, f"shoal {__version__}\n")
