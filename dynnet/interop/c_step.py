"""The C back end of the forward step: statements, and the tables that they read."""

from collections.abc import Callable

import numpy as np

from dynnet.engine.plan import Map, Node, Peak, Plan, Signal, Sum, Tap, Weights
from dynnet.interop.c_syntax import Real, block, comment, loop, plus, quoted
from dynnet.interop.identifiers import Identifiers
from dynnet.model.equations import delay_set
from dynnet.model.spec import ModelSpec

# A longer delay line is a ring, since moving its rows would cost more than reading them.
LONGEST_SHIFTED = 32

# The statements that add one delay's terms to unit i's sum, given i, the delay's position k in
# the tables, and the source's row at that delay.
Terms = Callable[[str, str, str], list[str]]


class CStep:
    def __init__(
        self, spec: ModelSpec, plan: Plan, values: np.ndarray, real: Real, names: Identifiers
    ) -> None:
        self.spec, self.plan, self.values, self.real, self.names = spec, plan, values, real, names
        self.now = {signal: names.of_signal(signal) for signal in plan.signals}
        self.past = {signal: names.new("past", signal.name) for signal in plan.state_slices}
        self.oldest = {
            signal: names.new("oldest", signal.name)
            for signal, depth in plan.delay_lines
            if depth > LONGEST_SHIFTED
        }
        self.tables: list[str] = []
        self.statements: list[str] = []
        self.layer: str | None = None

    def sum(self, node: Sum) -> None:
        name, bias = node.output.name, None
        if node.bias:
            self.tables += ["", *comment(f"The bias of {quoted(name)}.")]
            bias = self.table(node.bias.of(self.values), "b", name)

        def unit(i: str) -> list[str]:
            total = f"{self.now[node.output]}[{i}]"
            start = f"{bias}[{i}]" if bias else self.real.literal(0.0)
            terms = [line for tap in node.taps for line in self._tap(tap, node, total, i)]
            return [f"{total} = {start};", *terms]

        self._add(node, loop("i", 0, node.output.size, unit))

    def map(self, node: Map) -> None:
        def unit(i: str) -> list[str]:
            arguments = [f"{self._row(tap.source, tap.delays[0])}[{i}]" for tap in node.taps]
            return self.real.assignment(f"{self.now[node.output]}[{i}]", node.expression, arguments)

        lines = loop("i", 0, node.output.size, unit)
        has_constants = node.output.size == 1 and len(lines) > 1
        self._add(node, block("", lines) if has_constants else lines)

    def peak(self, node: Peak) -> None:
        peak, source, size = self.now[node.output], self.now[node.taps[0].source], node.output.size
        largest = f"fmax{self.real.suffix}"
        self._add(
            node,
            [
                f"{peak}[0] = {source}[0];",
                *loop(
                    "i", 1, size, lambda i: [f"{peak}[0] = {largest}({peak}[0], {source}[{i}]);"]
                ),
                *loop("i", 1, size, lambda i: [f"{peak}[{i}] = {peak}[0];"]),
            ],
        )

    def advance(self, signal: Signal) -> list[str]:
        """Drop a delay line's oldest row, and add the present one."""
        line, depth, now = f"state->{self.past[signal]}", self.plan.depths[signal], self.now[signal]

        def copy(target: str, source: str) -> list[str]:
            return loop("i", 0, signal.size, lambda i: [f"{target}[{i}] = {source}[{i}];"])

        if signal in self.oldest:
            oldest = f"state->{self.oldest[signal]}"
            return [*copy(f"{line}[{oldest}]", now), f"{oldest} = ({oldest} + 1) % {depth};"]
        shift = loop("k", 0, depth - 1, lambda k: copy(f"{line}[{k}]", f"{line}[{plus(k, 1)}]"))
        return [*shift, *copy(f"{line}[{depth - 1}]", now)]

    def table(self, values: np.ndarray, prefix: str, *words: str) -> str:
        name = self.names.new(prefix, *words)
        self.tables += self.real.table(name, values)
        return name

    def _add(self, node: Node, lines: list[str]) -> None:
        if node.output.name != self.layer:
            self.layer = node.output.name
            layer = self.spec.layers[self.layer]
            traits = [layer.transfer]
            if layer.combine == "product":
                traits.append("a product")
            if layer.leak < 1:
                traits.append(f"leak {layer.leak}")
            self.statements += ["", *comment(f"Layer {quoted(self.layer)}: {', '.join(traits)}.")]
        self.statements += [
            f"{self.real.name} {self.now[node.output]}[{node.output.size}];",
            *lines,
        ]

    def _row(self, source: Signal, delay: int | str) -> str:
        """source(t - delay), where the delay is a number or code."""
        if delay == 0:
            return self.now[source]
        depth = self.plan.depths[source]
        row = str(depth - delay) if isinstance(delay, int) else f"{depth} - {delay}"
        if source in self.oldest:
            row = f"(state->{self.oldest[source]} + {row}) % {depth}"
        return f"state->{self.past[source]}[{row}]"

    def _tap(self, tap: Tap, node: Sum, total: str, i: str) -> list[str]:
        """total += Σ W(d)[i] · source(t - d)"""
        assert tap.weights is not None
        source, delays = tap.source, tap.delays
        if not tap.weights.size:
            return [f"(void){self._row(source, delays[0])};"]
        words = source.name, "to", node.output.name
        terms = self._terms(tap, tap.weights, node.output, total, words)
        first = 1 if delays[0] == 0 else 0  # The position of the first delay that reads the past.
        lines = terms(i, "0", self.now[source]) if first else []
        if len(delays) == first:
            return lines
        if len(delays) == first + 1:
            return lines + terms(i, str(first), self._row(source, delays[first]))
        if delays[-1] - delays[first] == len(delays) - first - 1:
            return lines + loop(
                "d",
                delays[first],
                delays[-1] + 1,
                lambda d: terms(i, plus(d, first - delays[first]), self._row(source, d)),
            )
        table = self.table(np.array(delays), "delays", *words)
        return lines + loop(
            "k", first, len(delays), lambda k: terms(i, k, self._row(source, f"{table}[{k}]"))
        )

    def _terms(
        self, tap: Tap, weights: Weights, target: Signal, total: str, words: tuple[str, ...]
    ) -> Terms:
        values, width = weights.of(self.values), tap.source.size
        ends = f"{quoted(tap.source.name)} to {quoted(target.name)}"
        title = f"{ends}, at d = {delay_set(tap.delays, ', ')}"
        if weights.pattern == "sparse":
            self.tables += ["", *comment(f"{title}: compressed sparse rows.")]
            return self._sparse_terms(weights, (len(tap.delays), target.size), total, words)
        w = None  # Frozen ones need no table.
        if weights in self.plan.parameter_slices or (values != 1).any():
            axes = "[delay][to][from]" if weights.pattern == "dense" else "[delay][unit]"
            self.tables += ["", *comment(f"{title}: {axes}.")]
            w = self.table(values, "w", *words)

        def term(position: str, source: str) -> list[str]:
            return [f"{total} += {w}{position} * {source};" if w else f"{total} += {source};"]

        if weights.pattern == "diagonal":
            return lambda i, k, row: term(f"[{k}][{i}]", f"{row}[{i}]")
        return lambda i, k, row: loop(
            "j", 0, width, lambda j: term(f"[{k}][{i}][{j}]", f"{row}[{j}]")
        )

    def _sparse_terms(
        self, weights: Weights, shape: tuple[int, int], total: str, words: tuple[str, ...]
    ) -> Terms:
        positions, rows, columns = weights.entries.T
        keys = positions * shape[1] + rows
        order = np.lexsort((columns, keys))
        bounds = np.arange(shape[0])[:, None] * shape[1] + np.arange(shape[1] + 1)
        w = self.table(weights.of(self.values)[order], "w", *words)
        column = self.table(columns[order], "columns", *words)
        starts = self.table(np.searchsorted(keys[order], bounds), "starts", *words)
        return lambda i, k, row: block(
            f"for (long e = {starts}[{k}][{i}]; e < {starts}[{k}][{plus(i, 1)}]; e++)",
            [f"{total} += {w}[e] * {row}[{column}[e]];"],
        )
