"""A refit's result, for a terminal."""

import shlex
from collections.abc import Iterator

from shoal.cli.common import Json, say
from shoal.cli.tables import MOST_CLUSTERS, console, print_table
from shoal.wording import figure

_COLUMN = 14  # about the width of a feature's


def print_report(stream: str, job: Json) -> None:
    result = job["result"]
    noise = f", {result['noise']:,} of them noise" if result["noise"] else ""
    say(
        f"Refit {job['id']}: {result['method']} found {result['k']} "
        f"cluster{'s' * (result['k'] != 1)} in {result['rows']:,} samples{noise} "
        f"(seq {result['from_seq']} to {result['to_seq']}, {result['seconds']:.1f} s)."
    )
    say()
    if result["k"]:
        _print_clusters(result, job["adoption"])
        say()
        print_table(["", "refit", "old"], _comparison(result), left=[0])
        say()
    for line in (*_findings(result), *result["notes"], *_sequel(stream, job)):
        say(line)


def _print_clusters(result: Json, adoption: Json | None) -> None:
    features = result["features"][: max(1, console().width // _COLUMN - 2)]
    largest = sorted(result["clusters"], key=lambda cluster: -cluster["size"])[:MOST_CLUSTERS]
    rows = (
        [
            adoption["ids"][cluster["id"]] if adoption else cluster["id"],
            f"{cluster['size']:,}",
            _score(cluster["silhouette"]),
            *map(figure, cluster["center"][: len(features)]),
        ]
        for cluster in largest
    )
    print_table(["id" if adoption else "cluster", "size", "silhouette", *features], rows)
    if result["k"] > len(largest) or len(result["features"]) > len(features):
        say("--json gives more clusters and features.")


def _comparison(result: Json) -> Iterator[list[object]]:
    live, errors = result["live"], result["criteria"]["squared_error"]
    yield ["clusters", result["k"], live["k"]]
    yield ["silhouette", _score(result["silhouette"]), _score(live["silhouette"])]
    yield ["squared error", figure(errors), figure(live["squared_error"])]
    if held := result["critiques"]:
        yield ["critiques held", *(f"{held[whose]}/{held['total']}" for whose in ("refit", "live"))]


def _findings(result: Json) -> Iterator[str]:
    yield f"Agreement with the old model (adjusted Rand): {result['live']['adjusted_rand']:.2f}."
    if choice := result["choice"]:
        test = choice["split_test"]
        chance = f"; p = {test['p_value']:.2g} that there is only one cluster" if test else ""
        yield f"k was chosen by {choice['by'].replace('_', ' ')}{chance}."
    if (cophenetic := result["cophenetic_correlation"]) is not None:
        yield f"Cophenetic correlation: {cophenetic:.2f}."
    if details := result["details"].items():
        yield ", ".join(f"{n} {figure(v) if type(v) is float else v}" for n, v in details)


def _sequel(stream: str, job: Json) -> Iterator[str]:
    command = f"shoal refit {shlex.quote(stream)}"
    if adoption := job["adoption"]:
        yield f"Adopted at seq {adoption['seq']}: {_counts(adoption)}."
        yield f"To undo it: {command} --id {job['id']} --rollback"
    elif (changes := job["result"]["changes"]) and not job["not_adopted"]:
        yield f"Adopting it would bring: {_counts(changes)}."
        for *ids, share in changes.get("strays", ()):
            old, new = (changes["names"].get(str(id_), f"cluster {id_}") for id_ in ids)
            yield f"{share:.0%} of {old} would become part of {new}."
        yield f"To adopt it: {command} --id {job['id']} --adopt"


def _counts(changes: Json) -> str:
    names = "survivals", "splits", "merges", "births", "retirements"
    return ", ".join(f"{name} {len(changes[name])}" for name in names)


def _score(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"
