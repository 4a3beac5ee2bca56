"""What a readout sees, streamed a block of rows at a time through the ordinary engine."""

from collections.abc import Iterator

import numpy as np

from dynnet.engine.batch import Batch
from dynnet.model.spec import InputSpec, LayerSpec, ModelSpec, WeightSpec
from dynnet.network.network import Network

BLOCK_VALUES = 1 << 24

# No user's name holds a control character, so these can't collide with one.
_NOISE = "\0noise"


class Probe:
    """A network with layers added that show what each readout sees, and optionally with noise.

    Of the columns that `blocks` gives, `features[name]` are a readout's trainable taps, in the
    order of its connections and their delays. `offsets[name]` are the frozen rest of its net input.
    """

    def __init__(self, net: Network, readouts: list[str], state_noise: float) -> None:
        spec = net.spec
        self._layers, self._weights = dict(spec.layers), list(spec.weights)
        self._kept: dict[str, range] = {}
        self.features: dict[str, np.ndarray] = {}
        self.offsets: dict[str, np.ndarray] = {}
        for name in readouts:
            incoming = net.structure.incoming[name]
            taps = [(w.source, delay) for w in incoming if w.trainable for delay in w.delays]
            self.features[name] = np.concatenate([self._show_tap(spec, *tap) for tap in taps])
            self._show_offset(name, [weight for weight in incoming if not weight.trainable])
        noisy = _reservoirs(net) if state_noise else []
        noise = {_NOISE + name: InputSpec(size=spec.layers[name].size) for name in noisy}
        self._weights += [_identity(_NOISE + name, name, 0, self._layers[name]) for name in noisy]
        self._noise, self._noise_size = state_noise, sum(one.size for one in noise.values())
        parts = {
            "inputs": spec.inputs | noise,
            "layers": self._layers,
            "weights": tuple(self._weights),
        }
        self.engine = Network(spec.model_copy(update=parts)).engine

    def blocks(
        self, batch: Batch, rng: np.random.Generator | None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The batch's row numbers and their columns. Noise is drawn from `rng`, if there is one.

        `batch.states` is advanced in place, so that another batch can run on from there.
        """
        width = max(kept.stop for kept in self._kept.values()) + self._noise_size
        most = max(BLOCK_VALUES // width, 1024)
        position, stops = batch.spans.T.copy()
        while (records := np.flatnonzero(position < stops)).size:
            lengths = np.minimum(stops - position, most)[records]
            fit = np.cumsum(lengths) <= most
            records, lengths = records[fit], lengths[fit]
            ends = np.cumsum(lengths)
            rows = np.arange(ends[-1]) + np.repeat(position[records] - ends + lengths, lengths)
            block = Batch(
                inputs=self._with_noise(batch.inputs[rows], rng),
                spans=np.column_stack([ends - lengths, ends]),
                states=batch.states[records],
                measured=None if batch.measured is None else batch.measured[rows],
            )
            values, batch.states[records] = self.engine.run(block, keep=tuple(self._kept))
            position[records] += lengths
            yield rows, values
            del values  # Or two blocks would be held at once.

    def _with_noise(self, inputs: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        if not self._noise_size:
            return inputs
        shape = len(inputs), self._noise_size
        noise = np.zeros(shape) if rng is None else rng.normal(0, self._noise, shape)
        return np.hstack([inputs, noise])

    def _show_tap(self, spec: ModelSpec, source: str, delay: int) -> np.ndarray:
        if source in spec.layers and delay == 0:
            return self._keep(source)
        name = f"\0{source} {delay}"
        if name not in self._layers:
            self._layers[name] = LayerSpec(size=spec.signal(source).size, bias=None)
            self._weights.append(_identity(source, name, delay, self._layers[name]))
        return self._keep(name)

    def _show_offset(self, readout: str, frozen: list[WeightSpec]) -> None:
        layer, name = self._layers[readout], f"\0{readout} offset"
        bias = None if layer.bias is None or layer.bias.trainable else layer.bias
        if frozen or bias is not None:
            self._layers[name] = LayerSpec(size=layer.size, bias=bias)
            self._weights += [weight.model_copy(update={"target": name}) for weight in frozen]
            self.offsets[readout] = self._keep(name)

    def _keep(self, name: str) -> np.ndarray:
        start = max((kept.stop for kept in self._kept.values()), default=0)
        return np.array(self._kept.setdefault(name, range(start, start + self._layers[name].size)))


def _reservoirs(net: Network) -> list[str]:
    """The layers that take state noise: those that sum, hold no target, and are in a loop."""
    looped = [name for loop in net.structure.loops for name in loop]
    layers = net.spec.layers
    return [n for n in looped if n not in net.spec.outputs and layers[n].combine == "sum"]


def _identity(source: str, target: str, delay: int, layer: LayerSpec) -> WeightSpec:
    return WeightSpec.model_construct(
        source=source,
        target=target,
        delays=(delay,),
        pattern="identity",
        trainable=False,
        values=np.ones((1, layer.size)),
    )
