"""Elementwise expressions over a few primitives.

A transfer function is written once, as one of these. Its derivative follows from `derivative`,
and its NumPy, LLVM, C and ONNX forms from `translate`.

The primitives are add, subtract, multiply, divide, negate, abs, sqrt, exp, log, log1p, tanh,
sigmoid, sin, cos and hold; the conditions less, less_equal and isnan; and where.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from dynnet.errors import ModelError

Result = TypeVar("Result")


@dataclass(frozen=True)
class Expression:
    """A primitive applied to operands, or a leaf: a constant's value, or a variable's number."""

    operation: str
    operands: tuple[Expression, ...] = ()
    value: float = 0

    # NumPy's functions refuse an expression, rather than wrap it in an array of objects.
    __array_ufunc__ = None

    def __add__(self, other: Operand) -> Expression:
        other = _lift(other)
        if ZERO in (self, other):
            return self if other == ZERO else other
        return _apply("add", self, other)

    def __sub__(self, other: Operand) -> Expression:
        other = _lift(other)
        if ZERO in (self, other):
            return self if other == ZERO else -other
        return _apply("subtract", self, other)

    def __mul__(self, other: Operand) -> Expression:
        other = _lift(other)
        if ZERO in (self, other):
            return ZERO
        if ONE in (self, other):
            return self if other == ONE else other
        return _apply("multiply", self, other)

    def __truediv__(self, other: Operand) -> Expression:
        return ZERO if self == ZERO else _apply("divide", self, other)

    def __pow__(self, power: float) -> Expression:
        if power < 0:
            return 1 / self**-power
        if power != int(power):
            # Through the logarithm, the slope at 0 would be NaN. It is 0, as the sqrt layer's is.
            return where(abs(self) <= 0, 0, exp(power * log(self)))
        if power < 2:
            return self if power else ONE
        half = self ** (power // 2)
        return half * half * self ** (power % 2)

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: float) -> Expression:
        return _lift(other) - self

    def __rtruediv__(self, other: float) -> Expression:
        return _lift(other) / self

    def __neg__(self) -> Expression:
        return _lift(-self.value) if self.operation == "constant" else _apply("negate", self)

    def __abs__(self) -> Expression:
        return _apply("abs", self)

    def __lt__(self, other: Operand) -> Condition:
        return Condition(_apply("less", self, other))

    def __le__(self, other: Operand) -> Condition:
        return Condition(_apply("less_equal", self, other))

    def __gt__(self, other: Operand) -> Condition:
        return _lift(other) < self

    def __ge__(self, other: Operand) -> Condition:
        return _lift(other) <= self


@dataclass(frozen=True)
class Condition:
    """A comparison. It is no number: only `where` takes it."""

    test: Expression

    def __bool__(self) -> bool:
        raise ModelError(
            "A transfer function can't branch with if, min or max, since it runs on whole vectors. "
            "Use where, minimum or maximum from dynnet.expression."
        )


Operand = Expression | float
ZERO = Expression("constant", value=0.0)
ONE = Expression("constant", value=1.0)


def _lift(operand: Operand) -> Expression:
    if isinstance(operand, Expression):
        return operand
    return Expression("constant", value=float(operand))


def _apply(operation: str, *operands: Operand) -> Expression:
    return Expression(operation, tuple(map(_lift, operands)))


def _primitive(operation: str) -> Callable[[Operand], Expression]:
    return lambda operand: _apply(operation, operand)


sqrt = _primitive("sqrt")
exp = _primitive("exp")
log = _primitive("log")
log1p = _primitive("log1p")
tanh = _primitive("tanh")
sigmoid = _primitive("sigmoid")
sin = _primitive("sin")
cos = _primitive("cos")
hold = _primitive("hold")  # The operand's value, with a slope of zero.


def variable(number: int) -> Expression:
    return Expression("variable", value=number)


def isnan(operand: Operand) -> Condition:
    return Condition(_apply("isnan", operand))


def where(condition: Condition, then: Operand, otherwise: Operand) -> Expression:
    """`then` where the condition holds. Every comparison with NaN fails."""
    if not isinstance(condition, Condition):
        raise ModelError("where() needs a comparison made with <, <=, > or >=, not == or !=.")
    if _lift(then) == _lift(otherwise):
        return _lift(then)
    return _apply("where", condition.test, then, otherwise)


def minimum(first: Operand, second: Operand) -> Expression:
    """The lesser operand. A NaN in the first passes through."""
    return where(_lift(first) > second, second, first)


def maximum(first: Operand, second: Operand) -> Expression:
    """The greater operand. A NaN in the first passes through."""
    return where(_lift(first) < second, second, first)


# The slope of each primitive of one operand x, where its value is y.
_SLOPES: dict[str, Callable[[Expression, Expression], Expression]] = {
    "negate": lambda x, y: -ONE,
    "abs": lambda x, y: where(x < 0, -1, where(x > 0, 1, 0)),
    "sqrt": lambda x, y: 0.5 / y,
    "exp": lambda x, y: y,
    "log": lambda x, y: 1 / x,
    "log1p": lambda x, y: 1 / (1 + x),
    "tanh": lambda x, y: 1 - y * y,
    "sigmoid": lambda x, y: y * (1 - y),
    "sin": lambda x, y: cos(x),
    "cos": lambda x, y: -sin(x),
    "hold": lambda x, y: ZERO,
}


def derivative(expression: Expression, by: Expression) -> Expression:
    """The partial derivative by one variable."""
    match expression.operation, expression.operands:
        case _, ():
            return ONE if expression == by else ZERO
        case "add", (x, y):
            return derivative(x, by) + derivative(y, by)
        case "subtract", (x, y):
            return derivative(x, by) - derivative(y, by)
        case "multiply", (x, y):
            return derivative(x, by) * y + x * derivative(y, by)
        case "divide", (x, y):
            return (derivative(x, by) - expression * derivative(y, by)) / y
        case "where", (test, x, y):
            return where(Condition(test), derivative(x, by), derivative(y, by))
    (x,) = expression.operands
    return _SLOPES[expression.operation](x, expression) * derivative(x, by)


def substitute(expression: Expression, replacements: Mapping[Expression, Expression]) -> Expression:
    """The expression with whole sub-expressions replaced."""
    if expression in replacements:
        return replacements[expression]
    operands = tuple(substitute(operand, replacements) for operand in expression.operands)
    return Expression(expression.operation, operands, expression.value)


def variables(expression: Expression) -> set[int]:
    """The numbers of the variables that the expression reads."""
    if expression.operation == "variable":
        return {int(expression.value)}
    return set().union(*map(variables, expression.operands))


def translate(
    expression: Expression,
    arguments: Sequence[Result] | Mapping[int, Result],
    constant: Callable[[float], Result],
    apply: Callable[[str, list[Result]], Result],
) -> Result:
    """Rebuild the expression in a back end, each distinct sub-expression once.

    Variable i becomes `arguments[i]`. `apply` never sees `hold`, which changes no value.
    """
    known: dict[Expression, Result] = {}

    def visit(node: Expression) -> Result:
        if node.operation == "variable":
            return arguments[int(node.value)]
        if node.operation == "hold":
            return visit(node.operands[0])
        if node not in known:
            operands = [visit(operand) for operand in node.operands]
            known[node] = apply(node.operation, operands) if operands else constant(node.value)
        return known[node]

    return visit(expression)


def evaluate(expression: Expression, *arguments: np.ndarray) -> np.ndarray:
    """The expression's value on arrays."""
    unlike_numpy: dict[str, Any] = {
        "negate": np.negative,
        "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    }

    def apply(operation: str, operands: list[np.ndarray]) -> np.ndarray:
        return (unlike_numpy.get(operation) or getattr(np, operation))(*operands)

    # Both branches of a `where` are computed, and the one not taken may be undefined.
    with np.errstate(all="ignore"):
        return translate(expression, arguments, np.asarray, apply)
