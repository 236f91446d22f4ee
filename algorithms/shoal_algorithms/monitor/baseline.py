"""What is normal, frozen: operating points with their control limits, and how long things last.

A regime has one operating point or several. At each point a reading has two charts. One follows
its distance from the centre (Roberts, 1959). The other follows its distance from what the other
readings predict (regression adjustment, Hawkins, 1991), along a line or a curve, and so catches
readings that are each normal but never occur together.
"""

# ruff: noqa: RUF009

from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.errors import Refused

ALONE, GIVEN_OTHERS = 0, 1  # the two charts of a reading
KNOTS = 16  # of a curve
MIN_SAMPLES = 10
FEWEST_IN_RUN = 20  # samples for which a reading is frozen or missing before that is an alarm
UNKNOWN_PACE_SECONDS = 3600.0  # of silence before an alarm, when the pace of samples is not known

_CURVE = KNOTS + 2  # the first knot's place, the knots in a unit, and the height at each
_ENOUGH_SAMPLES, _ENOUGH_IN_REGIME = 100, 30


@dataclass(frozen=True)
class Source:
    """What a baseline was made from."""

    samples: int
    start: float | None
    end: float | None
    from_seq: int | None = None
    to_seq: int | None = None


def _array(axes: str, new: float = 0.0, optional: bool = False) -> Any:
    """`new` is its value for a feature that is not judged. An optional array may have no rows."""
    return field(metadata={"axes": axes, "new": new, "optional": optional})


@dataclass(frozen=True)
class Baseline:
    """For k points, r regimes and d features, in raw units. An infinite limit is never passed."""

    regime: Floats = _array("k")
    size: Floats = _array("k")  # samples; 0 if that is not known
    passing: Floats = _array("k")  # for how many samples it is normal; infinite if it is a state
    center: Floats = _array("kd")
    low: Floats = _array("kd", np.nan)  # the range that it showed
    high: Floats = _array("kd", np.nan)
    limit: Floats = _array("k2d", np.inf)
    wander: Floats = _array("2d")  # the most creep that is forgiven, in limits
    weights: Floats = _array("kdd", optional=True)  # from distances to linear predictions
    curves: Floats = _array("kcd", optional=True)  # what to add to a linear prediction
    calmest: Floats = _array("kd", optional=True)  # the activity under which it is at a quiet twin
    total: Floats = _array("d")  # 1 for a running total, whose rise is judged
    digit: Floats = _array("d")  # the finest coarser rounding that would matter, or 0
    drifts: Floats = _array("d")  # 1 if it moved too slowly to show its range
    frozen_after: Floats = _array("kd", np.inf)  # equal readings in a row
    rest: Floats = _array("d", np.nan)  # a value at the end of its range at which it may stay
    missing_after: Floats = _array("d", np.inf)  # samples in a row without it
    swing: Floats = _array("d", np.inf)  # by which it must come back, to have turned
    turns: Floats = _array("2d", np.inf)  # the longest time between turns, and the limit
    stays: Floats = _array("2r", np.inf)  # the longest stay, and the limit
    absences: Floats = _array("2r", np.inf)
    pace: float = _array("")  # the usual seconds between samples; 0 if time is counted in samples
    silent_after: float = _array("")  # seconds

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
            each.name: pick(getattr(self, each.name), columns, each.metadata["new"])
            for each in fields(self)
            if each.metadata["axes"].endswith("d")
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
        sizes = {"k": len(flat["regime"]), "r": len(regimes), "d": n_features, "c": _CURVE, "2": 2}
        arrays: dict[str, Any] = {}
        for each in fields(cls):
            shape, values = [sizes[axis] for axis in each.metadata["axes"]], flat[each.name]
            if each.metadata["optional"] and not len(values):
                shape[0] = 0
            arrays[each.name] = values.reshape(shape) if shape else values.item()
        return cls(**arrays)


def pick(array: Floats, columns: Ints, fill: float) -> Floats:
    return np.ascontiguousarray(np.where(columns >= 0, array[..., columns], fill))
