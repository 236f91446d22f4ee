"""What the scikit-learn and River adapters share."""

from dataclasses import field, make_dataclass
from typing import Any

from shoal_algorithms.model import Model
from shoal_algorithms.settings import LearnerSettings

# Both libraries find an estimator's parameters in the signature of its `__init__`.
SettingsAsKeywords: Any = make_dataclass(
    "SettingsAsKeywords",
    [(name, Any, field(default=it.default)) for name, it in LearnerSettings.model_fields.items()],
    kw_only=True,
    repr=False,
    eq=False,
)


def new_model(estimator: Any) -> Model:
    return Model(**{name: getattr(estimator, name) for name in LearnerSettings.model_fields})
