"""The one way that kernels are compiled: lazily, without the GIL, and cached on disk."""

import hashlib
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Lets sums vectorise, yet keeps NaN (a missing reading) and infinity (a sentinel) meaningful.
REORDER_SUMS = {"reassoc", "contract", "nsz"}

_OWN_IMPORT = re.compile(r"^from shoal_algorithms\.([\w.]+) import", re.MULTILINE)


def kernel(**options: Any) -> Callable[[Function], Function]:
    """Decorate a function as `numba.njit(**options)` does."""

    def compile_lazily(function: Function) -> Function:
        # Numba's cache watches only the function's own file and names its entries after the
        # function. With the digest in the name, a change in an imported kernel recompiles too.
        function.__qualname__ += "_" + _digest(function.__module__.partition(".")[2])
        defaults = {"cache": True, "nogil": True, "error_model": "numpy"}
        return cast(Function, numba.njit(**defaults | options)(function))

    return compile_lazily


@cache
def _digest(module: str) -> str:
    place = Path(__file__).parent.joinpath(*module.split("."))
    path = place / "__init__.py" if place.is_dir() else place.with_suffix(".py")
    source = path.read_text(encoding="utf-8")
    imported = "".join(_digest(name) for name in _OWN_IMPORT.findall(source))
    return hashlib.sha256((source + imported).encode()).hexdigest()[:10]
