"""The compilers for functions that Python calls, and for their helpers."""

from typing import Any

from numba.core.compiler import Compiler
from numba.core.typed_passes import NopythonRewrites
from numba.core.untyped_passes import FixupArgs

from marginserve.training.solvers.compiling.context import make_terse
from marginserve.training.solvers.compiling.libraries import EntryLibrary, HelperLibrary
from marginserve.training.solvers.compiling.stand_ins import UseStandIns


class _Compiler(Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        make_terse(self.state.targetctx)
        (pipeline,) = super().define_pipelines()
        # That pass fuses expressions on whole arrays, and the solvers write loops.
        pipeline.passes = [each for each in pipeline.passes if each[0] is not NopythonRewrites]
        pipeline.add_pass_after(UseStandIns, FixupArgs)
        pipeline.finalize()
        return [pipeline]


class EntryCompiler(_Compiler):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.library = EntryLibrary(self.state.targetctx.codegen())


class HelperCompiler(_Compiler):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.library = HelperLibrary(self.state.targetctx.codegen())
