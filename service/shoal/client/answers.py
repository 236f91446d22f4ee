"""What a push answers."""

from dataclasses import dataclass, field
from typing import Any

_TYPES = {
    "seq": "int64",
    "cluster": "Int64",
    "label": "object",
    "distance": "float64",
    "novel": "bool",
    "score": "float64",
    "alarm": "bool",
}


@dataclass(slots=True)
class Answers:
    """One entry for each sample in every list, however many requests carried them."""

    seq: list[int] = field(default_factory=list)
    """Empty after `assign`, which stores nothing."""
    cluster: list[int | None] = field(default_factory=list)
    label: list[str | None] = field(default_factory=list)
    distance: list[float | None] = field(default_factory=list)
    novel: list[bool] = field(default_factory=list)
    score: list[float | None] = field(default_factory=list)
    """Over 1 is abnormal. None without a baseline."""
    alarm: list[bool] = field(default_factory=list)
    memberships: list[dict[int, float]] = field(default_factory=list)
    """Each cluster's probability, where that was asked for."""
    left_out: dict[str, str] = field(default_factory=dict)
    """The fields that are no features, each with the reason."""

    def __len__(self) -> int:
        return len(self.cluster)

    def to_frame(self, index: Any = None) -> Any:
        """A pandas DataFrame with a row for each sample, such as `to_frame(samples.index)`."""
        import pandas as pd

        columns = {name: getattr(self, name) for name in _TYPES if name != "seq" or self.seq}
        return pd.DataFrame(
            {name: pd.array(column, _TYPES[name]) for name, column in columns.items()}, index
        )

    def extend(self, reply: dict[str, Any]) -> None:
        if "first_seq" in reply:
            self.seq += range(reply["first_seq"], reply["first_seq"] + len(reply["cluster"]))
        self.cluster += reply["cluster"]
        self.label += reply["label"]
        self.distance += reply["distance"]
        self.novel += reply["novel"]
        self.score += reply.get("score") or [None] * len(reply["cluster"])
        self.alarm += reply.get("alarm") or [False] * len(reply["cluster"])
        if shares := reply.get("memberships"):
            ids = shares["clusters"]
            self.memberships += (dict(zip(ids, p, strict=True)) for p in shares["probabilities"])
        self.left_out |= reply.get("left_out") or {}
