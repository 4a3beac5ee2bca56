"""The simulation kernel, and the parts of it that BPTT and RTRL start from."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from dynnet.engine.emitter.blocks import Block, Integer
from dynnet.engine.emitter.code import Argument, Code
from dynnet.engine.forward import emit_forward_step
from dynnet.engine.jobs import Job, Shape
from dynnet.engine.plan import Map, Peak, Plan, Signal, Sum, Tap
from dynnet.engine.tape import Tape, window_rows
from dynnet.engine.taps import as_matrix, runs, sparse_taps

UNITS_AT_A_TIME = 64  # So many stay in the cache while each lane in turn takes its results.


def emit_simulation(code: Code, plan: Plan, shape: Shape, kept: Sequence[Signal]) -> None:
    """Run each job from its row of `states`, which it updates, and put `kept` in `results`."""
    recorded = {*kept, *plan.fed}
    rows = window_rows(plan, recorded, shape.lanes)
    tape = Tape(code, plan, plan.signals, recorded, rows, shape.lanes)
    for group in groups(code, plan, tape):
        group.load_states()
        for start, count in group.windows(rows):
            group.read_tables(start, count)
            for t in code.loop(count):
                emit_forward_step(TapeStep(code, tape, t), plan)
            group.write_results(kept, start, count)
            group.save_states(start, count, shape.seams)
            tape.shift(count, 0)


@dataclass
class TapeStep:
    """The forward step's back end for machine code."""

    code: Code
    tape: Tape
    t: Integer

    def sum(self, node: Sum) -> None:
        code, tape = self.code, self.tape
        out = self.output(node)
        terms = [
            (run.matrix, tape.delayed(run.source, self.t, run.delays).rename(unit=run.source_axis))
            for run in runs(node)
        ]
        bias = code.pack(as_matrix(node.bias)) if node.bias else None
        code.multiply(out.rename(unit="to"), "to", terms, start=bias)
        for tap in sparse_taps(node):
            tap.add_product(code, out, tape, self.t)

    def map(self, node: Map) -> None:
        self.code.map(self.output(node), node.expression, self.read(node.taps))

    def peak(self, node: Peak) -> None:
        (source,) = self.read(node.taps)
        self.code.peak(self.tape.at(node.output, self.t), source, "unit")

    def output(self, node: Sum | Map) -> Block:
        return self.tape.padded(node.output, self.tape.at(node.output, self.t))

    def read(self, taps: Collection[Tap]) -> list[Block]:
        return [self.tape.at(tap.source, self.t - tap.delays[0]) for tap in taps]


@dataclass
class Group:
    """The jobs that run side by side, one in each lane of a tape.

    A lane whose job has ended runs on with stale inputs, and its results are left out.
    """

    code: Code
    plan: Plan
    tape: Tape
    number: Integer

    def __post_init__(self) -> None:
        self.longest = self.job(0).length

    def job(self, lane: Integer) -> Job[Integer]:
        fields = len(Job._fields)
        first = (self.number * self.tape.lanes + lane) * fields
        return Job(*(self.code.job_field(first + field) for field in range(fields)))

    def jobs(self) -> Iterator[tuple[Integer, Job[Integer]]]:
        return ((lane, self.job(lane)) for lane in self.code.loop(self.tape.lanes))

    def windows(self, rows: int, backward: bool = False) -> Iterator[tuple[Integer, Integer]]:
        """The first row and the number of rows of each window."""
        count = self.code.quotient(self.longest + (rows - 1), rows)
        for number in self.code.loop(count):
            start = (count - 1 - number if backward else number) * rows
            yield start, self.code.minimum(self.longest - start, rows)

    def states(self, name: str = "states") -> Block:
        return self.code.argument(name, Argument(self.plan.state_size, "slots", written=True))

    def load_states(self) -> None:
        for lane, job in self.jobs():
            for line, place in self.tape.against(self.states().at(row=job.slot), 0):
                self.code.copy(line.at(lane=lane), place)

    def save_states(self, start: Integer, count: Integer, seams: bool = False) -> None:
        """Store the state of each job that ends in this window, and each seam that is in it."""
        for lane, job in self.jobs():
            moments = {"states": job.length} | ({"seams": job.skip} if seams else {})
            for name, row in moments.items():
                state = self.states(name).at(row=job.slot)
                with self.code.when_within(row - start - 1, count):
                    for line, place in self.tape.against(state, row - start):
                        self.code.copy(place, line.at(lane=lane))

    def read_tables(self, start: Integer, count: Integer) -> None:
        for lane, job in self.jobs():
            present = self.code.minimum(job.length - start, count)
            for name, signals in self.plan.tables:
                for signal, columns in self._columns(name, signals, "rows"):
                    rows = columns.part("time", job.start + start, present)
                    self.code.copy(self.tape.rows(signal, 0, present).at(lane=lane), rows)

    def write_results(self, kept: Sequence[Signal], start: Integer, count: Integer) -> None:
        code = self.code
        for signal, columns in self._columns("results", kept, "results"):
            for unit, units in code.parts(signal.size, UNITS_AT_A_TIME):
                for lane, job in self.jobs():
                    first = code.maximum(job.skip - start, 0)
                    present = code.minimum(job.length - start, count) - first
                    rows = columns.part("time", job.destination + start + first - job.skip, present)
                    own = self.tape.rows(signal, first, present).at(lane=lane)
                    code.copy(rows.part("unit", unit, units), own.part("unit", unit, units))

    def _columns(
        self, name: str, signals: Sequence[Signal], rows: Literal["rows", "results"]
    ) -> Iterator[tuple[Signal, Block]]:
        """Each signal's columns in an array that holds them side by side."""
        width = sum(signal.size for signal in signals)
        table = self.code.argument(name, Argument(width, rows, written=rows == "results"))
        first = 0
        for signal in signals:
            yield signal, table.part("column", first, signal.size).rename(row="time", column="unit")
            first += signal.size


def groups(code: Code, plan: Plan, tape: Tape) -> Iterator[Group]:
    """The groups of the share that this call runs."""
    for number in code.loop(code.stop_group - code.first_group):
        yield Group(code, plan, tape, code.first_group + number)
