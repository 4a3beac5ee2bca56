"""What the engine is given, and what it gives back."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


@dataclass(slots=True)
class Batch:
    """Records as rows of shared tables. Spans may overlap, or leave rows out."""

    inputs: np.ndarray  # (rows, input channels)
    spans: np.ndarray  # (records, 2): start and stop
    states: np.ndarray  # (records, state size): where each record starts from
    measured: np.ndarray | None = None  # (rows, outputs) for teacher forcing; NaN runs free
    targets: np.ndarray | None = None  # (rows, outputs); NaN adds no error
    weights: np.ndarray | None = None  # (rows, outputs), each multiplying a squared error
    cross_entropy: tuple[str, ...] = ()  # the softmax outputs that are scored by it

    def tables(self) -> dict[str, np.ndarray]:
        """The arrays that feed a plan, by the plan's names for them."""
        tables = {"inputs": np.ascontiguousarray(self.inputs, np.float64)}
        if self.measured is not None:
            tables["measured"] = np.ascontiguousarray(self.measured, np.float64)
        if self.targets is not None:
            tables["targets"] = np.ascontiguousarray(self.targets, np.float64)
        if self.weights is not None:
            tables["error_weights"] = np.ascontiguousarray(self.weights, np.float64)
        return tables

    def copy_states(self) -> np.ndarray:
        return np.array(self.states, np.float64, order="C")


def finite_or_inf(loss: float) -> float:
    """The loss of a run that diverged is inf, and never NaN."""
    return float(loss) if math.isfinite(loss) else math.inf


class Derivatives(NamedTuple):
    loss: float
    parameters: np.ndarray
    states: np.ndarray  # by each record's start state
    final_states: np.ndarray


class NormalEquations(NamedTuple):
    loss: float
    matrix: np.ndarray  # JᵀJ
    vector: np.ndarray  # Jᵀr, which is half the gradient
