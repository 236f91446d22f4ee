"""Tables and times as library users hold them, turned into the arrays that a model takes.

pandas is never imported: its objects are known by their attributes.
"""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np

from shoal_algorithms.arrays import Floats
from shoal_algorithms.errors import Refused

Names = tuple[str, ...]

_EPOCH_SECONDS = 1e8  # from 1973 on
_MOST_CLASSES = 100


def by_name(x: Any, features: Names | None) -> tuple[Any, Names | None]:
    """A table's readings (n, d) in the order of `features`, if given, and their names.

    An array has no names and is returned as it is.
    """
    labels = _column_labels(x)
    if labels is None:
        return x, features
    columns = {str(label): label for label in labels}
    if len(columns) < len(labels):
        raise Refused("two columns have the same name; rename one")
    order = numbers = tuple(map(str, range(len(labels))))
    if columns.keys() != set(numbers) or set(features or ()) == set(numbers):
        order = features = features or tuple(columns)
    if absent := [name for name in order if name not in columns]:
        raise Refused(
            f"the table lacks {_listed(absent)}; the model's features are {_listed(order)}"
        )
    if unknown := sorted(columns.keys() - set(order)):
        raise Refused(f"the model has no feature {_listed(unknown)}, only {_listed(order)}")
    if hasattr(x, "dtypes") and all(getattr(kind, "char", "O") in "dfl" for kind in x.dtypes):
        place = {name: at for at, name in enumerate(columns)}
        values = x.to_numpy(np.float64)  # at once, as pandas is slow to give single columns
        return values if order == tuple(place) else values[:, [place[n] for n in order]], features
    return np.column_stack([_readings(x[columns[name]], name) for name in order]), features


def sample_by_name(sample: Any, features: Names | None) -> Any:
    """One sample's readings (d,) in the order of `features`, if it is a dict or a frame's row."""
    if not hasattr(sample, "items"):
        return sample
    return by_name({name: [value] for name, value in sample.items()}, features)[0][0]


def times_of(x: Any, y: Any, times: Any) -> Any:
    """Seconds from `times`, else from the argument after x, else from x's index; or None."""
    if y is not None:
        if times is not None or _are_labels(y):
            raise Refused(
                "the second argument looks like labels, which partial_fit does not take; give "
                "labels to `critique` or `name`, and times as `times=`"
            )
        times = y
    index = getattr(x, "index", None)
    if times is None and getattr(getattr(index, "dtype", None), "kind", "") in ("M", "m"):
        times = index
    return None if times is None else seconds(times)


def seconds(times: Any) -> Any:
    """Dates as seconds since the epoch, in UTC if they have no zone. Numbers stay as they are."""
    if getattr(getattr(times, "dtype", None), "tz", None):
        times = times.to_numpy("M8[us]")
    array = np.asarray(times)
    if array.dtype.kind == "M":
        array = array - np.datetime64(0, "s")
    if array.dtype.kind == "m":
        return array / np.timedelta64(1, "s")
    return [_second(each) for each in array] if array.dtype == object and array.ndim else array


def _second(time: Any) -> Any:
    if time != time:  # NaT
        return np.nan
    if isinstance(time, datetime):
        return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
    return time.total_seconds() if isinstance(time, timedelta) else time


def _are_labels(second: Any) -> bool:
    """Whether this is scikit-learn's y. Times rise, and are seldom a few small whole numbers."""
    values = np.asarray(seconds(second)).ravel()
    if values.dtype.kind not in "iuf":
        return True
    if len(values) < 2 or np.any(values >= _EPOCH_SECONDS):
        return False
    levels, falls = np.unique(values), np.count_nonzero(values[1:] < values[:-1])
    if 1 < len(levels) < len(values) and np.isin(levels, range(-1, _MOST_CLASSES)).all():
        return bool(falls or np.all(np.diff(levels) == 1))
    # A clock may stumble, but over many samples it rises.
    earlier, later = np.array_split(values, 2)
    return bool(falls > max(20, len(values) / 4) and np.median(later) < np.quantile(earlier, 0.9))


def _column_labels(x: Any) -> Sequence[Any] | None:
    """Of a pandas or Polars frame, an Arrow table, a record array or a dict of columns."""
    if isinstance(x, np.ndarray):
        names: Names | None = x.dtype.names
        return names
    labels = x if isinstance(x, dict) else getattr(x, "column_names", getattr(x, "columns", None))
    return None if labels is None or not len(labels) else list(labels)


def _readings(column: Any, name: str) -> Floats:
    values = np.asarray(column)
    if values.dtype.kind in "Mm":
        raise Refused(f"column {name!r} holds times; make it the index, or give it as `times=`")
    if values.dtype == object and hasattr(column, "isna"):
        values = np.where(column.isna(), np.nan, values)
    try:
        return values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise Refused(f"column {name!r} must hold numbers; leave it out: {error}") from error


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:8])) + (", ..." if len(names) > 8 else "")
