"""Backpropagation through time, for any plan.

The forward pass records the whole run. The backward pass then takes the rows in reverse, a window
at a time, and each window's adjoints meet its recorded signals in one product per weight.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from dynnet.engine.emitter.blocks import Axis, Integer
from dynnet.engine.emitter.code import Argument, Code
from dynnet.engine.forward import emit_forward_step
from dynnet.engine.jobs import Shape
from dynnet.engine.plan import Map, Node, Plan, Signal, Sum, end_to_end
from dynnet.engine.simulation import Group, TapeStep, groups
from dynnet.engine.tape import Tape, window_rows
from dynnet.engine.taps import add_explicit_derivatives, runs, sparse_taps
from dynnet.model.expression import variable, variables, where

PRODUCT_DEPTH = 128  # Rows times lanes that a weight's gradient sums in registers, at least.


def emit_bptt(
    code: Code, plan: Plan, shape: Shape, losses: Sequence[Signal], state_of: Collection[Signal]
) -> None:
    """Add the derivatives of F, the sum of the losses, to the share's row of `totals`.

    That row holds dF/dx, then F, and then for each unit that has a delay line the sum of its
    squared adjoints, which says what a small one is.

    `states` goes from each job's start to its end, and `adjoints`, which is dF/d(state), from its
    end to its start. Only a group's longest jobs may bring an adjoint that isn't zero.
    """
    lanes = shape.lanes
    sensitive = plan.sensitive(losses, state_of)
    nodes = [node for node in plan.nodes if node.output in sensitive]
    trained = [node for node in nodes if isinstance(node, Sum) and plan.is_trainable(node)]
    recorded = {*plan.fed, *losses, *_read_backward(plan, nodes, sensitive)}
    tape = Tape(code, plan, plan.signals, recorded, code.longest, lanes)

    net_inputs = {node.output for node in trained}
    rows = window_rows(plan, net_inputs, lanes, least=PRODUCT_DEPTH // lanes)
    adjoints = Tape(
        code, plan, (s for s in plan.signals if s in sensitive), net_inputs, rows, lanes
    )
    totals = code.argument("totals", Argument(totals_size(plan), "shares", written=True))
    totals = totals.at(row=code.share)
    loss = totals.at(column=plan.parameter_count)
    units = end_to_end({signal: signal.size for signal in plan.state_slices})

    for group in groups(code, plan, tape):
        _record_run(group, shape.seams)
        code.sum_products(loss, [(tape.rows(s, 0, group.longest),) for s in losses], start=loss)

        carried = group.states("adjoints")
        for lane, job in group.jobs():
            for line, place in adjoints.against(carried.at(row=job.slot), 0, plan.state_slices):
                code.fill(line.at(lane=lane), 0)
                with code.when_within(job.length - 1, group.longest):
                    code.copy(line.at(lane=lane), place)

        for start, count in group.windows(rows, backward=True):
            adjoints.shift(0, count)
            for signal, depth in adjoints.delay_lines.items():
                code.fill(adjoints.rows(signal, -depth, count), 0)
            for step in code.loop(count):
                t = count - 1 - step
                BackwardStep(TapeStep(code, tape, start + t), adjoints, t, losses).emit(nodes)
            for node in trained:
                adjoint = adjoints.rows(node.output, 0, count).rename(unit="to")
                add_explicit_derivatives(code, plan, node, totals, adjoint, tape, start, count)
            for signal in adjoints.delay_lines:
                adjoint = adjoints.rows(signal, 0, count)
                squares = loss.shifted(1 + units[signal].start).along(unit=Axis(signal.size, 1))
                code.sum_products(squares, [(adjoint, adjoint)], start=squares)

        for lane, job in group.jobs():
            with code.when_within(job.length - 1, group.longest):
                for line, place in adjoints.against(carried.at(row=job.slot), 0, plan.state_slices):
                    code.copy(place, line.at(lane=lane))


def totals_size(plan: Plan) -> int:
    return plan.parameter_count + 1 + sum(signal.size for signal in plan.state_slices)


def _read_backward(plan: Plan, nodes: Sequence[Node], sensitive: set[Signal]) -> set[Signal]:
    """The signals that slopes and weight gradients read."""
    read = set()
    for node in nodes:
        if isinstance(node, Sum):
            read |= {tap.source for tap in node.taps if tap.weights in plan.parameter_slices}
        elif isinstance(node, Map):
            for tap, slope in zip(node.taps, node.slopes, strict=True):
                if tap.source in sensitive:
                    read |= {node.slope_taps[number].source for number in variables(slope)}
    return read


def _record_run(group: Group, seams: bool) -> None:
    """Simulate, and leave no error in the rows that a job skips or doesn't have."""
    code, plan, tape = group.code, group.plan, group.tape
    group.load_states()
    group.read_tables(0, group.longest)
    for lane, job in group.jobs():
        for target in dict(plan.tables)["targets"]:
            code.fill(tape.rows(target, 0, job.skip).at(lane=lane), math.nan)
    for t in code.loop(group.longest):
        emit_forward_step(TapeStep(code, tape, t), plan)
    group.save_states(0, group.longest, seams)
    for lane, job in group.jobs() if tape.lanes > 1 else ():
        for signal in tape.recorded:
            code.fill(tape.rows(signal, job.length, group.longest - job.length).at(lane=lane), 0)


@dataclass
class BackwardStep:
    """Passes each node's dF/da(t) on to its sources, in backpropagation order."""

    forward: TapeStep
    adjoints: Tape
    t: Integer
    losses: Sequence[Signal]
    _begun: set[Signal] = field(default_factory=set)

    def emit(self, nodes: Sequence[Node]) -> None:
        for node in reversed(nodes):
            if isinstance(node, Sum):
                self.sum(node)
            elif isinstance(node, Map):
                self.map(node)

    def sum(self, node: Sum) -> None:
        """dF/d source(t - d) += W(d)ᵀ · dF/dn(t)"""
        code, adjoints = self.forward.code, self.adjoints
        adjoint = adjoints.at(node.output, self.t)
        for run in runs(node):
            if run.source in adjoints.blocks:
                out = adjoints.padded(run.source, adjoints.delayed(run.source, self.t, run.delays))
                out = out.rename(unit=run.source_axis)
                start = out if self._adds_to(run.source) else None
                code.multiply(
                    out, run.source_axis, [(run.matrix, adjoint.rename(unit="to"))], start
                )
        for tap in sparse_taps(node):
            if tap.source in adjoints.blocks:
                if not self._adds_to(tap.source):
                    code.fill(adjoints.at(tap.source, self.t), 0)
                tap.add_transposed_product(code, adjoints, self.t, adjoint)

    def map(self, node: Map) -> None:
        """dF/d source(t - d) += slope · dF/da(t), where a loss's own dF/da is 1."""
        values = self.forward.read(node.slope_taps)
        adjoint, before = variable(len(values)), variable(len(values) + 1)
        for tap, slope in zip(node.taps, node.slopes, strict=True):
            if tap.source in self.adjoints.blocks:
                out = self.adjoints.at(tap.source, self.t - tap.delays[0])
                out = self.adjoints.padded(tap.source, out)
                # A row that no error depends on adds nothing, even where its slope is infinite.
                guarded = where(abs(adjoint) <= 0, 0, slope * adjoint)
                change = slope if node.output in self.losses else guarded
                self.forward.code.map(
                    out,
                    before + change if self._adds_to(tap.source) else change,
                    [*values, self.adjoints.at(node.output, self.t), out],
                )

    def _adds_to(self, source: Signal) -> bool:
        """Whether the source's adjoint holds a sum already. If not, the caller starts it."""
        begun = source in self._begun or source in self.adjoints.delay_lines
        self._begun.add(source)
        return begun
