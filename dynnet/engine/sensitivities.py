"""Running the RTRL kernel: whole Jacobians, normal equations in chunks, and single rows."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from dynnet.engine.batch import Batch, NormalEquations
from dynnet.engine.jobs import ONE_ROW, Jobs, record_jobs
from dynnet.engine.kernel import Kernel
from dynnet.engine.plan import Plan, Signals, end_to_end
from dynnet.engine.rtrl import carried_lines, column_count
from dynnet.engine.threads import in_pipeline

CHUNK_SIZE = 1 << 16  # doubles of the Jacobian in a chunk, unless that is too few rows for BLAS
BLAS_ROWS = 1024
CHUNK_WORK = 2_000_000_000  # multiply-adds in a chunk, at most, so that Ctrl-C is answered


class Chunk(NamedTuple):
    jobs: Jobs
    values: np.ndarray  # (rows, kept channels)
    jacobian: np.ndarray  # (rows, outputs · columns)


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

        row_work = self.columns * (plan.work + self.outputs * self.columns) + 1
        rows = max(CHUNK_SIZE // (self.columns + 1), BLAS_ROWS) // self.outputs
        self.chunk_rows = max(1, min(rows, max(CHUNK_WORK // row_work, 64 // self.outputs)))

    def at_start(self) -> np.ndarray:
        """The kernel's `sensitivities`. At its start a state depends on nothing but itself."""
        carried = np.zeros((2, self._entries, self.columns))
        by_state = carried[:, :, self.plan.parameter_count :]
        for signal, columns in self._own_columns.items():
            if signal in self.lines:
                by_state[:, self.lines[signal], columns] = np.eye(columns.stop - columns.start)
        return carried

    def empty_chunk(self, jobs: Jobs) -> Chunk:
        rows, width = jobs.total, self.outputs * self.columns
        return Chunk(jobs, np.empty((rows, self.kept)), np.empty((rows, width)))

    def bind(
        self, weights: np.ndarray, arrays: dict[str, np.ndarray], carried: np.ndarray, chunk: Chunk
    ) -> Callable[[], None]:
        own = {"results": chunk.values, "jacobian": chunk.jacobian}
        own["sensitivities"] = carried.reshape(2, self._entries * self.columns)
        return self.kernel.bind(chunk.jobs, weights, arrays | own)

    def chunks(
        self, weights: np.ndarray, batch: Batch, whole: Chunk | None = None
    ) -> Iterator[Chunk]:
        """The records' rows end to end, in parts of `whole` or in arrays of their own."""
        arrays, carried = batch.tables() | {"states": batch.copy_states()}, self.at_start()
        done = 0
        for jobs, resumes in record_jobs(batch.spans).chunks(self.chunk_rows):
            rows = slice(done, done := done + jobs.total)
            chunk = (
                Chunk(jobs, whole.values[rows], whole.jacobian[rows])
                if whole
                else self.empty_chunk(jobs)
            )
            if not resumes:
                carried[0] = carried[1]
            self.bind(weights, arrays, carried, chunk)()
            yield chunk

    def jacobian(self, weights: np.ndarray, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        whole = self.empty_chunk(record_jobs(batch.spans))
        for _ in self.chunks(weights, batch, whole):
            pass
        return whole.values, whole.jacobian.reshape(len(whole.values), self.outputs, self.columns)

    def _scored(self, chunk: Chunk) -> tuple[float, np.ndarray, np.ndarray]:
        """The chunk's loss, residuals r and Jacobian J."""
        residuals, losses = chunk.values[:, : self.outputs].ravel(), chunk.values[:, self.outputs :]
        return float(losses.sum()), residuals, chunk.jacobian.reshape(len(residuals), self.columns)

    @np.errstate(over="ignore", invalid="ignore")
    def gradient(self, weights: np.ndarray, batch: Batch) -> tuple[float, np.ndarray]:
        total, gradient = 0.0, np.zeros(self.columns)
        for loss, residuals, jacobian in map(self._scored, self.chunks(weights, batch)):
            total += loss
            gradient += 2 * (residuals @ jacobian)
        return total, gradient

    def normal_equations(self, weights: np.ndarray, batch: Batch) -> NormalEquations:
        """The chunks come in sequence, but one thread's JᵀJ overlaps with another's RTRL."""
        total = _Total(self.plan.parameter_count, self.columns, len(batch.spans))
        count = len(record_jobs(batch.spans).chunks(self.chunk_rows))
        products = partial(self._products, by_record=len(total.vector) != self.columns)
        in_pipeline(self.chunks(weights, batch), count, products, total.add)
        loss = total.loss if math.isfinite(total.loss) else math.inf
        return NormalEquations(loss, total.matrix, total.vector)

    @np.errstate(over="ignore", invalid="ignore")
    def _products(self, chunk: Chunk, by_record: bool) -> dict[int, NormalEquations]:
        """The chunk's sums: as one, or where records have columns of their own, for each record."""
        job, whole = chunk.jobs.given, [(0, 0, len(chunk.values))]
        pieces = zip(job.slot, job.destination, job.length, strict=True) if by_record else whole
        sums = {}
        for record, first, length in pieces:
            rows = slice(first, first + length)
            piece = Chunk(chunk.jobs, chunk.values[rows], chunk.jacobian[rows])
            loss, residuals, jacobian = self._scored(piece)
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


class Tracker:
    """RTRL row by row, while the parameters change."""

    def __init__(self, sensitivities: Sensitivities, values: np.ndarray, state: np.ndarray) -> None:
        plan, kernel = sensitivities.plan, sensitivities.kernel
        self._arrays = {name: np.zeros((1, sum(s.size for s in fed))) for name, fed in plan.tables}
        self._arrays["states"] = np.array([state], np.float64)
        self._chunk, carried = sensitivities.empty_chunk(ONE_ROW), sensitivities.at_start()
        self._weights = kernel.pack(values)
        self._call = sensitivities.bind(self._weights, self._arrays, carried, self._chunk)
        (self._slots,) = np.nonzero(
            (kernel.positions >= 0) & (kernel.positions < plan.parameter_count)
        )
        self._sources = kernel.positions[self._slots]
        self._carried = carried[0]
        self._entries = np.r_[
            (slice(0), *(plan.state_slices[s] for s in sensitivities.lines))
        ].astype(int)

    @property
    def state(self) -> np.ndarray:
        return self._arrays["states"][0].copy()

    @property
    def state_derivatives(self) -> np.ndarray:
        derivatives = np.zeros((len(self.state), self._carried.shape[1]))
        derivatives[self._entries] = self._carried
        return derivatives

    def step(
        self, parameters: np.ndarray | None, u: np.ndarray, measured: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The row's prediction, and its (outputs, parameters) derivatives."""
        if parameters is not None:
            self._weights[self._slots] = parameters[self._sources]
        self._arrays["inputs"][0] = u
        if "measured" in self._arrays:
            self._arrays["measured"][0] = np.nan if measured is None else measured
        self._call()
        outputs = self._chunk.values[0].copy()
        return outputs, self._chunk.jacobian.reshape(len(outputs), self._carried.shape[1]).copy()

    def correct(self, change: np.ndarray) -> None:
        """Move the state to where parameters changed by this much would have led it."""
        if len(self._entries):
            self._arrays["states"][0][self._entries] += self._carried @ change
