"""Numba's compiler, made to do each piece of work once, since a first start waits for it.

Left to itself, Numba optimises a helper and emits its machine code, and then does both again inside
every function that calls it. Here a helper stays as LLVM IR, and is private to each kernel that it
is linked into, so that no copy of it is left once it has been inlined.
"""

from functools import cache
from typing import Any

from llvmlite import binding
from numba.core import typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, Flags
from numba.core.compiler_machinery import PassManager
from numba.core.registry import CPUDispatcher
from numba.core.targetconfig import ConfigStack
from numba.core.types.misc import unliteral

# All that code needs which allocates nothing. Numba's other passes are for comprehensions, array
# expressions, branches on a type, and the release of references.
_PLAIN_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    untyped_passes.GenericRewrites,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    typed_passes.AnnotateTypes,
    typed_passes.NativeLowering,
    typed_passes.NoPythonBackend,
)


class Dispatcher(CPUDispatcher):  # type: ignore[misc]
    """A function that is compiled for the types of its arguments, and not for each literal."""

    def get_call_template(self, args: Any, kws: Any) -> Any:
        return super().get_call_template(tuple(map(unliteral, args)), kws)


class _Library(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        """Only turn variables into registers, which leaves much less to link.

        Combining instructions this early would hide from LLVM that a loop's index is not negative.
        """
        module.data_layout = self._codegen._data_layout
        passes = binding.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, self._codegen._pass_builder())

    def _relink(self, was: binding.Linkage, linkage: binding.Linkage) -> None:
        for function in self._final_module.functions:
            if function.linkage == was and not function.is_declaration:
                function.linkage = linkage


class _KernelLibrary(_Library):
    def _optimize_final_module(self) -> None:
        self._relink(binding.Linkage.linkonce_odr, binding.Linkage.internal)
        super()._optimize_final_module()


class _HelperLibrary(_Library):
    def _optimize_final_module(self) -> None:
        """Set the IR aside for callers, and leave no function to emit."""
        self._relink(binding.Linkage.external, binding.Linkage.linkonce_odr)
        self._shared_module = self._final_module.clone()
        passes = binding.create_new_module_pass_manager()
        passes.add_global_dead_code_eliminate_pass()
        passes.run(self._final_module, self._codegen._pass_builder())


class _CompactLibrary(_HelperLibrary):
    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == binding.Linkage.external and not function.is_declaration:
                for attribute in ("noinline", "optsize", "minsize"):
                    function.add_function_attribute(attribute)
        super()._optimize_final_module()


class _SharedFlags(Flags):  # type: ignore[misc]
    """Numba keeps its own functions, such as `min` and `+`, by their caller's flags.

    With only a few sets of those, which compare by identity, it compiles and finds them sooner.
    """

    __eq__, __hash__ = object.__eq__, object.__hash__


@cache
def _shared_flags(allocates: bool, fastmath: frozenset[str]) -> _SharedFlags:
    flags = _SharedFlags()
    flags.nrt, flags.fastmath, flags.error_model = allocates, set(fastmath), "numpy"
    return flags


class _Passes(PassManager):  # type: ignore[misc]
    def run(self, state: Any) -> None:
        flags = _shared_flags(state.flags.nrt, frozenset(state.flags.fastmath.flags))
        with ConfigStack().enter(flags):
            super().run(state)


class WholeProgram(Compiler):  # type: ignore[misc]
    """Numba's compiler, with the libraries and the passes above."""

    helper_library: type[_Library] = _HelperLibrary

    def define_pipelines(self) -> Any:
        state = self.state
        kind = self.helper_library if state.flags.no_cpython_wrapper else _KernelLibrary
        state.library = kind(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        (usual,), passes = super().define_pipelines(), _Passes("nopython")
        for step, description in usual.passes:
            if state.flags.nrt or step in _PLAIN_PASSES:
                passes.add_pass(step, description)
        passes.finalize()
        return [passes]


class Compact(WholeProgram):
    """For a helper that is neither inlined, unrolled nor vectorised."""

    helper_library = _CompactLibrary
