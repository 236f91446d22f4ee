"""The one way that kernels are compiled: lazily, without the GIL, and cached on disk."""

import hashlib
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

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
        if options.get("no_cpython_wrapper"):
            defaults |= {"cache": False, "pipeline_class": _ForLinkingOnly}
        return cast(Function, numba.njit(**defaults | options)(function))

    return compile_lazily


class _ForLinkingOnly(Compiler):  # type: ignore[misc]
    """For a kernel that only kernels call: each of those optimises and builds its own copy.

    Left to itself Numba would also do so at every level of nesting, which doubles compile time.
    """

    def compile_extra(self, function: Any) -> Any:
        context = self.state.targetctx
        self.state.flags.no_compile = True
        self.state.library = _Unbuilt(context.codegen(), function.__qualname__)
        # Numba files a kernel under its entry point, which can be any built-in method.
        result = super().compile_extra(function)._replace(entry_point=object().__sizeof__)
        context.insert_user_function(result.entry_point, result.fndesc, [result.library])
        return result


class _Unbuilt(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@cache
def _digest(module: str) -> str:
    place = Path(__file__).parent.joinpath(*module.split("."))
    path = place / "__init__.py" if place.is_dir() else place.with_suffix(".py")
    source = path.read_text(encoding="utf-8")
    imported = "".join(_digest(name) for name in _OWN_IMPORT.findall(source))
    return hashlib.sha256((source + imported).encode()).hexdigest()[:10]
