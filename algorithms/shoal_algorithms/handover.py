"""How a model takes over a refit's clusters, or goes back to earlier ones, and carries on."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.errors import Refused
from shoal_algorithms.identity import Lineage, trace
from shoal_algorithms.online.adoption import check_labels, events_of, install
from shoal_algorithms.online.checking import check_samples, check_times
from shoal_algorithms.online.rows import record
from shoal_algorithms.online.table import BIRTH, NOBODY, RETIREMENT, living
from shoal_algorithms.settings import LIVE_SETTINGS

if TYPE_CHECKING:
    from shoal_algorithms.model import Model


@dataclass
class Adoption(Lineage):
    agreement: float  # the share of the refit's samples that the model now puts where it did


class Handover:
    """One replacement of a model's clusters, which its `later` samples have to outlast."""

    def __init__(
        self,
        model: "Model",
        settle: Callable[[], None],
        later: ArrayLike | None = None,
        times: ArrayLike | None = None,
    ) -> None:
        if not model.samples_seen:
            raise Refused("the model has seen no samples, so it has no clusters to replace")
        self.model, self.settle = model, settle
        if later is None or not np.size(later):
            later, times = np.empty((0, model.learner.n_features)), None
        self.later = self._check(later)[0]
        n = len(self.later)
        self.times = check_times(np.full(n, np.nan) if times is None else times, n)

    def lineage(self, samples: ArrayLike, labels: ArrayLike) -> Lineage:
        x, blank = self._check(samples)
        return self._trace(x, check_labels(labels, len(x), blank), set())[0]

    def adopt(self, samples: ArrayLike, labels: ArrayLike, sizes: ArrayLike | None) -> Adoption:
        model, (x, blank) = self.model, self._check(samples)
        groups = check_labels(labels, len(x), blank)
        members = groups >= 0
        counts = np.bincount(groups[members])
        sizes = counts if sizes is None else np.asarray(sizes, np.int64)[: len(counts)]
        if sizes.shape != counts.shape or (sizes < counts).any():
            raise Refused("sizes must give, for each label, at least its number of samples in x")
        since = model.predict(self.later).cluster
        lineage, unseen = self._trace(x, groups, set(since.tolist()))
        heirs = install(model.learner, x, groups, sizes, lineage, unseen, model.history.labels)
        merges = dict(lineage.merges)
        for old, heir in heirs.items():
            merges.setdefault(heir, []).append(old)
            lineage.survivals.remove(old)
        lineage.merges = list(merges.items())
        missed = ~np.isin(since, list(unseen.difference(heirs)))
        self.later, self.times = self.later[missed], self.times[missed]
        self._resume(events_of(lineage))
        agrees = model.predict(x[members]).cluster == lineage.ids[groups[members]]
        return Adoption(**vars(lineage), agreement=float(agrees.mean()))

    def roll_back(self, past: "Model") -> None:
        model, live = self.model, set(LIVE_SETTINGS)
        was, now = (each.settings.model_dump(exclude=live) for each in (past, model))
        if past.n_features != model.n_features or was != now:
            raise Refused("the saved model has other features or settings than this one")
        ids, past_ids = (living(each.learner.table)["cluster"] for each in (model, past))
        revived, ended = np.setdiff1d(past_ids, ids), np.setdiff1d(ids, past_ids)
        past.learner.configure(model.settings)
        head = past.learner.table.head
        head["next_id"], head["seen"] = max(past.next_id, model.next_id), model.samples_seen
        model.learner = past.learner
        model.history.revive(revived)
        labels, past_labels = model.history.labels, past.history.labels
        for each in sorted(past_labels.keys() & revived.tolist()):
            if past_labels[each] not in labels.values():
                labels.setdefault(each, past_labels[each])
        events = [(RETIREMENT, each, NOBODY) for each in ended.tolist()]
        self._resume(events + [(BIRTH, each, NOBODY) for each in revived.tolist()])

    def _check(self, samples: ArrayLike) -> tuple[Floats, Ints]:
        return check_samples(samples, self.model.learner.n_features, self.model.settings.metric)

    def _trace(self, x: Floats, groups: Ints, recent: set[int]) -> tuple[Lineage, set[int]]:
        """The lineage, and the clusters that the refit did not see but are named or `recent`."""
        model = self.model
        before = model.predict(x)
        old = np.where(before.novel, -1, before.cluster)
        alive, named = set(model.prototypes()[1].tolist()), model.history.labels
        unseen = alive.difference(old[groups >= 0].tolist())
        unseen &= named.keys() | recent.difference(old.tolist())
        lineage = trace(old, groups, alive - unseen, named, model.next_id)
        lineage.survivals = sorted(unseen.union(lineage.survivals))
        return lineage, unseen

    def _resume(self, events: Iterable[tuple[int, int, int]]) -> None:
        """Log how the rows were replaced, and learn the later samples again under their seqs."""
        model, table = self.model, self.model.learner.table
        table.head["seen"] = max(model.samples_seen - len(self.later), 0)
        if model.critic:
            model.critic.rebuilt(model.learner)
        for event in events:
            record(table, *event)
            if 2 * table.rules["events"][0] >= len(table.events):
                self.settle()
        self.settle()
        rows = living(model.learner.table)
        rows["kept"] = np.isin(rows["cluster"], list(model.history.labels))
        if model.critic:
            model.critic.renew()
        model.partial_fit(self.later, self.times)
