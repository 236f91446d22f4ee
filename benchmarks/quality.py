"""How well the answers given at arrival agree with the true classes of labelled streams.

Run `python -m benchmarks.quality FOLDER`. Without a folder, it scores made-up shapes and the data
sets that come with scikit-learn. Readings go in raw, and the first tenth of a stream is not scored.
"""

import argparse
import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from sklearn import datasets
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score

from benchmarks.report import print_table
from benchmarks.shapes import SHAPES
from benchmarks.streams import LabelledStream, load_streams
from shoal_algorithms import Model

HEADER = ["Stream", "Classes", "ARI", "AMI", "Clusters", "Churn", "ARI with `k`"]


def own_streams() -> Iterator[LabelledStream]:
    made = {name: shape(np.random.default_rng(0)) for name, shape in SHAPES.items()}
    for name in ("iris", "wine", "breast_cancer", "digits"):
        x, truth = getattr(datasets, f"load_{name}")(return_X_y=True)
        shuffled = np.random.default_rng(0).permutation(len(x))
        by_class = shuffled[np.argsort(truth[shuffled], kind="stable")]
        made[f"{name}, shuffled"] = x[shuffled], truth[shuffled]
        made[f"{name}, sorted"] = x[by_class], truth[by_class]
    for name, (x, truth) in made.items():
        yield LabelledStream(name, x, truth, [str(each) for each in np.unique(truth)])


def score(stream: LabelledStream, algorithm: str) -> list[float]:
    """ARI, AMI, the clusters at the end, the churn, and ARI given the number of classes.

    Churn is the percentage of answers whose id has ended by the end of the stream.
    """
    truth, model = stream.truth[stream.scored], Model(algorithm=algorithm)
    answers = model.partial_fit(stream.x).cluster[stream.scored]
    clusters = model.clusters()
    hinted = np.nan
    if algorithm not in ("leader_follower", "art"):
        ids = Model(algorithm=algorithm, k=len(stream.classes)).partial_fit(stream.x).cluster
        hinted = adjusted_rand_score(truth, ids[stream.scored])
    return [
        adjusted_rand_score(truth, answers),
        adjusted_mutual_info_score(truth, answers),
        sum(not cluster.provisional for cluster in clusters),
        100 * np.isin(answers, [cluster.id for cluster in clusters], invert=True).mean(),
        hinted,
    ]


def rows(
    streams: Iterable[LabelledStream], algorithm: str, peers: dict[str, dict]
) -> Iterator[list[object]]:
    def show(ari: float, ami: float, clusters: float, churn: float, *rest: float) -> list[str]:
        others = ("" if np.isnan(each) else f"{each:.2f}" for each in rest)
        return [f"{ari:.2f}", f"{ami:.2f}", f"{clusters:.0f}", f"{churn:.0f}%", *others]

    scores = []
    for stream in streams:
        best = [max(run["ari"] for run in peers[stream.name].values())] if peers else []
        scores.append(score(stream, algorithm) + best)
        yield [stream.name, len(stream.classes), *show(*scores[-1])]
    yield ["**Mean**", "", *show(*np.mean(scores, axis=0))]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", help="CSV files with a label column")
    parser.add_argument("--algorithm", default="auto")
    parser.add_argument("--peers", type=Path, help='JSON of {stream: {peer: {"ari": score}}}')
    args = parser.parse_args()
    known = json.loads(args.peers.read_text()) if args.peers else {}
    chosen = load_streams(args.folder) if args.folder else own_streams()
    print_table(HEADER + ["Best peer"] * bool(known), rows(chosen, args.algorithm, known))
