"""A short vector of float64 values that Numba code treats as one number.

Numba vectorises only an innermost loop, cannot keep its sums in registers across an outer one, and calls `exp` and
`log` one value at a time. With `Lanes` the kernels are written as scalar maths and still fill the vector registers.
LLVM splits each operation to suit the processor, so nothing here is tied to one.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeVar, cast

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDE = 32
NARROW = 8

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compile a step that only other compiled code calls. It may not allocate, so arrays need no reference counts."""
    options = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
    return cast(Function, njit(**options)(function))


def _primitive(definition: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], intrinsic(prefer_literal=True)(definition))


class Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Lanes{width}")


def _vector(lanes: Lanes) -> Any:
    return ir.VectorType(ir.DoubleType(), lanes.width)


register_model(Lanes)(lambda manager, lanes: models.PrimitiveModel(manager, lanes, _vector(lanes)))


def _pick(builder: Any, vector: Any, positions: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), len(positions))(positions))


def _broadcast(context: Any, builder: Any, value: Any, kind: Any, lanes: Lanes) -> Any:
    if isinstance(kind, Lanes):
        return value
    number = context.cast(builder, value, kind, types.float64)
    first = builder.insert_element(_vector(lanes)(ir.Undefined), number, ir.IntType(32)(0))
    return _pick(builder, first, [0] * lanes.width)


def _elementwise(function: Callable[..., Any], arity: int, emit: Callable[..., Any]) -> None:
    """Let `function` take any mix of lanes and numbers. `emit(builder, *vectors)` writes its instructions."""

    def result(*kinds: Any) -> Lanes | None:
        return next((kind for kind in kinds if isinstance(kind, Lanes)), None)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_broadcast(context, builder, *pair, signature.return_type) for pair in pairs))

    type_callable(function)(lambda _: (lambda a: result(a)) if arity == 1 else (lambda a, b: result(a, b)))
    for kinds in [(Lanes,)] if arity == 1 else [(Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)]:
        lower_builtin(function, *kinds)(lower)


def _arithmetic(instruction: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"])


def _sqrt(builder: Any, x: Any) -> Any:
    name = f"llvm.sqrt.v{x.type.count}f64"
    return builder.call(cgutils.get_or_insert_function(builder.module, ir.FunctionType(x.type, [x.type]), name), [x])


def _polynomial(builder: Any, x: Any, coefficients: list[float]) -> Any:
    value = x.type(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        value = builder.fadd(builder.fmul(value, x, flags=["contract"]), x.type(coefficient), flags=["contract"])
    return value


def _exp(builder: Any, x: Any) -> Any:
    """e^x for x <= 0, as 2^n e^r with a small r. Zero below -200, which keeps slow subnormal numbers out of sums."""
    real, whole = x.type, ir.VectorType(ir.IntType(64), x.type.count)
    # Adding 1.5 * 2^52 rounds to a whole number and leaves it in the low bits.
    rounder = real(1.5 * 2**52)
    shifted = builder.fadd(builder.fmul(x, real(1 / math.log(2))), rounder)
    rest = builder.fsub(x, builder.fmul(builder.fsub(shifted, rounder), real(math.log(2))))
    series = _polynomial(builder, rest, [1 / math.factorial(power) for power in range(12)])
    scaled = builder.add(builder.bitcast(series, whole), builder.shl(builder.bitcast(shifted, whole), whole(52)))
    return builder.select(builder.fcmp_ordered(">", x, real(-200.0)), builder.bitcast(scaled, real), real(0.0))


def _log(builder: Any, x: Any) -> Any:
    """log x for positive x, as n log 2 + 2 atanh((m - 1) / (m + 1)) where x = 2^n m and m is near 1."""
    real, whole = x.type, ir.VectorType(ir.IntType(64), x.type.count)
    biased = builder.lshr(builder.bitcast(builder.fmul(x, real(math.sqrt(2))), whole), whole(52))
    exponent = builder.sub(biased, whole(1023))
    mantissa = builder.bitcast(builder.sub(builder.bitcast(x, whole), builder.shl(exponent, whole(52))), real)
    ratio = builder.fdiv(builder.fsub(mantissa, real(1.0)), builder.fadd(mantissa, real(1.0)))
    series = _polynomial(builder, builder.fmul(ratio, ratio), [2 / power for power in range(1, 21, 2)])
    return builder.fadd(builder.fmul(builder.sitofp(exponent, real), real(math.log(2))), builder.fmul(ratio, series))


for _name, _instruction in [("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")]:
    _elementwise(getattr(operator, _name), 2, _arithmetic(_instruction))
    _elementwise(getattr(operator, "i" + _name), 2, _arithmetic(_instruction))
_elementwise(math.sqrt, 1, _sqrt)
_elementwise(math.exp, 1, _exp)
_elementwise(math.log, 1, _log)


def _address(context: Any, builder: Any, signature: Any, values: Any, lanes: Lanes) -> Any:
    array, index = signature.args[:2]
    leading = [(values[1], index)]
    if isinstance(index, types.BaseTuple):
        leading = list(zip(cgutils.unpack_tuple(builder, values[1]), index, strict=True))
    indices = [context.cast(builder, value, kind, types.intp) for value, kind in leading] + [cgutils.intp_t(0)]
    view = context.make_array(array)(context, builder, values[0])
    return builder.bitcast(
        cgutils.get_item_pointer(context, builder, array, view, indices), _vector(lanes).as_pointer()
    )


def _loader(lanes: Lanes) -> Callable[..., Any]:
    @_primitive
    def load(_: Any, array: Any, index: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.load(_address(context, builder, signature, values, lanes), align=8)

        return lanes(array, index), lower

    return load


# `wide(array, (i, j))` is `array[i, j, :]`, for a C-ordered array whose last axis has that many values.
wide = _loader(Lanes(WIDE))
narrow = _loader(Lanes(NARROW))


@_primitive
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """`array[index][:] = lanes`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values, lanes), align=8)

    return types.void(array, index, lanes), lower


@_primitive
def if_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` where a < b, and `otherwise` elsewhere, as where either is NaN. `a` is lanes; the rest may be numbers."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = [_broadcast(context, builder, *pair, a) for pair in zip(values, signature.args, strict=True)]
        return builder.select(builder.fcmp_ordered("<", *vectors[:2]), *vectors[2:])

    return a(a, b, then, otherwise), lower


@_primitive
def fold(_: Any, lanes: Any, onto: Any) -> Any:
    """`onto` plus every piece of `lanes` of its width: narrow lanes or a single number."""
    width = onto.width if isinstance(onto, Lanes) else 1

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector, total = values
        if width > 1:
            for start in range(0, lanes.width, width):
                total = builder.fadd(total, _pick(builder, vector, [*range(start, start + width)]), flags=["contract"])
            return total
        while half := vector.type.count // 2:
            vector = builder.fadd(*(_pick(builder, vector, [*range(start, start + half)]) for start in (0, half)))
        return builder.fadd(total, builder.extract_element(vector, ir.IntType(32)(0)))

    return onto(lanes, onto), lower


@_primitive
def prefetch(_: Any, array: Any, row: Any, column: Any) -> Any:
    """Start fetching `array[row, column]` into the cache. It need not exist."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        view = context.make_array(array)(context, builder, values[0])
        address = builder.bitcast(
            cgutils.get_item_pointer(context, builder, array, view, values[1:]), cgutils.voidptr_t
        )
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        read_and_keep_data = [cgutils.int32_t(flag) for flag in (0, 3, 1)]
        builder.call(
            cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), [address, *read_and_keep_data]
        )

    return types.void(array, types.intp, types.intp), lower
