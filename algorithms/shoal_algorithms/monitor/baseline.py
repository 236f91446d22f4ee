"""What is normal, frozen: operating points with their control limits, and how long things last.

A regime has one operating point or several. At each point a reading has two charts. One follows
its distance from the centre (Roberts, 1959). The other follows its distance from what the other
readings predict (regression adjustment, Hawkins, 1991), along a line or a curve, and so catches
readings that are each normal but never occur together.
"""

from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple, Self

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.errors import Refused
from shoal_algorithms.online.table import pick

ALONE, GIVEN_OTHERS = 0, 1  # the two charts of a reading
LONGEST, LIMIT = 0, 1  # the two rows of a table of durations
KNOTS = 16  # of a curve
CURVE = KNOTS + 2  # numbers: the first knot's place, the knots in a unit, and the height at each
MIN_SAMPLES = 10
FEWEST_IN_RUN = 20  # samples for which a reading is frozen or missing before that is an alarm
UNKNOWN_PACE_SECONDS = 3600.0  # of silence before an alarm, when the pace of samples is not known

_ENOUGH_SAMPLES, _ENOUGH_IN_REGIME = 100, 30


@dataclass(frozen=True)
class Source:
    """What a baseline was made from."""

    samples: int
    start: float | None
    end: float | None
    from_seq: int | None = None
    to_seq: int | None = None


class Axes(NamedTuple):
    """Of an array: k points, r regimes, d features, the c numbers of a curve, or a pair."""

    letters: str
    new: float = 0.0  # its value for a feature that is not judged
    optional: bool = False  # it has no rows if it would change nothing


@dataclass(frozen=True)
class Baseline:
    """In raw units. An infinite limit is never passed."""

    # The operating points
    regime: Annotated[Floats, Axes("k")]
    size: Annotated[Floats, Axes("k")]  # samples; 0 if that is not known
    passing: Annotated[Floats, Axes("k")]  # samples for which it is normal; infinite for a state
    center: Annotated[Floats, Axes("kd")]
    low: Annotated[Floats, Axes("kd", np.nan)]  # the range that it showed
    high: Annotated[Floats, Axes("kd", np.nan)]
    calmest: Annotated[Floats, Axes("kd", optional=True)]  # less activity means a quieter point
    # Their charts
    limit: Annotated[Floats, Axes("k2d", np.inf)]
    max_creep: Annotated[Floats, Axes("2d")]  # that is forgiven, in limits
    weights: Annotated[Floats, Axes("kdd", optional=True)]  # from distances to linear predictions
    curves: Annotated[Floats, Axes("kcd", optional=True)]  # what to add to a linear prediction
    # The sensors
    total: Annotated[Floats, Axes("d")]  # 1 for a running total, whose rise is judged
    digit: Annotated[Floats, Axes("d")]  # the finest coarser rounding that would matter, or 0
    drifts: Annotated[Floats, Axes("d")]  # 1 if it moved too slowly to show its range
    frozen_after: Annotated[Floats, Axes("kd", np.inf)]  # equal readings in a row
    rest: Annotated[Floats, Axes("d", np.nan)]  # an end of its range at which it may stay
    missing_after: Annotated[Floats, Axes("d", np.inf)]  # samples in a row without it
    # Durations
    swing: Annotated[Floats, Axes("d", np.inf)]  # by which a reading must come back, to have turned
    turns: Annotated[Floats, Axes("2d", np.inf)]  # from one turn to the next
    stays: Annotated[Floats, Axes("2r", np.inf)]
    absences: Annotated[Floats, Axes("2r", np.inf)]
    pace: Annotated[float, Axes("")]  # the usual seconds between samples; 0 to count samples
    silent_after: Annotated[float, Axes("")]  # seconds

    @property
    def n_regimes(self) -> int:
        return int(self.stays.shape[1])

    def normal_ranges(self, regime: int | None = None) -> Floats:
        """(d, 2): the range that each reading showed in one regime, or in any. NaN if none."""
        points = slice(None) if regime is None else self.regime == regime
        return np.column_stack(
            [np.fmin.reduce(self.low[points]), np.fmax.reduce(self.high[points])]
        )

    def regime_sizes(self) -> Ints:
        return np.bincount(self.regime.astype(np.int64), self.size).astype(np.int64)

    def main_point(self, regime: int) -> int:
        return int(np.where(self.regime == regime, self.size, -1).argmax())

    def thin_regimes(self) -> list[int]:
        """Those that were seen too briefly to judge by; all, if the whole span is too short."""
        sizes = self.regime_sizes()
        least = _ENOUGH_IN_REGIME if sizes.sum() >= _ENOUGH_SAMPLES else _ENOUGH_SAMPLES
        return [regime for regime, size in enumerate(sizes) if 0 < size < least]

    def nearest(self, values: Floats) -> int:
        """The point whose centre is nearest to the values (d,)."""
        distances = np.nan_to_num((values - self.center) / self.limit[:, ALONE])
        return int(np.log1p(np.abs(distances)).sum(axis=1).argmin())

    def select_features(self, columns: Ints) -> Self:
        """New features (-1) are not judged, nor is a regression on a feature that has gone."""
        arrays = {
            name: pick(getattr(self, name), columns, axes.new)
            for name, axes in _AXES.items()
            if axes.letters.endswith("d")
        }
        arrays["weights"] = pick(arrays["weights"].mT, columns, 0).mT.copy()
        if np.count_nonzero(columns >= 0) < self.center.shape[1]:
            arrays["weights"], arrays["curves"] = arrays["weights"][:0], arrays["curves"][:0]
            arrays["limit"][:, GIVEN_OTHERS] = np.inf
        return replace(self, **arrays)  # type: ignore[arg-type]

    def save(self) -> dict[str, bytes]:
        return {name: np.asarray(value, np.float64).tobytes() for name, value in vars(self).items()}

    @classmethod
    def load(cls, saved: dict[str, bytes], n_features: int) -> Self:
        flat = {name: np.frombuffer(bytearray(data)) for name, data in saved.items()}
        regimes = np.unique(flat["regime"])
        if not len(regimes) or (regimes != np.arange(len(regimes))).any():
            raise Refused("its baseline is damaged")
        sizes = {"k": len(flat["regime"]), "r": len(regimes), "d": n_features, "c": CURVE, "2": 2}
        arrays: dict[str, Any] = {}
        for name, axes in _AXES.items():
            shape, values = [sizes[letter] for letter in axes.letters], flat[name]
            if axes.optional and not len(values):
                shape[0] = 0
            arrays[name] = values.reshape(shape) if shape else values.item()
        return cls(**arrays)


_AXES: dict[str, Axes] = {
    name: annotation.__metadata__[0] for name, annotation in Baseline.__annotations__.items()
}


def if_needed(array: Floats, needed: np.bool_) -> Floats:
    """With no rows if it would change nothing, so that kernels skip the work."""
    return array if needed else array[:0]
