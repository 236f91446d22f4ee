"""What a user may choose about a learner. Importing this loads no Numba."""

import math
import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    field_validator,
    model_serializer,
    model_validator,
)

from shoal_algorithms.errors import Refused

Algorithm = Literal[
    "auto", "regimes", "density", "leader_follower", "competitive", "art", "kmeans", "mixture"
]
Metric = Literal[
    "euclidean", "manhattan", "minkowski", "mahalanobis", "cosine", "correlation", "tanimoto"
]

MAX_MAGNITUDE = 1e30  # of any reading, so that squares and their sums stay finite
MAX_CLUSTERS = 10_000
MAX_TOTALS = 16
LONGEST_HOLD = 366 * 86_400.0
MAX_RULES = 32

LIVE_SETTINGS = frozenset(
    {
        "k",
        "threshold",
        "vigilance",
        "rate",
        "half_life",
        "critic",
        "sensitivity",
        "rules",
        "hold",
        "totals",
    }
)

# These compare directions or overlaps, which a scale that keeps changing would distort.
ANGULAR_METRICS = frozenset({"cosine", "correlation", "tanimoto"})

Reading = Annotated[float, Field(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)]
Positive = Annotated[float, Field(ge=1 / MAX_MAGNITUDE, le=MAX_MAGNITUDE)]
Sensitivity = Annotated[float, Field(ge=0.01, le=100)]

_DURATION = re.compile(r"(\d{1,12}(?:\.\d{1,12})?) ?(ms|s|m|min|h|d|w)")
_SECONDS = {"ms": 1e-3, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}

FINDING_K = ("auto", "regimes", "density")  # they need no k, and it can change

# The settings that only some learners read, and the learners that read them.
_READ_BY = {
    "k": (*FINDING_K, "competitive", "kmeans", "mixture"),
    "context": ("auto", "regimes"),
    "threshold": ("leader_follower",),
    "vigilance": ("art",),
    "bounds": ("art",),
    "rate": ("leader_follower", "competitive", "art", "kmeans"),
    "priors": ("mixture",),
    "means": ("mixture",),
    "variances": ("mixture",),
}


class Rule(BaseModel):
    """An alarm that needs no baseline: a `feature` `above` or `below` a limit, or a `label`."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        serialize_by_alias=True,
        coerce_numbers_to_str=True,
    )

    feature: str | None = Field(None, min_length=1, max_length=200)
    above: Reading | None = None
    below: Reading | None = None
    label: str | None = Field(None, min_length=1, max_length=200)
    for_: Annotated[int, Field(ge=1, le=2**53)] | str | None = Field(
        None,
        alias="for",
        description="How long it must hold: a time such as `10m`, or a number of samples.",
    )

    @model_serializer(mode="wrap")
    def _as_given(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {name: value for name, value in serialize(self).items() if value is not None}

    @property
    def lasting(self) -> tuple[float, float]:
        """For how many samples it must hold, or if that is 0, for how many seconds."""
        return (
            (0.0, _seconds(self.for_))
            if isinstance(self.for_, str)
            else (float(self.for_ or 1), 0.0)
        )

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        limits = [limit for limit in (self.below, self.above) if limit is not None]
        if bool(self.feature) != bool(limits) or bool(self.feature) == bool(self.label):
            raise ValueError("a rule has a feature with above or below, or else a label")
        if limits != sorted(limits):
            raise ValueError("a rule's below is over its above, so every reading would break it")
        _ = self.lasting
        return self


class LearnerSettings(BaseModel):
    """A learner and its options. Every option has a default that works on raw sensor units."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    algorithm: Algorithm = Field("auto", description="The online learner.")
    k: int | None = Field(
        None,
        ge=1,
        le=MAX_CLUSTERS,
        description="Number of clusters: 8 by default for `kmeans`, `competitive` and `mixture`, "
        "which keep it. `auto`, `regimes` and `density` need none, and it can change under them.",
    )
    context: Annotated[int, Field(ge=4, le=2**20)] | str | None = Field(
        None,
        description="`auto` and `regimes`: the span of recent readings that describes the present, "
        "as a number of samples or a time such as `5s`. It should hold a whole cycle of a "
        "waveform. By default it is found.",
    )
    threshold: Positive | None = Field(
        None,
        description="`leader_follower`: the distance, after scaling, past which a sample founds "
        "a cluster. By default it follows the spread of the data.",
    )
    vigilance: float | None = Field(
        None,
        ge=0,
        le=1,
        description="`art`: how well a sample must match a category, 0.75 by default. Higher "
        "gives more and smaller categories.",
    )
    rate: float | None = Field(
        None,
        gt=0,
        le=1,
        description="The constant share of the way that a winner moves toward a sample. By "
        "default it decays as 1/weight, and is 1 (fast learning) for `art`.",
    )
    max_clusters: int = Field(
        256, ge=1, le=MAX_CLUSTERS, description="The most clusters that live at one time."
    )
    metric: Metric = Field(
        "euclidean", description="How `leader_follower` and `kmeans` measure distance."
    )
    p: float | None = Field(
        None, ge=1, le=8, description="The exponent of the `minkowski` metric, 3 by default."
    )
    scaling: Literal["auto", "none"] | tuple[Positive, ...] = Field(
        "auto",
        description="What each feature is divided by when distance is taken: a robust spread "
        "learned from the stream (`auto`), 1 (`none`), or one given number per feature.",
    )
    half_life: Positive | str | None = Field(
        None,
        description="How soon a sample's weight halves: a number of samples, or a time such as "
        "`90s`, `15m`, `12h` or `7d`. By default nothing is forgotten.",
    )
    bounds: tuple[Reading, Reading] | tuple[tuple[Reading, Reading], ...] | None = Field(
        None,
        description="`art`: `[low, high]` for all features, or one such pair per feature. By "
        "default bounds are learned.",
    )
    priors: tuple[Positive, ...] | None = Field(
        None, description="`mixture`: each component's share of the samples, held as known."
    )
    means: tuple[tuple[Reading, ...] | None, ...] | None = Field(
        None,
        description="`mixture`: each component's mean, held as known; `null` for one to learn.",
    )
    variances: tuple[Positive | tuple[Positive, ...] | None, ...] | None = Field(
        None,
        description="`mixture`: each component's variance (one number, or one per feature), "
        "held as known; `null` for one to learn.",
    )
    critic: Literal["corrective", "gated"] = Field(
        "corrective",
        description="`corrective` learns from every sample and lets critiques mend mistakes. "
        "`gated` withholds a sample's update until it is approved.",
    )
    baseline_after: Annotated[int, Field(ge=10, le=2**53)] | str | None = Field(
        None,
        description="A number of samples, or a time such as `12h`, after which what has been seen "
        "becomes the baseline for alarms.",
    )
    sensitivity: Sensitivity = Field(
        1.0, description="Multiplies `score`: 2 raises an alarm at half the usual distance."
    )
    rules: tuple[Rule, ...] = Field(
        (), max_length=MAX_RULES, description="Hard limits and longest stays, which raise alarms."
    )

    hold: str | None = Field(
        None,
        description="A time such as `24h`: how long a reading stands when no sample follows. By "
        "default a long gap is a silence if samples have a regular beat, and otherwise none is.",
    )
    totals: tuple[str, ...] = Field(
        (),
        max_length=MAX_TOTALS,
        description="Features that usage adds up, as reading times hours: kW gives kWh. For a "
        "field in `rates`, its rise.",
    )

    def changed(self, live: dict[str, Any]) -> "LearnerSettings":
        """With other values for some of `LIVE_SETTINGS`."""
        if fixed := sorted(live.keys() - LIVE_SETTINGS):
            raise Refused(
                f"{', '.join(fixed)} cannot change once a model exists; only "
                f"{', '.join(sorted(LIVE_SETTINGS))} can"
            )
        new = LearnerSettings(**self.model_dump() | live)
        if new.k != self.k and self.algorithm not in FINDING_K:
            raise Refused(f"k cannot change under {self.algorithm}; start anew, or adopt a refit")
        return new

    @property
    def learns_scale(self) -> bool:
        return self.scaling == "auto" and self.metric not in ANGULAR_METRICS

    @property
    def goes_by_time(self) -> bool:
        """Whether samples that come without a time need the machine's."""
        spans = self.half_life, self.baseline_after, *(rule.for_ for rule in self.rules)
        return str in map(type, spans)

    @property
    def hold_seconds(self) -> float | None:
        return _seconds(self.hold) if self.hold else None

    @property
    def context_seconds(self) -> float | None:
        """The context, when it is given as a time."""
        return _seconds(self.context) if isinstance(self.context, str) else None

    @property
    def baseline_due(self) -> tuple[float, float]:
        """After how many samples, and after how many seconds, either of which may be infinite."""
        after = self.baseline_after
        return (
            (math.inf, _seconds(after)) if isinstance(after, str) else (after or math.inf, math.inf)
        )

    @property
    def half_life_seconds(self) -> float | None:
        """The half-life, when it is given as a time."""
        return _seconds(self.half_life) if isinstance(self.half_life, str) else None

    @field_validator("half_life", "context", "baseline_after")
    @classmethod
    def _time_is_readable(cls, value: float | str | None) -> float | str | None:
        if isinstance(value, str):
            _seconds(value)
        return value

    @field_validator("hold")
    @classmethod
    def _hold_is_a_time(cls, value: str | None) -> str | None:
        if value is not None and not 0 < stay_seconds(value, "hold") <= LONGEST_HOLD:
            raise ValueError("hold is over 0 and at most 366d")
        return value

    @field_validator("totals", mode="before")
    @classmethod
    def _totals_are_distinct(cls, names: object) -> object:
        if isinstance(names, list | tuple) and len(set(map(str, names))) < len(names):
            raise ValueError("a feature is named twice")
        return () if names is None else names

    @model_validator(mode="after")
    def _pairings_make_sense(self) -> Self:
        for name, readers in _READ_BY.items():
            if getattr(self, name) is not None and self.algorithm not in readers:
                raise ValueError(
                    f"{self.algorithm} does not use {name}; leave it out, or set algorithm to "
                    + " or ".join(readers)
                )
        if self.metric != "euclidean" and self.algorithm not in ("leader_follower", "kmeans"):
            raise ValueError(
                f"{self.algorithm} has its own measure of distance; leave metric out, or set "
                "algorithm to leader_follower or kmeans"
            )
        if self.p is not None and self.metric != "minkowski":
            raise ValueError("p is the exponent of the minkowski metric; set metric to minkowski")
        if self.k is not None and self.k > self.max_clusters:
            raise ValueError(f"k is over max_clusters ({self.max_clusters}); raise max_clusters")
        if self.bounds is not None:
            pairs = [self.bounds] if _is_pair(self.bounds) else self.bounds
            if not pairs or any(high - low < 1 / MAX_MAGNITUDE for low, high in pairs):  # type: ignore[misc, operator]
                raise ValueError("bounds are [low, high] with low under high")
        sizes = {len(known) for known in (self.priors, self.means, self.variances) if known}
        if len(sizes | ({self.k} if self.k else set())) > 1:
            raise ValueError("priors, means and variances need k entries each, one per component")
        if max(sizes, default=0) > self.max_clusters:
            raise ValueError("there are more components than max_clusters; raise max_clusters")
        return self


def stay_seconds(duration: str | None, name: str = "min_stay") -> float:
    """Of a time that may also be 0, or left out."""
    if duration is None or duration == "0":
        return 0.0
    if (match := _DURATION.fullmatch(duration.strip())) is None:
        raise Refused(f"{name} must be a time such as 60s, 15m, 12h or 7d")
    return float(match[1]) * _SECONDS[match[2]]


def _is_pair(bounds: tuple[object, ...]) -> bool:
    return bool(bounds) and isinstance(bounds[0], float)


def _seconds(duration: str) -> float:
    match = _DURATION.fullmatch(duration.strip())
    if match is None or float(match[1]) == 0:
        raise ValueError("give a number of samples, or a time such as 90s, 15m, 12h or 7d")
    return float(match[1]) * _SECONDS[match[2]]
