import math

from hypothesis import given, settings
from hypothesis import strategies as st

from bufferkit_passes.planning.polynomials import (
    Algebra,
    Interval,
    Polynomial,
    atoms_under,
    evaluate,
)

EXPRESSIONS = st.recursive(
    st.integers(-9, 9) | st.sampled_from(["extent", "signed", "step"]),
    lambda inner: (
        st.tuples(st.sampled_from(["+", "-", "*", "min", "max"]), inner, inner)
        | st.tuples(st.sampled_from(["floor", "ceil"]), inner, st.integers(1, 7))
    ),
    max_leaves=8,
)


def both_ways(expression, algebra, leaves, values):
    """The expression as a polynomial, and its value by Python's own arithmetic."""
    if not isinstance(expression, tuple):
        return leaves.get(expression) or Polynomial.of(expression), values.get(
            expression, expression
        )
    operator, *operands = expression
    (p, a), (q, b) = (both_ways(operand, algebra, leaves, values) for operand in operands)
    return {
        "+": lambda: (p + q, a + b),
        "-": lambda: (p - q, a - b),
        "*": lambda: (p * q, a * b),
        "min": lambda: (algebra.minimum([p, q]), min(a, b)),
        "max": lambda: (algebra.maximum([p, q]), max(a, b)),
        "floor": lambda: (algebra.floor_quotient(p, b), a // b),
        "ceil": lambda: (algebra.ceiling_quotient(p, b), -(-a // b)),
    }[operator]()


@settings(max_examples=500)
@given(EXPRESSIONS, st.integers(1, 40), st.integers(-40, 40), st.integers(0, 39))
def test_values_intervals_and_bounds_agree_with_integers(expression, extent, signed, step):
    algebra, values = Algebra(), {"extent": extent, "signed": signed, "step": step % extent}
    leaves = {"extent": algebra.leaf("extent", 0, Interval(0, math.inf))}
    leaves["signed"] = algebra.leaf("signed", None, Interval())
    leaves["step"] = algebra.leaf("step", None, Interval(0, math.inf), leaves["extent"] + -1)
    polynomial, expected = both_ways(expression, algebra, leaves, values)

    def value_of(each):
        return each.value_with(evaluate(atoms_under([each]), lambda leaf: values[leaf.value]))

    assert value_of(polynomial) == expected
    assert polynomial.interval.low <= expected <= polynomial.interval.high
    if bound := algebra.upper_bound(polynomial, lambda leaf: leaf.value != "step"):
        assert value_of(bound) >= expected
        assert all(atom.value != "step" for atom in atoms_under([bound]))
