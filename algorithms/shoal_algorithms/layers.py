"""The layers that a model is made of, and the changes that concern all of them."""

from typing import Any

from numpy.typing import ArrayLike

from shoal_algorithms.arrays import Floats
from shoal_algorithms.critic.critic import Critic
from shoal_algorithms.history.timeline import Timeline
from shoal_algorithms.history.totals import named_totals
from shoal_algorithms.inputs import Names
from shoal_algorithms.learning import settle
from shoal_algorithms.monitor.monitor import Monitor
from shoal_algorithms.monitor.rules import check_rules
from shoal_algorithms.online import features
from shoal_algorithms.online.adoption import restart
from shoal_algorithms.online.checking import DIRECTIONAL, check_samples, check_times
from shoal_algorithms.online.learner import Learner
from shoal_algorithms.online.learners import new_learner
from shoal_algorithms.online.registry import Registry
from shoal_algorithms.settings import LearnerSettings
from shoal_algorithms.signal.clock import Clock


class Layers:
    """A clock, a learner, a registry of ids, a critic for labels, a history and a monitor."""

    clock: Clock
    critic: Critic  # which has the learner and the registry
    history: Timeline
    monitor: Monitor
    admitted = 0  # the width of samples for which `admit` has nothing left to do or to refuse
    _names: Names | None = None

    @property
    def learner(self) -> Learner:
        return self.critic.learner

    @property
    def registry(self) -> Registry:
        return self.critic.registry

    @property
    def settings(self) -> LearnerSettings:
        return self.critic.learner.settings

    @property
    def feature_names(self) -> Names | None:
        """From the first table that was learned. Later tables and rules are matched to them."""
        return self._names

    @feature_names.setter
    def feature_names(self, names: Names | None) -> None:
        if names != self._names:
            self._names = names
            self._watch(self.monitor)

    def admit(self, x: Floats, times: ArrayLike, names: Names | None) -> None:
        """Get ready for samples x (n, d) with these features, or refuse them and change nothing."""
        settings, width = self.settings, x.shape[1]
        check_samples(x, self.learner.n_features, settings.metric)
        check_times(times, len(x))
        if self._names is None:
            check_rules(settings.rules, names, width)
        if not self.learner.n_features:
            named_totals(settings.totals, names, width)  # which may refuse, before the width is set
            self._start(settings, width)
        self._find_totals(names, width)
        self.feature_names, self.history.notes.dormant = names, False
        self.admitted = 0 if settings.metric in DIRECTIONAL else width

    def change(self, **live_settings: Any) -> None:
        """Change some of `LIVE_SETTINGS`, from the next sample on."""
        old, new = self.settings, self.settings.changed(live_settings)
        added = [rule for rule in new.rules if rule not in old.rules]
        check_rules(added, self._names, self.learner.n_features * bool(self._names))
        if (new.k, new.hold_seconds) != (old.k, old.hold_seconds):
            self.history.outdate()
        self.learner.configure(new)
        self.clock.hold = new.hold_seconds
        if self.registry.ids():
            self.learner.catch_up()
            settle(self.critic)
        self._watch(self.monitor)

    def select_features(self, columns: ArrayLike) -> None:
        """Go on with other features: for each, its present column, or -1 if it is new.

        Ids, names and critiques stay. A new feature counts once its spread has been measured.
        """
        chosen, old = features.check_columns(columns, self.learner), self.learner
        had_features, new = bool(old.n_features), features.with_features(old, chosen)
        names = self.feature_names if (chosen >= 0).all() else None
        if had_features:
            self.critic.carry_over(new, chosen)
            self.monitor.select_features(chosen)
            self.history.add_up(self.history.totals.selected(chosen))
        else:
            self.critic = Critic(new)
            self.monitor = Monitor(len(chosen), *new.settings.baseline_due)
        self._names = names and tuple(names[column] for column in chosen)
        self._watch(self.monitor)

    def consist_of(
        self, critic: Critic, clock: Clock, history: Timeline, monitor: Monitor, names: Names | None
    ) -> None:
        self.critic, self.clock, self.history, self._names = critic, clock, history, names
        self._watch(monitor)

    def _start(self, settings: LearnerSettings, n_features: int) -> None:
        """Become a model that has seen nothing. Zero features stands for not yet known."""
        critic = Critic(new_learner(settings, n_features))
        monitor = Monitor(n_features, *settings.baseline_due)
        self.consist_of(critic, Clock(settings.hold_seconds), Timeline(), monitor, self._names)

    def _restart(self, baseline_after: int | str | None) -> None:
        """See `Model.fresh_copy`."""
        old, totals = self.monitor, self.history.totals.totals
        self.critic.restart()
        restart(self.learner)
        if baseline_after is not None:
            own = self.settings.model_dump() | {"baseline_after": baseline_after}
            self.learner.configure(LearnerSettings(**own))
        monitor = Monitor(self.learner.n_features, *self.settings.baseline_due)
        self.consist_of(self.critic, Clock(self.clock.hold), Timeline(), monitor, self._names)
        self.history.add_up(totals)
        if baseline_after is None:
            monitor.take_baseline_of(old)

    def _watch(self, monitor: Monitor) -> None:
        """Call whenever the monitor, the settings or the features have changed."""
        self.monitor, self.admitted = monitor, 0
        monitor.configure(self.settings.sensitivity, self.settings.rules, self.clock)
        monitor.name_features(self._names)

    def _find_totals(self, names: Names | None, width: int) -> None:
        """Find the setting's columns, unless whoever knows the features has told the history."""
        if self.settings.totals != self.history.totals.names:
            self.history.add_up(named_totals(self.settings.totals, names, width))
