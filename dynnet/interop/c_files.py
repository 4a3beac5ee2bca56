"""A network as a C99 source file and its header."""

import re
from pathlib import Path

import numpy as np

import dynnet
from dynnet.engine.forward import emit_forward_step
from dynnet.engine.plan import Plan, Signal, end_to_end
from dynnet.errors import ModelError
from dynnet.interop.c_step import CStep
from dynnet.interop.c_syntax import Real, block, comment, indented, loop, plus, quoted
from dynnet.interop.identifiers import Identifiers, identifier
from dynnet.model.spec import ModelSpec

# Quotes, backslashes and trigraphs break an #include, and math.h would hide the standard one.
_UNINCLUDABLE = re.compile(r'["\\]|\?\?|^math\.h$', re.IGNORECASE)
_EQUATIONS = (
    "Each layer computes its net input n and its value a:",
    "    n(t) = b + the sum, over connections and their delays d, of w(d) * source(t - d)",
    "    a(t) = (1 - leak) * a(t - 1) + leak * f(n(t))",
    "A product layer multiplies its connections instead. Scaling is part of the weights.",
)


def c_files(
    spec: ModelSpec, plan: Plan, values: np.ndarray, start: np.ndarray, path: Path, precision: str
) -> dict[Path, bytes]:
    """The contents of the source file at `path`, and of the header beside it."""
    header = path.with_suffix(".h")
    if not header.name.isprintable() or _UNINCLUDABLE.search(header.name):
        raise ModelError(
            f"{path}: C can't include a header named {header.name!r}. Choose another name."
        )
    module = _Module(spec, plan, values, path.stem, Real(precision))
    files = {path: module.source(header.name, start), header: module.header()}
    return {file: "\n".join([*lines, ""]).encode() for file, lines in files.items()}


class _Module:
    def __init__(
        self, spec: ModelSpec, plan: Plan, values: np.ndarray, stem: str, real: Real
    ) -> None:
        name = identifier(stem)
        self.name = name if name[:1].isalpha() else identifier(f"net {name}")
        self.spec, self.plan, self.real = spec, plan, real
        public = [f"{self.name}_{part}" for part in ("state", "init", "step")]
        self.step = CStep(spec, plan, values, real, Identifiers(public))
        emit_forward_step(self.step, plan)
        state = f"{self.name}_state *state"
        self.init_head = f"void {self.name}_init({state})"
        self.step_head = f"void {self.name}_step({state}, const {real.name} *u, {real.name} *y)"
        self.title = (
            f"The network {quoted(spec.name or stem)}, exported by dynnet {dynnet.__version__}."
        )

    def header(self) -> list[str]:
        name, macro, spec = self.name, self.name.upper(), self.spec
        inputs, outputs = spec.columns(*spec.inputs), spec.columns(*spec.outputs)
        return [
            *comment(
                self.title,
                *([quoted(spec.description)] if spec.description else []),
                "",
                f"    {name}_state state;",
                f"    {name}_init(&state);",
                f"    {name}_step(&state, u, y);    once for each sample",
                "",
                "C99. It needs only libm, allocates nothing, and changes only the state and y.",
            ),
            f"#ifndef DYNNET_{macro}_H",
            f"#define DYNNET_{macro}_H",
            "",
            *_for_cplusplus('extern "C" {'),
            "",
            f"#define {macro}_INPUTS {len(inputs)}",
            f"#define {macro}_OUTPUTS {len(outputs)}",
            *([f"#define {macro}_SAMPLE_TIME {self.real.literal(spec.dt)}"] if spec.dt else []),
            "",
            *comment("The delay lines, as [row][channel] with the oldest row first."),
            "typedef struct {",
            *indented(self._fields()),
            f"}} {name}_state;",
            "",
            *comment("Set the state to where the network starts."),
            f"{self.init_head};",
            "",
            *comment(
                "Advance by one sample."
                + ("" if inputs else " There are no inputs: u may be NULL."),
                *(f"    u[{i}]  {quoted(column)}" for i, column in enumerate(inputs)),
                *(f"    y[{i}]  {quoted(column)}" for i, column in enumerate(outputs)),
            ),
            f"{self.step_head};",
            "",
            *_for_cplusplus("}"),
            "",
            "#endif",
        ]

    def _fields(self) -> list[str]:
        fields = []
        for signal, depth in self.plan.delay_lines:
            rows = f"from t - {depth} to t - 1" if depth > 1 else "at t - 1"
            fields += comment(f"{quoted(signal.name)} {rows}.")
            fields.append(f"{self.real.name} {self.step.past[signal]}[{depth}][{signal.size}];")
        for signal, oldest in self.step.oldest.items():
            fields += comment(f"{self.step.past[signal]} is a ring that starts at this row.")
            fields.append(f"int {oldest};")
        return fields or ["char none; /* The network has no delays, and C has no empty struct. */"]

    def source(self, header: str, start: np.ndarray) -> list[str]:
        init = [line for signal in self.step.past for line in self._start(signal, start)]
        init += [f"state->{oldest} = 0;" for oldest in self.step.oldest.values()]
        return [
            *comment(self.title, "", *_EQUATIONS),
            f'#include "{header}"',
            "",
            "#include <math.h>",
            *self.step.tables,
            "",
            self.init_head,
            *block("", init or ["state->none = 0;"]),
            "",
            self.step_head,
            *block("", self._step_body()),
        ]

    def _start(self, signal: Signal, start: np.ndarray) -> list[str]:
        rows = start[self.plan.state_slices[signal]].reshape(-1, signal.size)
        if (rows == rows[0, 0]).all():
            value = self.real.literal(rows[0, 0])
        else:
            is_level = (rows == rows[0]).all()
            self.step.tables += ["", *comment(f"{quoted(signal.name)} before the first sample.")]
            table = self.step.table(rows[0] if is_level else rows, "start", signal.name)
            value = table + ("[{i}]" if is_level else "[{k}][{i}]")
        line = f"state->{self.step.past[signal]}[{{k}}][{{i}}] = {value};"
        return loop(
            "k",
            0,
            len(rows),
            lambda k: loop("i", 0, signal.size, lambda i: [line.format(k=k, i=i)]),
        )

    def _step_body(self) -> list[str]:
        step, plan = self.step, self.plan
        read = {tap.source for node in plan.nodes for tap in node.taps} | step.past.keys()
        lines = [
            f"const {self.real.name} *{step.now[signal]} = &u[{place.start}];"
            for signal, place in _side_by_side(plan.inputs).items()
            if signal in read
        ] or ["(void)u;"]
        lines += [*step.statements, ""]
        if step.past:
            lines += comment("Move the delay lines on.")
        lines += [line for signal in step.past for line in step.advance(signal)] or ["(void)state;"]
        lines.append("")
        for signal, place in _side_by_side(plan.outputs).items():
            lines += self._output(signal, place.start)
        return lines

    def _output(self, signal: Signal, first: int) -> list[str]:
        now = self.step.now[signal]
        return loop("i", 0, signal.size, lambda i: [f"y[{plus(i, first)}] = {now}[{i}];"])


def _side_by_side(signals: tuple[Signal, ...]) -> dict[Signal, slice]:
    return end_to_end({signal: signal.size for signal in signals})


def _for_cplusplus(line: str) -> list[str]:
    return ["#ifdef __cplusplus", line, "#endif"]
