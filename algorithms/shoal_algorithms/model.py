"""The one object that the service and library users touch, whatever the learner."""

import time
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, Self

import numpy as np
import orjson
from numpy.typing import ArrayLike

from shoal_algorithms import snapshot
from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.critic.critic import Critic
from shoal_algorithms.critic.judging import Judge, check_critiques
from shoal_algorithms.critic.review import choose
from shoal_algorithms.critic.verdicts import Critique, Outcome, Question
from shoal_algorithms.errors import Refused, UnknownCluster
from shoal_algorithms.handover import Adoption, Handover
from shoal_algorithms.identity import Lineage
from shoal_algorithms.online.answers import Answers, Found
from shoal_algorithms.online.checking import check_samples, check_table, check_times
from shoal_algorithms.online.clusters import Cluster, summarise
from shoal_algorithms.online.history import MAX_MERGES, Event, History
from shoal_algorithms.online.registry import LEARNERS
from shoal_algorithms.online.rows import record, skip
from shoal_algorithms.online.scaling import next_review
from shoal_algorithms.online.search import reindex
from shoal_algorithms.online.table import (
    LABEL,
    RETIREMENT,
    Arrays,
    assemble,
    living,
    saved_arrays,
    weights,
)
from shoal_algorithms.settings import LIVE_SETTINGS, LearnerSettings

__all__ = ["Adoption", "Answers", "Cluster", "Critique", "Event", "Model"]

MAX_CELLS = 2**20  # clusters times features, which bounds a model's memory


class Model:
    """An online clustering whose cluster ids keep their meaning.

    The same samples in the same order give the same answers, however they are cut into blocks
    and wherever the model is saved and loaded. One thread may use a model at a time.
    """

    def __init__(
        self, settings: LearnerSettings | None = None, n_features: int | None = None, **given: Any
    ) -> None:
        if type(settings) is not LearnerSettings or given:
            own = settings.model_dump(include=set(LearnerSettings.model_fields)) if settings else {}
            settings = LearnerSettings(**own | given)
        self._start(settings, n_features or 0)

    def _start(self, settings: LearnerSettings, n_features: int) -> None:
        """Become a model that has seen nothing. Zero features stands for not yet known."""
        if settings.algorithm not in LEARNERS:
            raise Refused(f"algorithm must be one of {', '.join(LEARNERS)}")
        if not 0 <= settings.max_clusters * n_features <= MAX_CELLS:
            raise Refused(
                f"with {n_features} features, max_clusters can be at most {MAX_CELLS // n_features}"
            )
        self.learner = LEARNERS[settings.algorithm](settings, n_features)
        self.history = History()
        self.critic: Critic | None = None  # until the first critique

    @property
    def settings(self) -> LearnerSettings:
        return self.learner.settings

    @property
    def n_features(self) -> int | None:
        return self.learner.n_features or None

    @property
    def samples_seen(self) -> int:
        return int(self.learner.table.head["seen"][0])

    @property
    def n_clusters(self) -> int:
        own = len(self.critic.own_clusters()) if self.critic else 0
        return int(self.learner.table.head["clusters"][0]) + own

    @property
    def next_id(self) -> int:
        """Every id below this one has been given out."""
        return int(self.learner.table.head["next_id"][0])

    @property
    def scale(self) -> Floats:
        """What each feature is now divided by when distance is taken."""
        return 1 / self.learner.table.inverse_scale

    @property
    def whitening(self) -> Floats | None:
        """W (d, d) such that the Mahalanobis distance is |((a - b) / scale) @ W|, if in use."""
        return self.learner.table.whitening.T.copy() if len(self.learner.table.whitening) else None

    # Samples

    def check(self, x: ArrayLike) -> None:
        """Raise what `partial_fit` would, and change nothing."""
        x, _ = check_samples(x, self.learner.n_features, self.settings.metric)
        if self.n_features is None:
            Model(self.settings, x.shape[1])

    def partial_fit(self, x: ArrayLike, times: ArrayLike | None = None) -> Answers:
        """Answer and learn each row of x (n, d) in turn. NaN is a missing reading.

        `times` (n,) are in seconds. Without them, a half-life in time goes by this machine's clock.
        """
        x, blank = check_samples(x, self.learner.n_features, self.settings.metric)
        n = len(x)
        if times is None:
            times = np.full(n, time.time() if isinstance(self.settings.half_life, str) else np.nan)
        times = check_times(times, n)
        if self.n_features is None:
            self._start(self.settings, x.shape[1])
        found = Found.empty(n)
        answers = Answers(*found, [None] * n)
        start = 0
        for row in blank.tolist():
            self._learn(x, times, start, row, found, answers)
            self.learner.observe(x[row : row + 1], self.samples_seen)
            skip(self.learner.table, times[row])
            found.leave_unanswered(row)
            start = row + 1
        self._learn(x, times, start, n, found, answers)
        return answers

    def _learn(
        self, x: Floats, times: Floats, start: int, stop: int, found: Found, answers: Answers
    ) -> None:
        """Learn x[start:stop] in runs, within each of which the scale and the labels are fixed."""
        learner = self.learner
        while start < stop:
            size, _, seen = learner.table.head.item()[:3]
            review = next_review(seen)
            if review == seen:
                learner.observe(x[start : start + 1], seen)
                learner.review()
                self._settle()
                size, review = len(living(learner.table)), next_review(seen + 1)
            if self.critic:
                review = min(review, self.critic.renew_if_due())
            if size == len(learner.table.rows) and size < learner.max_rows():
                learner.reserve(size + 1)
            end = learner.learn(x, times, start, min(stop, start + review - seen), found)
            learner.observe(x[start:end], seen)
            if self.critic:
                self.critic.follow(x[start:end], times[start:end], seen, found.cluster[start:end])
            self._finish(start, end, answers)
            if learner.table.rules["events"][0]:
                self._settle()
            start = end

    def predict(self, x: ArrayLike) -> Answers:
        """Answer each row of x (n, d) without learning."""
        x, blank = check_samples(x, self.learner.n_features, self.settings.metric)
        found = Found.empty(len(x))
        answers = Answers(*found, [None] * len(x))
        if not self.learner.table.head["size"][0]:
            found.leave_unanswered(slice(None))
        elif len(blank):
            rows = np.delete(np.arange(len(x)), blank)
            rest = self.predict(x[rows])
            found.leave_unanswered(blank)
            found.cluster[rows], found.distance[rows], found.novel[rows] = rest[:3]
            for row, label in zip(rows.tolist(), rest.label, strict=True):
                answers.label[row] = label
        else:
            self.learner.predict(x, found)
            if self.critic:
                self.critic.amend(x, found.cluster)
            self._finish(0, len(x), answers)
        return answers

    def _finish(self, start: int, stop: int, answers: Answers) -> None:
        """Add the labels to these answers."""
        if self.history.labels:
            answers.label[start:stop] = self.history.labels_of(answers.cluster[start:stop])

    def _settle(self) -> None:
        """Take up what has just happened to ids. Every change to the table ends with this."""
        if self.critic:
            self.critic.screen(self.history.labels)
        self.history.drain(self.learner.table)
        self.learner.table.rules["watchful"] = bool(self.history.labels or self.critic)
        if self.critic:
            self.critic.settled(self.history.labels)

    def memberships(self, x: ArrayLike) -> tuple[Ints, Floats]:
        """The k cluster ids, and the probability (n, k) that each sample belongs to each."""
        x, _ = check_samples(x, self.learner.n_features, self.settings.metric)
        by_row = self.learner.memberships(x)
        clusters = living(self.learner.table)["cluster"]
        ids = np.unique(clusters)
        return ids, by_row @ (clusters[:, None] == ids)

    # Critiques

    def critique(self, critiques: Sequence[Critique]) -> list[Outcome]:
        """Learn from verdicts and labels: from all of them, or from none if one is refused."""
        if not len(critiques):
            return []
        x = check_critiques(self, critiques)
        if self.critic is None:
            self.critic = Critic.wake(self.learner)
            self._settle()
        return Judge(self, self.critic, self._settle).hear(critiques, x)

    def review(
        self,
        x: ArrayLike,
        limit: int = 10,
        seqs: ArrayLike | None = None,
        novel: ArrayLike | None = None,
    ) -> list[Question]:
        """The rows of x (n, d) most worth a verdict, the most useful first. Nothing changes.

        `seqs` (n,) says when they arrived, and `novel` (n,) whether they were novel then.
        """
        return choose(self, x, limit, seqs, novel)

    # Clusters

    def clusters(self) -> list[Cluster]:
        """Every living cluster, by rising id."""
        clusters = summarise(
            self.learner.table, self.history.labels, self.learner.center_variances()
        )
        return self.critic.describe(clusters, self.history.labels) if self.critic else clusters

    def prototypes(self) -> tuple[Floats, Ints, Floats]:
        """The centre (m, d) in raw units, the cluster id and the weight of each prototype."""
        table = self.learner.table
        rows = living(table)
        learned = table.center[: len(rows)].copy(), rows["cluster"].copy(), weights(table)
        return self.critic.with_own_centers(*learned) if self.critic else learned

    def take_events(self) -> list[Event]:
        """The events since the last call, oldest first. They are not saved with the model."""
        events = list(self.history.events)
        self.history.events.clear()
        return events

    def resolve(self, cluster: int) -> int | None:
        """The living cluster that an id is or became, if any."""
        current: int | None = cluster
        for _ in range(MAX_MERGES + 1):
            if current is None or self._lives(current):
                return current
            current = self.history.heir(current)
        return None

    def name(self, cluster: int, label: str | None) -> None:
        """Give a cluster a label, or take it away. A named cluster is never dropped.

        If another cluster has that label, this one is merged into it.
        """
        rows, table = self._rows_of(cluster), self.learner.table
        if self.history.labels.get(cluster) == label:
            return
        for other, text in self.history.labels.items():
            if text == label:
                self._join(other, [int(cluster)])
                return
        if self.critic:
            self.critic.renamed(int(cluster))
        table.rows["kept"][rows] = label is not None
        if label is None:
            del self.history.labels[cluster]
        else:
            self.history.labels[int(cluster)] = label
            table.rows["provisional"][rows] = False
        record(table, LABEL, int(cluster), -1)
        self._settle()

    def merge(self, clusters: Iterable[int]) -> int:
        """Join clusters for good under the id of the largest, a named one first."""
        counts = self.learner.table.rows["count"]
        ranks = {
            int(each): (each in self.history.labels, counts[self._rows_of(each)].sum(), -each)
            for each in clusters
        }
        if len(ranks) < 2:
            raise Refused("a merge needs at least two different clusters")
        survivor, *others = sorted(ranks, key=ranks.__getitem__, reverse=True)
        self._join(survivor, others)
        return survivor

    def _join(self, survivor: int, others: list[int]) -> None:
        self.learner.merge(survivor, others)
        if self.critic:
            self.critic.joined(survivor, others)
        self._settle()

    def retire(self, cluster: int) -> None:
        """Forget a cluster. Its id is never used again."""
        if not len(self._rows_of(cluster)):
            record(self.learner.table, RETIREMENT, int(cluster), -1)
        self.learner.retire(int(cluster))
        if self.critic:
            self.critic.drop(int(cluster))
        self._settle()

    def _lives(self, cluster: int) -> bool:
        drawn = self.critic is not None and self.critic.knows(cluster)
        return drawn or len(self.learner.rows_of(cluster)) > 0

    def _rows_of(self, cluster: int) -> Ints:
        if self._lives(cluster):
            return self.learner.rows_of(cluster)
        heir = self.resolve(cluster)
        fate = "" if heir is None else f"; it was merged into cluster {heir}"
        raise UnknownCluster(f"there is no cluster {cluster}{fate}")

    def change(self, **live_settings: Any) -> None:
        """Change some of `LIVE_SETTINGS`, from the next sample on."""
        if fixed := sorted(set(live_settings) - LIVE_SETTINGS):
            raise Refused(
                f"{', '.join(fixed)} cannot change once a model exists; only "
                f"{', '.join(sorted(LIVE_SETTINGS))} can"
            )
        self.learner.configure(LearnerSettings(**self.settings.model_dump() | live_settings))
        self._settle()

    # Refits

    def lineage(self, x: ArrayLike, labels: ArrayLike) -> Lineage:
        """What `adopt` would do to the ids. Nothing changes."""
        return Handover(self, self._settle).lineage(x, labels)

    def adopt(
        self,
        x: ArrayLike,
        labels: ArrayLike,
        later: ArrayLike | None = None,
        times: ArrayLike | None = None,
        sizes: ArrayLike | None = None,
    ) -> Adoption:
        """Take over a refit's partition of x (n, d), oldest first, with label -1 for noise.

        `later` are the model's latest samples, with their `times`, which the refit did not see.
        If x is a draw from a window, `sizes` says how many samples had each label.
        """
        return Handover(self, self._settle, later, times).adopt(x, labels, sizes)

    def roll_back(
        self, saved: bytes, later: ArrayLike | None = None, times: ArrayLike | None = None
    ) -> None:
        """Return to the clusters of an earlier `to_bytes`, and learn the samples since again.

        Settings, the count of samples and the names of lasting clusters stay as they are now.
        """
        Handover(self, self._settle, later, times).roll_back(Model.from_bytes(saved))

    # Saving

    def _own_arrays(self) -> list[Arrays]:
        """Everything that is saved beside the table."""
        critic = [self.critic.memory.arrays, self.critic.arrays] if self.critic else []
        return [self.learner.arrays, self.history.arrays, *critic]

    def to_bytes(self) -> bytes:
        """The whole state, in the versioned format of `snapshot`."""
        description = {
            "n_features": self.learner.n_features,
            "settings": _write_settings(self.settings),
            "labels": self.history.labels,
            "critic": self.critic is not None,
        }
        return snapshot.pack([saved_arrays(self.learner.table), *self._own_arrays()], description)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """The model that `to_bytes` saved. Anything else is refused."""
        try:
            description = snapshot.read_description(data)
            if not 0 <= description["n_features"] <= len(data):
                raise Refused("its number of features is impossible")
            model = cls(_read_settings(description["settings"]), description["n_features"])
            model._restore(data, description)
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise Refused(f"this model cannot be loaded: {error}") from error
        return model

    def _restore(self, data: bytes, description: dict[str, Any]) -> None:
        learner = self.learner
        self.critic = Critic(learner) if description["critic"] else None
        saved = saved_arrays(learner.table)
        snapshot.read_arrays(data, description["lengths"], [saved, *self._own_arrays()])
        learner.table = assemble(saved, learner.table.rules)
        check_table(learner.table)
        reindex(learner.table)
        learner.restored()
        if self.critic:
            self.critic.check()
        self.history.labels = {int(key): str(text) for key, text in description["labels"].items()}
        self._settle()


@lru_cache(maxsize=256)
def _write_settings(settings: LearnerSettings) -> str:
    return settings.model_dump_json(exclude_none=True)


@lru_cache(maxsize=256)
def _read_settings(text: str) -> LearnerSettings:
    return LearnerSettings(**orjson.loads(text))
