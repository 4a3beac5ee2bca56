"""Running the RTRL kernel: whole Jacobians, and their sums a chunk at a time."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from dynnet.engine.batch import Batch, NormalEquations, finite_or_inf
from dynnet.engine.chunks import Chunk, chunks, halves
from dynnet.engine.jobs import Jobs, record_jobs
from dynnet.engine.kernel import Kernel
from dynnet.engine.parallel_in_time import SHORTEST_RECORD
from dynnet.engine.pieces import matrices_agree
from dynnet.engine.plan import Plan, Signals, end_to_end
from dynnet.engine.rtrl import carried_lines, column_count
from dynnet.engine.threads import in_pipeline, planned_threads

CHUNK_SIZE = 1 << 16  # doubles of the Jacobian in a chunk, unless that is too few rows for BLAS
BLAS_ROWS = 1024
FEWEST_BLAS_ROWS = 64
HALVED_WORK = 1_500_000  # the least that repays a second thread
CHUNK_WORK = 2_000_000_000  # multiply-adds in a chunk, at most, so that Ctrl-C is answered

Arrays = dict[str, np.ndarray]


class Rows(NamedTuple):
    """What the kernel gives for some rows."""

    values: np.ndarray  # (rows, kept channels)
    jacobian: np.ndarray  # (rows, outputs · columns)

    def part(self, rows: slice) -> "Rows":
        return Rows(self.values[rows], self.jacobian[rows])


class Sensitivities:
    """An RTRL kernel for the derivatives of `results`: the outputs, or else the residuals.

    The columns are the parameters, and then the start states of `state_of`. The kernel keeps the
    results' own values, and after residuals the losses.
    """

    def __init__(
        self, kernel: Kernel, plan: Plan, results: Signals, kept: Signals, state_of: Signals
    ) -> None:
        self.kernel, self.plan = kernel, plan
        self.outputs = sum(signal.size for signal in results)
        self.kept = sum(signal.size for signal in kept)
        self.columns = column_count(plan, state_of)
        self.lines = end_to_end(carried_lines(plan, results, state_of))
        self._entries = max((place.stop for place in self.lines.values()), default=0)
        self._own_columns = end_to_end({s: plan.depths[s] * s.size for s in state_of})

        # Each carried unit and each output draws on the delay lines, or on fewer if it is sparse.
        units = self.outputs + sum(signal.size for signal in self.lines)
        self._row_work = plan.work + self.columns * min(units * (self._entries + 1), plan.work)
        for_blas = max(CHUNK_SIZE // (self.columns + 1), BLAS_ROWS)
        for_products = max(CHUNK_WORK // (self.columns**2 + 1), FEWEST_BLAS_ROWS)
        rows = min(for_blas, for_products) // self.outputs
        self.chunk_rows = max(1, min(rows, CHUNK_WORK // self._row_work))

    def at_start(self, shares: int = 1) -> np.ndarray:
        """The kernel's `sensitivities`. At its start a state depends on nothing but itself."""
        carried = np.zeros((shares, 2, self._entries, self.columns))
        by_state = carried[..., self.plan.parameter_count :]
        for signal, columns in self._own_columns.items():
            if signal in self.lines:
                by_state[..., self.lines[signal], columns] = np.eye(columns.stop - columns.start)
        return carried

    def empty_rows(self, count: int) -> Rows:
        return Rows(np.empty((count, self.kept)), np.empty((count, self.outputs * self.columns)))

    def bind(
        self, weights: np.ndarray, jobs: Jobs, arrays: Arrays, carried: np.ndarray, out: Rows
    ) -> Callable[[], None]:
        own = {"results": out.values, "jacobian": out.jacobian}
        own["sensitivities"] = carried.reshape(len(carried), 2 * self._entries * self.columns)
        return self.kernel.bind(jobs, weights, arrays | own)

    def _run(
        self, weights: np.ndarray, arrays: Arrays, carried: np.ndarray, chunk: Chunk, out: Rows
    ) -> None:
        for share in chunk.fresh_shares:
            carried[share, 0] = carried[share, 1]
        self.bind(weights, chunk.jobs, arrays, carried, out)()

    def _in_sequence(self, weights: np.ndarray, batch: Batch) -> Iterator[tuple[Chunk, Rows]]:
        arrays, carried = batch.tables() | {"states": batch.copy_states()}, self.at_start()
        for chunk in chunks(record_jobs(batch.spans), self.chunk_rows):
            rows = self.empty_rows(chunk.jobs.total)
            self._run(weights, arrays, carried, chunk, rows)
            yield chunk, rows

    def jacobian(self, weights: np.ndarray, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        records, done = record_jobs(batch.spans), 0
        whole, carried = self.empty_rows(records.total), self.at_start(2)
        states = np.concatenate([batch.copy_states()] * 2)
        run = partial(self._run, weights, batch.tables() | {"states": states}, carried)

        least = max(SHORTEST_RECORD, HALVED_WORK // self._row_work)
        if records.total >= least and planned_threads() > 1:
            run_in, rest, middle, record = halves(records, self.chunk_rows)
            for chunk in run_in:
                run(chunk, whole)
            state, derivatives = states[len(batch.spans) + record].copy(), carried[1, 0].copy()
            for chunk in rest:
                run(chunk, whole)
            # The second half holds if its run-in led to where the first half has now ended.
            holds = matrices_agree(states[record, None], state)
            done = records.total if holds and matrices_agree(carried[0, 0], derivatives) else middle
        for chunk in chunks(records, self.chunk_rows, done):
            run(chunk, whole.part(slice(done, None)))
            done += chunk.jobs.total
        return whole.values, whole.jacobian.reshape(records.total, self.outputs, self.columns)

    def _scored(self, rows: Rows) -> tuple[float, np.ndarray, np.ndarray]:
        """The rows' loss, residuals r and Jacobian J."""
        residuals, losses = rows.values[:, : self.outputs].ravel(), rows.values[:, self.outputs :]
        return float(losses.sum()), residuals, rows.jacobian.reshape(len(residuals), self.columns)

    @np.errstate(over="ignore", invalid="ignore")
    def gradient(self, weights: np.ndarray, batch: Batch) -> tuple[float, np.ndarray]:
        total, gradient = 0.0, np.zeros(self.columns)
        for _, rows in self._in_sequence(weights, batch):
            loss, residuals, jacobian = self._scored(rows)
            total += loss
            gradient += 2 * (residuals @ jacobian)
        return total, gradient

    def normal_equations(self, weights: np.ndarray, batch: Batch) -> NormalEquations:
        """The chunks come in sequence, but one thread's JᵀJ overlaps with another's RTRL."""
        total = _Total(self.plan.parameter_count, self.columns, len(batch.spans))
        count = len(chunks(record_jobs(batch.spans), self.chunk_rows))
        products = partial(self._products, by_record=len(total.vector) != self.columns)
        in_pipeline(self._in_sequence(weights, batch), count, products, total.add)
        return NormalEquations(finite_or_inf(total.loss), total.matrix, total.vector)

    @np.errstate(over="ignore", invalid="ignore")
    def _products(self, made: tuple[Chunk, Rows], by_record: bool) -> dict[int, NormalEquations]:
        """A chunk's sums: as one, or where records have columns of their own, for each record."""
        chunk, rows = made
        job, whole = chunk.jobs.given, [(0, 0, chunk.jobs.total)]
        pieces = zip(job.slot, job.destination, job.length, strict=True) if by_record else whole
        sums = {}
        for record, first, length in pieces:
            loss, residuals, jacobian = self._scored(rows.part(slice(first, first + length)))
            sums[record] = NormalEquations(loss, jacobian.T @ jacobian, residuals @ jacobian)
        return sums


class _Total:
    """Normal equations whose first columns all records share. Each then has some of its own."""

    def __init__(self, shared: int, columns: int, records: int) -> None:
        self._shared, self._own = shared, columns - shared
        size = shared + self._own * records
        self.loss, self.matrix, self.vector = 0.0, np.zeros((size, size)), np.zeros(size)

    @np.errstate(over="ignore", invalid="ignore")
    def add(self, by_record: dict[int, NormalEquations]) -> None:
        shared, own = self._shared, self._own
        for record, part in by_record.items():
            self.loss += part.loss
            blocks = [(slice(shared), slice(shared))]  # Places in the total, and in the part.
            if own:
                first = shared + own * record
                blocks.append((slice(first, first + own), slice(shared, None)))
            for down, part_down in blocks:
                self.vector[down] += part.vector[part_down]
                for across, part_across in blocks:
                    self.matrix[down, across] += part.matrix[part_down, part_across]
