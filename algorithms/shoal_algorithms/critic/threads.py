"""Keeping the critic's small linear algebra on one thread."""

from contextlib import AbstractContextManager
from functools import cache
from typing import cast

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)


def one_thread() -> AbstractContextManager[object]:
    """On a busy machine, threads that wait for each other take a hundred times as long."""
    return cast(AbstractContextManager[object], _controller().limit(limits=1, user_api="blas"))
