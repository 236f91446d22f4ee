"""Named columns to samples. Each field's role is decided once for a stream, and stored with it.

`fields` is what is stored, and `reading` applies it to a table. `deciding` gives a new field its
role, by the rules in `roles` and `time_fields`. `columns` and `numbers` read text as numbers,
`clock`, `times` and `zones` read it as times, and `pivot` is for one row per reading.
"""
