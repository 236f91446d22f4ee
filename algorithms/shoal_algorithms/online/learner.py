"""What a learner is: one kernel to write, and hooks whose defaults suit a table of centres."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.errors import Refused
from shoal_algorithms.native import Native
from shoal_algorithms.online import scaling
from shoal_algorithms.online.answers import Assignments
from shoal_algorithms.online.following import locate_nearest
from shoal_algorithms.online.registry import Registry
from shoal_algorithms.online.search import reindex
from shoal_algorithms.online.table import METRICS, Arrays, Table
from shoal_algorithms.online.tiling import tile
from shoal_algorithms.settings import LearnerSettings
from shoal_algorithms.signal.clock import Ticks

SPARE_ROWS = 1024  # beyond one per cluster, for the shapes that refits teach


class Learner:
    """A rule that turns samples into rows of `table`. It gets their ids from `registry`."""

    arrive: ClassVar[Callable[..., int]]
    """The kernel `(table, state, x, ticks, start, stop, out)`, which answers and learns
    x[start:stop] and returns where it ended.

    Each sample has a reading, and there is one free row on entry. The kernel calls `advance`,
    `redirect` and `answer` for each sample, and returns before the next when `must_pause`.
    """
    state: Native  # the learner's own arrays, which are saved with the model
    unsaved: ClassVar[tuple[str, ...]] = ()  # but for these: scratch, or made from the settings
    uses_context: ClassVar[bool] = False  # whether an answer depends on the samples before it

    def __init__(
        self, settings: LearnerSettings, registry: Registry, saved: Arrays | None = None
    ) -> None:
        self.settings, self.registry = settings, registry
        self.state = self.blank_state() if saved is None else self.restored(saved)
        self.configure(settings)

    @property
    def table(self) -> Table:
        return self.registry.table

    @property
    def n_features(self) -> int:
        return len(self.registry.table.location)

    # Its state

    def blank_state(self) -> Native:
        """Before any sample. Each array keeps its dtype and its number of axes."""
        raise NotImplementedError

    def restored(self, saved: Arrays) -> Native:
        """The state around arrays that were loaded. Refuses those that would mislead a kernel."""
        blank = self.blank_state()
        if any(array.shape != getattr(blank, name).shape for name, array in saved.items()):
            raise Refused("its learner does not match its features")
        return blank._replace(**saved)

    @staticmethod
    def extra_columns(n_features: int) -> int:
        """The width of `table.extra`."""
        return 1

    def configure(self, settings: LearnerSettings) -> None:
        """Take up the settings, at the start and after a live change."""
        self.settings, rules = settings, self.table.rules[0]
        seconds = settings.half_life_seconds
        samples = settings.half_life if isinstance(settings.half_life, float) else None
        rules["metric"], rules["p"] = METRICS[settings.metric], settings.p or 3.0
        rules["rate"], rules["gated"] = settings.rate or 0.0, settings.critic == "gated"
        rules["per_sample"] = min(1 / samples, 64.0) if samples else 0.0
        rules["per_second"] = 1 / seconds if seconds else 0.0
        rules["max_clusters"] = settings.max_clusters
        rules["max_rows"] = settings.max_clusters + SPARE_ROWS

    def carry_over(self, old: "Learner", columns: Ints) -> None:
        """Take `state` and `extra` from a learner with other features: see `table.pick`."""

    def restart(self) -> None:
        """Forget the latest samples, in a copy that goes on with another stream."""

    # Answering

    def locate(self, x: Floats, out: Assignments) -> None:
        """Give each sample of x (n, d), taken alone, a row in place of a cluster. Rows exist."""
        locate_nearest(self.table, 0.0, x, out)

    def locate_run(self, x: Floats, out: Assignments) -> None:
        """The same for samples that follow one another. Nothing changes."""
        self.locate(x, out)

    # Learning

    def resume(self, ticks: Ticks, at: int, out: Assignments) -> int:
        """Do what kept `arrive` from sample `at`. Returns `at`, or past it if that is answered."""
        self.catch_up()
        return at

    def catch_up(self) -> None:
        """Take the offline step, if one is due. Also called after a change of settings."""

    def rescale(self) -> None:
        """Take the scale anew. Called whenever the stream has grown by a fifth.

        Adopted shapes were drawn on one scale, which therefore holds until the next adoption.
        """
        if not self.table.rules["adopted"][0]:
            scaling.take_scale(self.table, self.settings.learns_scale)

    def adopt(self, x: Floats, clusters: Ints, budget: int) -> None:
        """Replace the rows by at most `budget` that put x (n, d), oldest first, in `clusters`."""
        cover(self, x, clusters, budget)

    def shift(self, x: Floats, row: int, share: float) -> None:
        """Move a row `share` of the way to x (d,), or away if that is negative, for a verdict."""
        center = self.table.center[row]
        center += share * np.nan_to_num(x - center)
        reindex(self.table)


def cover(learner: Learner, x: Floats, clusters: Ints, budget: int) -> Ints:
    """Adopt clusters by tiling them. Returns each sample's row, or -1."""
    table = learner.table
    if table.rules["adopted"][0] and learner.settings.learns_scale:
        drift = np.log2(scaling.moments(table)[1] * table.inverse_scale)
        if np.abs(drift).max() > 1:  # the stream has left the held scale far behind
            scaling.take_scale(table, learns_scale=True)
    return tile(learner.registry, learner.locate, x, clusters, budget)
