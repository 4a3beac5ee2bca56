"""The linear model inside a network, such as a NARX's bypass.

It is trained first, with the nonlinear branches beside it switched off. So it competes as a
model of its own, and the branches learn only what it leaves.
"""

from dataclasses import dataclass

import numpy as np

from dynnet.model.spec import ModelSpec
from dynnet.network.network import Network
from dynnet.training.stability import FAR, GROWTH, coast, far_state
from dynnet.training.traits import ends, is_drawn, is_linear, reachable, saturates


@dataclass(frozen=True)
class LinearPart:
    network: Network  # The whole network, with all else frozen and its branches at zero.
    free: np.ndarray  # Where its parameters are among those of the whole network.
    branches: np.ndarray  # And where the weights from nonlinear layers into it are.
    bounded: bool  # Whether the branches saturate, so that far from the data it acts alone.

    def escapes(self, parameters: np.ndarray) -> bool:
        """Whether the network runs away once an input takes it far enough from the data.

        Within the data, a saturating branch can hold an unstable linear part in check.
        """
        if not self.bounded:
            return False
        end = coast(self.network, parameters[self.free], far_state(self.network))
        return not (np.abs(end) < GROWTH * FAR).all()


def find_linear_part(net: Network) -> LinearPart | None:
    """It takes a linear path to every output, and drawn branches that join one."""
    spec = net.spec
    linear = {name for name in net.structure.graph if is_linear(spec, name)}
    graph = net.structure.graph.subgraph(linear)
    sources = [name for name in spec.inputs or spec.outputs if name in linear]
    driven = reachable(graph, sources)
    if not all(name in driven and graph.in_degree(name) for name in spec.outputs):
        return None
    linear = reachable(graph.reverse(), spec.outputs)

    drawn = is_drawn(net)
    kept, free, branches = set(), np.zeros_like(drawn), np.zeros_like(drawn)
    for key, entries in net.parameter_slices.items():
        source, target = ends(key)
        if {source, target} <= linear:
            kept.add(key)
            free[entries] = True
        elif target in linear:
            branches[entries] = drawn[entries]
    if not kept or not branches.any():
        return None

    alone = _training_only(net.with_parameters(np.where(branches, 0, net.parameters)).spec, kept)
    feeding = {weight.source for weight in spec.weights if weight.target in linear} - linear
    bounded = all(saturates(spec, name) for name in feeding)
    return LinearPart(Network(alone), np.flatnonzero(free), np.flatnonzero(branches), bounded)


def _training_only(spec: ModelSpec, keys: set[str | tuple[str, str]]) -> ModelSpec:
    """The model with all frozen but these biases and connections."""
    weights = [
        w.model_copy(update={"trainable": (w.source, w.target) in keys}) for w in spec.weights
    ]
    biases = {
        name: bias.model_copy(update={"trainable": name in keys})
        for name, bias in spec.biases.items()
    }
    return spec.with_parts(weights, biases)
