"""What `fit` returns."""

from dataclasses import dataclass, field
from math import isnan

from dynnet.network.network import Network
from dynnet.network.state import State


@dataclass(frozen=True)
class Iteration:
    """One step of training.

    The training error is at this step's `horizon` (None is the whole record). The validation
    error is always at the final horizon, so it compares across stages.
    """

    stage: str
    horizon: int | None
    training_error: float
    validation_error: float
    gradient_norm: float | None = None
    damping: float | None = None


@dataclass(frozen=True)
class FitResult:
    """A trained network, and how it came about.

    An error is the root of the mean loss: the RMS of the errors over each output's deviation,
    in free run or at `horizon`. `validation_error` is NaN if no rows were held out.
    """

    network: Network
    stop_reason: str
    method: str
    horizon: int | None
    training_error: float
    validation_error: float
    start_errors: tuple[float, ...]
    history: tuple[Iteration, ...] = field(repr=False)
    states: list[State] | None = field(repr=False)  # Each record's start, if it was estimated.
    penalty: float | None  # The one that ridge regression used.

    def __str__(self) -> str:
        starts = "1 start" if len(self.start_errors) == 1 else f"{len(self.start_errors)} starts"
        run = "free-run" if self.horizon is None else f"{self.horizon}-step"
        errors = f"{self.training_error:.4g} in training"
        if not isnan(self.validation_error):
            errors += f", {self.validation_error:.4g} on held-out rows"
        return (
            f"Trained {self.network.parameters.size} parameters by {self.method}, from {starts}. "
            f"Stopped: {self.stop_reason}.\n"
            f"Relative {run} error: {errors}."
        )
