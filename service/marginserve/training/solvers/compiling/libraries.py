"""Link and optimise a helper only once, as part of the function that Python calls.

numba optimises each function and makes its machine code, and then does both again inside every caller. A helper's
own copy never runs, so with helpers several calls deep most of that work is wasted.
"""

from typing import Any

from llvmlite import binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Library(JITCodeLibrary):  # type: ignore[misc]
    _final_module: Any

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


class _HelperLibrary(_Library):
    def __init__(self, codegen: Any) -> None:
        super().__init__(codegen, "helper")
        self.needs: list[Any] = []

    def add_linking_library(self, library: Any) -> None:
        self.needs.append(library)

    def _optimize_final_module(self) -> None:
        code = self._shared_module = self._final_module  # What callers link with.
        for function in code.functions:
            if not function.is_declaration and b"alwaysinline" not in b" ".join(function.attributes):
                function.add_function_attribute("noinline")  # One huge caller is slower to compile.
        # All that numba needs of the helper itself is the variable for its environment.
        variables = (str(each) for each in code.global_variables if each.linkage.name == "common")
        self._final_module = llvm.parse_assembly("\n".join(variables))
        self._final_module.triple, self._final_module.data_layout = code.triple, code.data_layout


class _EntryLibrary(_Library):
    def __init__(self, codegen: Any) -> None:
        super().__init__(codegen, "entry")
        self.enable_object_caching()
        self._own: set[str] = set()

    def add_llvm_module(self, module: Any) -> None:
        self._own |= {function.name for function in module.functions if not function.is_declaration}
        super().add_llvm_module(module)

    def add_linking_library(self, library: Any) -> None:
        if library not in self._linking_libraries:
            super().add_linking_library(library)
            for needed in library.needs if isinstance(library, _HelperLibrary) else ():
                self.add_linking_library(needed)

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if not function.is_declaration and function.name not in self._own:
                function.linkage = "internal"  # LLVM may then drop unused arguments, and checks for errors.
        options = llvm.create_pipeline_tuning_options(3)
        options.loop_vectorization, options.slp_vectorization = True, False  # As numba has them.
        builder = llvm.create_pass_builder(self._codegen._tm, options)
        passes = builder.getModulePassManager()
        passes.add_refprune_pass()
        passes.run(self._final_module, builder)


class EntryCompiler(Compiler):  # type: ignore[misc]
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.library = _EntryLibrary(self.state.targetctx.codegen())


class HelperCompiler(Compiler):  # type: ignore[misc]
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.library = _HelperLibrary(self.state.targetctx.codegen())
