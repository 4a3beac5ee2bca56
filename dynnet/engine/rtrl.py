"""Real-time recurrent learning, for any plan, in the theory's S-matrix form.

D(t) = da(t)/dx is carried only for the signals in U. For each of them, a static pass in
backpropagation order gives S, its sensitivity to every node since the last signals in U:

    D[u](t) = Σ S[u, m] · (explicit derivatives of m)  +  Σ S[u, m] · W(d) · D[source](t - d)

A tap that leaves a signal in U goes in the second sum whatever its delay, and any other goes in S.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from dynnet.engine.emitter.blocks import Axis, Block, Integer
from dynnet.engine.emitter.code import Argument, Code
from dynnet.engine.emitter.products import Product
from dynnet.engine.forward import emit_forward_step
from dynnet.engine.plan import Map, Node, Plan, Signal, Sum
from dynnet.engine.simulation import TapeStep, groups
from dynnet.engine.tape import Tape, window_rows
from dynnet.engine.taps import add_explicit_derivatives, runs, sparse_taps

NOW = range(1)  # The delays of a tap that reads the current row.


def carried_lines(
    plan: Plan, results: Sequence[Signal], state_of: Collection[Signal]
) -> dict[Signal, int]:
    """The delay lines whose sensitivities pass from call to call, and their numbers of entries."""
    sensitive = _sensitive(plan, results, state_of)
    return {s: depth * s.size for s, depth in plan.delay_lines if s in sensitive}


def _sensitive(plan: Plan, results: Sequence[Signal], state_of: Collection[Signal]) -> set[Signal]:
    return plan.sensitive([*results, *state_of], state_of)


def column_count(plan: Plan, state_of: Collection[Signal]) -> int:
    return plan.parameter_count + sum(plan.depths[signal] * signal.size for signal in state_of)


def emit_rtrl(
    code: Code,
    plan: Plan,
    results: Sequence[Signal],
    kept: Sequence[Signal],
    state_of: Collection[Signal],
) -> None:
    """Simulate as the simulation kernel does, and put the derivatives of `results` in `jacobian`.

    The columns are the parameters, then the start states of `state_of`. A share's row of
    `sensitivities` holds the carried lines' D twice. Its first job starts from the first, where its
    last job leaves its own, and its other jobs start from the second. Jobs skip no rows.
    """
    columns = column_count(plan, state_of)
    sensitive = _sensitive(plan, results, state_of)
    sums = [node for node in plan.nodes if isinstance(node, Sum)]
    # A sparse matrix multiplies D as it is, where a product with S would fill it in.
    sparse_sources = {tap.source for node in sums for tap in sparse_taps(node)}
    carried = {*plan.state_slices, *plan.outputs, *sparse_sources} & sensitive
    rows = window_rows(plan, carried, columns)
    tape = Tape(code, plan, plan.signals, {*kept, *plan.fed}, rows, 1)
    derivatives = Tape(code, plan, (s for s in plan.signals if s in carried), (), rows, columns)

    width = sum(signal.size for signal in results)
    jacobian = code.argument("jacobian", Argument(width * columns, "results", written=True))
    entries = sum(carried_lines(plan, results, state_of).values())
    between_calls = code.argument(
        "sensitivities", Argument(2 * entries * columns, "shares", written=True)
    ).at(row=code.share)

    def lines(is_fresh: Integer) -> Iterator[tuple[Block, Block]]:
        state = between_calls.at(column=is_fresh * (entries * columns))
        yield from derivatives.against(
            state.along(column=Axis(entries, columns), lane=Axis(columns, 1)), 0
        )

    for group in groups(code, plan, tape):
        group.load_states()
        for line, place in lines(code.minimum(group.number - code.first_group, 1)):
            code.copy(line, place)
        for start, count in group.windows(rows):
            group.read_tables(start, count)
            destination = group.job(0).destination + start
            for t in code.loop(count):
                forward = TapeStep(code, tape, t)
                emit_forward_step(forward, plan)
                step = SensitivityStep(plan, forward, derivatives, sensitive)
                for signal in (signal for signal in plan.fed if signal in carried):
                    code.fill(derivatives.at(signal, t), 0)
                for node in plan.nodes:
                    if node.output in carried:
                        step.emit(node.output, derivatives.at(node.output, t))
                row = jacobian.at(row=destination + t, column=0)
                for signal in results if columns else ():
                    axes = {"unit": Axis(signal.size, columns), "lane": Axis(columns, 1)}
                    step.emit(signal, row.along(**axes))
                    row = row.shifted(signal.size * columns)
            group.write_results(kept, start, count)
            group.save_states(start, count)
            tape.shift(count, 0)
            derivatives.shift(count, 0)
        for line, place in lines(0):
            code.copy(place, line)


@dataclass
class SensitivityStep:
    """D(t) of one signal after another.

    A matrix is a block with the axes `to` and `source`, or with `to` alone if it is diagonal.
    S[u, u], the identity, is None.
    """

    plan: Plan
    forward: TapeStep
    derivatives: Tape
    sensitive: set[Signal]
    _slopes: dict[tuple[Signal, int], Block] = field(default_factory=dict)

    def emit(self, signal: Signal, out: Block) -> None:
        code, t = self.forward.code, self.forward.t
        paths: dict[tuple[Signal, range], list[tuple[Block | None, Block]]] = defaultdict(list)
        explicit: list[tuple[Sum, Block | None]] = []
        terms: list[Product] = []

        for node in reversed(self.plan.nodes):
            if node.output == signal:
                s = None
            elif (node.output, NOW) in paths and node.output not in self.derivatives.blocks:
                s = self._sum_of(paths.pop((node.output, NOW)), signal, node.output, NOW).at(
                    delay=0
                )
            else:
                continue
            for source, delays, matrix in self._edges(node):
                paths[source, delays].append((s, matrix))
            if isinstance(node, Sum):
                explicit.append((node, s))
                terms += [_times(s, product) for product in self._sparse_products(node)]

        for (source, delays), products in paths.items():
            gain = self._sum_of(products, signal, source, delays)
            terms.append(_times(gain, self.derivatives.delayed(source, t, delays)))
        code.sum_products(out.rename(unit="to"), terms)

        for node, s in explicit:
            if self.plan.is_trainable(node):
                s = s or self._identity(signal.size)
                unit = "row" if "source" in s.axes else "to"
                columns = out.rename(unit=unit, lane="column")
                s = s.rename(to=unit, source="to")
                add_explicit_derivatives(code, self.plan, node, columns, s, self.forward.tape, t)

    def _edges(self, node: Node) -> Iterator[tuple[Signal, range, Block]]:
        """The derivative of a node by each of its sensitive sources, the sparse ones apart."""
        code = self.forward.code
        if isinstance(node, Sum):
            for run in runs(node):
                if run.source in self.sensitive:
                    yield run.source, run.delays, code.pack(run.matrix, padded=True)
        elif isinstance(node, Map):
            for number, (source, (delay,), *_) in enumerate(node.taps):
                if source in self.sensitive:
                    yield source, range(delay, delay + 1), self._slope(node, number)

    def _slope(self, node: Map, number: int) -> Block:
        code, key = self.forward.code, (node.output, number)
        if key not in self._slopes:
            slope = code.temporary(unit=node.output.size)
            code.map(slope, node.slopes[number], self.forward.read(node.slope_taps))
            self._slopes[key] = slope.rename(unit="to")
        return self._slopes[key]

    def _sparse_products(self, node: Sum) -> Iterator[Block]:
        code = self.forward.code
        for tap in sparse_taps(node):
            if tap.source in self.sensitive:
                product = code.temporary(unit=node.output.size, lane=self.derivatives.lanes)
                code.fill(product, 0)
                tap.add_product(code, product, self.derivatives, self.forward.t)
                yield product

    def _identity(self, size: int) -> Block:
        ones = self.forward.code.temporary(to=size)
        self.forward.code.fill(ones, 1)
        return ones

    def _sum_of(
        self, paths: list[tuple[Block | None, Block]], signal: Signal, source: Signal, delays: range
    ) -> Block:
        """Σ S · W over the paths from the source to the signal. Diagonal matrices stay so."""
        if len(paths) == 1 and paths[0][0] is None:
            return paths[0][1]
        products = [_matrix_product(s, matrix) for s, matrix in paths]
        dense = [p for p in products if any("source" in factor.axes for factor in p)]
        diagonal = [p for p in products if p not in dense]
        code = self.forward.code
        if not dense:
            total = code.temporary(delay=len(delays), to=signal.size)
            code.sum_products(total, diagonal)
            return total
        total = code.temporary(delay=len(delays), to=signal.size, source=source.size)
        code.sum_products(total, dense)
        if diagonal:
            on_diagonal = total.rename(source="to")
            code.sum_products(on_diagonal, diagonal, start=on_diagonal)
        return total


def _matrix_product(s: Block | None, matrix: Block) -> Product:
    if s is None:
        return (matrix,)
    if "source" not in s.axes:
        return s, matrix
    inner = "inner" if "source" in matrix.axes else "source"
    return s.rename(source=inner), matrix.rename(to=inner)


def _times(matrix: Block | None, derivatives: Block) -> Product:
    """matrix · D, where D has the axes unit and lane."""
    if matrix is None:
        return (derivatives.rename(unit="to"),)
    return matrix, derivatives.rename(unit="source" if "source" in matrix.axes else "to")
