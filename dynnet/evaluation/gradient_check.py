"""Check a network's BPTT and RTRL gradients against each other and against finite differences."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dynnet.errors import checked_keywords
from dynnet.evaluation.batches import free_run_batch, initial_row
from dynnet.evaluation.tables import text_table
from dynnet.network.network import Network

EXACT_TOLERANCE = 1e-8
NUMERIC_TOLERANCE = 1e-5
MOST_DIRECTIONS = 200
# A large step suffers from curvature and kinks and a small one from rounding; the best one counts.
STEPS = (1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-9)


@dataclass(frozen=True)
class GradientCheck:
    """The largest differences from BPTT, relative to the largest entry of the gradient."""

    parameters: int
    rtrl: float
    finite_differences: float

    @property
    def ok(self) -> bool:
        return self.rtrl <= EXACT_TOLERANCE and self.finite_differences <= NUMERIC_TOLERANCE

    def __str__(self) -> str:
        if not self.parameters:
            return "Nothing is trainable, so there is no gradient to check."
        table = [
            ["BPTT against", "Relative difference", "Tolerance"],
            ["RTRL", f"{self.rtrl:.1e}", f"{EXACT_TOLERANCE:.0e}"],
            ["Finite differences", f"{self.finite_differences:.1e}", f"{NUMERIC_TOLERANCE:.0e}"],
        ]
        verdict = (
            f"The gradients agree, over {self.parameters:,} parameters."
            if self.ok
            else "The gradients don't agree. Finite differences fail where a unit sits on a kink "
            "or a step, or the run is chaotic: try another seed, or fewer rows."
        )
        return f"{text_table(table)}\n{verdict}"


@checked_keywords
def check_gradients(
    network: Network, u: Any = None, y: Any = None, *, seed: int = 0
) -> GradientCheck:
    """Compare the three gradients of the squared error, on a short random record by default."""
    parameters = network.parameters
    if not parameters.size:
        return GradientCheck(0, 0.0, 0.0)
    rng = np.random.default_rng(seed)
    if y is None:
        u, y = _random_record(network, u, rng)
    bptt, rtrl = (network.gradient(u, y, method=method).vector for method in ("bptt", "rtrl"))
    batch = free_run_batch(network, u, y)

    def slope(direction: np.ndarray, step: float) -> float:
        ahead, behind = (
            network.engine.with_parameters(parameters + sign * step * direction).loss(batch)
            for sign in (1, -1)
        )
        return (ahead - behind) / (2 * step)

    # In a large network each direction moves a group of parameters, so that every one is covered.
    groups = min(len(parameters), MOST_DIRECTIONS)
    size = np.abs(bptt).max() or 1.0
    differences = []
    for group in range(groups):
        direction = np.zeros(len(parameters))
        direction[group::groups] = rng.choice([-1.0, 1.0], len(direction[group::groups]))
        direction /= np.linalg.norm(direction)
        differences.append(
            np.fmin.reduce([abs(slope(direction, h) - bptt @ direction) for h in STEPS])
        )
    return GradientCheck(
        len(parameters), float(np.abs(rtrl - bptt).max() / size), float(np.max(differences) / size)
    )


def _random_record(network: Network, u: Any, rng: np.random.Generator) -> tuple[Any, Any]:
    """Inputs around the network's resting values, unless given, and targets that it misses."""
    spec, rows = network.spec, 20 + 2 * network.structure.longest_delay
    if u is None and spec.inputs:
        rest = initial_row(spec, spec.inputs)
        u = rest + rng.standard_normal((rows, len(rest)))
    outputs = network.simulate(u) if spec.inputs else network.simulate(None, steps=rows)
    if isinstance(outputs, list):
        return u, [record + rng.standard_normal(record.shape) for record in outputs]
    return u, outputs + rng.standard_normal(outputs.shape)
