"""What a field is, from its name and from how its values behave."""

import re

import numpy as np

from shoal.formats.schema.fields import (
    COUNTER,
    DEVICES,
    IDENTIFIER,
    READING,
    Field,
    fingerprint,
    left_out,
)
from shoal.formats.schema.numbers import STATES
from shoal.formats.schema.time_fields import IDENTIFIER_NAME, MANY_ROWS, leaf_of, words_of
from shoal_algorithms.arrays import Floats

_COUNTED = "row|record|entry|line|sample|scan|frame|packet|reading|measurement|message|msg"
_COUNTER = re.compile(
    rf"#|id|idx|index|seq|row|record|column 1|unnamed 0|index level \d|f ?cnt"
    rf"|(?:{_COUNTED}|seq|sequence) ?(?:id|no|nr|num|number|index|#)"
)
_COUNTER_OR_READING = re.compile(rf"no|nr|num|tick|{_COUNTED}")
_DEVICE = (
    "device|dev|sensor|node|station|machine|asset|meter|probe|logger|unit|host|client|entity"
    "|mote|turbine|inverter|vehicle|equipment|site|location|room"
)
_DEVICE_NUMBER = re.compile(
    rf"(?:{_DEVICE}) ?(?:id|no|nr|number)|device|node|station|machine|asset|unit|channel|serial"
)
_DEVICE_OR_READING = re.compile("sensor|dev|logger|host|mote|site|turbine|inverter|vehicle")
_FEW_DEVICES, _HIGHEST_DEVICE = 16, 99
_DEVICE_NAME = re.compile(
    rf"(?!unit$)(?:{_DEVICE})(?: ?(?:name|eui|addr))?|{_DEVICE_NUMBER.pattern}"
    r"|serial (?:no|number)|id|mac|imei|model|topic|friendly name|measurement|name"
)
_IDENTIFIER_IF_WHOLE = re.compile(r".+ id|table")
_LEAST_CODE = 1e9
_PART_OF_SECOND = re.compile(r"millitm|.*(?:time|stamp) (?:nanos|nanosec|nanoseconds|nsecs?)")
_UPTIME = re.compile(r"up ?time(?: \w+)?")


def names_devices(name: str) -> bool:
    """Whether different text under this name means different devices."""
    return bool(_DEVICE_NAME.fullmatch(leaf_of(name)))


def are_states(head: list[object]) -> bool:
    """Whether half of a column's first cells are words such as `on` and `off`."""
    states = sum(type(cell) is str and cell[:100].strip().lower() in STATES for cell in head)
    return 2 * states >= len(head) > 0


def role_of_numbers(name: str, values: Floats, written: bool) -> Field:
    """For numbers that are no time. They are `written` if they came as text."""
    words = leaf_of(name)
    if _UPTIME.fullmatch(words):
        return left_out("counter")
    if _PART_OF_SECOND.fullmatch(words_of(name)):
        return left_out("time")
    if IDENTIFIER_NAME.fullmatch(words):
        return left_out(IDENTIFIER)
    if (values != values.round()).any():
        return READING
    counts = _COUNTER_OR_READING.fullmatch(words) and (_from_one(values) or counts_rows(values))
    if counts or _COUNTER.fullmatch(words):
        return left_out(COUNTER, fingerprint(int(values[0])) if words == "id" else None)
    if _DEVICE_NUMBER.fullmatch(words):
        return left_out(DEVICES)
    if _DEVICE_OR_READING.fullmatch(words):
        return _as_devices(Field("left out", DEVICES, doubtful=True), values)
    if _IDENTIFIER_IF_WHOLE.fullmatch(words):
        return Field("left out", IDENTIFIER, doubtful=True)
    is_code = written and values.min() >= _LEAST_CODE  # as a meter's number is, on every row
    is_code = is_code and MANY_ROWS * len(np.unique(values)) <= min(len(values), 4 * MANY_ROWS)
    return left_out(IDENTIFIER) if is_code else READING


def reconsidered(field: Field, values: Floats) -> Field:
    """A doubtful field is a reading as soon as its values show that."""
    if (values != values.round()).any():
        return READING
    return _as_devices(field, values) if field.reason == DEVICES else field


def _as_devices(field: Field, values: Floats) -> Field:
    """Devices have a few small numbers, or are numbered without a gap."""
    numbers = np.union1d(values, np.array(field.values, np.float64))
    is_few = len(numbers) <= _FEW_DEVICES or numbers[-1] <= len(numbers)
    if not (is_few and 0 <= numbers[0] <= numbers[-1] <= _HIGHEST_DEVICE):
        return READING
    return Field("left out", DEVICES, values=tuple(f"{n:.0f}" for n in numbers), doubtful=True)


def _from_one(values: Floats) -> bool:
    return values[0] in (0, 1) and bool((np.diff(values) > 0).all())


def counts_rows(values: Floats) -> bool:
    return (
        len(values) >= MANY_ROWS and np.mean(np.diff(values) == 1) >= 0.9 and values[0].is_integer()
    )


def take_turns(values: Floats, times: Floats) -> bool:
    """Whether a few whole numbers each come once at nearly every one of many times."""
    devices, moments = len(np.unique(values)), len(np.unique(times))
    if devices < 2 or moments < MANY_ROWS or (values != values.round()).any():
        return False
    return 0.8 * devices * moments <= len(times) == len(np.unique(times + 1j * values))
