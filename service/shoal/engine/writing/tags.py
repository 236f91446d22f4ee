"""Counting tags towards `window_bytes`."""

import msgspec
import orjson

from shoal.block import Tags
from shoal.engine.state.stream import Stream

_RUNS = 32  # in a window, whose bytes are thus known to within one such part
_HEADROOM = 1.25  # so that the stored size seldom changes, as that takes a checkpoint


def make_room_for_tags(stream: Stream, tags: list[Tags]) -> None:
    """Gives each row the mean size of the tags of those newest rows that fit in the window."""
    definition, settings = stream.definition, stream.settings
    row_bytes = definition.row_bytes - definition.tag_bytes

    def share_of_window(rows: int, size: int) -> float:
        return max(rows / settings.window_size, (rows * row_bytes + size) / settings.window_bytes)

    held = min(stream.stats.samples_seen, definition.window_capacity)
    stored = stream.extras.get("tag_runs")
    runs = msgspec.msgpack.decode(stored) if stored else [[held, held * definition.tag_bytes]]
    for length in map(len, map(orjson.dumps, tags)):
        if share_of_window(*runs[-1]) * _RUNS >= 1:
            runs.append([0, 0])
        runs[-1][0] += 1
        runs[-1][1] += length

    rows = size = room = 0.0
    kept = []
    while runs and room < 1:
        kept.append(run := runs.pop())
        share = share_of_window(*run)
        fitting = min(1, (1 - room) / share)
        rows, size, room = rows + fitting * run[0], size + fitting * run[1], room + share
    stream.extras["tag_runs"] = msgspec.msgpack.encode(kept[::-1])
    if not (mean := size / rows) <= definition.tag_bytes <= 2 * mean + 8:
        stream.definition = definition.replace(tag_bytes=int(_HEADROOM * mean) + 1)
