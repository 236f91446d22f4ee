"""Which prototype a sample follows, and whether it is new to it."""

import math

from shoal_algorithms.arrays import Floats
from shoal_algorithms.compiling import inline, kernel
from shoal_algorithms.online.answers import Found
from shoal_algorithms.online.rows import reach
from shoal_algorithms.online.search import ADOPTED, nearest, nearest_among
from shoal_algorithms.online.table import NOBODY, Table


@inline
def winner(table: Table, x: Floats) -> tuple[int, float]:
    """The nearest row and its distance, except that no newcomer takes an adopted row's ground."""
    row, far = nearest(table, x)
    if table.rules[0]["adopted"] and not table.rows[row]["adopted"]:
        holder, farther = nearest_among(table, x, NOBODY, ADOPTED)
        if holder >= 0 and farther <= reach(table, holder):
            return holder, farther
    return row, far


@inline
def is_novel(table: Table, threshold: float, row: int, far: float) -> bool:
    """A sample that shares no feature with any prototype is novel too."""
    return row < 0 or (far > threshold and far > reach(table, row))


@inline
def answer(table: Table, out: Found, i: int, row: int, far: float, novel: bool) -> None:
    out.cluster[i] = table.rows[row]["cluster"]
    out.distance[i] = far if far < math.inf else 0.0
    out.novel[i] = novel


@kernel
def locate_nearest(table: Table, threshold: float, x: Floats, out: Found) -> None:
    """Answer all of x (n, d) with rows in place of clusters."""
    for i in range(len(x)):
        row, far = winner(table, x[i])
        out.cluster[i] = row
        out.distance[i] = far if far < math.inf else math.nan
        out.novel[i] = is_novel(table, threshold, row, far)
