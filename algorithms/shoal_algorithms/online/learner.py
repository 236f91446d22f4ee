"""What a learner is: one method to write, and hooks whose defaults suit a table of centres."""

from abc import ABC, abstractmethod

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.errors import Refused
from shoal_algorithms.online import scaling
from shoal_algorithms.online import table as tables
from shoal_algorithms.online.answers import Found
from shoal_algorithms.online.following import locate_nearest
from shoal_algorithms.online.rows import drop_row, record
from shoal_algorithms.online.search import reindex
from shoal_algorithms.online.table import LIFTED, MERGE, RULES, Arrays, Table, living
from shoal_algorithms.settings import ANGULAR_METRICS, LearnerSettings

SPARE_ROWS = 1024  # beyond one per cluster, for the shapes that refits and people teach
MAX_APPROVALS = 1000


class Learner(ABC):
    """A rule that turns samples into rows of `table`.

    `arrays` is saved with the model. Its entries may be replaced by longer or shorter ones, but
    keep the dtype and the other dimensions that `blank_arrays` gave them.
    """

    def __init__(self, settings: LearnerSettings, n_features: int) -> None:
        self.settings = settings
        self.n_features = n_features
        self.arrays = self.blank_arrays()
        whitened = settings.metric == "mahalanobis"
        blank = tables.blank_arrays(n_features, self.extra_columns(), whitened)
        self.table: Table = tables.assemble(blank, np.zeros(1, RULES))
        if isinstance(settings.scaling, tuple) and n_features:
            self.table.inverse_scale[:] = 1 / self.per_feature("scaling", settings.scaling)
        self.configure(settings)

    @abstractmethod
    def learn(self, x: Floats, times: Floats, start: int, stop: int, found: Found) -> int:
        """Answer and learn x[start:stop], or a first part of it, and return where it ended.

        Each sample has at least one reading. The kernel calls `advance` once for each, and
        returns before the next when `must_pause`. There is room for one more row on entry.
        """

    def predict(self, x: Floats, found: Found) -> None:
        """Answer all of x (n, d), changing nothing. The table is not empty."""
        self.locate(x, found)
        found.cluster[:] = self.table.rows["cluster"][found.cluster]

    def locate(self, x: Floats, found: Found) -> None:
        """The same, with each sample's row in place of its cluster."""
        locate_nearest(self.table, self.threshold, x, found)

    @property
    def threshold(self) -> float:
        """The distance within which no sample is novel."""
        return 0.0

    @property
    def metric(self) -> int:
        return int(getattr(tables, self.settings.metric.upper()))

    def memberships(self, x: Floats) -> Floats:
        """The probability (n, rows in use) that each sample came from each prototype."""
        raise Refused(f"{self.settings.algorithm} has no memberships; use the mixture algorithm")

    def center_variances(self) -> Floats | None:
        """The variance (rows in use, d) of each centre's estimate, if the learner knows it."""
        return None

    # Set-up and saving

    def blank_arrays(self) -> Arrays:
        """The learner's own saved arrays before any sample. Extend this to keep more."""
        return {"reservoir": np.full((4, self.n_features), np.nan)}

    def extra_columns(self) -> int:
        """The width of `table.extra`."""
        return 0

    def max_rows(self) -> int:
        return self.settings.max_clusters + SPARE_ROWS

    def configure(self, settings: LearnerSettings) -> None:
        """Take up the settings, at the start and after a live change."""
        self.settings = settings
        seconds = settings.half_life_seconds
        samples = settings.half_life if isinstance(settings.half_life, float) else None
        self.table.rules[0] = (
            self.metric,
            settings.p or 3.0,
            settings.rate or 0.0,
            min(1 / samples, 64.0) if samples else 0.0,
            1 / seconds if seconds else 0.0,
            settings.max_clusters,
            self.max_rows(),
            0,
            settings.critic == "gated",
            False,
            False,
            self.table.rules["adopted"][0],
            0,
        )

    def restored(self) -> None:
        """Called once `table` and `arrays` were loaded: refuse what would mislead a kernel."""
        if len(self.arrays["reservoir"]) not in (4, 8, 16, 32, 64, scaling.RESERVOIR):
            raise Refused("its reservoir has the wrong length")

    def per_feature(self, name: str, values: object) -> Floats:
        """A setting that has one entry per feature, as an array."""
        array = np.array(values, np.float64)
        if len(array) != self.n_features:
            raise Refused(
                f"{name} has {len(array)} entries but there are {self.n_features} features; "
                "give one per feature"
            )
        return array

    def reserve(self, rows: int) -> None:
        """Make the table hold at least this many rows. This may replace `table`."""
        if rows > len(self.table.rows):
            self.table = tables.resized(self.table, rows)
            reindex(self.table)

    # Scale

    @property
    def learns_scale(self) -> bool:
        return self.settings.scaling == "auto" and self.settings.metric not in ANGULAR_METRICS

    def observe(self, x: Floats, first_seq: int) -> None:
        """See samples go by, for the sake of the scale."""
        self.arrays["reservoir"] = scaling.keep_samples(self.arrays["reservoir"], x, first_seq)

    def review(self) -> None:
        """Take the scale anew. Called whenever the stream has grown by a fifth.

        Adopted shapes were drawn on one scale, which therefore holds until the next adoption.
        """
        if not self.table.rules["adopted"][0]:
            self._rescale()

    def thaw_scale(self) -> None:
        """Before an adoption, let go of a held scale if the stream has left it far behind."""
        if self.table.rules["adopted"][0] and self.learns_scale:
            spread = scaling.robust_moments(self.arrays["reservoir"])[1]
            if np.abs(np.log2(spread * self.table.inverse_scale)).max() > 1:
                self._rescale()

    def _rescale(self) -> None:
        table, sample = self.table, self.arrays["reservoir"]
        mean, spread = scaling.robust_moments(sample)
        if self.learns_scale or len(table.whitening):
            before = table.variance @ table.inverse_scale**2
            table.inverse_scale[:] = 1 / spread
            if not len(table.whitening):  # keep each row's usual distance in step
                growth = (table.variance @ table.inverse_scale**2 + 1e-100) / (before + 1e-100)
                table.rows["usual"] *= np.sqrt(growth)
                table.rows["scatter"] *= growth
        if len(table.whitening):
            table.whitening[:] = scaling.whitening(sample, mean, spread)
        # Competitive learning sees directions from the location, which unscaled is the origin.
        if self.learns_scale or self.metric != LIFTED:
            table.location[:] = mean
        reindex(table)

    # What people and refits do to clusters

    def rows_of(self, cluster: int) -> Ints:
        return np.flatnonzero(living(self.table)["cluster"] == cluster)

    def merge(self, survivor: int, others: list[int]) -> None:
        """Put the prototypes of `others` under `survivor`, for good."""
        rows = living(self.table)
        for other in others:
            rows["cluster"][rows["cluster"] == other] = survivor
            record(self.table, MERGE, survivor, other)
        self.table.head["clusters"] -= len(others)
        together = rows["cluster"] == survivor
        rows["pinned"][together] = rows["kept"][together] = True
        rows["provisional"][together] = False

    def retire(self, cluster: int) -> None:
        for row in self.rows_of(cluster)[::-1]:
            drop_row(self.table, row)
        reindex(self.table)

    def adoption_budget(self) -> int:
        """The most rows that the shapes of a refit may take."""
        return SPARE_ROWS

    def adopted(self, x: Floats, rows: Ints) -> None:  # noqa: B027
        """Called once a refit has replaced the rows: sample x[i] is a member of row rows[i].

        After the adopted rows may come old ones, of clusters that the refit did not see.
        """

    def reinforce(self, x: Floats, row: int) -> None:
        """Learn an approved sample x (d,) into a row: the update that `gated` withholds."""
        self.shift(x, row, self.share(row))
        approvals = self.table.rows["approvals"]
        approvals[row] += approvals[row] < MAX_APPROVALS

    def push_away(self, x: Floats, row: int) -> None:
        """Take back about the pull that x (d,) had on a row, by at most a quarter of their gap."""
        self.shift(x, row, -min(self.share(row), 0.25))

    def share(self, row: int) -> float:
        """How far one more sample would pull a row."""
        weight, entry = float(tables.weights(self.table)[row]), self.table.rows[row]
        if self.settings.critic == "gated" and not entry["adopted"]:
            weight = min(weight, entry["approvals"] + 2.0)  # the others have moved nothing
        return self.settings.rate or 1 / max(weight, 2.0)

    def shift(self, x: Floats, row: int, share: float) -> None:
        center = self.table.center[row]
        center += share * np.nan_to_num(x - center)
        reindex(self.table)
