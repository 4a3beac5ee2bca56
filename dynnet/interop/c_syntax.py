"""C99 as text: numbers, tables, loops, comments and expressions."""

import json
import math
import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from dynnet.model.expression import Expression, translate
from dynnet.model.faults import printable

INDENT = "    "
WIDTH = 96

# How tightly an operator binds, from the loosest.
_CHOICE, _COMPARISON, _SUM, _PRODUCT, _SIGNED, _ATOM = range(6)
_INFIX = {
    "less": ("<", _COMPARISON),
    "less_equal": ("<=", _COMPARISON),
    "add": ("+", _SUM),
    "subtract": ("-", _SUM),
    "multiply": ("*", _PRODUCT),
    "divide": ("/", _PRODUCT),
}
_CONDITIONS = ("less", "less_equal", "isnan")
_BETWEEN_SPECIAL_PAIR = re.compile(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)")  # */, /* and ??


@dataclass
class _Term:
    operation: str
    operands: Sequence["_Term"] = ()
    text: str = ""  # A leaf's code, or the name of the constant that holds the term.
    readers: int = 0


@dataclass(frozen=True)
class Real:
    """C's `double` or `float`."""

    name: str

    @property
    def suffix(self) -> str:
        return "f" if self.name == "float" else ""

    def literal(self, value: float) -> str:
        """The shortest text that reads back as the same number."""
        if not math.isfinite(value):
            return {"inf": "INFINITY", "-inf": "-INFINITY", "nan": "NAN"}[str(value)]
        return f"{np.float32(value)!s}f" if self.suffix else repr(float(value))

    def assignment(self, target: str, expression: Expression, arguments: list[str]) -> list[str]:
        """target = expression, with a constant for each part that is read more than once."""
        statements: list[str] = []

        def apply(operation: str, operands: list[_Term]) -> _Term:
            for operand in operands:
                operand.readers += 1
            return _Term(operation, operands)

        def code(term: _Term, needs: int = _CHOICE) -> str:
            if term.text:
                return f"({term.text})" if needs == _ATOM and term.text[0] == "-" else term.text
            text, binds = self._operation(term, code)
            if term.readers > 1 and term.operation not in _CONDITIONS:
                term.text = f"x{len(statements) + 1}"
                statements.append(f"const {self.name} {term.text} = {text};")
                return term.text
            return text if binds >= needs else f"({text})"

        leaves = [_Term("variable", text=argument) for argument in arguments]
        root = translate(
            expression, leaves, lambda x: _Term("constant", text=self.literal(x)), apply
        )
        result = code(root)
        return [*statements, f"{target} = {result};"]

    def _operation(self, term: _Term, code: Callable[[_Term, int], str]) -> tuple[str, int]:
        match term.operation, term.operands:
            case "where", (test, x, y):
                condition, then = code(test, _COMPARISON), code(x, _COMPARISON)
                return f"{condition} ? {then} : {code(y, _CHOICE)}", _CHOICE
            case operation, (x, y):
                symbol, binds = _INFIX[operation]
                return f"{code(x, binds)} {symbol} {code(y, binds + 1)}", binds
            case "negate", (x,):
                return f"-{code(x, _ATOM)}", _SIGNED
            case "sigmoid", (x,):
                one = self.literal(1.0)
                return f"{one} / ({one} + exp{self.suffix}(-{code(x, _ATOM)}))", _PRODUCT
            case "isnan", (x,):
                return f"isnan({code(x, _CHOICE)})", _ATOM
        function = "fabs" if term.operation == "abs" else term.operation
        return f"{function}{self.suffix}({code(term.operands[0], _CHOICE)})", _ATOM

    def table(self, name: str, values: np.ndarray) -> list[str]:
        """A constant array: of this type, or for indices of the smallest that holds them."""
        if values.dtype.kind == "f":
            kind, items = self.name, np.frompyfunc(self.literal, 1, 1)(values)
        else:
            kind, items = "short" if values.max(initial=0) < 2**15 else "long", values.astype(str)
        shape = "".join(f"[{length}]" for length in values.shape)
        head, lines = f"static const {kind} {name}{shape} =", _initializer(items, WIDTH)
        lines[-1] += ";"
        if len(head) + len(lines[0]) > WIDTH:
            return [head, *indented(lines)]
        return [f"{head} {lines[0]}", *lines[1:]]


def _initializer(items: np.ndarray, width: int) -> list[str]:
    if items.ndim == 1:
        body = textwrap.wrap(", ".join(items), width - len(INDENT), break_on_hyphens=False)
    else:
        parts = ["\n".join(_initializer(part, width - len(INDENT))) for part in items]
        if items.shape[1:] == (1,):
            body = textwrap.wrap(", ".join(parts), width - len(INDENT), break_on_hyphens=False)
        else:
            body = ",\n".join(parts).split("\n")
    return [f"{{{body[0]}}}"] if len(body) == 1 else ["{", *indented(body), "}"]


def indented(lines: Sequence[str]) -> list[str]:
    return [line and INDENT + line for line in lines]


def block(head: str, body: Sequence[str]) -> list[str]:
    return [f"{head} {{".lstrip(), *indented(body), "}"]


def loop(index: str, start: int, stop: int, body: Callable[[str], list[str]]) -> list[str]:
    """The body for each index. One pass needs no loop, so the body gets the number itself."""
    if stop - start <= 1:
        return body(str(start)) if stop > start else []
    return block(f"for (int {index} = {start}; {index} < {stop}; {index}++)", body(index))


def plus(index: str, number: int) -> str:
    if index.isdigit():
        return str(int(index) + number)
    return f"{index} {'-' if number < 0 else '+'} {abs(number)}" if number else index


def comment(*paragraphs: str) -> list[str]:
    """A comment. Nothing in the text can end it, open another, or form a trigraph."""
    lines = []
    for paragraph in paragraphs:
        safe = _BETWEEN_SPECIAL_PAIR.sub(r"\\", printable(paragraph))
        lines += textwrap.wrap(safe, WIDTH - 6, break_long_words=False) or [""]
    if len(lines) == 1:
        return [f"/* {lines[0]} */"]
    return ["/*", *(f" * {line}".rstrip() for line in lines), " */"]


def quoted(name: str) -> str:
    return json.dumps(name, ensure_ascii=False)
