"""`exp`, `tanh` and `erf` on `f32` as plain arithmetic, which LLVM can vectorize and libm's not.

The polynomials are least-squares fits at Chebyshev nodes. Each function is within a few units in
the last place, and keeps infinities, NaNs and the sign of zero.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from bufferkit_passes.lowering.kernels.writer import Writer

_LOG2_E = 1.44269504
_LN2_HIGH, _LN2_LOW = 0.693359375, -2.12194440e-4  # The first multiplies small integers exactly.
_ROUNDER = 1.5 * 2**23  # Adding it leaves no room for a fraction.
# Highest power first: (exp(r) - 1 - r) / r^2; (tanh(x) / x - 1) / x^2 and erf(x) / x, both in x^2;
# and log(erfc(1 + t)).
_EXP = (0.00139391755, 0.00836616349, 0.0416663845, 0.166665473, 0.500000004)
_TANH = (-0.00610288707, 0.0210022317, -0.0538522024, 0.133327803, -0.333333291)
_ERF = (
    7.88249705e-05,
    -0.000801885498,
    0.00518931194,
    -0.0268543288,
    0.112835975,
    -0.376126269,
    1.12837917,
)
_LOG_ERFC = (
    0.000153278281,
    -0.00170857261,
    0.0097411331,
    -0.0414192244,
    -0.84313674,
    -2.63896543,
    -1.84960553,
)

_Float = str | float


class _Arithmetic(Writer):
    def value(self, number: _Float) -> str:
        return number if isinstance(number, str) else self.let(f"arith.constant {number:.9e} : f32")

    def op(self, name: str, *operands: _Float) -> str:
        return self.let(f"{name} {', '.join(map(self.value, operands))} : f32")

    def fused(self, left: _Float, right: _Float, addend: _Float) -> str:
        operands = ", ".join(map(self.value, (left, right, addend)))
        return self.let(f"llvm.intr.fmuladd({operands}) : (f32, f32, f32) -> f32")

    def polynomial(self, coefficients: Sequence[float], x: str) -> str:
        total = self.value(coefficients[0])
        for coefficient in coefficients[1:]:
            total = self.fused(total, x, coefficient)
        return total

    def where(self, predicate: str, x: str, bound: float, then: _Float, otherwise: _Float) -> str:
        return self.op(
            "arith.select", self.op(f"arith.cmpf {predicate},", x, bound), then, otherwise
        )

    def integer(self, name: str, left: str, right: str | int) -> str:
        right = right if isinstance(right, str) else self.let(f"arith.constant {right} : i32")
        return self.let(f"arith.{name} {left}, {right} : i32")


def _exp(code: _Arithmetic, x: str) -> str:
    # Beyond these bounds the result is 0 or infinite. Underflow is slow, so 0 is not computed.
    bounded = code.where("olt", x, -104.0, 0.0, code.where("ogt", x, 89.0, 89.0, x))
    shifted = code.fused(bounded, _LOG2_E, _ROUNDER)
    power = code.op("arith.subf", shifted, _ROUNDER)
    rest = code.fused(power, -_LN2_LOW, code.fused(power, -_LN2_HIGH, bounded))
    result = code.polynomial((*_EXP, 1.0, 1.0), rest)
    bits = code.let(f"arith.bitcast {shifted} : f32 to i32")
    exponent = code.integer("subi", bits, 0x4B400000)  # the bits of the rounder
    half = code.integer("shrsi", exponent, 1)
    for part in (half, code.integer("subi", exponent, half)):  # Either alone is a normal number.
        scale = code.integer("shli", code.integer("addi", part, 127), 23)
        result = code.op("arith.mulf", result, code.let(f"arith.bitcast {scale} : i32 to f32"))
    return code.where("olt", x, -104.0, 0.0, result)


def _tanh(code: _Arithmetic, x: str) -> str:
    size, square = code.op("math.absf", x), code.op("arith.mulf", x, x)
    near = code.op("arith.mulf", code.polynomial((*_TANH, 1.0), square), size)
    grown = _exp(code, code.op("arith.addf", size, size))
    far = code.op("arith.subf", 1.0, code.op("arith.divf", 2.0, code.op("arith.addf", grown, 1.0)))
    return code.op("math.copysign", code.where("olt", size, 0.625, near, far), x)


def _erf(code: _Arithmetic, x: str) -> str:
    size, square = code.op("math.absf", x), code.op("arith.mulf", x, x)
    near = code.op("arith.mulf", code.polynomial(_ERF, square), size)
    beyond_one = code.op("arith.subf", code.where("ogt", size, 4.0, 4.0, size), 1.0)
    far = code.op("arith.subf", 1.0, _exp(code, code.polynomial(_LOG_ERFC, beyond_one)))
    return code.op("math.copysign", code.where("olt", size, 1.0, near, far), x)


EXPANSIONS: dict[str, Callable[[_Arithmetic, str], str]] = {
    "math.exp": _exp,
    "math.tanh": _tanh,
    "math.erf": _erf,
}


def expansion_text(op_name: str) -> str:
    """A function of one `f32`, from its parameters on."""
    code = _Arithmetic()
    code.emit(f"return {EXPANSIONS[op_name](code, '%x')} : f32")
    return f"(%x: f32) -> f32 {{\n{code.text()[0]}\n}}"
