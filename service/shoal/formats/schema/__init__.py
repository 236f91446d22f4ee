"""Named columns to samples. Each field's role is decided once for a stream, and stored with it.

`fields` is what is stored, `roles` decides a new field, and `reading` applies both to a table,
with `numbers`, `times` and `clock` to read its text and `pivot` for one row per reading.
"""
