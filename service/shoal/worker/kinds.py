"""Every kind of job. To add one, write its `run` and list it here."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from shoal.engine.background import adoption, projections, refits
from shoal.engine.background.jobs import REFIT, Outcome, Work
from shoal.engine.state.stream import Transaction
from shoal.store.connection import Redis
from shoal.store.jobs import Job


class Kind(NamedTuple):
    run: Callable[[Work], Awaitable[Outcome]]
    """Runs in the job process, where it may block. To fail with a reason, it raises."""
    sequel: Callable[[Redis, Transaction, Job], Awaitable[None]] | None = None
    """May change the stream, in the commit that marks the job done."""


KINDS: dict[str, Kind] = {
    REFIT: Kind(refits.run, adoption.adopt_if_asked),
    projections.PROJECTION: Kind(projections.run),
}
