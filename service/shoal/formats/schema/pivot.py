"""One row per reading, as Home Assistant, InfluxDB and historians write, to one row per time."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from shoal.block import Block
from shoal.errors import Invalid
from shoal.formats.schema import roles, time_fields
from shoal.formats.schema.fields import DEVICES, Schema
from shoal.formats.schema.numbers import marks_of
from shoal.formats.schema.time_fields import words_of
from shoal.formats.schema.times import DATE_LIKE
from shoal.formats.size import check_shape
from shoal.formats.table import Cells, Table, distinct, listed, take
from shoal.limits import MAX_NAME_LENGTH
from shoal_algorithms.arrays import Floats

Rows = NDArray[np.intp]

# The likeliest first: what is measured comes before who measures it.
_NAMES = tuple(
    map(
        re.compile,
        (
            "field",
            "entityid|(?:tag|var)(?:name|path)",
            "(?:tag|metric|variable|parameter|signal|(?:data)?point|property|key|item|measure"
            "|measurement|quantity|register|display)(?:name)?",
            "name",
            "(?:sensor)?type",
            "sensor(?:name|id)?|topic|channel|series|target|address|nodeid",
            "(?:tag|point|metric|variable)id",
        ),
    )
)
_CONCLUSIVE, _NUMBERED = _NAMES[:2], _NAMES[-1]
_VALUES = (re.compile("(?:measure|tag|var|float|value)?value|val|reading"), re.compile("state"))
_ABOUT_THE_READING = re.compile(
    r"table|q|good|units?|uom|questionable|annotated|substituted"
    r"|.*(?:quality|status|flags?|qos|code|validity|integrity|numericid|l(?:at|ong)itude)"
)


def _key(name: str) -> str:
    return words_of(name).replace(" ", "")


def is_about_the_reading(name: str) -> bool:
    """As a unit or a quality is, which holds for one reading and not for a whole sample."""
    return bool(_ABOUT_THE_READING.fullmatch(_key(name)))


def _named_like(patterns: Iterable[re.Pattern[str]], names: Iterable[str]) -> list[str]:
    keys = {name: _key(name[:MAX_NAME_LENGTH]) for name in names}
    return [name for pattern in patterns for name, key in keys.items() if pattern.fullmatch(key)]


def pair_in(item: dict[str, Any]) -> tuple[str, str] | None:
    """The keys of its name and its value, if it is a reading in a list of such."""
    texts = (k for k, cell in item.items() if type(cell) is str and not DATE_LIKE.match(cell[:99]))
    is_small = 1 < len(item) < 16 and max(map(len, item)) <= MAX_NAME_LENGTH
    return _pair_in(tuple(item), tuple(texts)) if is_small else None


@lru_cache(maxsize=256)
def _pair_in(keys: tuple[str, ...], texts: tuple[str, ...]) -> tuple[str, str] | None:
    values = _named_like(_VALUES[:1], keys) or [key for key in keys if key == "v"]
    others = [key for key in texts if key not in values and not is_about_the_reading(key)]
    found = _named_like(_NAMES, others) or (others if len(others) == 1 else [])
    return (found[0], values[0]) if found and values else None


def has_value_field(names: Iterable[str], schema: Schema) -> bool:
    return bool(schema.name_field or schema.value_field or _named_like(_VALUES, names))


def long_fields(table: Table, schema: Schema) -> tuple[str, str] | None:
    """The fields with each row's name and value, where options or their own names show them."""
    if table.times is not None or not table.named:
        return None
    value = next(iter(_candidates(table, schema.value_field, _VALUES)), None)
    if not (value or schema.name_field or schema.value_field):
        return None
    names = [name for name in _candidates(table, schema.name_field, _NAMES) if name != value]
    if not (schema.name_field or schema.value_field):
        names = _shown_names(table, names, value or "", schema)
    elif not (names and value) and not (schema.name_field and schema.value_field):
        remedy = "Set both the option `name_field` and the option `value_field`."
        raise Invalid("It is not clear which fields hold the name and the value.", remedy)
    return (names[0], value) if names and value else None


def _candidates(table: Table, given: str | None, usual: Iterable[re.Pattern[str]]) -> list[str]:
    return _named_like([re.compile(re.escape(_key(given)))] if given else usual, table.names)


def _shown_names(table: Table, names: list[str], value: str, schema: Schema) -> list[str]:
    """Those of the fields that do name each row's `value`, as far as the first cells show."""
    if not names or schema.spelt(value) in schema.column_of:
        return []
    firsts = {
        name: next((cell for cell in listed(cells[:100]) if cell is not None), "")
        for name, cells in table.columns().items()
    }
    numbers = {name for name, cell in firsts.items() if type(cell) is not str or marks_of(cell)}
    is_conclusive = _named_like(_CONCLUSIVE, names[:1])
    if not is_conclusive and any(_is_reading(name, schema) for name in numbers - {value}):
        return []  # beside another reading, the value is just one more
    if _key(value) == "state":  # which is the value only of an entity
        names = [name for name in names if _key(name) == "entityid"]
    # Where every field is called `value`, another column names it.
    names = [name for name in names if firsts[name] not in ("", "value")] or names[:1]
    names = [name for name in names if name not in numbers or _NUMBERED.fullmatch(_key(name))]
    return [name for name in names if schema.spelt(name) not in schema.declared]


def _is_reading(name: str, schema: Schema) -> bool:
    """As far as its name tells."""
    is_time = time_fields.is_epoch(name, 1.7e9, time_fields.is_certain(name, schema.time_field))
    if is_time or time_fields.is_time_name(name) or is_about_the_reading(name):
        return False
    return roles.role_of_numbers(name, np.array([1.7e9]), False).role == "reading"


def shown_to_be_long(table: Table, block: Block, schema: Schema) -> dict[str, Any]:
    """The options that say so, if it has one reading and a text that takes turns at each time."""
    if table.times is not None or block.times is None or schema.name_field or schema.declared:
        return {}
    readings = [name for name in schema.features if not is_about_the_reading(name)]
    if len(readings) != 1 or len(np.unique(block.times)) < time_fields.MANY_ROWS:
        return {}
    for name in (name for name, why in block.left_out.items() if why == DEVICES):
        if name in table.cells and not (roles.names_devices(name) or is_about_the_reading(name)):
            return {"name_field": name, "value_field": readings[0]}
    return {}


def restates(cells: Cells, names: Cells) -> bool:
    """Whether a column follows from each row's name, as a unit or a longer path does."""
    if len(values := distinct(cells)) == 1:
        return str(values[0]).endswith(tuple(f"{mark}{distinct(names)[0]}" for mark in "=./:"))
    own, codes = _codes(cells), _codes(names)
    return bool(len(np.unique(own * len(codes) + codes)) == codes.max() + 1)


def pivoted(
    table: Table, name: str, value: str, times: Floats | None, kept: list[str], size: int | None
) -> Iterator[Table]:
    """In time order, `size` values at a time. Rows of one time and device make one sample."""
    columns = table.columns()
    labels = list(map(_label, distinct(columns[name])))
    names = list(dict.fromkeys(filter(None, labels)))
    check_shape(1, len(names))
    column_of = {label: at for at, label in enumerate(names)}
    codes = np.array([column_of.get(label, -1) for label in labels])[_codes(columns[name])]
    times = np.full(len(table), np.nan) if times is None else times
    devices = _devices(columns, name, kept, codes, times)

    # A name that comes again at one time starts another sample, and so does a row without a time.
    rows = np.lexsort((codes, devices, times))
    rows = rows[codes[rows] >= 0]
    if not len(rows):
        raise Invalid("No row has a name.", "Set the option `name_field`.", field=name)
    places = np.arange(len(rows))
    repeat = np.zeros(len(table), np.intp)
    repeat[rows] = places - np.maximum.accumulate(places * _starts(rows, codes, devices, times))
    rows = np.sort(rows)
    keys = [np.where(np.isnan(times), 0, key)[rows] for key in (devices, repeat)]
    rows = rows[np.lexsort([*keys, times[rows]])]
    starts = _starts(rows, repeat, devices, times)
    sample, firsts = np.cumsum(starts) - 1, rows[starts]

    nameless = len(table) - len(rows)
    skipped = table.skipped | ({"no name": nameless} if nameless else {})
    step = max(1, min(size // len(names), 30_000)) if size else len(firsts)
    for start in range(0, len(firsts), step):
        heads = firsts[start : start + step]
        check_shape(len(heads), len(names))
        part = slice(*sample.searchsorted([start, start + step]))
        sources = np.full((len(names), len(heads)), -1)
        sources[codes[rows[part]], sample[part] - start] = rows[part]
        wide = {n: take(columns[value], source) for n, source in zip(names, sources, strict=True)}
        wide |= {other: take(columns[other], heads) for other in kept if other not in wide}
        about = tuple(other for other in kept if other not in column_of)
        details = {"typed": table.typed, "is_log": table.is_log, "skipped": skipped}
        yield Table.of(wide, len(heads), times=times[heads], series=about, **details)
        skipped = {}


def _devices(
    columns: dict[str, Cells], name: str, kept: list[str], codes: Rows, times: Floats
) -> Rows:
    """A number for each row's device, from the columns that are `kept`."""
    devices, rows = np.zeros(len(times), np.intp), np.lexsort((codes, times))
    again = np.flatnonzero(~_starts(rows, codes, times))
    for other in kept:
        if not ((named := roles.names_devices(other)) or len(again)):
            continue
        spelt = [_label(cell).casefold()[:MAX_NAME_LENGTH] for cell in distinct(columns[other])]
        own = np.unique(spelt, return_inverse=True)[1][_codes(columns[other])]
        # Under any name, what mostly differs between a name's readings of one time is a device.
        differing = np.count_nonzero(own[rows[again]] != own[rows[again - 1]])
        if (named or 4 * differing > len(rows)) and not restates(columns[other], columns[name]):
            devices = np.unique(devices * len(times) + own, return_inverse=True)[1]
    return devices


def _label(cell: object) -> str:
    return "" if cell is None else normalize("NFKC", str(cell)).strip()


def _codes(cells: Any) -> Rows:
    """Each cell's place among the `distinct` ones."""
    code_of = {cell: code for code, cell in enumerate(distinct(cells))}
    return np.fromiter(map(code_of.__getitem__, listed(cells)), np.intp, len(cells))


def _starts(rows: Rows, *keys: NDArray[Any]) -> NDArray[np.bool_]:
    """Which of these rows differ from the one before."""
    return np.append(True, np.any([key[rows][1:] != key[rows][:-1] for key in keys], axis=0))
