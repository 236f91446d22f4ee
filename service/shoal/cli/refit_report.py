"""A refit's result, for a terminal."""

import shlex
from collections.abc import Iterator
from typing import Any

from rich.console import Console
from rich.table import Table

from shoal.cli.common import printable

Json = dict[str, Any]

_CLUSTERS, _FEATURES = 30, 6


def print_report(stream: str, job: Json) -> None:
    result, console = job["result"], Console(markup=False, emoji=False, highlight=False)
    noise = f", {result['noise']:,} of them noise" if result["noise"] else ""
    console.print(
        f"Refit {job['id']}: {result['method']} found {result['k']} "
        f"cluster{'s' * (result['k'] != 1)} in {result['rows']:,} samples{noise} "
        f"(seq {result['from_seq']} to {result['to_seq']}, {result['seconds']:.1f} s).",
        soft_wrap=True,
    )
    if result["k"]:
        console.print("", _clusters(result, job["adoption"]), "", _comparison(result), "")
    for line in (*_findings(result), *result["notes"], *_sequel(stream, job)):
        console.print(line, soft_wrap=True)


def _clusters(result: Json, adoption: Json | None) -> Table:
    features = result["features"][:_FEATURES]
    table = _table("id" if adoption else "cluster", "size", "silhouette", *map(printable, features))
    largest = sorted(result["clusters"], key=lambda cluster: -cluster["size"])[:_CLUSTERS]
    for cluster in largest:
        table.add_row(
            str(adoption["ids"][cluster["id"]] if adoption else cluster["id"]),
            f"{cluster['size']:,}",
            _number(cluster["silhouette"], ".2f"),
            *(_number(value, ".5g") for value in cluster["center"][:_FEATURES]),
        )
    if result["k"] > len(largest) or len(result["features"]) > _FEATURES:
        table.caption = "--json shows more clusters and features"
    return table


def _comparison(result: Json) -> Table:
    live, table = result["live"], _table("", "refit", "live")
    errors = result["criteria"]["squared_error"], live["squared_error"]
    table.add_row("clusters", str(result["k"]), str(live["k"]))
    table.add_row("silhouette", *(_number(each["silhouette"], ".3f") for each in (result, live)))
    table.add_row("squared error", *(_number(error, ".5g") for error in errors))
    if held := result["critiques"]:
        counts = (f"{held[whose]}/{held['total']}" for whose in ("refit", "live"))
        table.add_row("critiques held", *counts)
    return table


def _findings(result: Json) -> Iterator[str]:
    yield f"Agreement with the live model (adjusted Rand): {result['live']['adjusted_rand']:.2f}."
    if choice := result["choice"]:
        test = choice["split_test"]
        chance = f"; p = {test['p_value']:.2g} that there is only one cluster" if test else ""
        yield f"k was chosen by {choice['by'].replace('_', ' ')}{chance}."
    if (cophenetic := result["cophenetic_correlation"]) is not None:
        yield f"Cophenetic correlation: {cophenetic:.2f}."
    if details := result["details"].items():
        yield ", ".join(f"{n} {_number(v, '.6g') if type(v) is float else v}" for n, v in details)


def _sequel(stream: str, job: Json) -> Iterator[str]:
    command = f"shoal refit {shlex.quote(stream)}"
    if adoption := job["adoption"]:
        counts = (
            f"{name} {len(adoption[name])}"
            for name in ("survivals", "splits", "merges", "births", "retirements")
        )
        yield f"Adopted at seq {adoption['seq']}: {', '.join(counts)}."
        yield f"To undo it: {command} --rollback"
    elif not job["not_adopted"] and job["result"]["k"]:
        yield f"To adopt it: {command} --id {job['id']} --adopt"


def _table(*headings: str) -> Table:
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading, justify="right" if heading else "left", overflow="fold")
    return table


def _number(value: float | None, style: str) -> str:
    return "-" if value is None else format(value, style)
