"""The primitives of an expression, on vectors.

libm's scalar tanh would cost more than all the rest of a step, so tanh, sigmoid, exp and the
logarithms are written out here. Each is within a few ulp, and lets NaN through.
"""

import math
import operator
from collections.abc import Callable, Sequence

from dynnet.engine.emitter.function import Vector

# Adding this rounds a double to an integer k, and leaves k + 1023 in its lowest bits.
ROUNDER = 1.5 * 2.0**52 + 1023
LN2 = math.log(2)
# ln 2 in two parts. The first has trailing zeros, so that small multiples of it are exact.
LN2_HIGH = float.fromhex("0x1.62e42fee00000p-1")
LN2_LOW = float.fromhex("0x1.a39ef35793c76p-33")


def polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    """Σ c[i] · x^i in Estrin's form, whose products don't wait for one another."""
    terms = [x.lift(coefficient) for coefficient in coefficients]
    while len(terms) > 1:
        pairs = [x * high + low for low, high in zip(terms[::2], terms[1::2], strict=False)]
        terms, x = pairs + terms[2 * len(pairs) :], x * x
    return terms[0]


def clamp(x: Vector, low: float, high: float) -> Vector:
    x = x.compare("olt", low).select(low, x)
    return x.compare("ogt", high).select(high, x)


def small_tanh(t: Vector, unit: int = 1) -> tuple[Vector, Vector]:
    """p and q with tanh r = p / q, and so exp 2r = (q + p) / (q - p), for |r| ≤ ln(2) / 4.

    r is t / unit. The ratio meets tanh at five Chebyshev points in r², and is off by 6e-18 at most.
    """
    shared, square = 945.6988323092918 * unit**4, t * t
    p = (square + 105.06654745853905 * unit**2) * square + shared
    q = (square * (15.00665288107252 * unit) + 420.2994915616309 * unit**3) * square + shared * unit
    return p * t, q


def power_of_two(rounded: Vector) -> Vector:
    """2^k, from k + ROUNDER."""
    return rounded.bitwise(("shl", 52))


def tanh(x: Vector) -> Vector:
    """With 2|x| = k · ln 2 + 2r, (exp 2|x| - 1) / (exp 2|x| + 1) needs just one division."""
    size = x.intrinsic("fabs")
    size = size.compare("ogt", 20).select(20, size)
    rounded = size * (2 / LN2) + (ROUNDER - 1)
    p, q = small_tanh((rounded - (ROUNDER - 1)) * (-LN2 / 2) + size)
    # tanh = (m + p) / (m + q), where m = (2^k - 1) / 2 · (p + q) is exactly zero for small x.
    factor, both = power_of_two(rounded) - 0.5, p + q
    above, below = (factor.intrinsic("fmuladd", both, term) for term in (p, q))
    return (above / below).intrinsic("copysign", x)


def reduced_exp(x: Vector) -> tuple[Vector, Vector, Vector]:
    """k + ROUNDER, a and b with exp x = 2^k · a / b."""
    rounded = x * (1 / LN2) + ROUNDER
    k = rounded - ROUNDER
    p, q = small_tanh(k * -LN2_LOW + (k * -LN2_HIGH + x), unit=2)
    return rounded, q + p, q - p


def exp(x: Vector) -> Vector:
    rounded, a, b = reduced_exp(clamp(x, -750, 710))
    # 2^k comes in two halves, since near overflow and underflow it isn't a double itself.
    half = (rounded - ROUNDER) * 0.5 + ROUNDER
    return a / b * power_of_two(half) * power_of_two(rounded - (half - ROUNDER))


def sigmoid(x: Vector) -> Vector:
    # At the lower bound k is -1023, for which power_of_two gives zero.
    rounded, a, b = reduced_exp(clamp(x, -709, 40))
    raised = a * power_of_two(rounded)
    return raised / (raised + b)


def log(x: Vector) -> Vector:
    """With x = 2^k · m and s = (m - 1) / (m + 1), log x = k · ln 2 + 2 · atanh s."""
    exponent = x.bitwise(("lshr", 52), ("or", (1023 + 52) << 52)) - (2.0**52 + 1023)
    mantissa = x.bitwise(("and", (1 << 52) - 1), ("or", 1023 << 52))
    large = mantissa.compare("ogt", math.sqrt(2))
    k, m = large.select(exponent + 1, exponent), large.select(mantissa * 0.5, mantissa)
    s = (m - 1) / (m + 1)
    tail = polynomial(s * s, [2 / odd for odd in range(3, 23, 2)]) * (s * s)
    value = k * LN2_HIGH + (s * 2 + (s * tail + k * LN2_LOW))
    value = x.compare("olt", math.inf).select(value, x)
    return x.compare("ole", 0).select(x.compare("oeq", 0).select(-math.inf, math.nan), value)


def log1p(x: Vector) -> Vector:
    """log(1 + x), corrected by what rounding 1 + x lost."""
    rounded = x + 1
    correction = (x - (rounded - 1)) / rounded
    return log(rounded) + correction.compare("ord", 0).select(correction, 0)


PRIMITIVES: dict[str, Callable[..., Vector]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negate": lambda x: x.derive(f"fneg {x}"),
    "abs": lambda x: x.intrinsic("fabs"),
    "sqrt": lambda x: x.intrinsic("sqrt"),
    "sin": lambda x: x.intrinsic("sin"),
    "cos": lambda x: x.intrinsic("cos"),
    "exp": exp,
    "log": log,
    "log1p": log1p,
    "tanh": tanh,
    "sigmoid": sigmoid,
    "less": lambda x, y: x.compare("olt", y),
    "less_equal": lambda x, y: x.compare("ole", y),
    "isnan": lambda x: x.compare("uno", 0),
    "where": Vector.select,
}
