"""A learner goes on with other features. Column j was `columns[j]`, or is new if that is -1."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.errors import Refused
from shoal_algorithms.online import table as tables
from shoal_algorithms.online.learner import Learner
from shoal_algorithms.online.learners import new_learner
from shoal_algorithms.online.scaling import UNMEASURED
from shoal_algorithms.online.search import reindex
from shoal_algorithms.online.table import Arrays, Table, pick
from shoal_algorithms.settings import LearnerSettings


def check_columns(given: ArrayLike, learner: Learner) -> Ints:
    columns = np.array(given)
    if columns.ndim != 1 or not len(columns) or columns.dtype.kind != "i":
        raise Refused("columns must be a list of whole numbers, one per feature")
    kept = columns[columns != -1]
    if len(np.intersect1d(kept, np.arange(learner.n_features))) != len(kept):
        raise Refused(f"each column must be -1, or a different one of the {learner.n_features}")
    if learner.registry.seen and not len(kept):
        raise Refused("at least one feature must stay; start a new model instead")
    return columns


def with_features(old: Learner, columns: Ints) -> Learner:
    """The learner that takes the place of `old`, and its registry."""
    new = new_learner(_settings_for(old.settings, columns), len(columns), type(old))
    if old.n_features:
        saved = _picked(old.table, columns, old.settings.learns_scale)
        saved["extra"] = np.zeros((len(old.table.rows), new.extra_columns(len(columns))))
        new.registry.table = tables.assemble(saved, new.table.rules)
        reindex(new.table)
        new.carry_over(old, columns)
    old.registry.table, new.registry = new.table, old.registry
    return new


def _settings_for(settings: LearnerSettings, columns: Ints) -> LearnerSettings:
    """With each list that has one entry per feature cut to these columns."""

    def chosen(name: str, values: Any) -> Any:
        if not isinstance(values, tuple):
            return values
        if (columns < 0).any():
            raise Refused(f"{name} is given for each feature, so no feature can be added")
        return tuple(values[column] for column in columns)

    given = settings.model_dump()
    given["scaling"] = chosen("scaling", settings.scaling)
    if settings.bounds and isinstance(settings.bounds[0], tuple):
        given["bounds"] = chosen("bounds", settings.bounds)
    for name in ("means", "variances"):
        given[name] = given[name] and tuple(chosen(name, each) for each in given[name])
    return LearnerSettings(**given)


def _picked(table: Table, columns: Ints, learns_scale: bool) -> Arrays:
    """The saved arrays of a table, but for `extra`."""
    whitened = bool(len(table.whitening))
    fills = dict.fromkeys(("center", "variance", "coverage", "location"), 0.0) | {
        "inverse_scale": 1 / UNMEASURED if learns_scale or whitened else 1.0,
        "added": bool(table.head["seen"][0]),
        "reservoir": np.nan,
    }
    saved = {name: pick(getattr(table, name), columns, fill) for name, fill in fills.items()}
    saved["head"], saved["rows"] = table.head.copy(), table.rows.copy()
    saved["whitening"] = _whitening(table.whitening, columns) if whitened else table.whitening
    if (columns < 0).any():
        saved["rows"]["gappy"], saved["head"]["widened"] = True, table.head["seen"]
    return saved


def _whitening(old: Floats, columns: Ints) -> Floats:
    """Under which a new feature goes with no other."""
    inverse = np.linalg.inv(old)
    covariance = pick(pick(inverse @ inverse.T, columns, 0.0).T, columns, 0.0)
    factor = np.linalg.cholesky(covariance + np.diag(columns < 0))
    return np.ascontiguousarray(np.tril(np.linalg.inv(factor)))
