"""Shorter LLVM code for calls and for indexing, which is otherwise over half of what numba writes for the solvers.

LLVM ends at the same machine code. But each instruction is first built in Python, printed, parsed and optimised away.
"""

import operator
from functools import partial
from typing import Any

from numba.core import cgutils, types
from numba.core.cpu import CPUContext
from numba.core.datamodel import ArgPacker
from numba.core.datamodel.models import PrimitiveModel


class _Context(CPUContext):  # type: ignore[misc]
    def get_arg_packer(self, argument_types: Any) -> Any:
        return ArgPacker(_WholeTuples(self.data_model_manager), argument_types)

    def get_function(self, function: Any, signature: Any, _firstcall: bool = True) -> Any:
        access = {operator.getitem: _load, operator.setitem: _store}.get(getattr(function, "typing_key", function))
        if access and _is_one_number(*signature.args[:2]) and not self.enable_boundscheck:
            return partial(access, self, signature)
        return super().get_function(function, signature, _firstcall)


def make_terse(context: Any) -> None:
    """`context` must be one compilation's own copy."""
    context.__class__ = _Context


class _WholeTuples:
    """Pass a named tuple as one value. numba would take it apart, to seven values an array, and put it together again.

    Both sides of a call must agree on this, so named tuples cannot be passed to numba's own compiled functions.
    """

    def __init__(self, models: Any) -> None:
        self._models = models

    def lookup(self, kind: Any) -> Any:
        model = self._models.lookup(kind)
        is_named = isinstance(kind, types.BaseNamedTuple)
        return PrimitiveModel(self._models, kind, model.get_value_type()) if is_named else model


def _index_types(index: Any) -> tuple[Any, ...]:
    return tuple(index) if isinstance(index, types.BaseTuple) else (index,)


def _is_one_number(array: Any, index: Any) -> bool:
    return (
        isinstance(array, types.Array)
        and isinstance(array.dtype, types.Number)
        and array.layout == "C"
        and array.aligned
        and [isinstance(each, types.Integer) for each in _index_types(index)] == [True] * array.ndim
    )


def _address(context: Any, signature: Any, builder: Any, array: Any, index: Any) -> Any:
    field = context.data_model_manager[signature.args[0]].get_field_position
    places = cgutils.unpack_tuple(builder, index) if isinstance(signature.args[1], types.BaseTuple) else [index]
    offset = None
    for axis, (given, kind) in enumerate(zip(places, _index_types(signature.args[1]), strict=True)):
        place, size = (
            context.cast(builder, given, kind, types.intp),
            builder.extract_value(array, [field("shape"), axis]),
        )
        if kind.signed:  # A negative index counts from the end.
            place = builder.select(cgutils.is_neg_int(builder, place), builder.add(place, size), place)
        offset = place if offset is None else builder.add(builder.mul(offset, size), place)
    return builder.gep(builder.extract_value(array, field("data")), [offset])


def _load(context: Any, signature: Any, builder: Any, arguments: Any) -> Any:
    return builder.load(_address(context, signature, builder, *arguments))


def _store(context: Any, signature: Any, builder: Any, arguments: Any) -> None:
    array, index, value = arguments
    value = context.cast(builder, value, signature.args[2], signature.args[0].dtype)
    builder.store(value, _address(context, signature, builder, array, index))
