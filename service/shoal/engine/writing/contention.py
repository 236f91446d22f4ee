"""When a writer takes a stream's lock, and how long it keeps it.

The commit token alone keeps writers correct. The lock only spares them work that would be refused.
"""

import time
from dataclasses import dataclass

_CALM_LOADS = 8  # that find no change, after which the stream counts as this writer's alone
_LEASE_SECONDS, _LONGEST_LEASE_SECONDS = 1.0, 60.0
_TURN_SECONDS = 0.05  # for which a writer keeps the lock while another waits
_LINGER_SECONDS = 0.01  # for which it keeps the lock with nothing to do
_CROWD = 8  # requests, which take so long to answer that another may as well commit meanwhile


@dataclass(slots=True)
class Contention:
    lease: float = 0
    """For how many seconds a load takes the lock: none, unless there is another writer."""
    _calm_loads: int = 0
    _turn_ends: float = 0
    _locked_until: float = 0

    @property
    def must_load(self) -> bool:
        return self.lease > 0 and time.monotonic() > self._locked_until

    @property
    def may_go_on(self) -> bool:
        return not self.lease or time.monotonic() < self._turn_ends

    def keep_for(self, requests: int, seconds: float) -> float:
        """How long to keep the lock after committing requests that took `seconds` to apply."""
        keeps = self.lease and self.may_go_on and requests < _CROWD
        return _LINGER_SECONDS + 2 * seconds if keeps else 0

    def loaded(self, unchanged: bool) -> None:
        if not (unchanged and self._locked_until):  # or else it has only renewed its lease
            self._turn_ends = time.monotonic() + _TURN_SECONDS
        self._calm_loads = self._calm_loads + 1 if unchanged else 0

    def committed(self, lock_kept: bool) -> None:
        """Under a lease."""
        self.lease = _LEASE_SECONDS if lock_kept or self._calm_loads < _CALM_LOADS else 0
        # If the lock may have run out, a load costs less than a refused commit.
        self._locked_until = time.monotonic() + _LINGER_SECONDS / 2 if lock_kept else 0

    def overtaken(self, seconds: float) -> None:
        """The next attempt takes the lock, for longer than this one needed."""
        self.lease = min(max(self.lease, _LEASE_SECONDS, 2 * seconds), _LONGEST_LEASE_SECONDS)
        self._calm_loads, self._locked_until = 0, 0
