"""A stream's schema: the role of each field, and how its text is read."""

import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Literal, Self
from unicodedata import normalize

import msgspec
from msgspec.structs import replace

from shoal.errors import Invalid
from shoal.formats.options import MISSING_WORDS, ReadOptions
from shoal.formats.schema.zones import Recent
from shoal.limits import MAX_TAGS

Role = Literal["reading", "state", "rate", "category", "time", "tag", "left out"]
FEATURE_ROLES = ("reading", "state", "rate", "category")
# A circle laid out on one line is cut somewhere, so an angle is two features: its distances in
# degrees from these. A sine and a cosine lie on a thin arc, which passes for several clusters.
BEARINGS = 0, 90
DECLARED_BY: dict[str, Role] = {"tags": "tag", "rates": "rate", "states": "category"}

# Why a field is left out.
TEXT, EMPTY, IGNORED, COUNTER = "text", "empty", "ignored", "row counter"
DEVICES, IDENTIFIER, NOT_A_FEATURE = "tells devices apart", "identifier", "not a feature"

EARLY_SAMPLES = 1000  # a field that is first named after these is no feature by itself
_FOR_ONE_PUSH = "ignore", "keep", "encoding", "table"
_REMEMBERED = ReadOptions.model_fields.keys() - {*_FOR_ONE_PUSH, *DECLARED_BY}


class Field(msgspec.Struct, frozen=True, omit_defaults=True):
    role: Role
    reason: str = ""
    unit: str = ""
    form: str = ""
    """How a time is written: one of `time_fields.FORMS`."""
    values: tuple[str, ...] = ()
    """Of a category, each of which is a feature, or the numbers that devices have had."""
    first: str | None = None
    """A `fingerprint` of its first value, while later ones may yet change why it is left out."""
    lenient: bool = False
    """A word among its numbers is a gap, and no fault."""
    doubtful: bool = False
    """It is left out until its values show it to be a reading."""


READING = Field("reading")


def fingerprint(cell: object) -> str:
    """Tells a value from others without storing it, as text that is left out may be private."""
    return f"{zlib.crc32(str(cell).strip().encode()):08x}"


def folded(name: str) -> str:
    """The same in any letter case, and for full-width letters and brackets."""
    return normalize("NFKC", name).casefold()


def left_out(reason: str, first: str | None = None) -> Field:
    return Field("left out", reason, first=first)


class Schema(msgspec.Struct, frozen=True, omit_defaults=True, dict=True):
    fields: dict[str, Field] = {}
    """In the order in which they were first named, which is that of the features."""
    selected: tuple[str, ...] | None = None
    """The setting `features`."""
    declared: dict[str, Role] = {}
    positions: dict[str, Field] = {}
    """The columns of CSV without a header, of which there are `width`."""
    width: int = 0
    missing: tuple[str, ...] = ()
    time_field: str | None = None
    timezone: str | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    decimal: Literal["point", "comma"] | None = None
    name_field: str | None = None
    value_field: str | None = None
    angles: tuple[str, ...] = ()
    """The setting. Each is two features, its distances from `BEARINGS`."""
    recent_times: Recent | None = None
    """Only around the hour that comes twice when clocks go back."""
    last_hour: int | None = None
    """Of times of day with no date, counted from their first midnight."""

    @classmethod
    def of(cls, features: Iterable[str], reasons: Mapping[str, str]) -> Self:
        """For a stream that was stored before there were schemas."""
        others = {name: left_out(reason) for name, reason in reasons.items()}
        readings = dict.fromkeys(features, READING)
        positions = {name: field for name, field in others.items() if name.isdecimal()}
        fields = readings | {name: field for name, field in others.items() if name not in readings}
        return cls(fields, positions=positions)

    @cached_property
    def features(self) -> tuple[str, ...]:
        found: list[str] = []
        for name in self.selected or self.fields:
            field = self.fields.get(name)
            if field and field.role == "category":
                found += (f"{name}={value}" for value in field.values)
            elif field.role in FEATURE_ROLES if field else self.declared.get(name) != "category":
                found.append(name)
        return tuple(feature for name in found for feature in self.parts_of(name))

    @cached_property
    def chosen(self) -> frozenset[str]:
        return frozenset(self.selected or ())

    @cached_property
    def settled(self) -> frozenset[str]:
        """The fields whose role no value can change."""
        return frozenset(
            name
            for name, field in self.fields.items()
            if not (field.first or field.doubtful or field.reason in (EMPTY, TEXT))
        )

    @cached_property
    def plain_names(self) -> tuple[str, ...] | None:
        """The features, if a table of just these numbers holds the samples as it is."""
        is_plain = self.features and not self.angles and self.fields.keys() >= set(self.features)
        return self.features if is_plain else None

    def parts_of(self, name: str) -> tuple[str, ...]:
        is_angle = any(name.casefold() == angle.casefold() for angle in self.angles)
        return tuple(f"{name} from {bearing}" for bearing in BEARINGS) if is_angle else (name,)

    @cached_property
    def in_degrees(self) -> Self:
        """As the samples come, with one feature for each angle."""
        return replace(self, angles=())

    @cached_property
    def column_of(self) -> dict[str, int]:
        return {name: column for column, name in enumerate(self.features)}

    @cached_property
    def vectors(self) -> dict[str, int]:
        """The lists that are as long as an embedding, each with its length."""
        parts = (name.rpartition(".") for name in (() if self.selected else self.features))
        lengths = Counter(name for name, _, at in parts if name and at.isdecimal())
        ends = {n: (f"{n}.0", f"{n}.{size - 1}") for n, size in lengths.items() if size >= 128}
        return {n: lengths[n] for n, pair in ends.items() if self.column_of.keys() >= {*pair}}

    @cached_property
    def rates(self) -> tuple[str, ...]:
        return tuple(
            name
            for name, field in self.fields.items()
            if field.role == "rate" and name in self.column_of
        )

    @cached_property
    def tags(self) -> tuple[str, ...]:
        return tuple(name for name, role in self.declared.items() if role == "tag")

    @cached_property
    def reasons(self) -> dict[str, str]:
        found = {name: field.reason for name, field in (self.positions | self.fields).items()}
        return {name: reason for name, reason in found.items() if reason not in ("", IGNORED)}

    @cached_property
    def spellings(self) -> dict[str, str]:
        """Each known name, under itself and `folded`."""
        names = [*self.declared, *self.fields, *(self.selected or ())]
        return {folded(name): name for name in names} | {name: name for name in names}

    def spelt(self, name: str) -> str:
        return self.spellings.get(name) or self.spellings.get(folded(name), name)

    @cached_property
    def gaps(self) -> frozenset[str]:
        """The cells that say "no reading", in lower case."""
        return MISSING_WORDS | {word.strip().lower() for word in self.missing}

    @cached_property
    def sentinels(self) -> list[float]:
        numbers = []
        for word in self.missing:
            with suppress(ValueError):
                numbers.append(float(word.replace(",", ".")))
        return numbers

    @cached_property
    def plans(self) -> dict[Any, Any]:
        """What `reading` has worked out for the tables that came lately."""
        return {}

    def told(self, options: ReadOptions) -> Self:
        """With what a sender says of its text, which then holds for later samples too."""
        given = {name: getattr(options, name) for name in _REMEMBERED}
        changes = {name: new for name, new in given.items() if new and new != getattr(self, name)}
        schema = replace(self, **changes) if changes else self
        roles = {self.spelt(name): role for name, role in declared_in(options).items()}
        if roles.items() <= self.declared.items():
            return schema
        for name, role in roles.items():
            field = self.fields.get(name)
            if field and field.role in FEATURE_ROLES and field.role != role:
                raise Invalid(
                    f"{name!r} is a feature of this stream already.",
                    "Change its settings with PATCH, or push to a new stream.",
                    field=name,
                )
        return schema.configured(self.selected, self.declared | roles)

    def configured(self, selected: Sequence[str] | None, declared: Mapping[str, Role]) -> Self:
        """With these features and declared roles. A field that they change is decided anew."""
        declared = {self.spelt(name): role for name, role in declared.items()}
        sources = (s if (s := n.partition("=")[0]) in declared else n for n in selected or ())
        chosen = dict.fromkeys(map(self.spelt, sources))
        # Features that are no longer selected by name stay, in their order.
        fields = {} if chosen else dict.fromkeys(self.selected or (), READING)
        for name, field in self.fields.items():
            role, was = declared.get(name), self.declared.get(name)
            if role != was:
                field = Field(role or "reading") if role or was == "rate" else left_out(EMPTY)
            if chosen and name not in chosen and field.role in FEATURE_ROLES:
                field = left_out(NOT_A_FEATURE)
            if name not in chosen or field.role in FEATURE_ROLES:
                fields[name] = field
        if list(declared.values()).count("tag") > MAX_TAGS:
            raise Invalid(f"A stream has at most {MAX_TAGS} tags.", "Drop some.", field="tags")
        if clash := next((name for name in chosen if declared.get(name) == "tag"), None):
            raise Invalid(f"{clash!r} cannot be a feature and a tag.", "Drop one.", field=clash)
        return replace(self, fields=fields, selected=tuple(chosen) or None, declared=declared)


def declared_in(settings: object) -> dict[str, Role]:
    """From a stream's settings or a sender's options, which name them alike."""
    pairs = [(name, role) for key, role in DECLARED_BY.items() for name in getattr(settings, key)]
    declared = dict(pairs)
    for name in (name for name, role in pairs if declared[name] != role):
        detail = f"{name!r} can be only one of a tag, a rate and a state."
        raise Invalid(detail, "Drop one.", field=name)
    return declared
