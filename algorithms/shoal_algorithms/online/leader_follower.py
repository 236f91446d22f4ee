"""Leader-follower clustering (Duda, Hart and Stork, Pattern Classification, section 10.11)."""

from shoal_algorithms.arrays import Floats
from shoal_algorithms.compiling import kernel
from shoal_algorithms.online.answers import Assignments
from shoal_algorithms.online.following import answer, is_novel, locate_nearest, redirect, winner
from shoal_algorithms.online.lifecycle import create_cluster, join_rows, may_join
from shoal_algorithms.online.rows import advance, must_pause, pull, tally
from shoal_algorithms.online.search import ALL, nearest_among
from shoal_algorithms.online.table import Table
from shoal_algorithms.online.threshold import Reach, ThresholdLearner, finds_threshold
from shoal_algorithms.signal.clock import Ticks

RATE_FLOOR = 1e-3  # so that an old centre can still follow drift
CROWDED = 0.6  # thresholds within which two centres are taken for one cluster


@kernel
def _arrive(
    table: Table,
    state: Reach,
    x: Floats,
    ticks: Ticks,
    start: int,
    stop: int,
    out: Assignments,
) -> int:
    rules, threshold = table.rules[0], state.threshold[0]
    for i in range(start, stop):
        advance(table, ticks[i])
        row, distance = winner(table, x[i])
        novel = is_novel(table, threshold, row, distance)
        row = redirect(table, x[i], row, novel)
        leader = create_cluster(table, x[i]) if novel else -1
        if leader >= 0:
            row = leader
        else:
            weight = tally(table, row)
            if row < table.head[0]["size"] and not (novel or rules["gated"]):
                share = rules["rate"] if rules["rate"] > 0 else max(1 / weight, RATE_FLOOR)
                pull(table, row, x[i], share)
        answer(table, out, i, row, distance, novel)
        if must_pause(table):
            return i + 1
    return stop


@kernel
def _join_crowded(table: Table, within: float) -> None:
    for row in range(table.head[0]["size"] - 1, -1, -1):
        other, distance = nearest_among(table, table.center[row], row, ALL)
        if distance < within and may_join(table, row, other):
            join_rows(table, row, other)


class LeaderFollower(ThresholdLearner):
    """The nearest centre within the threshold follows a sample; otherwise the sample leads."""

    arrive = staticmethod(_arrive)

    def locate(self, x: Floats, out: Assignments) -> None:
        locate_nearest(self.table, self.state.threshold[0], x, out)

    def rescale(self) -> None:
        super().rescale()
        settings = self.settings
        # Early leaders were told apart on a scale or a threshold that has since proved too fine.
        if (settings.learns_scale or finds_threshold(settings)) and settings.critic != "gated":
            _join_crowded(self.table, CROWDED * self.state.threshold[0])
