"""What a field is, from its name and its first value.

Nothing here looks at how values go on, so a role does not depend on which rows came together.
"""

import re
from typing import Any

from shoal.formats.schema import clock
from shoal.formats.schema.clock import words_of
from shoal.formats.schema.fields import COUNTER, DEVICES, IDENTIFIER, Field, fingerprint, left_out
from shoal.formats.schema.numbers import STATES

_COUNTED = "row|record|entry|line|sample|scan|frame|packet|reading|measurement|message|msg"
_COUNTER = re.compile(
    rf"#|id|idx|index|seq|row|record|column 1|unnamed 0|index level \d|f ?cnt"
    rf"|(?:{_COUNTED}|seq|sequence) ?(?:id|no|nr|num|number|index|#)"
)
_COUNTER_FROM_ONE = re.compile(r"no|nr|num|entry|line|sample|scan|frame|packet|tick")
_DEVICE = (
    "device|dev|sensor|node|station|machine|asset|meter|probe|logger|unit|host|client|entity"
    "|mote|turbine|inverter|vehicle|equipment|site|location|room"
)
_DEVICE_NUMBER = re.compile(
    rf"(?:{_DEVICE}) ?(?:id|no|nr|number)|device|node|station|machine|asset|unit|channel|serial"
)
_DEVICE_OR_READING = re.compile("sensor|dev|logger|host|mote|site|turbine|inverter|vehicle")
_FEW_DEVICES = 16  # `sensor` may also be a raw reading, which is seldom so small
_DEVICE_NAME = re.compile(
    rf"(?!unit$)(?:{_DEVICE})(?: ?(?:name|eui|addr))?|{_DEVICE_NUMBER.pattern}"
    r"|serial (?:no|number)|id|mac|imei|model|topic|friendly name|measurement|name"
)
_IDENTIFIER = re.compile(
    r".+ id|(?:.+ )?(?:version|firmware|addr|eui|mac)|serial (?:no|number)|imei|zip"
)
_PART_OF_SECOND = re.compile(r"millitm|.*(?:time|stamp) (?:nanos|nanosec|nanoseconds|nsecs?)")
_UPTIME = re.compile(r"up ?time(?: \w+)?")


def _leaf(name: str) -> str:
    return words_of(name.rstrip(".").rpartition(".")[2])


def names_devices(name: str) -> bool:
    """Whether different text under this name means different devices."""
    return bool(_DEVICE_NAME.fullmatch(_leaf(name)))


def may_be_reading(name: str) -> bool:
    """Whether a field that seems to number devices is a reading where there is no other."""
    return bool(_DEVICE_OR_READING.fullmatch(_leaf(name)))


def role_of_text(name: str, text: str, time_field: str | None, typed: bool) -> Field | None:
    """None if it is a number or just text."""
    text = " ".join(text.split())
    if form := clock.written_form(name, text, typed and not clock.is_certain(name, time_field)):
        return Field("time", form=form)
    return Field("state") if text.lower() in STATES else None


def role_of_number(name: str, first: Any, time_field: str | None, typed: bool) -> Field:
    if form := clock.counted_form(name, first, clock.is_certain(name, time_field), typed):
        return Field("time", form=form)
    words = _leaf(name)
    if _UPTIME.fullmatch(words):
        return left_out("counter")
    if _PART_OF_SECOND.fullmatch(words_of(name)):
        return left_out("time")
    if first % 1 == 0:
        if _COUNTER.fullmatch(words) or (first in (0, 1) and _COUNTER_FROM_ONE.fullmatch(words)):
            return left_out(COUNTER, fingerprint(int(first)) if words == "id" else None)
        if _DEVICE_NUMBER.fullmatch(words) or (0 <= first <= _FEW_DEVICES and may_be_reading(name)):
            return left_out(DEVICES)
    if _IDENTIFIER.fullmatch(words) and (first % 1 == 0 or not words.endswith(" id")):
        return left_out(IDENTIFIER)
    return Field("reading")
