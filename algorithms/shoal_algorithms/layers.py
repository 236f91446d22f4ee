"""The layers that a model is made of, and what must be in place before they take samples."""

from shoal_algorithms.arrays import Floats
from shoal_algorithms.critic.critic import Critic
from shoal_algorithms.history.timeline import Timeline
from shoal_algorithms.history.totals import named_totals
from shoal_algorithms.inputs import Names
from shoal_algorithms.monitor.monitor import Monitor
from shoal_algorithms.monitor.rules import check_rules
from shoal_algorithms.online.checking import DIRECTIONAL, check_samples, check_times
from shoal_algorithms.online.learner import Learner
from shoal_algorithms.online.learners import new_learner
from shoal_algorithms.online.registry import Registry
from shoal_algorithms.settings import LearnerSettings
from shoal_algorithms.signal.clock import Clock


class Layers:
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

    def admit(self, x: Floats, times: Floats, names: Names | None) -> None:
        """Get ready for samples x (n, d) with these features, or refuse them and change nothing."""
        settings, width = self.settings, x.shape[1]
        check_samples(x, self.learner.n_features, settings.metric)
        check_times(times, len(x))
        if self._names is None:
            check_rules(settings.rules, names, width)
        if not self.learner.n_features:
            self._start(settings, width)
        self._find_totals(names, width)
        self.feature_names, self.history.notes.dormant = names, False
        self.admitted = 0 if settings.metric in DIRECTIONAL else width

    def _start(self, settings: LearnerSettings, n_features: int) -> None:
        """Become a model that has seen nothing. Zero features stands for not yet known."""
        self.critic = Critic(new_learner(settings, n_features))
        self.clock, self.history = Clock(settings.hold_seconds), Timeline()
        self._watch(Monitor(n_features, *settings.baseline_due))

    def _watch(self, monitor: Monitor) -> None:
        """Call whenever the monitor, the settings or the features have changed."""
        self.monitor, self.admitted = monitor, 0
        monitor.configure(self.settings.sensitivity, self.settings.rules, self.clock)
        monitor.name_features(self._names)

    def _find_totals(self, names: Names | None, width: int) -> None:
        """Find the setting's columns, unless whoever knows the features has told the history."""
        if self.settings.totals != self.history.totals.names:
            self.history.add_up(named_totals(self.settings.totals, names, width))
