"""A scikit-learn regressor. The rows of X and y are consecutive samples of one record."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from dynnet.data.columns import Channels, match_columns
from dynnet.errors import needs
from dynnet.network.builder import Delays
from dynnet.network.network import Network
from dynnet.network.presets import narx
from dynnet.network.state import State
from dynnet.training.fit import fit

if not TYPE_CHECKING:  # Before the imports below can fail, say how to install it.
    needs("sklearn", "sklearn")

from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data


class DynamicRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Trains a network with `dynnet.fit`, and predicts by running it free.

    The network is a NARX with `hidden`, `input_delays` and `feedback_delays`, unless `network`
    gives another: a Network, or a function of the input and output counts such as `dynnet.elman`.
    The other parameters are those of `dynnet.fit`, with `random_state` for its seed.

    After `fit`, `network_` is the trained network, `result_` says how training went, and `state_`
    is the state after the last training row.
    """

    def __init__(
        self,
        network: Network | Callable[[int, int], Network] | None = None,
        *,
        hidden: int = 10,
        input_delays: Delays = (0, 1, 2, 3, 4),
        feedback_delays: Delays = (1, 2, 3, 4),
        method: str = "auto",
        penalty: str | float = "auto",
        horizon: int | None = None,
        validation: float = 0.2,
        starts: int | None = None,
        max_iterations: int | None = None,
        time_limit: float | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.network = network
        self.hidden = hidden
        self.input_delays = input_delays
        self.feedback_delays = feedback_delays
        self.method = method
        self.penalty = penalty
        self.horizon = horizon
        self.validation = validation
        self.starts = starts
        self.max_iterations = max_iterations
        self.time_limit = time_limit
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on one record. NaN in y means "not measured"."""
        features = {"dtype": float, "ensure_min_samples": 2}
        targets = {"dtype": float, "ensure_2d": False, "ensure_all_finite": "allow-nan"}
        inputs, outputs = validate_data(self, X, y, validate_separately=(features, targets))
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31 - 1)
        self._is_flat = outputs.ndim == 1
        outputs = outputs.reshape(len(outputs), -1)
        net = self._untrained(inputs.shape[1], outputs.shape[1], int(seed))
        self._input_order = _order(X, inputs.shape[1], net.input_channels, "X")
        self._output_order = _order(y, outputs.shape[1], net.output_channels, "y")
        u, measured = inputs[:, self._input_order], outputs[:, self._output_order]
        self.result_ = fit(
            net,
            u,
            measured,
            seed=int(seed),
            weights=sample_weight,
            method=self.method,
            penalty=self.penalty,
            horizon=self.horizon,
            validation=self.validation,
            starts=self.starts,
            max_iterations=self.max_iterations,
            time_limit=self.time_limit,
        )
        self.network_ = self.result_.network
        self.state_ = self.network_.warm_up(u, measured)
        self._training_inputs = u
        return self

    def predict(self, X: Any, state: State | None = None) -> np.ndarray:
        """Run free on X, from `state`.

        By default X follows the training rows, as a test fold of TimeSeriesSplit does. An X that
        repeats the training rows starts where they did.
        """
        check_is_fitted(self)
        inputs = validate_data(self, X, dtype=float, reset=False)[:, self._input_order]
        if state is None:
            rows = min(len(inputs), len(self._training_inputs))
            # A pipeline's fit_transform and transform may differ by rounding.
            tolerance = 1e-9 * np.abs(self._training_inputs).max(axis=0)
            if (np.abs(inputs[:rows] - self._training_inputs[:rows]) > tolerance).any():
                state = self.state_
            elif self.result_.states:
                state = self.result_.states[0]
        y = self.network_.simulate(inputs, state=state)[:, np.argsort(self._output_order)]
        return y[:, 0] if self._is_flat else y

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of the free run, over the rows where every output was measured."""
        outputs = np.asarray(y, float).reshape(len(y), -1)
        measured = ~np.isnan(outputs).any(axis=1)
        weights = None if sample_weight is None else np.asarray(sample_weight)[measured]
        return r2_score(outputs[measured], self.predict(X)[measured], sample_weight=weights)

    def _untrained(self, inputs: int, outputs: int, seed: int) -> Network:
        if isinstance(self.network, Network):
            return self.network
        if self.network is not None:
            return self.network(inputs, outputs)
        return narx(
            inputs, outputs, self.hidden, self.input_delays, self.feedback_delays, seed=seed
        )


def _order(data: Any, width: int, channels: Channels, role: str) -> list[int]:
    """Where each of the network's columns is: by name in a frame that has just those."""
    found = match_columns(channels.columns, list(getattr(data, "columns", [])), role)
    if len(found) == len(channels.columns) == width:
        return [found[column] for column in channels.columns]
    return list(range(width))
