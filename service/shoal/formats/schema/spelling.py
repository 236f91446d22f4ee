"""Matching a table's names to the stream's, in any letter case, and with a unit or without."""

from typing import Any

from shoal.formats.schema.fields import Schema, folded
from shoal.formats.table import Table, listed


def misspelt(table: Table, schema: Schema) -> dict[str, str]:
    """The columns that the stream, or an earlier column, spells otherwise."""
    renamed: dict[str, str] = {}
    earlier: dict[str, str] = {}
    for name in table.names:
        spelling = schema.spelt(
            _with_unit(name, *table.units[name], schema) if table.units else name
        )
        if spelling not in schema.spellings:
            spelling = earlier.setdefault(folded(spelling), spelling)
        if spelling != name:
            renamed[name] = spelling
    return renamed


def _with_unit(name: str, bare: str, unit: str, schema: Schema) -> str:
    """A name is one feature, with its unit or without, until it has two units."""
    full, field = f"{bare} [{unit}]".lstrip(), schema.fields.get(schema.spelt(bare))
    if unit and full in schema.spellings:
        return full
    if unit and field:
        return bare if field.unit in ("", unit) else full
    return name


def respelt(table: Table, renamed: dict[str, str]) -> Table:
    """Two spellings are one field, unless a row has both."""
    columns: dict[str, Any] = {}
    for name, cells in sorted(table.columns().items(), key=lambda item: item[0] in renamed):
        if (spelling := renamed.get(name, name)) in columns:
            pairs = list(zip(listed(columns[spelling]), listed(cells), strict=True))
            if all(None in pair for pair in pairs):
                cells = [first if second is None else second for first, second in pairs]
            else:
                spelling = renamed[name] = name
        columns[spelling] = cells
    names = (renamed.get(name, name) for name in table.names)
    units = table.units and {renamed.get(name, name): unit for name, unit in table.units.items()}
    return table.with_columns({name: columns[name] for name in names}, units=units)
