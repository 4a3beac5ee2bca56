"""A network as an ONNX model: a Loop whose body is the forward step.

Only operators that onnxruntime has in float64 are used. A signal is a (1, size) row, and a delay
line is (depth, size) with the oldest row first.
"""

import json
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

import dynnet
from dynnet.engine.forward import emit_forward_step
from dynnet.engine.plan import Map, Peak, Plan, Signal, Sum, Tap, end_to_end
from dynnet.errors import needs
from dynnet.interop.identifiers import Identifiers
from dynnet.model import expression as ex
from dynnet.model.spec import ModelSpec

onnx = needs("onnx", "onnx")

OPSET, IR_VERSION = 17, 8

_OPERATORS = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "negate": "Neg",
    "abs": "Abs",
    "sqrt": "Sqrt",
    "exp": "Exp",
    "log": "Log",
    "tanh": "Tanh",
    "sin": "Sin",
    "less": "Less",
    "less_equal": "LessOrEqual",
    "isnan": "IsNaN",
    "where": "Where",
}
_X = ex.variable(0)
_SPELLED_OUT = {
    # The second term restores what rounding 1 + x lost.
    "log1p": ex.log(1 + _X) + ex.where(abs(_X) < 0.5, (_X - (1 + _X - 1)) / (1 + _X), 0),
    "cos": 1 - 2 * ex.sin(0.5 * _X) ** 2,
    # onnxruntime fuses x · Sigmoid(x) into an operator that it has for float32 alone.
    "sigmoid": 1 / (1 + ex.exp(-_X)),
}


def onnx_model(
    spec: ModelSpec, plan: Plan, values: np.ndarray, start: np.ndarray, precision: str
) -> bytes:
    """A model from `u` and an optional `state` to `y` and `next_state`."""
    real = np.dtype(np.float32 if precision == "float" else np.float64)
    graph = _Graph(Identifiers(["u", "y", "state", "next_state"]), real)
    # An input that has an initializer is optional.
    graph.constants.append(onnx.numpy_helper.from_array(start.astype(real), "state"))
    lines = [
        graph.reshape(graph.cut("state", place.start, place.stop), -1, signal.size)
        for signal, place in plan.state_slices.items()
    ]
    rows = graph.node("Gather", graph.node("Shape", "u"), graph.constant(0))
    final_lines = [graph.names.new("loop") for _ in lines]
    outputs = graph.names.new("loop")
    body = _Step(plan, values, _Graph(graph.names, real)).body()
    graph.add("Loop", [rows, graph.constant(True), *lines], [*final_lines, outputs], {"body": body})
    graph.add("Identity", [outputs], ["y"])
    flat = [graph.reshape(line, -1) for line in final_lines]
    graph.add("Concat", flat or ["state"], ["next_state"], {"axis": 0})

    columns = {"inputs": spec.columns(*spec.inputs), "outputs": spec.columns(*spec.outputs)}
    model = onnx.helper.make_model(
        graph.finish(
            spec.name or "network",
            [graph.port("u", "time", len(columns["inputs"])), graph.port("state", len(start))],
            [
                graph.port("y", "time", len(columns["outputs"])),
                graph.port("next_state", len(start)),
            ],
        ),
        opset_imports=[onnx.helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="dynnet",
        producer_version=dynnet.__version__,
        doc_string=spec.description or "",
    )
    layout = {signal.name: [depth, signal.size] for signal, depth in plan.delay_lines}
    facts = {**columns, "state": layout, "dt": spec.dt}
    onnx.helper.set_model_props(model, {key: json.dumps(fact) for key, fact in facts.items()})
    return model.SerializeToString()


class _Graph:
    """Nodes and constants, as they are added. Values go by their names."""

    def __init__(self, names: Identifiers, real: np.dtype) -> None:
        self.names, self.real = names, real
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def add(
        self,
        operator: str,
        inputs: Sequence[str],
        outputs: Sequence[str],
        attributes: dict[str, Any] | None = None,
    ) -> None:
        self.nodes.append(onnx.helper.make_node(operator, inputs, outputs, **attributes or {}))

    def node(self, operator: str, *inputs: str, attributes: dict[str, Any] | None = None) -> str:
        output = self.names.new(operator.lower())
        self.add(operator, inputs, [output], attributes)
        return output

    def constant(self, value: Any, prefix: str = "constant", *words: str) -> str:
        array, name = np.asarray(value), self.names.new(prefix, *words)
        kind = {"f": self.real, "i": np.dtype(np.int64)}.get(array.dtype.kind, array.dtype)
        self.constants.append(onnx.numpy_helper.from_array(array.astype(kind), name))
        return name

    def reshape(self, value: str, *shape: int) -> str:
        return self.node("Reshape", value, self.constant(shape))

    def cut(self, value: str, start: int, stop: int, axis: int = 0) -> str:
        return self.node("Slice", value, *(self.constant([x]) for x in (start, stop, axis)))

    def join(self, values: Sequence[str], axis: int) -> str:
        return self.node("Concat", *values, attributes={"axis": axis})

    def expression(self, expression: ex.Expression, arguments: Sequence[str]) -> str:
        def apply(operation: str, operands: list[str]) -> str:
            if operation in _SPELLED_OUT:
                return self.expression(_SPELLED_OUT[operation], operands)
            return self.node(_OPERATORS[operation], *operands)

        # onnxruntime would fold a scalar into a neighbouring product as a float32.
        return ex.translate(expression, arguments, lambda x: self.constant([[float(x)]]), apply)

    def port(self, name: str, *shape: int | str) -> Any:
        kind = onnx.helper.np_dtype_to_tensor_dtype(self.real)
        return onnx.helper.make_tensor_value_info(name, kind, shape)

    def finish(self, name: str, inputs: list[Any], outputs: list[Any]) -> Any:
        return onnx.helper.make_graph(self.nodes, name, inputs, outputs, self.constants)


class _Step:
    """The ONNX back end of the forward step."""

    def __init__(self, plan: Plan, values: np.ndarray, graph: _Graph) -> None:
        self.plan, self.values, self.graph = plan, values, graph
        self.now = {signal: graph.names.of_signal(signal) for signal in plan.signals}
        self.past = {signal: graph.names.new("past", signal.name) for signal in plan.state_slices}

    def body(self) -> Any:
        graph, plan = self.graph, self.plan
        t, going = graph.names.new("t"), graph.names.new("going")
        for signal, place in end_to_end({signal: signal.size for signal in plan.inputs}).items():
            row = graph.node("Gather", "u", graph.reshape(t, 1))
            self._set(signal, graph.cut(row, place.start, place.stop, axis=1))
        emit_forward_step(self, plan)

        lines, next_lines = [], []
        for signal, depth in plan.delay_lines:
            lines.append(graph.port(self.past[signal], depth, signal.size))
            advanced = graph.cut(self._window(signal), 1, depth + 1)
            next_lines.append(graph.port(advanced, depth, signal.size))
        width = sum(signal.size for signal in plan.outputs)
        y = graph.reshape(graph.join([self.now[signal] for signal in plan.outputs], axis=1), width)
        scalar, kinds = onnx.helper.make_tensor_value_info, onnx.TensorProto
        still_going = scalar(graph.node("Identity", going), kinds.BOOL, [])
        return graph.finish(
            "step",
            [scalar(t, kinds.INT64, []), scalar(going, kinds.BOOL, []), *lines],
            [still_going, *next_lines, graph.port(y, width)],
        )

    def sum(self, node: Sum) -> None:
        terms = [self._weighted(tap, node.output) for tap in node.taps]
        if node.bias:
            terms.append(self.graph.constant([node.bias.of(self.values)], "b", node.output.name))
        self._set(node.output, reduce(lambda x, y: self.graph.node("Add", x, y), terms))

    def map(self, node: Map) -> None:
        arguments = [self._rows(tap) for tap in node.taps]
        self._set(node.output, self.graph.expression(node.expression, arguments))

    def peak(self, node: Peak) -> None:
        largest = self.graph.node("ReduceMax", self._rows(node.taps[0]))
        shape = self.graph.constant([1, node.output.size])
        self._set(node.output, self.graph.node("Expand", largest, shape))

    def _set(self, signal: Signal, value: str) -> None:
        self.graph.add("Identity", [value], [self.now[signal]])

    def _window(self, signal: Signal) -> str:
        return self.graph.join([self.past[signal], self.now[signal]], axis=0)

    def _rows(self, tap: Tap) -> str:
        """source(t - d), a row for each of the tap's delays."""
        if tap.delays == (0,):
            return self.now[tap.source]
        rows = self._window(tap.source) if tap.delays[0] == 0 else self.past[tap.source]
        positions = self.plan.depths[tap.source] - np.array(tap.delays)
        return self.graph.node("Gather", rows, self.graph.constant(positions))

    def _weighted(self, tap: Tap, target: Signal) -> str:
        """Σ W(d) · source(t - d)"""
        assert tap.weights is not None
        graph, rows, values = self.graph, self._rows(tap), tap.weights.of(self.values)
        if tap.weights.pattern == "dense":
            values = values.transpose(0, 2, 1).reshape(-1, target.size)
        w = graph.constant(values, "w", tap.source.name, "to", target.name)
        if tap.weights.pattern == "dense":
            return graph.node("MatMul", graph.reshape(rows, 1, -1), w)
        if tap.weights.pattern == "diagonal":
            return graph.node("ReduceSum", graph.node("Mul", rows, w), graph.constant([0]))
        positions, units, columns = tap.weights.entries.T
        places = graph.constant(positions * tap.source.size + columns)
        terms = graph.node("Mul", graph.node("Gather", graph.reshape(rows, -1), places), w)
        zeros, index = graph.constant(np.zeros(target.size)), graph.constant(units)
        total = graph.node("ScatterElements", zeros, index, terms, attributes={"reduction": "add"})
        return graph.reshape(total, 1, -1)
