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


def test_a_command_that_sends_no_samples_does_not_wait_for_numpy():
    program = "import sys, shoal.cli.tables, shoal.client; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
