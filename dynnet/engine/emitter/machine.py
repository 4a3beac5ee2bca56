"""From the text of a function to machine code for this CPU."""

import ctypes
import os
import platform
import weakref
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from dynnet.engine.emitter.code import Code

WORKING_ARRAYS = ("scratch", "history")  # They have a row for each thread's seat.
FIXED_ARRAYS = (*WORKING_ARRAYS, "header", "jobs", "weights", "tables")
IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
FLUSH_SUBNORMALS = 0x8040  # MXCSR's flush-to-zero and denormals-are-zero bits


class Target(NamedTuple):
    cpu: str
    features: str
    width: int  # doubles in a vector


def current_target() -> Target:
    """This machine, or for tests an older CPU and a vector width, as DYNNET_CPU=haswell:4."""
    if choice := os.environ.get("DYNNET_CPU"):
        cpu, _, width = choice.partition(":")
        return Target(cpu, "", int(width or 2))
    return _host()


@cache
def _host() -> Target:
    features = llvm.get_host_cpu_features()
    width = 8 if features.get("avx512f") else 4 if features.get("avx") else 2
    return Target(llvm.get_host_cpu_name(), features.flatten(), width)


def compile_code(code: Code, target: Target) -> Any:
    """A ctypes function of a tuple of arrays, the share of the jobs to run, and a thread's seat."""
    prototype = ctypes.CFUNCTYPE(None, ctypes.py_object, ctypes.c_int64, ctypes.c_int64)
    (kernel,) = compile_module(_module_text(code), target, {"kernel": prototype})
    return kernel


def compile_module(text: str, target: Target, prototypes: Mapping[str, Any]) -> list[Any]:
    """The module's functions of these names. Its machine code is freed with the last of them."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    # Constants live as long as their context, and an engine takes its target machine with it.
    context = llvm.create_context()
    module = llvm.parse_assembly(text, context)
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        target.cpu, target.features, opt=2, jit=True
    )
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    owner = _Owner()
    weakref.finalize(owner, _free, engine, context).atexit = False
    functions = [made(engine.get_function_address(name)) for name, made in prototypes.items()]
    for function in functions:
        function.owner = owner
    return functions


class _Owner:
    """What a module's functions hold on to, to keep their machine code."""


def _free(engine: llvm.ExecutionEngine, context: llvm.ContextRef) -> None:
    """The order matters, and the cycle collector would choose its own."""
    engine.close()
    context.close()


def _module_text(code: Code) -> str:
    # The kernel takes the Python objects themselves, since asking an array for its address costs
    # as much as thirty time steps. NumPy's ABI puts the data pointer right after the object's
    # header, as CPython puts a tuple's items after its own.
    prologue = []
    for position, name in enumerate([*FIXED_ARRAYS, *code.arguments]):
        item = tuple.__basicsize__ + position * tuple.__itemsize__
        data = f"%{name}.rows" if name in WORKING_ARRAYS else f"%{name}"
        prologue += [
            f"%{name}.item = getelementptr i8, ptr %arrays, i64 {item}",
            f"%{name}.array = load ptr, ptr %{name}.item",
            f"%{name}.field = getelementptr i8, ptr %{name}.array, i64 {object.__basicsize__}",
            f"{data} = load ptr, ptr %{name}.field",
        ]

    # A thread's working memory starts at the first cache line within its seat's row.
    prologue.append("%longest = load i64, ptr %header")
    for name, (fixed, per_row) in zip(WORKING_ARRAYS, code.working_sizes(), strict=True):
        aligned = code.call("llvm.ptrmask.p0.i64", f"ptr %{name}.end", "i64 -64", returns="ptr")
        prologue += [
            f"%{name}.growing = mul i64 %longest, {per_row}",
            f"%{name}.size = add i64 %{name}.growing, {fixed}",
            f"%{name}.offset = mul i64 %{name}.size, %seat",
            f"%{name}.row = getelementptr double, ptr %{name}.rows, i64 %{name}.offset",
            f"%{name}.end = getelementptr i8, ptr %{name}.row, i64 63",
            f"%{name} = {aligned}",
        ]

    epilogue = []
    if IS_X86:
        # Decaying signals would otherwise fall into subnormal arithmetic, a hundred times slower.
        prologue += [
            "%saved = alloca i32",
            "%flushing = alloca i32",
            code.call("llvm.x86.sse.stmxcsr", "ptr %saved"),
            "%mode = load i32, ptr %saved",
            f"%mode.new = or i32 %mode, {FLUSH_SUBNORMALS}",
            "store i32 %mode.new, ptr %flushing",
            code.call("llvm.x86.sse.ldmxcsr", "ptr %flushing"),
        ]
        epilogue = [code.call("llvm.x86.sse.ldmxcsr", "ptr %saved")]

    code.lines = [*prologue, *code.lines, *epilogue]
    kernel = code.definition("void @kernel(ptr %arrays, i64 %share, i64 %seat)")
    return "\n".join([*sorted(code.declarations), *code.routines.definitions, kernel])
