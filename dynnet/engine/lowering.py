"""From a model to its plan and its vector of values."""

from collections.abc import Iterator
from math import prod

import numpy as np

from dynnet.engine.plan import Map, Node, Pattern, Peak, Plan, Signal, Sum, Tap, Weights
from dynnet.model.expression import ONE, substitute, variable
from dynnet.model.spec import BiasSpec, LayerSpec, ModelSpec, WeightSpec
from dynnet.model.structure import Structure
from dynnet.model.transfers import find_transfer

# A frozen matrix of at least this size runs as sparse, when at most this share of it is non-zero.
SPARSE_SIZE = 1000
SPARSE_DENSITY = 0.15

Key = tuple[str, str] | str  # A connection's source and target, or the layer of a bias.


def trainable_parts(spec: ModelSpec) -> dict[Key, WeightSpec | BiasSpec]:
    """The trainable connections and then biases, in the order of the parameter vector."""
    return {key: part for key, part in _parts(spec).items() if part.trainable}


def _parts(spec: ModelSpec) -> dict[Key, WeightSpec | BiasSpec]:
    parts: dict[Key, WeightSpec | BiasSpec] = {(w.source, w.target): w for w in spec.weights}
    return parts | spec.biases


def lower(spec: ModelSpec, structure: Structure) -> tuple[Plan, np.ndarray]:
    """The plan of a model with all its values present, and those values, the parameters first."""
    lowering = _Lowering(spec, structure)
    nodes = tuple(node for name in structure.simulation_order for node in lowering.layer(name))
    plan = Plan(
        tables=(("inputs", tuple(lowering.signals[name] for name in spec.inputs)),),
        nodes=nodes,
        outputs=tuple(lowering.signals[name] for name in spec.outputs),
        delay_lines=tuple((lowering.signals[name], d) for name, d in structure.depths.items() if d),
        parameters=tuple(lowering.weights[key] for key in trainable_parts(spec)),
    )
    return plan, np.concatenate([np.empty(0), *lowering.values])


class _Lowering:
    def __init__(self, spec: ModelSpec, structure: Structure) -> None:
        self.spec, self.incoming = spec, structure.incoming
        self.signals = {
            name: Signal(name, spec.signal(name).size) for name in (*spec.inputs, *spec.layers)
        }
        self.values: list[np.ndarray] = []
        self.offset = 0
        parts = trainable_parts(spec) | _parts(spec)
        self.weights = {key: self._place_part(part) for key, part in parts.items()}

    def _place_part(self, part: WeightSpec | BiasSpec) -> Weights:
        values = np.asarray(part.values)
        if isinstance(part, BiasSpec):
            return self._place("bias", values)
        if part.pattern == "sparse":
            return self._place("sparse", values, part.entries)
        if part.pattern != "dense":
            return self._place("diagonal", values)
        large_and_frozen = values.size >= SPARSE_SIZE and not part.trainable
        if large_and_frozen and np.count_nonzero(values) <= SPARSE_DENSITY * values.size:
            return self._place("sparse", values[values != 0], np.argwhere(values))
        return self._place("dense", values)

    def _place(
        self, pattern: Pattern, values: np.ndarray, entries: np.ndarray | None = None
    ) -> Weights:
        coordinates = b"" if entries is None else entries.astype(np.int64).tobytes()
        weights = Weights(pattern, values.shape, self.offset, coordinates)
        self.values.append(values.ravel())
        self.offset += values.size
        return weights

    def layer(self, name: str) -> Iterator[Node]:
        """a(t) = (1 - leak) · a(t - 1) + leak · f(n(t))"""
        layer, output = self.spec.layers[name], self.signals[name]
        transfer = find_transfer(layer.transfer)
        sums = self._sums(output, layer)
        if len(sums) == 1 and transfer.expression == variable(0) and layer.leak == 1:
            yield Sum(output, sums[0].taps, sums[0].bias)
            return

        # A factor that only passes a signal on is read where it lies.
        taps = []
        for node in sums:
            if self._passes_on(node):
                taps.append(Tap(node.taps[0].source, node.taps[0].delays))
            else:
                taps.append(Tap(node.output))
                yield node
        net_input = prod((variable(i) for i in range(len(taps))), start=ONE)

        if transfer.normalised:
            n, peak, raised, total, spread = (
                output._replace(role=role, size=1 if role == "total" else output.size)
                for role in ("exponent", "peak", "raised", "total", "divisor")
            )
            ones = np.ones((1, 1, output.size))
            shifted = substitute(transfer.expression, {variable(0): variable(0) - variable(1)})
            yield Map(n, tuple(taps), net_input)
            yield Peak(peak, (Tap(n),))
            yield Map(raised, (Tap(n), Tap(peak)), shifted)
            yield Sum(total, (Tap(raised, (0,), self._place("dense", ones)),))
            yield Sum(spread, (Tap(total, (0,), self._place("dense", ones.swapaxes(1, 2))),))
            taps, value = [Tap(raised), Tap(spread)], variable(0) / variable(1)
        else:
            value = substitute(transfer.expression, {variable(0): net_input})

        if layer.leak != 1:
            value = (1 - layer.leak) * variable(len(taps)) + layer.leak * value
            taps.append(Tap(output, (1,)))
        yield Map(output, tuple(taps), value)

    def _sums(self, output: Signal, layer: LayerSpec) -> list[Sum]:
        """The layer's net input: one sum, or in a product layer one for each factor."""
        bias = self.weights.get(output.name)
        taps = [
            Tap(self.signals[w.source], w.delays, self.weights[w.source, w.target])
            for w in self.incoming[output.name]
        ]
        if layer.combine == "sum":
            return [Sum(output._replace(role="net input"), tuple(taps), bias)]
        factors = [
            Sum(output._replace(role=f"factor {number}"), (tap,))
            for number, tap in enumerate(taps, 1)
        ]
        return [*factors, Sum(output._replace(role="bias"), (), bias)] if bias else factors

    def _passes_on(self, node: Sum) -> bool:
        if node.bias or len(node.taps) != 1 or len(node.taps[0].delays) != 1:
            return False
        return self.spec.weight(node.taps[0].source.name, node.output.name).pattern == "identity"
