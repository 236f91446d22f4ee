"""The decorators that compile with Numba: lazily, without the GIL, and cached on disk.

    @kernel   Python calls it, and other compiled code may.
    @helper   Only compiled code calls it, which makes it quicker to compile.
    @inline   A helper that is copied into its caller: for small steps of a hot loop.
    @seldom   A helper that few samples reach. Each kernel that calls it compiles sooner for that.

Each is used bare, or with these options:

    allocates=True   It creates arrays, or returns one. Other functions count no references,
                     which saves two atomic operations for each array on each call.
    fastmath=True    Its sums may be reordered, so that they vectorise. The last bits of a result
                     may then differ between builds. NaN and infinity keep their meaning.
"""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, overload

from shoal_algorithms.linking import Compact, Dispatcher, WholeProgram

Function = TypeVar("Function", bound=Callable[..., Any])

_REORDER_SUMS = {"reassoc", "contract", "nsz"}
_OWN_IMPORT = re.compile(r"^from shoal_algorithms\.([\w.]+) import", re.MULTILINE)


class _Decorator:
    def __init__(self, *, from_python: bool, inlined: bool, compiler: type = WholeProgram) -> None:
        self._from_python, self._inlined, self._compiler = from_python, inlined, compiler

    @overload
    def __call__(self, function: Function, /) -> Function: ...

    @overload
    def __call__(
        self, /, *, allocates: bool = False, fastmath: bool = False
    ) -> Callable[[Function], Function]: ...

    def __call__(
        self, function: Any = None, /, *, allocates: bool = False, fastmath: bool = False
    ) -> Any:
        if function is None:
            return partial(self, allocates=allocates, fastmath=fastmath)
        # Every option is given, since a function takes those left out from its first caller.
        options = {
            "nopython": True,
            "nogil": True,
            "error_model": "numpy",
            "fastmath": _REORDER_SUMS if fastmath else False,
            "forceinline": self._inlined,
            "no_cpython_wrapper": not self._from_python,
            "no_cfunc_wrapper": True,
            "_nrt": allocates,
        }
        compiled = Dispatcher(function, targetoptions=options, pipeline_class=self._compiler)
        if self._from_python:  # a helper is cached as part of each kernel that calls it
            # Numba's cache watches only the function's own file and names its entries after the
            # function. With the digest in the name, a change in an imported helper recompiles too.
            function.__qualname__ += "_" + _digest(function.__module__.partition(".")[2])
            with suppress(RuntimeError):  # with no writable folder, each process compiles its own
                compiled.enable_caching()
        return compiled


kernel = _Decorator(from_python=True, inlined=False)
helper = _Decorator(from_python=False, inlined=False)
inline = _Decorator(from_python=False, inlined=True)
seldom = _Decorator(from_python=False, inlined=False, compiler=Compact)


@cache
def _digest(module: str) -> str:
    place = Path(__file__).parent.joinpath(*module.split("."))
    path = place / "__init__.py" if place.is_dir() else place.with_suffix(".py")
    source = path.read_text(encoding="utf-8")
    imported = "".join(_digest(name) for name in _OWN_IMPORT.findall(source))
    return hashlib.sha256((source + imported).encode()).hexdigest()[:10]
