"""Call a function from compiled code without compiling it along with the caller.

The first time that the call is reached, it takes the GIL and asks Python for the function's address. Python then
compiles the function, or loads it from disk.
"""

from typing import Any

from numba.core import cgutils, types
from numba.extending import intrinsic

# Compiled code is kept on disk, so it knows these only by name.
_FUNCTIONS: dict[str, Any] = {}


def defer(function: Any, result_type: Any) -> Any:
    name = f"{function.__module__}.{function.__qualname__}"
    _FUNCTIONS[name] = function

    def call(_typing: Any, *given: Any) -> Any:
        argument_types = tuple(map(types.unliteral, given))

        def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            shape = context.call_conv.get_function_type(result_type, argument_types)
            address = _address(context, builder, (name, argument_types, result_type))
            callee, values = builder.bitcast(address, shape.as_pointer()), cgutils.unpack_tuple(builder, arguments[0])
            status, result = context.call_conv.call_function(builder, callee, result_type, argument_types, values)
            with cgutils.if_unlikely(builder, status.is_error):
                context.call_conv.return_status_propagate(builder, status)
            return result

        return result_type(types.StarArgTuple.from_types(argument_types)), generate

    return intrinsic(call)


def _address(context: Any, builder: Any, request: tuple[Any, ...]) -> Any:
    """Code that calls `_locate(*request)` once, and remembers the answer."""
    known = cgutils.add_global_variable(builder.module, cgutils.voidptr_t, "deferred_address")
    known.linkage, known.initializer = "internal", cgutils.voidptr_t(None)
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load(known))):
        python = context.get_python_api(builder)
        gil = python.gil_ensure()

        def checked(reference: Any) -> Any:
            with cgutils.if_unlikely(builder, cgutils.is_null(builder, reference)):  # Ctrl-C, for one.
                python.gil_release(gil)
                context.call_conv.return_exc(builder)
            return reference

        locate, arguments = (checked(python.unserialize(python.serialize_object(each))) for each in (_locate, request))
        found = checked(python.call(locate, arguments))
        builder.store(python.long_as_voidptr(found), known)
        python.gil_release(gil)
    return builder.load(known)


def _locate(name: str, argument_types: tuple[Any, ...], result_type: Any) -> int:
    function = _FUNCTIONS[name]
    function.compile(argument_types)
    code = function.overloads[argument_types]
    if types.unliteral(code.signature.return_type) != result_type:
        raise TypeError(f"{name} returns {code.signature.return_type}, but its callers expect {result_type}")
    return int(code.library.get_pointer_to_function(code.fndesc.llvm_func_name))
