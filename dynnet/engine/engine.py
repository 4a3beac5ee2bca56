"""The engine: one network's values, and its sweeps on plain arrays."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property, partial

import numpy as np

from dynnet.engine import parallel_in_time
from dynnet.engine.batch import Batch, Derivatives, NormalEquations, finite_or_inf
from dynnet.engine.jobs import CALL_WORK, Jobs, record_jobs
from dynnet.engine.kernel import Kernel
from dynnet.engine.lowering import lower
from dynnet.engine.plan import Signals
from dynnet.engine.program import Program, Variant
from dynnet.engine.tracker import Tracker
from dynnet.model.spec import ModelSpec
from dynnet.model.structure import Structure

BPTT_WORK = 3  # A gradient's cost, in simulations.
BPTT_CALL_WORK = 24 * CALL_WORK  # Shorter calls would run forward twice, for a third more time.
HISTORY_SIZE = 1 << 26  # Doubles that BPTT may record, past which it runs forward twice.
FREE, FORCED = Variant(), Variant(forced=True)

Tables = dict[str, np.ndarray]


class Engine:
    """It never changes, so threads may share it. It never raises for a run that diverges."""

    def __init__(self, program: Program, values: np.ndarray, initial_state: np.ndarray) -> None:
        self.program, self.plan = program, program.plan
        self.values = values  # The parameters, the frozen values, and a zero for padding.
        self.initial_state = initial_state
        self._packed: dict[Kernel, np.ndarray] = {}

    @classmethod
    def of(cls, spec: ModelSpec, structure: Structure) -> Engine:
        plan, values = lower(spec, structure)
        initial_state = np.zeros(plan.state_size)
        for signal, place in plan.state_slices.items():
            initial_state[place].reshape(-1, signal.size)[:] = spec.signal(signal.name).initial or 0
        initial_state.flags.writeable = False
        return cls(Program.of(plan), np.append(values, 0), initial_state)

    @property
    def parameters(self) -> np.ndarray:
        return self.values[: self.plan.parameter_count].copy()

    def with_parameters(self, parameters: np.ndarray) -> Engine:
        values = self.values.copy()
        values[: self.plan.parameter_count] = parameters
        return Engine(self.program, values, self.initial_state)

    @cached_property
    def state_slices(self) -> dict[str, slice]:
        return {signal.name: place for signal, place in self.plan.state_slices.items()}

    def weights_for(self, kernel: Kernel) -> np.ndarray:
        if (weights := self._packed.get(kernel)) is None:
            weights = self._packed[kernel] = kernel.pack(self.values)
        return weights

    # Simulation

    def run(
        self, batch: Batch, keep: Iterable[str] | None = None, stored: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows of the signals in `keep`, or of the outputs, and each record's final state.

        Under teacher forcing they are the predictions, or with `stored` what replaced them.
        Rows that no record covers are NaN.
        """
        variant = FREE if batch.measured is None else FORCED
        kept, columns = self.program.kept(variant, None if keep is None else tuple(keep), stored)
        results = np.empty((len(batch.inputs), columns))
        records = record_jobs(batch.spans, self.plan.work)
        if records.total != len(results) or not records.leave_no_gaps:
            results.fill(np.nan)
        return results, self._run(batch, records, variant, kept, results)

    @np.errstate(over="ignore", invalid="ignore")
    def loss(self, batch: Batch) -> float:
        variant = Variant.scoring(batch)
        records = record_jobs(batch.spans, self.plan.work, end_to_end=True)
        kept = self.program.of_outputs(variant, "loss")
        losses = np.empty((records.total, sum(signal.size for signal in kept)))
        self._run(batch, records, variant, kept, losses)
        return finite_or_inf(losses.sum())

    def _run(
        self, batch: Batch, records: Jobs, variant: Variant, kept: Signals, results: np.ndarray
    ) -> np.ndarray:
        states, tables = batch.copy_states(), batch.tables()
        if records.longest >= parallel_in_time.SHORTEST_RECORD:
            simulate = partial(self.simulate, variant, kept, tables, results)
            if pieces := parallel_in_time.cut(self.plan, self.plan.work, records, states, simulate):
                return pieces.run(simulate, states, self.plan.work)
        self.simulate(variant, kept, tables, results, records, states, states)
        return states

    def simulate(
        self,
        variant: Variant,
        kept: Signals,
        tables: Tables,
        results: np.ndarray,
        jobs: Jobs,
        states: np.ndarray,
        seams: np.ndarray,
    ) -> None:
        """Run the jobs as they are, filling in `results` and moving `states` on."""
        kernel = self.program.simulation(variant, jobs.shape, kept)
        weights = self.weights_for(kernel)
        arrays = {**tables, "results": results, "states": states, "seams": seams}
        for _, waves in jobs.calls(self.plan.work):
            for wave in waves:
                kernel.bind(wave, weights, arrays)()

    # Backpropagation through time

    @np.errstate(over="ignore", invalid="ignore")
    def gradient(self, batch: Batch, state_of: Iterable[str] = ()) -> Derivatives:
        """The gradient by BPTT. That by the start states is complete for the signals `state_of`."""
        variant, tables, states = Variant.scoring(batch), batch.tables(), batch.copy_states()
        records, work = record_jobs(batch.spans, self.plan.work), BPTT_WORK * self.plan.work
        signals = self.plan.signals_named(state_of)
        simulate = partial(self._advance, variant, tables)
        if pieces := parallel_in_time.cut(self.plan, work, records, states, simulate):
            seams = states.take(pieces.owners, 0)
            (loss, gradient, adjoints, ends), squares = self._backpropagate(
                variant, signals, tables, pieces.jobs, seams.copy(), seams
            )
            usual = np.sqrt(squares.take(self.plan.state_units) / records.total)
            if pieces.died_out(adjoints, usual) and not len(pieces.broken(seams, ends)):
                by_starts = adjoints.take(pieces.firsts, 0)
                return Derivatives(loss, gradient, by_starts, ends.take(pieces.lasts, 0))
        return self._backpropagate(variant, signals, tables, records, states, states)[0]

    def _advance(
        self, scored: Variant, tables: Tables, jobs: Jobs, states: np.ndarray, seams: np.ndarray
    ) -> None:
        """Move the states on. The outputs are kept, so that `run`'s kernel can do it."""
        outputs, unused = self.program.variant(scored).outputs, np.empty(tables["targets"].shape)
        self.simulate(Variant(scored.forced), outputs, tables, unused, jobs, states, seams)

    def _backpropagate(
        self,
        variant: Variant,
        state_of: Signals,
        tables: Tables,
        jobs: Jobs,
        states: np.ndarray,
        seams: np.ndarray,
    ) -> tuple[Derivatives, np.ndarray]:
        """The derivatives, and the squared adjoints of each unit that has a delay line."""
        kernel = self.program.bptt(variant, jobs.shape, state_of)
        weights, work = self.weights_for(kernel), BPTT_WORK * self.plan.work
        rows = min(BPTT_CALL_WORK // (work * jobs.lanes), HISTORY_SIZE // kernel.history_per_row)
        segments = jobs.calls(work, max(1, rows))
        checkpoints = [states]
        for segment, _ in segments[:-1]:
            checkpoints.append(checkpoints[-1].copy())
            self._advance(variant, tables, segment, checkpoints[-1], seams)

        ends, adjoints = checkpoints[-1], np.zeros(states.shape)
        totals = np.zeros(kernel.columns["totals"])
        for _, waves in reversed(segments):
            arrays = {**tables, "states": checkpoints.pop(), "seams": seams, "adjoints": adjoints}
            for wave in waves:
                arrays["totals"] = by_share = np.zeros((wave.shares, len(totals)))
                kernel.bind(wave, weights, arrays)()
                for share in range(wave.shares):
                    totals += by_share[share]
            seams = np.empty_like(seams)  # An earlier segment must not overwrite a later seam.
        count = self.plan.parameter_count
        loss = finite_or_inf(totals[count])
        return Derivatives(loss, totals[:count], adjoints, ends), totals[count + 1 :]

    # Real-time recurrent learning

    def jacobian(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """The outputs and their (rows, outputs, parameters) derivatives, record after record."""
        rtrl = self.program.rtrl(FREE if batch.measured is None else FORCED)
        return rtrl.jacobian(self.weights_for(rtrl.kernel), batch)

    def normal_equations(
        self, batch: Batch, state_of: Iterable[str] = (), parameters: bool = True
    ) -> NormalEquations:
        """JᵀJ and Jᵀr in flat memory.

        The columns are any parameters, then for each record the start states of `state_of`.
        """
        variant = Variant.scoring(batch)._replace(frozen=not parameters)
        rtrl = self.program.rtrl(variant, self.plan.signals_named(state_of))
        return rtrl.normal_equations(self.weights_for(rtrl.kernel), batch)

    def rtrl_gradient(self, batch: Batch) -> tuple[float, np.ndarray]:
        rtrl = self.program.rtrl(Variant.scoring(batch))
        return rtrl.gradient(self.weights_for(rtrl.kernel), batch)

    def tracker(self, state: np.ndarray, forced: bool = False) -> Tracker:
        return Tracker(self.program.rtrl(Variant(forced)), self.values, state)

    def linearize(self, state: np.ndarray, u: np.ndarray) -> tuple[np.ndarray, ...]:
        """A, B, C and D: the derivatives of the next state and the outputs, by the state and u."""
        rtrl = self.program.rtrl(Variant(by_inputs=True), tuple(self.plan.state_slices))
        tracker = Tracker(rtrl, self.values, state)
        d, c = np.hsplit(tracker.step(None, u)[1], [len(u)])
        b, a = np.hsplit(tracker.state_derivatives, [len(u)])
        return a, b, c, d
