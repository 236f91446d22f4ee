"""Optimise each kernel once, as a whole program.

Left to itself, Numba optimises a helper and emits its machine code, and then does both again inside
every function that calls it. Here a helper stays as LLVM IR, and is private to each kernel that it
is linked into, so that no copy of it is left once it has been inlined.
"""

from typing import Any

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Library(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        """Only turn variables into registers, which leaves much less to link."""
        module.data_layout = self._codegen._data_layout
        passes = binding.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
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


class WholeProgram(Compiler):  # type: ignore[misc]
    """Numba's compiler, with the libraries above."""

    helper_library: type[_Library] = _HelperLibrary

    def define_pipelines(self) -> Any:
        state = self.state
        kind = self.helper_library if state.flags.no_cpython_wrapper else _KernelLibrary
        state.library = kind(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        return super().define_pipelines()


class Compact(WholeProgram):
    """For a helper that is neither inlined, unrolled nor vectorised."""

    helper_library = _CompactLibrary
