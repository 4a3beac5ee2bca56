"""What the starts share, and what each of them hands back."""

from dataclasses import dataclass, field

import numpy as np

from dynnet.training.iterative.effort import Effort
from dynnet.training.iterative.linear_part import LinearPart
from dynnet.training.objective import Objective
from dynnet.training.preparation import Task
from dynnet.training.result import Iteration
from dynnet.training.sample import Sample
from dynnet.training.settings import Settings

PHASED_ROWS = 10_000  # A short sample is repeated up to this length, with its restarts shifted.
MOST_PHASES = 8
FIRST_STRENGTH = 1e-6  # The penalty's α, until the evidence has been weighed.


@dataclass(frozen=True)
class Point:
    """Values for the twin, with what it takes to go on training from them."""

    parameters: np.ndarray
    states: np.ndarray  # Where each training record starts.
    horizon: int | None = None
    is_linear: bool = False  # Whether only the linear part has been trained.
    is_anchored: bool = False  # Whether the linear part's feedback stays as it was fitted alone.
    strength: np.ndarray | float = FIRST_STRENGTH  # The penalty's α, for each parameter.
    damping: float | None = None
    optimism: float = 0.0  # Determined parameters for each independent residual.


@dataclass
class Outcome:
    """The best point of a descent. Its error is on the held-out rows, if there are any."""

    point: Point
    error: float = np.inf
    stop_reason: str = ""
    history: list[Iteration] = field(default_factory=list)
    score: float = np.inf  # The judge's, by which outcomes are compared.


@dataclass(frozen=True)
class Job:
    """All that the starts have in common."""

    task: Task
    settings: Settings
    effort: Effort
    horizon: int | None  # At which the result is judged. None is the whole record.
    linear: LinearPart | None = None

    def objective(
        self, sample: Sample, horizon: int | None, estimated: tuple[str, ...] = ()
    ) -> Objective:
        twin, sample = self.task.twin, sample.trimmed()
        depth = max(1, *(twin.structure.depths[name] for name in twin.spec.layers))
        phases = 1
        if horizon is not None and horizon == self.horizon and not self.task.estimated:
            most = min(horizon + depth - 1, MOST_PHASES)
            phases = int(np.clip(PHASED_ROWS // len(sample.inputs), 1, most))
        return Objective(twin, sample.batch(horizon, depth, phases), estimated)

    def error(self, objective: Objective, point: Point, own_records: bool = True) -> float:
        """A point's error. On the training records, it starts from its estimated states."""
        if self.task.estimated and own_records:
            objective = objective.starting_from(point.states)
        return objective.error_at(point.parameters)

    def training_error(self, point: Point) -> float:
        return self.error(self.objective(self.task.training, self.horizon), point)
