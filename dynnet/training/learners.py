"""Real-time learning: the weights change after every row, by that row's RTRL Jacobian."""

import math
from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any, Literal

import numpy as np

from dynnet.data.records import as_pair
from dynnet.engine.plan import end_to_end
from dynnet.errors import DataError, ModelError, check_memory, checked_keywords, suggestion
from dynnet.network.network import Network
from dynnet.network.scaling import standard_units
from dynnet.network.state import State
from dynnet.network.stream import as_row
from dynnet.training.online.passes import Pass
from dynnet.training.online.rules import GradientDescent, Kalman, Rule
from dynnet.training.online.survey import Survey
from dynnet.training.traits import ends, is_readout

Method = Literal["auto", "kalman", "rls", "gradient"]

_OPTIONS = {
    "kalman": ("penalty", "drift", "forgetting"),
    "rls": ("penalty", "forgetting"),
    "gradient": ("learning_rate",),
}
_RANGES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "learning_rate": ("[0, inf)", lambda value: 0 <= value < math.inf),
    "penalty": ("(0, inf)", lambda value: 0 < value < math.inf),
    "drift": ("[0, inf)", lambda value: 0 <= value < math.inf),
    "forgetting": ("(0, 1]", lambda value: 0 < value <= 1),
}
_LEARNING_RATE = 0.02
_DRIFT = 1e-4
_PENALTIES = {"rls": 1e-4, "kalman": 1e-2}
_MOST_FOR_KALMAN = 2000  # parameters, past which "auto" takes gradient descent


@checked_keywords
def learner(
    net: Network,
    method: Method = "auto",
    *,
    state: State | None = None,
    closed_loop: bool = False,
    standardize: bool | tuple[Any, Any] = True,
    learning_rate: float | None = None,
    penalty: float | None = None,
    drift: float | None = None,
    forgetting: float | None = None,
) -> "Learner":
    """Something that runs `net` row by row, and learns from each target after predicting it.

    method: "kalman", an extended Kalman filter, learns in few rows at a cost of parameters² a row.
        "rls" is that filter as recursive least squares, for a readout. "gradient" is slower to
        learn and cheap. "auto" is rls for a reservoir, and else kalman while that is affordable.
    closed_loop: feed back the predictions rather than the targets, to learn a simulation model.
    standardize: True measures the data's units from the first rows, and a pair (u, y) from that
        sample. False learns in the units as they are.
    learning_rate: gradient descent's step.
    penalty: the weight on the squared change of the parameters, as in ridge regression. By default
        the Kalman filter takes the recent error variance.
    drift: the variance that each parameter gains in a row, as a share of the error variance.
    forgetting: each row counts this much less than the next.
    """
    count, outputs = len(net.parameters), len(net.output_channels.columns)
    if not count:
        raise ModelError("The network has nothing trainable. Use net.stream() to run it.")
    given = {
        "learning_rate": learning_rate,
        "penalty": penalty,
        "drift": drift,
        "forgetting": forgetting,
    }
    options = {name: value for name, value in given.items() if value is not None}
    chosen = _choose(net, method, options)
    if chosen == "gradient":
        rule: Callable[[], Rule] = partial(
            GradientDescent, options.get("learning_rate", _LEARNING_RATE)
        )
    else:
        # Forgetting weighs rows by their age alone, which a changing noise variance would upset.
        is_classical = chosen == "rls" or "forgetting" in options
        rule = partial(
            Kalman,
            _groups(net, closed_loop),
            outputs,
            noise=options.get("penalty", _PENALTIES[chosen] if is_classical else None),
            drift=options.get("drift", 0 if is_classical else _DRIFT),
            forgetting=options.get("forgetting", 1),
        )
    start = None if state is None else net.state_from(net.state_vector(state))
    return Learner(net, chosen, rule, start, closed_loop, standardize)


class Learner:
    """A network that learns as it runs, in constant memory. It belongs to one thread.

    It learns in standardised units, as `fit` does. Since those aren't known at the start, it keeps
    its first rows, and each time their number doubles it measures them and learns them again.
    """

    def __init__(
        self,
        net: Network,
        method: str,
        new_rule: Callable[[], Rule],
        state: State | None,
        closed_loop: bool,
        standardize: bool | tuple[Any, Any],
    ) -> None:
        self.method = method
        self._new_pass = partial(Pass, new_rule, closed_loop)
        self._channels = net.input_channels, net.output_channels
        self._inputs = len(net.input_channels.columns)
        self._row = np.empty(self._inputs + len(net.output_channels.columns))
        self._rows = 0
        # As in `fit`, rows that read unfilled delay lines teach nothing.
        self._first_lesson = net.structure.longest_delay if state is None else 0
        parts = [*net.spec.weights, *(layer.bias for layer in net.spec.layers.values())]
        self._is_drawn = any(part.provisional for part in parts if part)
        self._origin = net
        # Without a state a twin rests at the data's mean, which suits drawn values only.
        self._start = net.state() if state is None and not self._is_drawn else state
        self._survey = Survey(self._inputs, len(self._row)) if standardize is True else None
        units = {}
        if isinstance(standardize, tuple) and len(standardize) == 2:
            u, y = as_pair(*standardize, *self._channels)
            units = standard_units(net.spec, u.values, y.values)
        elif not isinstance(standardize, bool):
            raise DataError("standardize must be True, False, or a sample as the tuple (u, y).")
        self._pass = self._new_pass(net, self._start, units)

    @property
    def network(self) -> Network:
        """The network as learned so far, in the user's units."""
        return self._pass.network()

    @property
    def state(self) -> State:
        """The state of `network` after the last row."""
        return self._pass.state()

    def step(self, u: Any = None, target: Any = None) -> np.ndarray:
        """Predict one row, then learn from its target. NaN or None means "not measured"."""
        row, (inputs, outputs) = self._row, self._channels
        row[: self._inputs] = as_row(u, inputs, "u", self._rows)
        row[self._inputs :] = as_row(target, outputs, "target", self._rows, allow_missing=True)
        return self._step(row)

    def run(self, u: Any, targets: Any) -> Any:
        """`step` through one record, and return its predictions."""
        inputs, outputs = as_pair(u, targets, *self._channels)
        if len(inputs.spans) > 1:
            raise DataError(
                f"These are {len(inputs.spans)} records, but a learner follows one. For each next "
                "record, start a new learner from this one's `network`."
            )
        predictions = np.empty_like(outputs.values)
        for t, (u_t, target) in enumerate(zip(inputs.values, outputs.values, strict=True)):
            self._row[: self._inputs], self._row[self._inputs :] = u_t, target
            predictions[t] = self._step(self._row)
        return inputs.like(predictions, self._channels[1].columns)

    def _step(self, row: np.ndarray) -> np.ndarray:
        survey = self._survey
        if survey and survey.begins_with(row) and self._rows:
            # Drawn values were read in the wrong units, so what was built on them is given up.
            self._origin = self._origin if self._is_drawn else self.network
            self._start = self.state
        prediction = self._pass.step(row, self._rows, self._rows >= self._first_lesson)
        self._rows += 1
        if survey and survey.add(row):
            units = standard_units(self._origin.spec, *survey.sample())
            self._pass = self._new_pass(self._origin, self._start, units)
            for t, kept in enumerate(survey.rows, self._rows - len(survey.rows)):
                self._pass.step(kept, t, t >= self._first_lesson)
        return prediction


def _choose(net: Network, method: str, options: dict[str, float]) -> str:
    if method == "auto":
        method = _default_method(net, options)
    if method not in _OPTIONS:
        raise ModelError(f"There is no method {method!r}. {suggestion(method, _OPTIONS)}")
    if method == "rls" and not is_readout(net.spec):
        raise ModelError(
            'Recursive least squares trains only a readout. Freeze the rest, or use "kalman".'
        )
    for name, value in options.items():
        if name not in _OPTIONS[method]:
            raise ModelError(
                f"{name} has no effect on {method!r}, which takes {', '.join(_OPTIONS[method])}."
            )
        allowed, holds = _RANGES[name]
        if not (isinstance(value, Real) and holds(value)):
            raise ModelError(f"{name} is {value!r}. Give a number in {allowed}.")
    return method


def _default_method(net: Network, options: dict[str, float]) -> str:
    """The best suited method that takes all the options, or failing that the best suited."""
    if is_readout(net.spec) and len(net.spec.layers) > len(net.spec.outputs):
        suited = ["rls", "kalman", "gradient"]
    elif len(net.parameters) <= _MOST_FOR_KALMAN:
        suited = ["kalman", "gradient"]
    else:
        suited = ["gradient", "kalman"]
    return next((one for one in suited if options.keys() <= set(_OPTIONS[one])), suited[0])


def _groups(net: Network, closed_loop: bool) -> list[np.ndarray]:
    """The parameters of each output where a readout keeps them apart, or else all as one group."""
    spec, count = net.spec, len(net.parameters)
    groups = [np.arange(count)]
    if is_readout(spec) and not (closed_loop and net.structure.fed_back_outputs):
        places, owners = end_to_end(net.output_channels.sizes), np.empty(count, int)
        for key, place in net.parameter_slices.items():
            layer = places[ends(key)[1]]
            width = 1 if isinstance(key, str) else spec.signal(key[0]).size
            columns = np.arange(layer.start, layer.stop)
            owners[place].reshape(-1, len(columns), width)[:] = columns[:, None]
        groups = [np.flatnonzero(owners == k) for k in range(len(net.output_channels.columns))]
        groups = groups if all(map(len, groups)) else [np.arange(count)]
    needed = sum(8 * len(group) ** 2 for group in groups)
    check_memory(needed, f"The covariance of {count} parameters", 'Use method="gradient".')
    return groups
