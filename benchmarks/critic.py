"""How much critiques help, with a simulated labeller and the default learner, over HTTP.

python -m benchmarks.critic STREAM_FOLDER
"""

import argparse
import tempfile
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from benchmarks.report import print_table
from benchmarks.streams import LabelledStream, load_streams
from shoal.client import Client
from tests.servers import Service

PUSH = 50
LABELLED, JUDGED, MISTAKEN = 0.02, 0.05, 0.1


class Served:
    """A new stream on the service."""

    def __init__(self, client: Client, **settings: Any) -> None:
        self.client, self.name = client, uuid.uuid4().hex
        client.create(self.name, **settings)

    def push(self, x: np.ndarray) -> tuple[list[int], list[str | None]]:
        answers = self.client.push(self.name, x)
        return list(answers.cluster), list(answers.label)

    def critique(self, critiques: list[dict[str, Any]]) -> None:
        self.client.critique(self.name, critiques)

    def review(self, limit: int) -> list[int]:
        return [sample["seq"] for sample in self.client.review(self.name, limit)]

    def n_clusters(self) -> int:
        return len(self.client.state(self.name)["clusters"])


def pushes(stream: LabelledStream) -> Iterator[range]:
    n = len(stream.x)
    return (range(start, min(start + PUSH, n)) for start in range(0, n, PUSH))


def drawn(stream: LabelledStream, share: float, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).random(len(stream.x)) < share


def told(stream: LabelledStream, mistaken: float, seed: int) -> np.ndarray:
    """The class that the labeller would give each sample: now and then, any other."""
    rng, k = np.random.default_rng([seed, 1]), len(stream.classes)
    slip = (rng.random(len(stream.x)) < mistaken) * rng.integers(1, max(k, 2), len(stream.x))
    return (stream.truth + slip) % k


def neighbour_error(stream: LabelledStream, seed: int, mistaken: float = 0) -> float:
    """The nearest of the same labels, on features standardised over the whole stream."""
    x = (stream.x - stream.x.mean(axis=0)) / np.maximum(stream.x.std(axis=0), 1e-12)
    labelled, said = np.flatnonzero(drawn(stream, LABELLED, seed)), told(stream, mistaken, seed)
    answers = np.full(len(x), -1)
    for rows in pushes(stream):
        if len(known := labelled[labelled < rows.start]):
            answers[rows] = said[known[cdist(x[rows], x[known]).argmin(axis=1)]]
    return float((answers != stream.truth)[stream.scored].mean())


def label_error(
    subject: Served, stream: LabelledStream, seed: int, queue: bool = False, mistaken: float = 0
) -> float:
    """Labels on a random 2%, or on 1% from the queue. No label counts as a wrong one."""
    labelled, said = drawn(stream, LABELLED, seed), told(stream, mistaken, seed)
    answers, asked = [], 0
    for rows in pushes(stream):
        answers += subject.push(stream.x[rows])[1]
        if queue:
            due = int(rows.stop * LABELLED / 2) - asked
            seqs = subject.review(due) if due else []
            asked += len(seqs)
        else:
            seqs = [seq for seq in rows if labelled[seq]]
        if seqs:
            subject.critique([{"seq": seq, "label": stream.classes[said[seq]]} for seq in seqs])
    return float(
        (np.array(answers) != np.array(stream.classes)[stream.truth])[stream.scored].mean()
    )


def wrong_answers(
    subject: Served, stream: LabelledStream, seed: int, share: float, mistaken: float = 0
) -> tuple[float, int]:
    """The share of answers that are not of their cluster's majority class, and the clusters left.

    The labeller goes by each cluster's majority so far, and the score by its majority in the end.
    """
    judged, slips = drawn(stream, share, seed), drawn(stream, mistaken, seed + 1000)
    members: defaultdict[int, Counter[int]] = defaultdict(Counter)
    answers: list[int] = []
    for rows in pushes(stream):
        answers += subject.push(stream.x[rows])[0]
        for seq in rows:
            members[answers[seq]][stream.truth[seq]] += 1
        critiques = []
        for seq in filter(judged.__getitem__, rows):
            classes = members[answers[seq]]
            right = classes[stream.truth[seq]] == max(classes.values())
            critiques.append({"seq": seq, "verdict": "right" if right != slips[seq] else "wrong"})
        if critiques:
            subject.critique(critiques)
    clusters, truth = np.array(answers)[stream.scored], stream.truth[stream.scored]
    right = sum(np.bincount(truth[clusters == each]).max() for each in np.unique(clusters))
    return 1 - right / len(truth), subject.n_clusters()


def with_labels(new: Callable[..., Served], stream: LabelledStream, seed: int) -> dict[str, float]:
    return {
        "nearest neighbour, 2%": neighbour_error(stream, seed),
        "random 2%": label_error(new(), stream, seed),
        "queue, 1%": label_error(new(), stream, seed, queue=True),
        "nearest neighbour, 1 in 10 mistaken": neighbour_error(stream, seed, MISTAKEN),
        "random 2%, 1 in 10 mistaken": label_error(new(), stream, seed, mistaken=MISTAKEN),
    }


def with_verdicts(
    new: Callable[..., Served], stream: LabelledStream, seed: int
) -> dict[str, float]:
    runs = {"no critic": wrong_answers(new(), stream, seed, 0)}
    _, k = runs["5% judged"] = wrong_answers(new(), stream, seed, JUDGED)
    runs["1 in 10 mistaken"] = wrong_answers(new(), stream, seed, JUDGED, MISTAKEN)
    runs["control"] = wrong_answers(new(k=k), stream, seed, 0)
    figures = {name: wrong for name, (wrong, _) in runs.items()}
    return figures | {f"clusters: {name}": clusters for name, (_, clusters) in runs.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=1, help="random draws to average over")
    parser.add_argument("--only", choices=["labels", "verdicts"])
    options = parser.parse_args()
    streams = list(load_streams(options.folder))
    trials = {"labels": with_labels, "verdicts": with_verdicts}
    with tempfile.TemporaryDirectory() as folder, Service(folder) as service:
        client = Client(service.url)

        def new(**settings: Any) -> Served:
            return Served(client, **settings)

        for trial in [trials[options.only]] if options.only else trials.values():
            runs = [[trial(new, each, seed) for seed in range(options.seeds)] for each in streams]
            table = np.array([[list(run.values()) for run in row] for row in runs]).mean(axis=1)
            names = [*(stream.name for stream in streams), "**mean**"]
            rows = zip(names, np.vstack([table, table.mean(axis=0)]).round(3), strict=True)
            print_table(
                ["Stream", *runs[0][0]], ([name, *map("{:g}".format, row)] for name, row in rows)
            )


if __name__ == "__main__":
    main()
