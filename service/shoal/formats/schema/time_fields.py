"""Which fields tell the time, and in which form, by their names and values."""

import re
from collections import Counter
from collections.abc import Collection
from functools import lru_cache
from typing import Any

import numpy as np

from shoal.formats.schema import times, zones
from shoal.formats.schema.times import COMPACT, DATE_LIKE, ISO
from shoal.formats.table import texts_of
from shoal_algorithms.arrays import Floats

OF_DAY = ("clock", "hhmmss", "hhmm", "hh")
# The most telling first. A serial is a spreadsheet's days since 1899; a part is `year` or `hour`.
FORMS = ("moment", "compact", "epoch", "date", "serial", "part", "elapsed", *OF_DAY, "zone")
COUNTED = ("epoch", "serial", "elapsed")
PARTS = ("year", "month", "day", "hour", "minute", "second")
DIGITS = re.compile(r"([01]\d|2[0-5])([0-5]\d)?([0-5]\d)?")  # a time of day without its colons
MANY_ROWS = 5  # fewer show no behaviour
SERIAL_OF_1970, _SERIAL_OF_2080 = 25_569, 65_746

_WORDS = "date ?time|time ?stamp|time|date|datum|ts|epoch|unix ?time|millis|created at"
_TIME_WORD = re.compile(rf"\b(?:{_WORDS})s?\b")
_EVENT_WORD = re.compile(
    r"\b(?:at|seen|updated?|created|changed|modified|received|reported|when|unix|utc|stamp|clock"
    r"|measured|recorded|observed|sampled|logged|captured|sent|published|moment|posix)\b"
    r"|^(?:t|dt|tst|0)$"
)
_TIME_NAME = re.compile(
    rf"(?:(?:(?:unix|utc|local|elapsed) )?(?:{_WORDS})|x value|elapsed)"
    r"(?: (?:utc|[mµun]?s|secs?|seconds|min|h))?"
)
_IN_TIME_UNITS = re.compile(r"[(\[](?:[mµun]?s|sec|min|h)[)\]]$")
_DOTTED = re.compile(r"\d\d?\.\d\d?\.\d\d")  # a date, a time of day or a version
_ZONE = re.compile(rf"(?:{zones.NAME})(?:{zones.OFFSET})?|[+-]\d\d:\d\d", re.IGNORECASE)
_PART_OF = {name: part for part in PARTS for name in (part, part + "s")}
_PART_OF |= {"yr": "year", "mon": "month", "hr": "hour", "min": "minute", "sec": "second"}
_PART_OF |= dict(zip(("yy", "MM", "dd", "hh", "mm", "ss"), PARTS, strict=True), yyyy="year")
IDENTIFIER_NAME = re.compile(
    r"(?:.+ )?(?:version|firmware|addr|eui|mac|serial (?:no|number))|imei|zip"
)
_NO_DURATION, _EPOCH_DIGITS = 1e16, 10


@lru_cache(maxsize=4096)
def words_of(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def leaf_of(name: str) -> str:
    """The words of a nested field's own name."""
    return words_of(name.rstrip(".").rpartition(".")[2])


def is_certain(name: str, time_field: str | None = None) -> bool:
    return name.lower() in ("time", "timestamp", "ts", (time_field or "time").lower())


@lru_cache(maxsize=4096)
def suggests_time(name: str) -> bool:
    """As `read time` and `last seen` do."""
    words = words_of(name)
    return bool(_TIME_WORD.search(words) or _EVENT_WORD.search(words))


@lru_cache(maxsize=4096)
def is_time_name(name: str) -> bool:
    """Also with the number that a repeated name is given."""
    return bool(_TIME_NAME.fullmatch(words_of(re.sub(r" \(\d+\)$", "", name))))


def written_form(name: str, text: str, typed: bool = True, leads: bool = False) -> str | None:
    """The form of a time that is written out. In JSON, only ISO 8601 counts under any name.

    A column that `leads` its table is as likely to be the time as one that is named so.
    """
    words = words_of(name)
    named = bool(_TIME_WORD.search(words))
    if typed and not (suggests_time(name) or ISO.match(text)):
        return None
    if named and COMPACT.fullmatch(text) and len(text) != _EPOCH_DIGITS:
        return "compact"
    if text.removeprefix("-").replace(".", "", 1).isdecimal():
        return None
    if _DOTTED.fullmatch(text) and not (named or (not typed and (leads or len(text) == 8))):
        return None
    if times.is_time_of_day(text) or (_DOTTED.fullmatch(text) and named and "dat" not in words):
        return "clock"
    return ("moment" if ":" in text else "date") if DATE_LIKE.fullmatch(text) else None


def usual_form(name: str, head: list[Any], typed: bool, leads: bool) -> str | None:
    """The written form of a column's first cells, if half of them are times."""
    if not (texts := [" ".join(cell[:100].split()) for cell in head if type(cell) is str]):
        return None
    typed = typed or bool(
        IDENTIFIER_NAME.fullmatch(leaf_of(name))
    )  # a version may look like a date
    forms = Counter(filter(None, (written_form(name, text, typed, leads) for text in texts)))
    return forms.most_common()[0][0] if 2 * forms.total() >= len(head) else None


def is_epoch(name: str, count: float, named: bool = False) -> bool:
    """Whether it counts from 1970. Unless it is `named` as the time, its name must suggest one."""
    if not (named or suggests_time(name)):
        return False
    if count > _NO_DURATION and _TIME_WORD.search(words_of(name)):
        return True  # to be refused as implausible
    return times.YEAR_2000 <= times.epoch_seconds(count) < times.YEAR_2080


def counted_form(name: str, values: Floats, certain: bool, typed: bool, leads: bool) -> str | None:
    """The form of a time that is a number. A reading such as `cycle time` is none.

    The name is `certain` to be the time's, or the column `leads` a table or has no name.
    """
    may_be_date = "dat" in words_of(name) or (not typed and (certain or _flows(values)))
    if may_be_date and _are_compact(values):
        return "compact"
    runs_ahead = leads and _flows(values)
    if not (certain or runs_ahead or suggests_time(name) or _is_clock_name(name)):
        return None
    if is_epoch(name, _middle(values), certain or runs_ahead):
        return "epoch"
    is_stopwatch = runs_ahead and _IN_TIME_UNITS.search(name)  # in any language
    if not (certain or is_stopwatch or _is_clock_name(name) or (name == "t" and values[0] == 0)):
        return None
    if words_of(name) == "elapsed" and typed and values[0] and not certain:
        return None  # in a message it is the time since the last one
    if _are_serial_days(name, values, certain and not typed):
        return "serial"
    return "elapsed" if certain or _rises(values) else None  # a duration also falls


def _is_clock_name(name: str) -> bool:
    return is_time_name(name.rpartition(".")[2])


def _middle(values: Floats) -> float:
    return float(np.sort(values)[len(values) // 2])


def _rises(values: Floats) -> bool:
    return bool(np.count_nonzero(values[1:] < values[:-1]) <= len(values) / 10)


def _flows(values: Floats) -> bool:
    """As time does."""
    return len(values) >= MANY_ROWS and values[-1] > values[0] and _rises(values)


def _are_compact(values: Floats) -> bool:
    """Such as 20250614 or 202506142300."""
    if not all(COMPACT.fullmatch(f"{value:.0f}") for value in values[:20]):
        return False
    return bool(COMPACT.fullmatch(f"{_middle(values):.0f}"))


def _are_serial_days(name: str, values: Floats, is_time_column: bool) -> bool:
    """Under a date's name, or with fractions of a day. Whole numbers under `time` are seconds."""
    has_fractions = is_time_column and (values != values.round()).any()
    if not (has_fractions or re.search("dat|created", words_of(name))):
        return False
    return bool(values.min() > SERIAL_OF_1970 and _middle(values) < _SERIAL_OF_2080)


def form_beside_date(name: str, cells: list[Any], days: int) -> str | None:
    """What is a time of day or a zone only because another column has the date.

    That one has so many different `days` beside these cells, or 0 if it has the time of day too.
    """
    texts = texts_of(cells)
    if all(_ZONE.fullmatch(text) for text in texts):
        return "zone" if re.search(r"tz|zone|offset", words_of(name)) else None
    if not days:
        return None
    if all(_DOTTED.fullmatch(t) and DIGITS.fullmatch(t.replace(".", "").zfill(6)) for t in texts):
        return "clock" if len(set(texts)) > days else None
    width = max(map(len, texts))
    if words_of(name) == "time" and width > 2:
        form = "hhmmss" if width > 4 else "hhmm"
        return form if all(DIGITS.fullmatch(text.zfill(len(form))) for text in texts) else None
    return None


def counts_hours(values: Floats) -> bool:
    """From 0 to 23, or from 1 to 24, over and over. The day that clocks go back has 25."""
    steps = np.diff(values)
    return -23 in steps and np.mean((steps == 1) | (steps == -23)) > 0.9 and values.max() <= 25


def part_of(name: str) -> str | None:
    return _PART_OF.get(name) or _PART_OF.get(words_of(name.lstrip("#")))


def calendar_parts(names: Collection[str], has_date: bool) -> list[str]:
    """The fields that spell out year, month, day, hour and so on, where together they can."""
    found = {part_of(name): name for name in names}
    if not has_date and not all(part in found for part in PARTS[:3]):
        return []
    return [found[part] for part in PARTS[: 6 if "hour" in found else 3] if part in found]
