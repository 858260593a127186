"""Compile a helper only as part of the function that Python calls.

numba optimises each function and makes its machine code, and then does both again inside every caller. A helper's
own copy never runs, so with helpers several calls deep most of that work is wasted.
"""

from typing import Any

from llvmlite.binding import parse_assembly
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _HelperLibrary(JITCodeLibrary):  # type: ignore[misc]
    _final_module: Any

    def _optimize_final_module(self) -> None:
        code = self._shared_module = self._final_module  # What callers link with.
        for function in code.functions:
            if not function.is_declaration and function.linkage.name == "external":
                function.linkage = "linkonce_odr"  # Several helpers may bring it along.
                if b"alwaysinline" not in b" ".join(function.attributes):
                    function.add_function_attribute("noinline")  # One huge caller is slower to compile.
        # All that numba needs of the helper itself is the variable for its environment.
        variables = (str(each) for each in code.global_variables if each.linkage.name == "common")
        self._final_module = parse_assembly("\n".join(variables))
        self._final_module.triple, self._final_module.data_layout = code.triple, code.data_layout


class HelperCompiler(Compiler):  # type: ignore[misc]
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.library = _HelperLibrary(self.state.targetctx.codegen(), "helper")
