"""Compile a helper only as part of the function that Python calls.

numba optimises each function and makes its machine code, and then does both again inside every caller. A helper's
own copy never runs, so with helpers several calls deep most of that work is wasted.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _HelperLibrary(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._final_module.data_layout

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()  # What callers link with.
        for shared, own in zip(self._shared_module.functions, self._final_module.functions, strict=True):
            if not own.is_declaration and own.linkage.name != "internal":
                shared.linkage = "linkonce_odr"  # Several helpers may bring it along.
                own.linkage = "available_externally"  # LLVM makes no code for these.


class HelperCompiler(Compiler):  # type: ignore[misc]
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.library = _HelperLibrary(self.state.targetctx.codegen(), "helper")
