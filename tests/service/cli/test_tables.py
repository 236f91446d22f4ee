import io
import subprocess
import sys

from rich.console import Console

from shoal.cli import tables


def printed(width, monkeypatch):
    output = Console(file=io.StringIO(), width=width, markup=False)
    monkeypatch.setattr(tables, "console", lambda: output)
    tables.print_table(["[b]label", "samples"], [["待機", 7], ["full\x1b load", "1,200"]], [0])
    return output.file.getvalue().splitlines()


def test_columns_line_up_by_their_width_on_screen_and_fold_where_they_do_not_fit(monkeypatch):
    assert printed(19, monkeypatch) == [
        "[b]label    samples",
        "待機              7",
        "full\ufffd load    1,200",
    ]
    assert max(map(len, printed(18, monkeypatch))) <= 18
    assert len(printed(18, monkeypatch)) > 3


def test_long_names_that_differ_at_the_end_can_be_told_apart(capsys):
    cluster = {"id": 0, "count": 5, "provisional": False, "labels": [], "center": [20, 60]}
    features = [f"urn:dev:ow:10e2073a01080063:{name}" for name in ("temp", "humidity")]
    tables.print_clusters({"clusters": [cluster], "features": features, "scale": [1, 1]})
    temp, humidity = capsys.readouterr().out.splitlines()[1].split()[-2:]
    assert temp.endswith(":temp") and humidity.endswith(":humidity")


def test_a_command_that_sends_no_samples_does_not_wait_for_numpy():
    program = "import sys, shoal.cli.tables, shoal.client; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
