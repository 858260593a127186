"""How the solvers are compiled, and the few machine operations that numba does not offer."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed
from numba.extending import intrinsic, overload
from numpy.typing import NDArray

from marginserve.training.solvers.code_cache import keep_on_disk
from marginserve.training.solvers.compiling.deferred_calls import defer
from marginserve.training.solvers.compiling.libraries import EntryCompiler, HelperCompiler

F = TypeVar("F", bound=Callable[..., Any])
RandomState = NDArray[np.uint64]

# Sums may be reordered, which lets them vectorise. Infinities keep their meaning: C may be one.
_OPTIONS = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy", "no_cfunc_wrapper": True}
_ENTRY = {**_OPTIONS, "nogil": True, "pipeline_class": EntryCompiler}
_HELPER = {**_OPTIONS, "no_cpython_wrapper": True, "pipeline_class": HelperCompiler}


def _dispatcher(function: Callable[..., Any], **options: Any) -> Any:
    dispatcher = numba.njit(function, **options)
    resolve = dispatcher.get_call_template
    # numba would compile a variant for each constant that compiled code passes.
    dispatcher.get_call_template = lambda types, named: resolve(tuple(map(numba.types.unliteral, types)), named)
    return dispatcher


def compiled(function: F) -> F:
    """For functions that Python calls. They release the GIL, may allocate, and are cached on disk."""
    return cast(F, keep_on_disk(_dispatcher(function, **_ENTRY)))


def without_allocating(function: F) -> F:
    """A `compiled` function that makes no array. Its views are then free, where otherwise each is counted."""
    return cast(F, keep_on_disk(_dispatcher(function, _nrt=False, **_ENTRY)))


def on_demand(returns_like: Any) -> Callable[[F], F]:
    """Lets compiled code call a `compiled` function that is not compiled until a run reaches it.

    For large parts that many fits never need. The callers are compiled first, so they need an example of the result.
    """
    return lambda function: defer(function, numba.typeof(returns_like))


def allocating(function: F) -> F:
    """For functions that only compiled code calls, and that make arrays."""
    return cast(F, _dispatcher(function, _nrt=True, **_HELPER))


def inner(function: F) -> F:
    """For loops that only compiled code calls. They count no references, so they must not make or return an array."""
    return cast(F, _dispatcher(function, _nrt=False, **_HELPER))


def inlined(function: F) -> F:
    """An `inner` function so small that a call would cost more than its work."""
    return cast(F, _dispatcher(function, _nrt=False, forceinline=True, **_HELPER))


def viewing(function: F) -> F:
    """An `inlined` function that may return views of its arguments."""
    return cast(F, by_type(wraps(function)(lambda *_: function)))


def by_type(choose: Callable[..., Callable[..., Any]]) -> Callable[..., Any]:
    """A small function whose body `choose` picks from the numba types of the arguments.

    It counts references only if its caller does, so it may return arrays.
    """

    def compiled_only(*_: Any) -> Any:
        raise TypeError(f"{choose.__name__} can only be called from compiled code")

    compiled_only.__qualname__ = choose.__name__
    overload(compiled_only, jit_options={**_HELPER, "forceinline": True}, strict=False)(choose)
    return compiled_only


def _prefetch(_context: Any, array: Any, _index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        word = ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(function, [address, word(0), word(3), word(1)])  # To read, keep near, data.

    return numba.void(array, numba.int64), generate


# prefetch(array, index) starts to load an element that will be needed soon.
prefetch: Callable[[Any, Any], None] = intrinsic(_prefetch)


def _count_bits(_context: Any, word: Any) -> Any:
    return word(word), lambda _context, builder, _signature, arguments: builder.ctpop(arguments[0])


count_bits: Callable[[Any], Any] = intrinsic(_count_bits)


def _read_only(_context: Any, array: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return impl_ret_borrowed(context, builder, signature.return_type, arguments[0])

    return array.copy(readonly=True)(array), generate


# The same array, as the type that numba gives to one that cannot be written.
read_only: Callable[[Any], Any] = intrinsic(_read_only)


# An unsigned index spares numba its check for a negative one. Sums that mix it with a signed number are floats.
unsigned: Callable[[Any], Any] = np.uint64


@inlined
def larger(first: Any, second: Any) -> Any:
    """`max` without the care for NaN that keeps loops from vectorising."""
    return first if first > second else second


@inlined
def clip(value: float, lower: float, upper: float) -> float:
    value = value if value > lower else lower
    return value if value < upper else upper


@inner
def shuffle(order: Any, count: int, state: RandomState) -> None:
    """Shuffle order[:count] in place. `state` holds one uint64: a linear congruential generator."""
    bits = state[0]
    for last in range(count - 1, 0, -1):
        bits = bits * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        pick = ((bits >> np.uint64(32)) * np.uint64(last + 1)) >> np.uint64(32)
        order[last], order[pick] = order[pick], order[last]
    state[0] = bits
