"""A network's equations as text, one for each layer, in simulation order."""

from dynnet.model.spec import BiasSpec, LayerSpec, ModelSpec, WeightSpec
from dynnet.model.structure import Structure

_MOST_NUMBERS = 6


def equations(spec: ModelSpec) -> str:
    """W[a] is the layer's matrix from a, and b its bias. A few given scalars appear as numbers."""
    structure = Structure(spec)
    return "\n".join(
        _equation(name, spec.layers[name], structure.incoming[name])
        for name in structure.simulation_order
    )


def _equation(name: str, layer: LayerSpec, incoming: list[WeightSpec]) -> str:
    terms = [_connection(weight) for weight in incoming]
    if layer.bias is not None:
        numbers = _given_numbers(layer.bias, 1)
        terms.insert(0, numbers or ["b"])
    if layer.combine == "sum":
        value = _sum([term for connection in terms for term in connection])
    else:
        value = " * ".join(_factor(_sum(connection)) for connection in terms)
    if layer.transfer != "linear":
        value = f"{layer.transfer}({value})"
    if layer.leak < 1:
        value = _factor(value) if layer.transfer == "linear" else value
        value = f"{1 - layer.leak:.6g} {_at(name, 1)} + {layer.leak:.6g} {value}"
    return f"{_at(name, 0)} = {value}"


def _connection(weight: WeightSpec) -> list[str]:
    """The terms that a connection adds."""
    source, delays = weight.source, weight.delays
    if len(delays) <= _MOST_NUMBERS:
        if weight.pattern == "identity":
            return [_at(source, delay) for delay in delays]
        if weight.pattern != "sparse" and (numbers := _given_numbers(weight, len(delays))):
            pairs = zip(numbers, delays, strict=True)
            return [f"{number} {_at(source, delay)}" for number, delay in pairs]
    if len(delays) == 1:
        return [f"W[{source}] {_at(source, delays[0])}"]
    matrix = "" if weight.pattern == "identity" else f"W[{source}](d) "
    return [f"sum[d={delay_set(delays)}] {matrix}{source}(t-d)"]


def _given_numbers(part: BiasSpec | WeightSpec, count: int) -> list[str]:
    """A part's values as text, if they are given and there are just `count` of them."""
    if part.values is None or part.provisional or part.values.size != count:
        return []
    return [f"{value:.6g}" for value in part.values.ravel()]


def delay_set(delays: tuple[int, ...], comma: str = ",") -> str:
    """Ascending delays, with each run of three or more as a range: 0..4,7,8."""
    runs: list[list[int]] = []
    for delay in delays:
        if not runs or delay != runs[-1][-1] + 1:
            runs.append([])
        runs[-1].append(delay)
    return comma.join(
        f"{run[0]}..{run[-1]}" if len(run) > 2 else comma.join(map(str, run)) for run in runs
    )


def _at(name: str, delay: int) -> str:
    return f"{name}(t-{delay})" if delay else f"{name}(t)"


def _sum(terms: list[str]) -> str:
    rest = (f" - {term[1:]}" if term.startswith("-") else f" + {term}" for term in terms[1:])
    return terms[0] + "".join(rest)


def _factor(text: str) -> str:
    return f"({text})" if " " in text else text
