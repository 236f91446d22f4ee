"""The one object that the service and library users touch, whatever the learner."""

import time
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from shoal_algorithms import handover, retelling, saving, wave
from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.critic.judging import hear
from shoal_algorithms.critic.review import choose
from shoal_algorithms.critic.verdicts import Critique, Outcome, Question, Span, tidy_label
from shoal_algorithms.errors import Refused
from shoal_algorithms.handover import Adoption
from shoal_algorithms.history.calendar import Calendar
from shoal_algorithms.history.episodes import Stays
from shoal_algorithms.history.reports import (
    Episode,
    Silence,
    Usage,
    as_episodes,
    as_silences,
    as_usage,
)
from shoal_algorithms.history.story import Today
from shoal_algorithms.history.usage import Asked, By, Report, report
from shoal_algorithms.inputs import by_name, sample_by_name, times_of
from shoal_algorithms.layers import Layers
from shoal_algorithms.learning import settle
from shoal_algorithms.monitor.alarms import Alarm
from shoal_algorithms.monitor.trial import Trial
from shoal_algorithms.online import answering
from shoal_algorithms.online.adoption import check_labels
from shoal_algorithms.online.answers import Answers
from shoal_algorithms.online.checking import (
    as_samples,
    check_numbers,
    check_samples,
    check_times,
)
from shoal_algorithms.online.clusters import Cluster, summarise
from shoal_algorithms.online.lineage import Lineage
from shoal_algorithms.online.mixture import Mixture
from shoal_algorithms.online.registry import Event
from shoal_algorithms.online.table import all_rows, living, weights
from shoal_algorithms.online.traits import Trait, cluster_traits
from shoal_algorithms.settings import LearnerSettings, stay_seconds

__all__ = ["Adoption", "Answers", "Cluster", "Critique", "Event", "Model", "Span"]


class Model(Layers):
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

    @property
    def n_features(self) -> int | None:
        return self.learner.n_features or None

    @property
    def samples_seen(self) -> int:
        return self.registry.seen

    @property
    def latest_time(self) -> float | None:
        """That of the latest sample that had one, in seconds."""
        latest = float(self.registry.table.head["time"][0])
        return None if np.isnan(latest) else latest

    @property
    def n_clusters(self) -> int:
        return int(self.registry.table.head["clusters"][0])

    @property
    def next_id(self) -> int:
        """Every id below this one has been given out."""
        return self.registry.next_id

    @property
    def scale(self) -> Floats:
        """What each feature is now divided by when distance is taken."""
        return 1 / self.registry.table.inverse_scale

    @property
    def whitening(self) -> Floats | None:
        """W (d, d) such that the Mahalanobis distance is |((a - b) / scale) @ W|, if in use."""
        return (
            self.registry.table.whitening.T.copy() if len(self.registry.table.whitening) else None
        )

    # Samples

    def check(self, x: ArrayLike) -> None:
        """Raise what `partial_fit` would, and change nothing."""
        x, _ = self._check(x)
        if self.n_features is None:
            Model(self.settings, x.shape[1])

    def partial_fit(
        self, x: ArrayLike, y: ArrayLike | None = None, *, times: ArrayLike | None = None
    ) -> Answers:
        """Answer and learn each row of x (n, d) in turn. NaN is a missing reading.

        `times` (n,) are seconds or dates, by default those of a DataFrame's index. Without them,
        a setting in time goes by this machine's clock. They may also come second, in the place of
        scikit-learn's `y`, where labels are refused.
        """
        times = times_of(x, y, times)
        x, names = by_name(x, self.feature_names)
        x = as_samples(x)
        if times is None:
            times = np.full(len(x), time.time() if self.settings.goes_by_time else np.nan)
        if names != self._names:
            self.admit(x, times, names)
        return wave.learn_wave([self], x, times, [0, len(x)]).of(0)

    def replay(self, x: Floats, times: Floats, clusters: Ints, lags: Ints, learned: int) -> None:
        """Take samples that another version of Shoal has answered, with these clusters and lags.

        History gets them all as they were answered. The learner passes over all but the first
        `learned`.
        """
        wave.replay(self, self._check(x)[0], check_times(times, len(x)), clusters, lags, learned)

    def predict(self, x: ArrayLike) -> Answers:
        """Answer the rows of x (n, d), as a run, without learning."""
        x, blank = self._check(x)
        out = answering.assign_run(self.learner, x, blank, now=True)
        labels = self.critic.label(x, out, np.full(len(x), self.samples_seen))
        answers = Answers(out.cluster, out.distance, out.novel, labels)
        answers.score, answers.alarm = self.monitor.predict(x, answers)
        return answers

    def revisit(self, x: ArrayLike, seqs: ArrayLike, clusters: ArrayLike) -> Answers:
        """Today's answers for past samples x (n, d), given their seqs and their first answers.

        The cluster is -1 for a sample whose cluster has retired, and that fits no other.
        """
        x, blank = self._check(x)
        when, arrived = (check_numbers(each, len(x)) for each in (seqs, clusters))
        out = answering.reassign(self.learner, x, blank, when, arrived)
        return Answers(
            out.cluster, out.distance, out.novel, self.critic.label(x, out, when, past=True)
        )

    def memberships(self, x: ArrayLike) -> tuple[Ints, Floats]:
        """The k cluster ids, and the probability (n, k) that each sample belongs to each."""
        if not isinstance(self.learner, Mixture):
            raise Refused(
                f"{self.settings.algorithm} has no memberships; use the mixture algorithm"
            )
        by_row = self.learner.memberships(self._check(x)[0])
        clusters = living(self.registry.table)["cluster"]
        ids = np.unique(clusters)
        return ids, by_row @ (clusters[:, None] == ids)

    def _check(self, x: ArrayLike) -> tuple[Floats, Ints]:
        x = by_name(x, self.feature_names)[0]
        return check_samples(x, self.learner.n_features, self.learner.settings.metric)

    # Critiques

    def critique(self, critiques: Sequence[Critique | Span]) -> list[Outcome]:
        """Take up verdicts and labels: all of them, or none if one is refused."""
        ordered = [
            each._replace(values=sample_by_name(each.values, self.feature_names))
            if isinstance(each, Critique)
            else each
            for each in critiques
        ]
        outcomes = hear(self.critic, ordered) if ordered else []
        if any(outcome.effect != "unchanged" for outcome in outcomes):
            self.history.outdate()
        return outcomes

    def review(
        self,
        x: ArrayLike,
        limit: int = 10,
        seqs: ArrayLike | None = None,
        novel: ArrayLike | None = None,
        clusters: ArrayLike | None = None,
    ) -> list[Question]:
        """The rows of x (n, d) most worth a verdict, the most useful first. Nothing changes.

        `seqs`, `novel` and `clusters` (n,) say when they arrived, and how they were answered.
        """
        return choose(self.critic, *self._check(x), limit, seqs, novel, clusters)

    # Clusters

    def clusters(self) -> list[Cluster]:
        """Every living cluster, by rising id.

        A count is that of `usage`, or the learner's own while the history awaits a `retell`.
        """
        clusters, approvals = self.own_clusters(), self.critic.votes.approvals(self.registry)
        for cluster in clusters:
            cluster.approval = approvals.get(cluster.id)
            cluster.labels, cluster.borrowed = self.critic.labels_held(cluster.id)
        if self.samples_seen and not (self.history.notes.dormant or self.needs_retelling):
            sizes = self.history.sizes(self.registry.last_id)
            for cluster in clusters:
                cluster.count = sizes[cluster.id]
        return clusters

    def own_clusters(self) -> list[Cluster]:
        """The same as the learner alone knows them, which is quicker."""
        learner = self.learner
        variances = learner.center_variances() if isinstance(learner, Mixture) else None
        return summarise(learner.table, self.registry.names, variances)

    def traits(self, clusters: list[Cluster]) -> dict[int, list[Trait]]:
        """By id, the readings that set each of `clusters()` apart."""
        return cluster_traits(clusters, self.registry.table)

    def prototypes(self) -> tuple[Floats, Ints, Floats]:
        """The centre (m, d) in raw units, the cluster id and the weight of each prototype."""
        table = self.registry.table
        index = all_rows(table)
        return table.center[index], table.rows["cluster"][index], weights(table, index)

    def take_events(self) -> list[Event]:
        """The events since the last call, oldest first. They are not saved with the model."""
        events = list(self.registry.events)
        self.registry.events.clear()
        return events

    def resolve(self, cluster: int) -> int | None:
        """The living cluster that an id is or became, if any."""
        return self.registry.resolve(cluster)

    def name(self, cluster: int, label: str | None) -> None:
        """Give a cluster a name, or take it away. A named cluster is never dropped."""
        before = self.registry.names.get(cluster)
        self.critic.name(self.registry.require([cluster])[0], tidy_label(label))
        if self.registry.names.get(cluster) != before:
            self.history.outdate()

    def merge(self, clusters: Iterable[int], label: str | None = None) -> int:
        """Join clusters for good under the id of the largest, a named one first.

        Their names all become `label`, which by default is that one's.
        """
        ids, counts = self.registry.require(clusters), {c.id: c.count for c in self.clusters()}
        if len(ids) < 2:
            raise Refused("a merge needs at least two different clusters")
        names = self.registry.names
        survivor, *others = sorted(ids, key=lambda each: (each not in names, -counts[each], each))
        self.critic.merge(survivor, others, tidy_label(label) or names.get(survivor))
        return survivor

    def retire(self, clusters: int | Iterable[int]) -> None:
        """Forget a cluster, or all of several or none. Their ids are never used again."""
        ids = self.registry.require(clusters if isinstance(clusters, Iterable) else [clusters])
        self.registry.retire(ids, by_hand=True)
        self.history.outdate()
        settle(self.critic)

    # Episodes, usage and alarms

    def episodes(self, min_stay: str | None = None) -> list[Episode]:
        """The stays in each regime, oldest first, under today's ids and labels.

        One that is shorter than `min_stay`, such as "60s", counts for the one around it.
        """
        stays = Stays.of(self.history.rows("episodes"), today := self.today)
        stays = stays.lasting(stay_seconds(min_stay), "both")
        return as_episodes(stays.joined(today.beat), today.labels)

    def usage(
        self,
        every: str = "1d",
        timezone: str = "UTC",
        by: By = "cluster",
        min_stay: str | None = None,
    ) -> list[Usage]:
        """Each regime's time, starts and totals, for each period on the clocks of that zone."""
        return as_usage(self.report(Asked(Calendar(every, timezone), by, stay_seconds(min_stay))))

    def silence(self, every: str = "1d", timezone: str = "UTC") -> list[Silence]:
        """The time in each period that counts for no regime."""
        return as_silences(*self.report(Asked(Calendar(every, timezone))).silence)

    def report(self, asked: Asked) -> Report:
        return report(self.history.rows("usage"), self.history.rows("episodes"), self.today, asked)

    @property
    def today(self) -> Today:
        return Today.of(self.history, self.clock, self.registry)

    @property
    def needs_retelling(self) -> bool:
        """Whether `retell` may now change the history."""
        return retelling.is_due(self.critic, self.history)

    def retell(self, x: ArrayLike, times: ArrayLike | None = None) -> None:
        """Rewrite the history of the latest samples x (n, d) in hindsight.

        They get today's clusters, labels, `hold` and `totals`, and late ones their places in time.
        """
        x, times = self._check_later(x, times)
        self._find_totals(self.feature_names, x.shape[1])
        retelling.retell(self.critic, self.history, x, times, self.clock.hold)

    def set_baseline(
        self, x: ArrayLike | None, times: ArrayLike | None = None, *, first: int | None = None
    ) -> None:
        """Say that x (n, d), oldest first, is normal. None removes the baseline.

        With `first`, x is the model's latest samples: so many are normal, and the rest are judged.
        """
        if x is None:
            self.monitor.remove_baseline()
            return
        times = times_of(x, None, times)
        x, names = by_name(x, self.feature_names)
        x = self._check(x)[0]
        times = check_times(times, len(x))
        if first is not None and not 0 < first <= len(x) <= self.samples_seen:
            raise Refused("with `first`, x must be samples that the model has seen, and no fewer")
        trial = Trial(x.shape[1], self.settings.sensitivity, self.clock.hold)
        seq = self.samples_seen
        trial.add_normal(x[:first], times[:first])
        if first is None:
            trial.fit(None, None)
        else:
            trial.fit(seq - len(x), seq - len(x) + first - 1)
            trial.judge(x[first:], times[first:], seq - len(x) + first)
        if self.n_features is None:
            self._start(self.settings, x.shape[1])
        self.feature_names = names
        self.monitor.take_over(trial.monitor)

    def alarms(self) -> list[Alarm]:
        """The latest alarms, oldest first."""
        return self.monitor.alarms()

    def accept(self, alarm: int) -> Alarm:
        """Make what the alarm with this id saw normal from now on."""
        return self.monitor.accept(self._alarm(alarm))

    def take_back(self, alarm: int) -> Alarm:
        """Undo `accept`."""
        return self.monitor.take_back(self._alarm(alarm))

    def _alarm(self, number: int) -> Alarm:
        for each in self.alarms():
            if each.id == number:
                return each
        raise Refused(f"there is no alarm {number}")

    # Refits

    def lineage(self, x: ArrayLike, labels: ArrayLike, later: ArrayLike | None = None) -> Lineage:
        """What `adopt` would do to the ids. Nothing changes."""
        (later, _), (x, blank) = self._check_later(later, None), self._check(x)
        return handover.plan_adoption(self.critic, x, check_labels(labels, len(x), blank), later)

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
        (later, times), (x, blank) = self._check_later(later, times), self._check(x)
        groups = check_labels(labels, len(x), blank)
        adoption = handover.adopt(self.critic, x, groups, sizes, later, times)
        self.history.outdate()
        return adoption

    def roll_back(
        self, saved: bytes, later: ArrayLike | None = None, times: ArrayLike | None = None
    ) -> None:
        """Return to the clusters of an earlier `to_bytes`, and learn the samples since again.

        Settings, the count of samples, critiques and what was done by hand stay as they are now.
        """
        later, times = self._check_later(later, times)
        handover.roll_back(self.critic, Model.from_bytes(saved).critic, later, times)
        self.history.outdate()

    def _check_later(
        self, later: ArrayLike | None, times: ArrayLike | None
    ) -> tuple[Floats, Floats]:
        if not self.samples_seen:
            raise Refused("the model has seen no samples, so it has no clusters to replace")
        if later is None or not np.size(later):
            later, times = np.empty((0, self.learner.n_features)), None
        x, times = self._check(later)[0], times_of(later, None, times)
        return x, check_times(times, len(x))

    # Saving

    def fresh_copy(self, baseline_after: int | str | None = None) -> Self:
        """A model with these settings, clusters, labels and baseline, that starts at seq 0.

        With `baseline_after`, it makes a baseline of its own from its first samples instead.
        """
        copy = self.from_bytes(self.to_bytes())
        copy._restart(baseline_after)
        return copy

    def to_bytes(self, whole: bool = False) -> bytes:
        """The state, in the versioned format of `snapshot`.

        If stays average under 10 samples, only the newest episodes are saved, unless `whole`.
        """
        return saving.save(self, whole)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles and copies go through the saved format, so that later releases open them."""
        return self.from_bytes, (self.to_bytes(),)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """The model that `to_bytes` saved, in this release or an earlier one."""
        model = cls.__new__(cls)
        try:
            saving.load(model, data)
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise Refused(f"this model cannot be loaded: {error}") from error
        return model
