"""Streams and clusters as tables for a terminal."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import starmap
from typing import TYPE_CHECKING, Any

from shoal.cli.common import printable, say
from shoal.wording import figure

if TYPE_CHECKING:
    from rich.console import Console

MOST_CLUSTERS = 30
_NAME_START, _NAME_END = 13, 12  # characters that are shown of a long name


def console(to_errors: bool = False) -> "Console":
    """It takes no markup from users' text, and wraps no table that goes to a file."""
    from rich.console import Console

    output = Console(stderr=to_errors, markup=False, emoji=False, highlight=False, soft_wrap=True)
    if not output.is_terminal:
        output.width = 200
    return output


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], left: Sequence[int] = ()
) -> None:
    """Rich folds a table that is too wide, but is too slow for a year of episodes."""
    from rich.cells import cell_len
    from rich.table import Table

    def padded(column: int, cell: str) -> str:
        gap = " " * (widths[column] - cell_len(cell))
        return cell + gap if column in left else gap + cell

    output, lines = console(), [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    if sum(widths) + 2 * (len(widths) - 1) <= output.width:
        head, *body = ("  ".join(starmap(padded, enumerate(line))).rstrip() for line in lines)
        output.print(head, style="bold")
        output.file.writelines(f"{line}\n" for line in body)
        return
    table = Table(box=None, pad_edge=False)
    for column, name in enumerate(lines[0]):
        table.add_column(name, justify="left" if column in left else "right", overflow="fold")
    for line in lines[1:]:
        table.add_row(*line)
    output.print(table, soft_wrap=False)


def regime(row: Mapping[str, Any]) -> str:
    if row["cluster"] is None:
        return "-"
    return f"{row['label']} ({row['cluster']})" if row["label"] else str(row["cluster"])


def print_left_out(left_out: Mapping[str, str]) -> None:
    if left_out:
        listed = ", ".join(f"{name} ({why})" for name, why in left_out.items())
        say(f"Left out: {listed}")


def print_clusters(state: Mapping[str, Any], every: bool = False) -> None:
    """The largest clusters' centres, in the features that differ most where not all fit."""
    clusters = sorted(state["clusters"], key=lambda cluster: -cluster["count"])
    shown = clusters if every else clusters[:MOST_CLUSTERS]
    say(f"Clusters: {len(clusters):,}" + (", with their centres in raw units" if shown else ""))
    if not shown:
        return
    total = sum(cluster["count"] for cluster in clusters) or 1
    columns = [
        ["id", *(f"{c['id']}{'?' if c['provisional'] else ''}" for c in shown)],
        ["label", *(", ".join(c["labels"]) for c in shown)],
        ["samples", *(f"{c['count']:,}" for c in shown)],
        ["share", *(f"{c['count'] / total:.1%}" for c in shown)],
    ]
    if not (named := any(columns[1][1:])):
        del columns[1]
    room = console().width - sum(map(_width, columns))
    centres: dict[int, list[str]] = {}
    for feature in _by_contrast(shown, state["scale"]):
        name = _shortened(state["features"][feature])
        column = [name, *(figure(cluster["center"][feature]) for cluster in shown)]
        if (room := room - _width(column)) < 0 and centres:
            break
        centres[feature] = column
    header, *rows = zip(*columns, *(centres[feature] for feature in sorted(centres)), strict=True)
    print_table(header, rows, left=[1] if named else [])

    if any(cluster["provisional"] for cluster in shown):
        say("A cluster with ? is provisional.")
    if len(shown) < len(clusters):
        say(f"These are the {len(shown)} largest; `shoal show --all` lists every one.")
    if len(centres) < len(state["features"]):
        say(
            f"Of {len(state['features'])} features, these {len(centres)} differ most; "
            "`shoal show --json` gives every one."
        )


def _shortened(name: str) -> str:
    """In the middle, since nested and SenML names differ only at the end."""
    return min(name, f"{name[:_NAME_START]}...{name[-_NAME_END:]}", key=len)


def _width(column: Sequence[str]) -> int:
    return max(map(len, column)) + 2


def _by_contrast(clusters: Sequence[Mapping[str, Any]], scale: Sequence[float]) -> list[int]:
    def contrast(feature: int) -> float:
        known = [
            (c["center"][feature], c["count"]) for c in clusters if c["center"][feature] is not None
        ]
        total = sum(count for _, count in known) or 1
        mean = sum(value * count for value, count in known) / total
        return float(
            sum(abs(value - mean) * count for value, count in known) / total / scale[feature]
        )

    return sorted(range(len(scale)), key=contrast, reverse=True)
