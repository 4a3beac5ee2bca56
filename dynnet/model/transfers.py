"""The transfer functions, built in and registered."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from reprlib import repr as brief

import numpy as np

from dynnet.errors import ModelError, suggestion
from dynnet.model import expression as ex
from dynnet.model.expression import Expression, hold, maximum, minimum, where

Interval = tuple[float, float]
EVERYTHING = (-math.inf, math.inf)
POSITIVE = (0.0, math.inf)


@dataclass(frozen=True)
class Transfer:
    """A function f of the net input n, which is variable 0 of its expression."""

    name: str
    expression: Expression
    range: Interval = EVERYTHING  # of f(n)
    active_range: Interval = EVERYTHING  # of n, where f responds to it
    normalised: bool = False  # softmax: f is divided by its sum over the layer

    def __call__(self, net_input: np.ndarray) -> np.ndarray:
        """f(n), with the layer's units on the last axis."""
        if not self.normalised:
            return ex.evaluate(self.expression, net_input)
        values = ex.evaluate(self.expression, net_input - net_input.max(-1, keepdims=True))
        return values / values.sum(-1, keepdims=True)


def _built_in() -> list[Transfer]:
    n = ex.variable(0)
    # Each `where` falls through to n, so that NaN stays NaN.
    relu = where(n <= 0, 0, n)
    return [
        Transfer("linear", n),
        Transfer("tanh", ex.tanh(n), (-1, 1), (-2, 2)),
        Transfer("sigmoid", ex.sigmoid(n), (0, 1), (-4, 4)),
        Transfer("relu", relu, POSITIVE, POSITIVE),
        Transfer("softplus", relu + ex.log1p(ex.exp(where(n > 0, -n, n))), POSITIVE),
        Transfer("softsign", n / (1 + abs(n)), (-1, 1), (-2, 2)),
        Transfer("softmax", ex.exp(n), (0, 1), normalised=True),
        Transfer("gaussian", ex.exp(-(n * n)), (0, 1), (-2, 2)),
        Transfer("triangle", maximum(1 - abs(n), 0), (0, 1), (-1, 1)),
        Transfer("clip", minimum(maximum(n, -1), 1), (-1, 1), (-1, 1)),
        Transfer("clip01", minimum(maximum(n, 0), 1), (0, 1), (0, 1)),
        Transfer("step", where(n >= 0, 1, where(n < 0, 0, hold(n))), (0, 1)),
        Transfer("symmetric_step", where(n >= 0, 1, where(n < 0, -1, hold(n))), (-1, 1)),
        Transfer("sign", where(n > 0, 1, where(n < 0, -1, hold(n))), (-1, 1)),
        Transfer("abs", abs(n), POSITIVE),
        Transfer("sin", ex.sin(n), (-1, 1), (-2, 2)),
        Transfer("cos", ex.cos(n), (-1, 1), (-2, 2)),
        Transfer("square", n * n, POSITIVE),
        Transfer("sqrt", where(n <= 0, 0, ex.sqrt(n)), POSITIVE, POSITIVE),
        Transfer("exp", ex.exp(n), POSITIVE),
    ]


MATLAB_NAMES = {
    "purelin": "linear",
    "tansig": "tanh",
    "logsig": "sigmoid",
    "poslin": "relu",
    "satlin": "clip01",
    "satlins": "clip",
    "hardlim": "step",
    "hardlims": "symmetric_step",
    "radbas": "gaussian",
    "tribas": "triangle",
    "elliotsig": "softsign",
}
_BUILT_IN = {transfer.name: transfer for transfer in _built_in()}
_BUILT_IN |= {alias: _BUILT_IN[name] for alias, name in MATLAB_NAMES.items()}
_registered: dict[str, Transfer] = {}


def transfer_names() -> list[str]:
    """Every name that a layer's `transfer` may take."""
    return [*_BUILT_IN, *_registered]


def find_transfer(name: str) -> Transfer:
    if transfer := _BUILT_IN.get(name) or _registered.get(name):
        return transfer
    raise ModelError(
        f"unknown transfer function {brief(name)}. {suggestion(name[:100], transfer_names())} "
        "One of your own must be registered before the model is loaded."
    )


def register_transfer(
    name: str,
    function: Callable[[Expression], Expression],
    *,
    range: Interval = EVERYTHING,
    active_range: Interval = EVERYTHING,
) -> None:
    """Make `name` a transfer function. Its derivative and its exported forms follow by themselves.

    `function` maps the net input to the output with arithmetic and the functions of
    `dynnet.expression`, as in `lambda n: n * dn.expression.sigmoid(n)`.
    """
    try:
        expression = ex.ZERO + function(ex.variable(0))
    except TypeError as error:
        raise ModelError(
            f"transfer function {name!r}: {error}. "
            "Write it with arithmetic and dynnet.expression's functions, not NumPy's or math's."
        ) from error
    adopt_transfers((Transfer(name, expression, range, active_range),))


def registered_transfers() -> tuple[Transfer, ...]:
    """The user's transfer functions, in a form that pickles, for `adopt_transfers` elsewhere."""
    return tuple(_registered.values())


def adopt_transfers(transfers: tuple[Transfer, ...]) -> None:
    """Register transfer functions. Adopting the same definition twice does no harm."""
    for transfer in transfers:
        if transfer.name in _BUILT_IN or _registered.get(transfer.name, transfer) != transfer:
            raise ModelError(
                f"transfer function {transfer.name!r} already has another definition, "
                "and networks that use it must not change. Choose a new name."
            )
        _registered[transfer.name] = transfer
