"""A readout's fit as linear regressions: their rows, their sums, and their place in the network."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dynnet.engine.batch import Batch
from dynnet.errors import DivergenceError
from dynnet.model.spec import ModelSpec
from dynnet.model.transfers import Transfer, find_transfer
from dynnet.network.network import Network
from dynnet.solvers.ridge import Sums
from dynnet.training.readout.features import Probe
from dynnet.training.runner import Progress, interrupt, stop_requested
from dynnet.training.traits import trained_layers

_EDGE = 1e-6  # How far inside its range a saturating function is asked to reach.


def inverse(transfer: Transfer, targets: np.ndarray) -> np.ndarray:
    """The net input at which a rising function gives each target, by bisection."""
    if transfer.name == "linear":
        return targets
    low, high = transfer.range
    reachable = np.where(
        targets <= low, low + _EDGE, np.where(targets >= high, high - _EDGE, targets)
    )
    position, step = np.zeros_like(targets), 20.0  # sinh spreads ±40 over every magnitude.
    with np.errstate(all="ignore"):
        for _ in range(64):
            position += np.where(transfer(np.sinh(position)) < reachable, step, -step)
            step /= 2
    return np.where(np.isnan(targets), np.nan, np.sinh(position))


@dataclass(frozen=True)
class _Group:
    """Units of one readout that are measured on the same rows, and so share one regression."""

    layer: str
    units: np.ndarray
    columns: np.ndarray  # Where those units are among the outputs.
    importance: np.ndarray  # Each unit's error weight, over the mean of the group's.


class Pass(NamedTuple):
    """Each regression's sums, from one run over the rows."""

    sums: list[Sums]
    held_out_sums: list[Sums]
    tail: Batch | None  # The held-out rows, without those that the training rows cover.
    is_whole: bool  # False if a time limit or Ctrl-C cut it short.


class Regressions:
    """One regression for each group of a readout's units."""

    def __init__(
        self,
        net: Network,
        batch: Batch,
        held_out: Batch | None,
        state_noise: float,
        seed: int,
        progress: Progress | None,
    ) -> None:
        self._net, self._batch, self._held_out, self._seed = net, batch, held_out, seed
        self._progress = progress
        readouts = trained_layers(net.spec)
        self._probe = Probe(net, readouts, state_noise)
        batches = [batch] if held_out is None else [batch, held_out]
        self._groups = [group for name in readouts for group in _groups(net.spec, name, batches)]

    def gather(self, kind: type[Sums], parameters: np.ndarray) -> Pass:
        """Run the network over all the rows. `parameters` matter where a measurement is missing."""
        self._probe.engine = self._probe.engine.with_parameters(parameters)
        batch, tail = self._batch, self._held_out
        sums, held_out_sums = ([self._empty(kind, g) for g in self._groups] for _ in range(2))
        ends = self._run(batch, sums, np.random.default_rng(self._seed), "training")
        if ends is not None and tail is not None:
            if tail.inputs is batch.inputs and np.array_equal(tail.spans[:, 0], batch.spans[:, 0]):
                # The held-out rows are the records' tails, so they run on from where those ended.
                spans = np.column_stack([batch.spans[:, 1], tail.spans[:, 1]])
                tail = replace(tail, spans=spans, states=ends)
            ends = self._run(tail, held_out_sums, None, "held-out")
        return Pass(sums, held_out_sums, tail, is_whole=ends is not None)

    def parameters(self, coefficients: list[np.ndarray]) -> np.ndarray:
        """The network's parameter vector, from each regression's coefficients."""
        net = self._net
        parameters = np.zeros_like(net.parameters)
        for group, rows in zip(self._groups, coefficients, strict=True):
            if group.layer in net.parameter_slices:
                parameters[net.parameter_slices[group.layer]][group.units] = rows[0]
            start = 1
            for weight in net.structure.incoming[group.layer]:
                if weight.trainable:
                    taps, _, size = shape = net.spec.shape(weight)
                    block = rows[start : start + taps * size].reshape(taps, size, -1)
                    values = parameters[net.parameter_slices[weight.source, weight.target]]
                    values.reshape(shape)[:, group.units] = block.swapaxes(1, 2)
                    start += taps * size
        return parameters

    def total(self, losses: list[np.ndarray]) -> float:
        """The weighted sum of each regression's losses."""
        return sum(float(g.importance @ one) for g, one in zip(self._groups, losses, strict=True))

    def losses(self, rows: Pass, coefficients: list[np.ndarray]) -> tuple[float, float]:
        """The loss on the training rows, and on the held-out ones or else NaN."""
        if not rows.is_whole:
            return np.nan, np.nan
        spec = self._net.spec
        linear = [name for name in trained_layers(spec) if spec.layers[name].transfer == "linear"]
        if set(linear) == set(spec.outputs):
            training, held_out = (
                self.total([one.losses(c) for one, c in zip(sums, coefficients, strict=True)])
                for sums in (rows.sums, rows.held_out_sums)
            )
            return training, held_out if rows.tail else np.nan
        engine = self._net.engine.with_parameters(self.parameters(coefficients))
        return engine.loss(self._batch), engine.loss(rows.tail) if rows.tail else np.nan

    def _empty(self, kind: type[Sums], group: _Group) -> Sums:
        intercept = group.layer in self._net.parameter_slices
        return kind(len(self._probe.features[group.layer]), len(group.units), intercept)

    def _run(
        self, batch: Batch, sums: list[Sums], rng: np.random.Generator | None, role: str
    ) -> np.ndarray | None:
        """Add the batch's rows to the sums, and give the final states, or None if stopped early."""
        batch = replace(batch, states=batch.states.copy())
        done, total = 0, int(np.diff(batch.spans).sum())
        try:
            for rows, values in self._probe.blocks(batch, rng):
                for group, one in zip(self._groups, sums, strict=True):
                    self._add(group, one, batch, rows, values)
                done += len(rows)
                del values  # Or two blocks would be held at once.
                if self._progress is not None:
                    self._progress(done / total, f"summing the {role} rows")
                if stop_requested():
                    break
        except KeyboardInterrupt:
            interrupt()
        return batch.states if done == total else None

    def _add(
        self, group: _Group, sums: Sums, batch: Batch, rows: np.ndarray, values: np.ndarray
    ) -> None:
        assert batch.targets is not None
        cells = np.ix_(rows, group.columns)
        targets = batch.targets[cells]
        scored = np.flatnonzero(~np.isnan(targets[:, 0]))
        if not scored.size:
            return
        here = _as_slice(scored)
        values = values[here]
        targets = inverse(find_transfer(self._net.spec.layers[group.layer].transfer), targets[here])
        if (offsets := self._probe.offsets.get(group.layer)) is not None:
            targets = targets - values[:, offsets[group.units]]
        weights = None if batch.weights is None else batch.weights[cells][here].mean(axis=1)
        with np.errstate(over="ignore", invalid="ignore"):
            sums.add(values[:, _as_slice(self._probe.features[group.layer])], targets, weights)
            if not np.isfinite(sums.energy):
                raise DivergenceError(
                    f"fit: the frozen layers that feed {group.layer!r} diverge on these records. "
                    "Lower their spectral radius, or give them a bounded transfer function."
                )


def _as_slice(indices: np.ndarray) -> slice | np.ndarray:
    """A run of indices as a slice, which selects without copying."""
    return slice(indices[0], indices[-1] + 1) if (np.diff(indices) == 1).all() else indices


def _groups(spec: ModelSpec, layer: str, batches: list[Batch]) -> list[_Group]:
    first = sum(spec.layers[name].size for name in spec.outputs[: spec.outputs.index(layer)])
    alike: dict[tuple[int, ...], list[int]] = {}
    for unit in range(spec.layers[layer].size):
        alike.setdefault(_row_pattern(batches, first + unit), []).append(unit)
    groups = []
    for units in map(np.array, alike.values()):
        weights = batches[0].weights
        peaks = np.ones(len(units)) if weights is None else weights.max(axis=0)[first + units]
        groups.append(_Group(layer, units, first + units, peaks / (peaks.mean() or 1)))
    return groups


def _row_pattern(batches: list[Batch], column: int) -> tuple[int, ...]:
    """Equal for columns that have the same gaps and, but for a factor, the same weights."""
    arrays = [np.isnan(batch.targets[:, column]) for batch in batches if batch.targets is not None]
    for weights in (batch.weights[:, column] for batch in batches if batch.weights is not None):
        arrays.append((weights / (weights.max() or 1)).astype(np.float32))
    return tuple(hash(array.tobytes()) for array in arrays)
