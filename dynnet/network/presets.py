"""Common architectures. Each is an ordinary network, with input `u` and output `y`.

`inputs` and `outputs` count channels. Where `hidden` is a list, it gives a chain of layers.
"""

from collections.abc import Callable, Iterable
from itertools import pairwise
from numbers import Integral
from typing import Any

from numpy.typing import ArrayLike

from dynnet.errors import ModelError, checked_keywords
from dynnet.model import limits
from dynnet.network.builder import Builder, Delays
from dynnet.network.network import Network

Hidden = int | list[int] | tuple[int, ...]

_LINKS_PER_UNIT = 10
_FEEDBACK_SCALING = 0.1


@checked_keywords
def narx(
    inputs: int = 1,
    outputs: int = 1,
    hidden: Hidden = 10,
    input_delays: Delays = range(5),
    feedback_delays: Delays = range(1, 5),
    *,
    transfer: str = "tanh",
    bypass: bool = True,
    seed: int = 0,
) -> Network:
    """y(t) from past inputs and outputs: the first choice for a plant.

    The linear bypass carries the linear dynamics, so the hidden layers learn only what is left.
    With `hidden=0` the bypass is the whole model: a linear ARX.
    """
    model = _start("narx" if inputs else "nar", inputs)
    chain = _chain(model, hidden, transfer, outputs)
    has_bypass = bypass and len(chain) > 1
    for target in [chain[0], "y"] if has_bypass else [chain[0]]:
        if inputs:
            model.connect("u", target, input_delays)
        model.connect("y", target, feedback_delays)
    return _link(model, chain).build(seed)


@checked_keywords
def nar(
    outputs: int = 1,
    hidden: Hidden = 10,
    feedback_delays: Delays = range(1, 5),
    *,
    transfer: str = "tanh",
    bypass: bool = True,
    seed: int = 0,
) -> Network:
    """A series from its own past: a NARX with no input."""
    return narx(0, outputs, hidden, 0, feedback_delays, transfer=transfer, bypass=bypass, seed=seed)


@checked_keywords
def time_delay(
    inputs: int = 1,
    outputs: int = 1,
    hidden: Hidden = 10,
    input_delays: Delays = range(5),
    *,
    transfer: str = "tanh",
    seed: int = 0,
) -> Network:
    """A static network on a window of the input. It has no feedback, so it can't be unstable."""
    model = _start("time_delay", inputs)
    chain = _chain(model, hidden, transfer, outputs)
    return _link(model.connect("u", chain[0], input_delays), chain).build(seed)


@checked_keywords
def distributed_delay(
    inputs: int = 1,
    outputs: int = 1,
    hidden: Hidden = 10,
    input_delays: Delays = range(3),
    layer_delays: Delays = range(3),
    *,
    transfer: str = "tanh",
    seed: int = 0,
) -> Network:
    """A time-delay network with a window before every layer."""
    model = _start("distributed_delay", inputs)
    chain = _chain(model, hidden, transfer, outputs)
    return _link(model.connect("u", chain[0], input_delays), chain, layer_delays).build(seed)


@checked_keywords
def elman(
    inputs: int = 1,
    outputs: int = 1,
    hidden: Hidden = 10,
    input_delays: Delays = 0,
    feedback_delays: Delays = 1,
    *,
    transfer: str = "tanh",
    seed: int = 0,
) -> Network:
    """Hidden layers that each feed themselves: memory without a window of measured outputs."""
    model = _start("elman", inputs)
    chain = _chain(model, hidden, transfer, outputs)
    if inputs:
        model.connect("u", chain[0], input_delays)
    for name in chain[:-1]:
        model.connect(name, name, feedback_delays)
    return _link(model, chain).build(seed)


@checked_keywords
def state_space(
    inputs: int = 1,
    outputs: int = 1,
    states: int = 4,
    hidden: int = 10,
    *,
    transfer: str = "tanh",
    seed: int = 0,
) -> Network:
    """x(t) = A x(t-1) + B u(t-1) + E h(t-1) and y(t) = C x(t) + D u(t) + F h(t).

    h is a hidden layer on x and u. With `hidden=0` the model is linear.
    """
    model = _start("state_space", inputs).layer("x", states)
    sources = ["u", "x"] if inputs else ["x"]
    if hidden:
        model.layer("hidden", hidden, transfer)
        for source in sources:
            model.connect(source, "hidden")
        sources.append("hidden")
    for source in sources:
        model.connect(source, "x", 1).connect(source, "y")
    return model.layer("y", outputs).build(seed)


@checked_keywords
def wiener_hammerstein(
    inputs: int = 1,
    outputs: int = 1,
    hidden: int = 10,
    order: int = 3,
    *,
    transfer: str = "tanh",
    seed: int = 0,
) -> Network:
    """A linear filter, a static nonlinearity, and a second filter. Both filters have `order`."""
    _check_size("order", order)
    window, past = f"0..{order}", f"1..{order}"
    return (
        _start("wiener_hammerstein", inputs)
        .layer("filtered", inputs)
        .layer("hidden", hidden, transfer)
        .layer("shaped", outputs)
        .layer("y", outputs)
        .connect("u", "filtered", window)
        .connect("filtered", "filtered", past)
        .connect("filtered", "hidden")
        .connect("hidden", "shaped")
        .connect("shaped", "y", window)
        .connect("y", "y", past)
        .build(seed)
    )


@checked_keywords
def lstm(inputs: int = 1, outputs: int = 1, hidden: int = 10, *, seed: int = 0) -> Network:
    """Long short-term memory: cell = forget · cell(t-1) + input · candidate, for long lags."""
    model = _start("lstm", inputs)
    _gate(model, "input_gate", inputs, hidden)
    # A forget gate that starts mostly open lets gradients reach the distant past.
    _gate(model, "forget_gate", inputs, hidden, bias={"init": {"mean": 1.0}})
    _gate(model, "candidate", inputs, hidden, "tanh")
    _gate(model, "output_gate", inputs, hidden)
    _wire(model, "kept", hidden, {"forget_gate": 0, "cell": 1}, "product")
    _wire(model, "written", hidden, {"input_gate": 0, "candidate": 0}, "product")
    _wire(model, "cell", hidden, {"kept": 0, "written": 0})
    _wire(model, "squashed", hidden, {"cell": 0}, transfer="tanh")
    _wire(model, "hidden", hidden, {"output_gate": 0, "squashed": 0}, "product")
    return model.layer("y", outputs).connect("hidden", "y").build(seed)


@checked_keywords
def gru(inputs: int = 1, outputs: int = 1, hidden: int = 10, *, seed: int = 0) -> Network:
    """Gated recurrent unit: hidden = candidate + update · (hidden(t-1) - candidate)."""
    _check_size("hidden", hidden)
    model = _start("gru", inputs)
    _gate(model, "reset_gate", inputs, hidden)
    _gate(model, "update_gate", inputs, hidden)
    model.layer("recalled", hidden).connect("hidden", "recalled", 1)
    _wire(model, "reset", hidden, {"reset_gate": 0, "recalled": 0}, "product")
    model.layer("candidate", hidden, "tanh").connect("reset", "candidate", pattern="identity")
    if inputs:
        model.connect("u", "candidate")
    _wire(model, "gap", hidden, {"hidden": 1})
    minus_ones = [-1.0] * hidden
    model.connect("candidate", "gap", pattern="diagonal", values=minus_ones, trainable=False)
    _wire(model, "kept", hidden, {"update_gate": 0, "gap": 0}, "product")
    _wire(model, "hidden", hidden, {"candidate": 0, "kept": 0})
    return model.layer("y", outputs).connect("hidden", "y").build(seed)


@checked_keywords
def esn(
    inputs: int = 1,
    outputs: int = 1,
    units: int = 200,
    *,
    spectral_radius: float = 0.9,
    leak: float = 1.0,
    density: float | None = None,
    input_scaling: float = 0.2,
    feedback: bool | float = False,
    bias_scaling: float = 0.5,
    topology: str = "random",
    transfer: str = "tanh",
    output_transfer: str = "linear",
    extended: bool = True,
    w_in: ArrayLike | None = None,
    w: ArrayLike | None = None,
    w_fb: ArrayLike | None = None,
    seed: int = 0,
) -> Network:
    """An echo state network: a frozen `reservoir`, and a readout that `fit` solves for directly.

    Args:
        density: The share of W's entries that exist. By default, about ten for each unit.
        input_scaling, bias_scaling: W_in and the bias are uniform within ± these.
        feedback: Whether y(t-1) enters the reservoir. A number is W_fb's scaling; True is 0.1.
        topology: "random", "ring", "ring_with_jumps", "small_world" or "orthogonal".
        extended: Whether the readout sees the input as well as the reservoir.
        w_in, w, w_fb: Matrices to use as they are, dense or sparse, in place of drawn ones.
    """
    _check_size("units", units)
    if not inputs and not feedback and w_fb is None:
        raise ModelError("Nothing drives a reservoir that has no inputs. Pass feedback=True.")
    recurrence = {"spectral_radius": spectral_radius, **_wiring(topology, density, units)}
    bias = {"init": {"scale": bias_scaling}, "trainable": False} if bias_scaling else False
    model = _start("esn", inputs).layer("reservoir", units, transfer, bias=bias, leak=leak)

    def freeze(source: str, delay: int, values: ArrayLike | None, init: dict[str, Any]) -> None:
        drawn = init if values is None else None
        model.connect(source, "reservoir", delay, values=values, init=drawn, trainable=False)

    if inputs:
        freeze("u", 0, w_in, {"scale": input_scaling})
    freeze("reservoir", 1, w, recurrence)
    if feedback or w_fb is not None:
        freeze("y", 1, w_fb, {"scale": _FEEDBACK_SCALING if feedback is True else feedback})
    model.layer("y", outputs, output_transfer).connect("reservoir", "y")
    if inputs and extended:
        model.connect("u", "y")
    return model.build(seed)


PRESETS: dict[str, Callable[..., Network]] = {
    preset.__name__: preset
    for preset in (
        narx, nar, time_delay, distributed_delay, elman,
        state_space, wiener_hammerstein, lstm, gru, esn,
    )
}  # fmt: skip


def _check_size(name: str, size: Any) -> None:
    """For the sizes that a preset computes with, before the model's own checks can see them."""
    if not isinstance(size, Integral) or not 1 <= int(size) <= limits.SIZE:
        raise ModelError(f"{name} is {size!r}. Give a whole number from 1 to {limits.SIZE:,}.")


def _wiring(topology: str, density: float | None, units: int) -> dict[str, Any]:
    """The keys of `init` that give a reservoir this topology."""
    if topology == "orthogonal":
        return {"distribution": topology, "density": density}
    if topology in ("ring", "ring_with_jumps"):
        return {"distribution": "constant", "topology": topology, "density": density}
    if density is None and topology == "random" and units > _LINKS_PER_UNIT:
        density = _LINKS_PER_UNIT / units
    return {"topology": topology, "density": None if density == 1 else density}


def _start(name: str, inputs: int) -> Builder:
    model = Builder(name).output("y")
    return model.input("u", inputs) if inputs else model


def _chain(model: Builder, hidden: Hidden, transfer: str, outputs: int) -> list[str]:
    """Add the hidden layers and then `y`, and give their names."""
    if isinstance(hidden, Iterable) and not isinstance(hidden, str):
        sizes = list(hidden)
    else:
        sizes = [hidden] if hidden else []
    names = ["hidden"] if len(sizes) == 1 else [f"hidden{n + 1}" for n in range(len(sizes))]
    for name, size in zip(names, sizes, strict=True):
        model.layer(name, size, transfer)
    model.layer("y", outputs)
    return [*names, "y"]


def _link(model: Builder, chain: list[str], delays: Delays = 0) -> Builder:
    for source, target in pairwise(chain):
        model.connect(source, target, delays)
    return model


def _gate(
    model: Builder, name: str, inputs: int, size: int, transfer: str = "sigmoid", bias: Any = True
) -> None:
    model.layer(name, size, transfer, bias=bias)
    if inputs:
        model.connect("u", name)
    model.connect("hidden", name, 1)


def _wire(
    model: Builder,
    name: str,
    size: int,
    delays: dict[str, int],
    combine: str = "sum",
    transfer: str = "linear",
) -> None:
    """Add a layer that combines its sources unit by unit, and has nothing to train."""
    model.layer(name, size, transfer, bias=False, combine=combine)
    for source, delay in delays.items():
        model.connect(source, name, delay, pattern="identity")
