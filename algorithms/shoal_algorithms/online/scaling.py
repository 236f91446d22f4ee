"""A robust scale for each feature, from a small uniform sample of the whole stream.

Which samples are kept, and when the scale is taken anew, depends on their number alone, so
neither depends on how the stream is cut into blocks.
"""

import math
from bisect import bisect_left

import numpy as np

from shoal_algorithms.arrays import TINY, Floats, Ints
from shoal_algorithms.compiling import inline, kernel
from shoal_algorithms.online.search import reindex
from shoal_algorithms.online.table import LIFTED, Table, own_rows, weights
from shoal_algorithms.signal.readings import count_present

RESERVOIR = 128
TRIM = 0.1  # the share at either end that cannot stretch a feature's range
FENCE = 3.0  # ranges past the trimmed range at which a reading is a spike
FEW = 4  # readings, among which none can be told to be a spike
FLAT = 1e-30  # a spread that counts as none
UNVARIED = 10  # a reading that has not varied is scaled by its magnitude over this
FAR = 10  # deviations at which a sample is left out of the whitening
UNMEASURED = 1e29  # the spread of an added feature, which so counts for nothing until measured
ENOUGH_READINGS = 16  # to measure it by
_LAST_SEQ = 2**62
_LAST_PICK = 2**44  # no stream gets so far, and kernels hold a copy of the schedule


def _pick_schedule() -> Ints:
    """Which samples are kept, and in which slots: at the rate of reservoir sampling."""
    seqs, slots = list(range(RESERVOIR)), list(range(RESERVOIR))
    state = 1
    while seqs[-1] < _LAST_PICK:
        state = (state * 6364136223846793005 + 1442695040888963407) % 2**64  # Knuth's MMIX
        seqs.append(seqs[-1] + 1 + (state >> 16) % (2 * seqs[-1] // RESERVOIR))
        slots.append((state >> 48) * RESERVOIR >> 16)
    return np.array([[*seqs, _LAST_SEQ], [*slots, 0]])


def _rescale_schedule() -> list[int]:
    seqs = [0]
    while seqs[-1] < _LAST_SEQ:
        seqs.append(seqs[-1] + 1 + seqs[-1] // 5)
    return seqs


_PICKS, _SLOTS = _pick_schedule()
_RESCALES = _rescale_schedule()


def next_rescale(table: Table, seq: int) -> int:
    """The first sample, from `seq` on, before which the scale is taken anew."""
    widened, inherited = int(table.head["widened"][0]), int(table.head["inherited"][0])
    due = next_growth(inherited + seq) - inherited
    if seq < 2 * widened:  # after features were added the schedule starts over, beside the other
        return min(due, widened + next_growth(max(seq - widened, 1)))
    return due


def next_growth(seq: int) -> int:
    """The first from `seq` on in a series that grows by a fifth."""
    return _RESCALES[bisect_left(_RESCALES, seq)]


def in_order(table: Table) -> Floats:
    """The reservoir, oldest first."""
    picks = _PICKS.searchsorted(table.head["inherited"][0] + table.head["seen"][0])
    latest = np.full(RESERVOIR, -1)
    latest[_SLOTS[:picks]] = np.arange(picks)
    return table.reservoir[latest[: len(table.reservoir)].argsort()]


def ready_reservoir(table: Table, until: int) -> Table:
    """The table, able to `keep_samples` from the next one on and before seq `until`."""
    head = table.head[0]
    table.rules["pick"] = _PICKS.searchsorted(head["inherited"] + head["seen"])
    while len(sample := table.reservoir) < min(head["inherited"] + until, RESERVOIR):
        table = table._replace(reservoir=np.vstack([sample, np.full_like(sample, np.nan)]))
    return table


@kernel
def keep_samples(table: Table, x: Floats, first_seq: int) -> None:
    """Put those of x (n, d) that are due into the reservoir."""
    rules, first = table.rules[0], table.head[0]["inherited"] + first_seq
    while _PICKS[rules["pick"]] < first + len(x):
        for j in range(x.shape[1]):
            table.reservoir[_SLOTS[rules["pick"]], j] = x[_PICKS[rules["pick"]] - first, j]
        rules["pick"] += 1


def take_scale(table: Table, learns_scale: bool) -> None:
    """Set the table's location, scale and whitening by its reservoir."""
    (mean, spread), whitened = moments(table), len(table.whitening) > 0
    if whitened:
        table.inverse_scale[:] = 1 / spread
        table.whitening[:] = whitening(table.reservoir, mean, spread)
    elif learns_scale:
        before = table.variance @ table.inverse_scale**2
        table.inverse_scale[:] = 1 / spread
        growth = (table.variance @ table.inverse_scale**2 + 1e-100) / (before + 1e-100)
        table.rows["mean_distance"] *= np.sqrt(growth)  # which so stays in step
        table.rows["distance_variance"] *= growth
    # Competitive learning sees directions from the location, which unscaled is the origin.
    if learns_scale or table.rules["metric"][0] != LIFTED:
        table.location[:] = mean
    reindex(table)


def moments(table: Table) -> tuple[Floats, Floats]:
    """A typical reading of each feature (d,), and its spread over the whole stream.

    The reservoir is slow to fill with a feature that was added. Until then its spread is such
    that, within clusters, it varies as much as the other features do.
    """
    sample, added = table.reservoir, table.added
    mean, spread = robust_moments(sample)
    if added.any():
        added &= 2 * np.isnan(sample).sum(axis=0) > len(sample)
        own = own_rows(table)
        mass = weights(table)[:, None] * table.coverage[own]
        total = mass.sum(axis=0) + TINY
        within = np.sqrt((mass * table.variance[own]).sum(axis=0) / total)
        ratios = (within / spread)[~added & (within > 0)]
        guess = within / (np.median(ratios) if len(ratios) else 1.0)
        known = (total >= ENOUGH_READINGS) & (within > FLAT)
        spread[added] = np.where(known, guess, UNMEASURED)[added]
        mean[added] = ((mass * table.center[own]).sum(axis=0) / total)[added]
        np.copyto(table.center[own], mean, where=added & (mass == 0))
    return mean, spread


def robust_moments(x: Floats) -> tuple[Floats, Floats]:
    """The mean and standard deviation of each column of x (n, d), without gaps and spikes.

    A column that has not varied gets a tenth of its magnitude, or 1 if that is 0.
    """
    mean, spread, _ = _describe(x)
    return mean, spread


def robust_range(x: Floats) -> Floats:
    """The largest less the smallest reading of each column, on the same terms."""
    extent: Floats = _describe(x)[2]
    return extent


def _describe(x: Floats) -> Floats:
    ordered, out = np.array(x.T, np.float64, order="C"), np.empty((3, x.shape[1]))
    ordered.sort()
    _describe_ordered(ordered, out)
    return out


@inline(fastmath=True)
def _fences(ordered: Floats) -> tuple[float, int, int]:
    """The low end of the trimmed range, and the slice within Tukey's fences around that range."""
    start, stop = 0, len(ordered)
    rare = 1 if stop > FEW else 0
    trim = max(int((stop - 1) * TRIM), rare)
    if ordered[trim] == ordered[stop - 1 - trim]:
        trim = rare  # a reading that seldom changes, such as a switch, is scaled by its exceptions
    low, high = ordered[trim], ordered[stop - 1 - trim]
    while ordered[start] < low - FENCE * (high - low):
        start += 1
    while ordered[stop - 1] > high + FENCE * (high - low):
        stop -= 1
    return low, start, stop


@kernel(fastmath=True)
def _describe_ordered(columns: Floats, out: Floats) -> None:
    """Fill `out` (3, d) with the mean, deviation and range of each of d sorted columns."""
    for j in range(len(columns)):
        values, present = columns[j], count_present(columns[j])
        mean = spread = extent = 0.0
        if present:
            low, start, stop = _fences(values[:present])
            for i in range(start, stop):
                mean += values[i] - low  # so that a huge offset costs no digits
            mean = low + mean / (stop - start)
            for i in range(start, stop):
                spread += (values[i] - mean) ** 2
            spread, extent = math.sqrt(spread / (stop - start)), values[stop - 1] - values[start]
        if not (spread > FLAT and extent > 0):
            guess = abs(mean) / UNVARIED
            spread = extent = guess if guess > FLAT else 1.0
        out[0, j], out[1, j], out[2, j] = mean, spread, extent


def whitening(x: Floats, mean: Floats, spread: Floats) -> Floats:
    """The lower-triangular (d, d) matrix that decorrelates x (n, d) once it is standardised."""
    n, d = x.shape
    standard = np.nan_to_num((x - mean) / spread)
    standard = standard[(np.abs(standard) < FAR).all(axis=1)]
    shrinkage = min(1.0, (d / n) ** 2 + 1e-6)  # few samples cannot show every direction
    covariance = standard.T @ standard / max(len(standard), 1)
    np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), 1.0))
    shrunk = (1 - shrinkage) * covariance + shrinkage * np.eye(d)
    return np.ascontiguousarray(np.tril(np.linalg.inv(np.linalg.cholesky(shrunk))))
