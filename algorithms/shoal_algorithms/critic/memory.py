"""A bounded memory of judged samples, and of unjudged ones that show the shapes between them."""

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.critic import graph as graphs
from shoal_algorithms.critic import metric
from shoal_algorithms.critic.graph import (
    EMPTY,
    LABELLED,
    LINKS,
    MIND,
    NODE,
    NOWHERE,
    PLAIN,
    RIGHT,
    UNJUDGED,
    VOTES,
    WRONG,
    Graph,
)
from shoal_algorithms.critic.spreading import relink, spread
from shoal_algorithms.errors import Refused
from shoal_algorithms.online.scaling import robust_moments
from shoal_algorithms.online.table import Arrays, Records

_STEP = 64  # judged nodes that are added at a time
_ENOUGH_NODES = 64  # for links to say anything about where a cluster ends
_ENOUGH_LABELS = 8
# The learner's say in one of its clusters, in verdicts: by default, and where labels have spoken.
_VOICE, _WHISPER = 2.0, 0.002
_SPIKE = 6.0  # spreads past which a reading has no further say in the metric

# What is kept of a critique, beside its node.
CASE = np.dtype(
    [
        ("key", "i8"),  # a digest of the sample and the labeller
        ("content", "i8"),  # and of what was said
        ("judged", "i8"),  # the cluster
        ("told_at", "i8"),  # samples seen by then
        ("covered", "f4"),  # how far later verdicts nearby have taken its place
        ("approved", "?"),
        ("padding", "S3"),
    ]
)


class Memory:
    def __init__(self, d: int) -> None:
        self.pool = min(max(2**15 // d // 2 * 2, 128), 384)
        self.most_cases = min(max(2**15 // d // _STEP * _STEP, 256), 640)
        self.arrays: Arrays = {
            "mind": np.array([(0, 0, 0, 0, 0, 0, PLAIN, d, 1 / metric.HORIZONS[0])], MIND),
            "nodes": np.zeros(self.pool, NODE),
            "values": np.zeros((self.pool, d)),
            "cases": np.zeros(0, CASE),
            "scaling": np.array([np.zeros(d), np.ones(d)]),
            "mistakes": np.zeros(len(metric.HORIZONS)),
            "damping": np.zeros((0, d)),
        }
        self._graph: Graph | None = None

    @property
    def graph(self) -> Graph:
        """Built on first use, as most who load a model only list its clusters."""
        if self._graph is None:
            n, d = self.values.shape
            width = -(-d // 4) * 4
            saved = {name: self.arrays[name] for name in Graph._fields[:5]}
            self._graph = Graph(
                **saved,
                pool=self.pool,
                points=np.zeros((width, n), np.float32),
                when=np.zeros(n, np.float32),
                gaps=np.zeros(n, np.float32),
                columns=np.ascontiguousarray(saved["damping"].T),
                along=np.zeros(len(saved["damping"])),
                work=np.zeros((2, width)),
                near=np.zeros(LINKS, np.int64),
                far=np.zeros(LINKS),
                ballot=np.zeros(LINKS * VOTES, np.int64),
                tally=np.zeros(LINKS * VOTES + 1),
            )
            graphs.place_all(self._graph)
        return self._graph

    @property
    def mind(self) -> np.void:
        mind: np.void = self.arrays["mind"][0]
        return mind

    @property
    def nodes(self) -> Records:
        return self.arrays["nodes"]

    @property
    def values(self) -> Floats:
        return self.arrays["values"]

    @property
    def cases(self) -> Records:
        return self.arrays["cases"]

    @property
    def judged(self) -> Records:
        """The node of each case."""
        return self.nodes[self.pool :]

    @property
    def targets(self) -> Ints:
        """The cluster that each case puts its sample in; -1 where that is left to the learner."""
        return self.judged["votes"][:, 0]

    def check(self) -> None:
        """Refuse loaded arrays on which a kernel could run out of bounds or yield nonsense."""
        arrays, n = self.arrays, len(self.nodes)
        numbers = (self.values, arrays["scaling"], arrays["damping"], self.nodes["shares"])
        if not (
            len(self.values) == n == self.pool + len(self.cases) <= self.pool + self.most_cases
            and (len(arrays["mind"]), len(arrays["scaling"])) == (1, 2)
            and len(arrays["mistakes"]) == len(metric.HORIZONS)
            and self.nodes["links"].max() < n
            and all(np.isfinite(array).all() for array in numbers)
        ):
            raise Refused("its critic's memory is inconsistent")

    def around(self, x: Floats, seqs: Ints, bases: Ints) -> "Memory":
        """A copy that has the samples x (n, d) in place of the unjudged nodes."""
        other = Memory(x.shape[1])
        other.pool = len(x)
        other.arrays = {name: array.copy() for name, array in self.arrays.items()}
        nodes = np.zeros(len(x), NODE)
        nodes["seq"], nodes["base"], nodes["kind"] = seqs, bases, UNJUDGED
        other.arrays["nodes"] = np.concatenate([nodes, self.judged])
        filled = x.copy()
        for row in np.flatnonzero(np.isnan(x).any(axis=1)):
            graphs.embed(self.graph, x[row])
            filled[row] = self.graph.work[0, : x.shape[1]]
        other.arrays["values"] = np.vstack([filled, self.values[self.pool :]])
        relink(other.graph, -1)
        return other

    def look(self, x: Floats, seq: int, skipped: int = -1) -> None:
        """Make x (d,) the graph's latest sample, and find its nearest nodes."""
        graphs.embed(self.graph, x)
        graphs.search(self.graph, seq, skipped)

    def seed(self, x: Floats, bases: Ints, seq: int, inverse_scale: Floats | None) -> None:
        """Start from samples (n, d) of the stream so far."""
        self._rescale(x, inverse_scale)
        for values, base in zip(x[: self.pool], bases.tolist(), strict=False):
            self.look(values, seq)
            if graphs.twin(self.graph) < 0:
                graphs.enter(self.graph, int(self.mind["entered"]), seq, base, 0)

    # Cases

    def keep(self, x: Floats, seq: int, base: int, kind: int, target: int) -> int:
        """Remember a judged sample, and return the number of its case."""
        case = self._free_case()
        graph, cases = self.graph, self.cases
        self.look(x, seq)
        if 0 <= (copy := graphs.twin(graph)) < self.pool:
            self.erase(copy)
        graphs.enter(graph, self.pool + case, seq, base, 0)
        self.mind["verdicts"] += 1
        self.judged["kind"][case] = kind
        self.aim(case, target)
        np.minimum(self.nodes["lonely"], graph.gaps, out=self.nodes["lonely"])
        cases["covered"][case] = 0
        neighbours = graph.near[graph.near >= self.pool] - self.pool
        cases["covered"][neighbours] += 1 / np.arange(1, len(neighbours) + 1)
        return case

    def aim(self, cases: int | Ints, target: int | Ints) -> None:
        self.targets[cases] = target
        self.judged["shares"][cases, 0] = target >= 0
        self.judged["silence"][cases] = target < 0

    def erase(self, nodes: int | Ints) -> None:
        self.nodes["kind"][nodes] = EMPTY
        self.nodes["votes"][nodes], self.nodes["shares"][nodes] = -1, 0
        if self._graph:
            self._graph.points[:, nodes] = 0
            self._graph.points[0, nodes] = NOWHERE

    def _free_case(self) -> int:
        """At the cap, the case that later ones have most covered goes, unless it stands alone."""
        size, kinds = len(self.cases), self.judged["kind"]
        if size and kinds.min() == EMPTY:
            return int(kinds.argmin())
        if size < self.most_cases:
            for name in ("nodes", "values", "cases"):
                old = self.arrays[name]
                more = np.zeros((_STEP, *old.shape[1:]), old.dtype)
                self.arrays[name] = np.concatenate([old, more])
            self._graph = None
            self.erase(self.pool + size + np.arange(_STEP))
            return size
        for case in np.argsort(-self.cases["covered"], kind="stable").tolist():
            if np.count_nonzero(self.targets == self.targets[case]) > 1:
                break
        self.erase(self.pool + case)
        return int(case)

    def score_horizons(self, x: Floats, seq: int, cluster: int, belongs: bool) -> None:
        """Note which horizons would have foretold a verdict from those told before its sample."""
        known = np.flatnonzero((self.cases["told_at"] <= seq) & (self.judged["kind"] != EMPTY))
        if not len(known):
            return
        graphs.embed(self.graph, x)
        graphs.measure(self.graph, seq, 0.0)
        gaps, ages = self.graph.gaps[self.pool + known], seq - self.judged["seq"][known]
        nearest = known[metric.nearest_by_horizon(gaps, ages, self.mind["reach"])]
        mistakes = self.arrays["mistakes"]
        mistakes *= 0.995
        mistakes += (self.homes()[nearest] == cluster) != belongs
        self.mind["haste"] = metric.best_haste(mistakes)

    def answers(self) -> Ints:
        """The cluster that each node is in."""
        nodes = self.nodes
        return np.where(
            nodes["shares"][:, 0] > nodes["silence"], nodes["votes"][:, 0], nodes["base"]
        )

    def homes(self) -> Ints:
        """The same for each case."""
        return self.answers()[self.pool :]

    # The whole

    def renew(self, seen: int, inverse_scale: Floats | None) -> None:
        """Take the metric anew from the nodes as they are now, and link them all by it."""
        nodes, d = self.nodes, self.values.shape[1]
        used, teaching = nodes["kind"] != EMPTY, nodes["kind"] > UNJUDGED
        verdicts = int(np.count_nonzero(teaching))
        self.mind["tidied_at"], self.mind["tidied_verdicts"] = seen, self.mind["verdicts"]
        if not used.any():
            return
        if not (nodes["kind"] == LABELLED).any():  # right and wrong alone say too little
            teaching |= used & (np.maximum(nodes["shares"][:, 0], nodes["silence"]) > 0.7)
        self._rescale(self.values[used], inverse_scale)
        standard = self.graph.points[:d].T.astype(np.float64).clip(-_SPIKE, _SPIKE)
        weights, rows = metric.learn_metric(standard[teaching], self.answers()[teaching], verdicts)
        self.arrays["scaling"][1] *= weights
        self.arrays["damping"], self._graph = rows, None
        points = standard[used] * weights
        self.mind["reach"] = (points - points @ rows.T @ rows).var(axis=0).sum() / 2 + 1e-9
        relink(self.graph, -1)

    def spread(self, named: Ints) -> None:
        """Let the cases speak through the unjudged nodes. `named` are the clusters with labels."""
        relink(self.graph, 1)
        pool, judged, mind = self.nodes[: self.pool], self.judged, self.mind
        labelled = judged["kind"] == LABELLED
        taught = mind["crossed"] or (len(named) > 1 and labelled.sum() >= _ENOUGH_LABELS)
        mind["bold"] = taught and np.count_nonzero(self.nodes["kind"]) >= _ENOUGH_NODES

        bases, group = np.unique(pool["base"], return_inverse=True)
        quiet = set(judged["base"][labelled & (self.targets == judged["base"])].tolist())
        if mind["bold"]:
            contested = judged["base"][(judged["kind"] == RIGHT) | (judged["kind"] == WRONG)]
            quiet |= set(bases.tolist()).difference(named.tolist(), contested.tolist())
        voice = np.array([_WHISPER if base in quiet else _VOICE for base in bases.tolist()])
        # Within a cluster the learner is heard most where verdicts are farthest away.
        lonely = np.where(pool["kind"] == EMPTY, 0, pool["lonely"].astype(np.float64))
        voices = lonely * (voice / (np.bincount(group, lonely) + 1e-30))[group]
        spread(self.graph, np.unique(self.targets[self.targets >= 0]), voices)

    def _rescale(self, x: Floats, inverse_scale: Floats | None) -> None:
        """Go back to plain distance, in spreads or in proportion to a scale that the user gave."""
        center, spreads = robust_moments(x)
        if self.mind["view"] != PLAIN:
            spreads = np.ones_like(spreads)
        elif inverse_scale is not None:
            spreads = np.max(spreads * inverse_scale) / inverse_scale
        self.arrays["scaling"][:] = center, 1 / spreads
        self.arrays["damping"], self._graph = np.zeros((0, x.shape[1])), None
