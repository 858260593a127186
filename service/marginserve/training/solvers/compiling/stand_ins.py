"""`min`, `max`, `np.empty` and `np.zeros`, written straight into their caller.

numba's own are functions, which it compiles to machine code for each mix of argument types: some fifty in all.
"""

import operator
from typing import Any

import numpy as np
from numba.core import cgutils, ir, types
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.typing.npydecl import parse_dtype, parse_shape
from numba.extending import intrinsic


def _extreme(beats: Any) -> Any:
    def extreme(typing: Any, *numbers: Any) -> Any:
        from numba.cpython.builtins import do_minmax  # Slow to import, and only needed to compile.

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return do_minmax(context, builder, signature.args[0], cgutils.unpack_tuple(builder, arguments[0]), beats)

        kinds = tuple(map(types.unliteral, numbers))
        return typing.unify_types(*kinds)(types.StarArgTuple.from_types(kinds)), generate

    return intrinsic(extreme)


def _allocator(is_zeroed: bool) -> Any:
    def allocate(_typing: Any, shape: Any, dtype: Any = None) -> Any:
        from numba.np.arrayobj import _empty_nd_impl, _parse_empty_args

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            array = _empty_nd_impl(context, builder, *_parse_empty_args(context, builder, signature, arguments))
            if is_zeroed:
                cgutils.memset(builder, array.data, builder.mul(array.nitems, array.itemsize), 0)
            return array._getvalue()

        kind = types.Array(parse_dtype(dtype) if dtype else types.float64, parse_shape(shape), "C")
        return kind(shape, dtype or types.none), generate

    return intrinsic(allocate)


_BUILT_IN = {"min": _extreme(operator.lt), "max": _extreme(operator.gt)}
_NUMPY = {"empty": _allocator(is_zeroed=False), "zeros": _allocator(is_zeroed=True)}


@register_pass(mutates_CFG=False, analysis_only=False)
class UseStandIns(FunctionPass):  # type: ignore[misc]
    _name = "marginserve_stand_ins"

    def __init__(self) -> None:  # Abstract in numba.
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            numpy_names = set()
            for assignment in block.find_insts(ir.Assign):
                value = assignment.value
                if isinstance(value, ir.Global) and value.value is np:
                    numpy_names.add(assignment.target.name)
                elif isinstance(value, ir.Global) and (value.value is min or value.value is max):
                    assignment.value = ir.Global(value.name, _BUILT_IN[value.value.__name__], value.loc)
                elif _is_attribute(value) and value.value.name in numpy_names and value.attr in _NUMPY:
                    assignment.value = ir.Global(value.attr, _NUMPY[value.attr], value.loc)
        return True


def _is_attribute(value: Any) -> bool:
    return isinstance(value, ir.Expr) and value.op == "getattr"
