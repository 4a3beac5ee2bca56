"""The other interfaces and the awkward graphs, each at one size and at ten times that size."""

import gc
import tempfile
import tracemalloc
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

import dynnet as dn
from benchmarks.speed.measure import Bench, Call, digits, duration, megabytes
from benchmarks.speed.models import narx, recurrent, with_values

Work = Callable[[int], Call]


@dataclass(frozen=True)
class Growth:
    """Each list holds a figure for the smaller size and one for the larger."""

    work: str
    seconds: list[float]
    peaks: list[int]

    HEADER = ("Work", "Time", "Over that at a tenth", "Peak memory", "Over that at a tenth")

    def cells(self) -> list[str]:
        memory = [megabytes(self.peaks[1]), ratio(*self.peaks)] if self.peaks else ["", ""]
        return [self.work, duration(self.seconds[1]), ratio(*self.seconds), *memory]


def ratio(smaller: float, larger: float) -> str:
    return f"{digits(larger / smaller)}×"


def peak_memory(call: Call) -> int:
    """On a new thread, which has kept no working memory from an earlier call."""
    tracemalloc.start()
    with ThreadPoolExecutor(1) as thread:
        thread.submit(call).result()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def grown(bench: Bench, label: str, size: int, work: Work) -> Growth:
    calls = [work(size // 10), work(size)]
    for call in calls:
        call()
    times, peaks = list(map(bench.rested, calls)), list(map(peak_memory, calls))
    return Growth(label.format(f"{size:,}"), times, peaks)


def interfaces(bench: Bench) -> Iterator[Growth]:
    rng = np.random.default_rng([bench.seed, 8])
    model, elman = narx(rng, 10, 4, 4), recurrent(rng, "Elman", 16).net
    net = model.net

    def on_rows(function: Callable[[np.ndarray, np.ndarray], object]) -> Work:
        return lambda rows: partial(function, *model.data(rng, rows))

    def on_records(function: Callable[[list, list], object]) -> Work:
        def work(count: int) -> Call:
            records = [model.data(rng, rows) for rows in rng.integers(10, 30, count)]
            return partial(function, *map(list, zip(*records, strict=True)))

        return work

    def on_a_frame(rows: int) -> Call:
        return partial(net.simulate, pd.DataFrame({"u": rng.normal(size=rows), "other": 0.0}))

    long = {
        "`simulate`": on_rows(lambda u, _: net.simulate(u)),
        "`simulate`, a DataFrame": on_a_frame,
        "`gradient`, BPTT": on_rows(net.gradient),
        "`gradient`, RTRL": on_rows(partial(net.gradient, method="rtrl")),
        "`predict`": on_rows(net.predict),
        "`predict`, horizon 10": on_rows(partial(net.predict, horizon=10)),
        "`warm_up`": on_rows(net.warm_up),
        "`warm_up`, Elman": on_rows(elman.warm_up),
        "`evaluate`, RMSE": on_rows(lambda u, y: dn.evaluate(net, u, y).rmse),
        "`evaluate`, with baselines and tests": on_rows(lambda u, y: str(dn.evaluate(net, u, y))),
    }
    for label, work in long.items():
        yield grown(bench, label + "; {} rows", 300_000, work)
    short = {"`simulate`": lambda u, _: net.simulate(u), "`gradient`": net.gradient}
    for label, function in short.items():
        yield grown(bench, label + "; {} records of 10 to 29 rows", 10_000, on_records(function))


def files(bench: Bench) -> Iterator[Growth]:
    rng = np.random.default_rng([bench.seed, 9])

    def reading(rows: int) -> Call:
        path = Path(folder, f"{rows}.csv")
        np.savetxt(path, rng.normal(size=(rows, 2)), "%.9g", ",", header="u,y", comments="")
        return partial(dn.read_data, path, inputs=["u"], outputs=["y"])

    def saving(suffix: str, weights: int) -> Call:
        return partial(
            narx(rng, weights // 100, 94, 4).net.save, Path(folder, f"{weights}{suffix}")
        )

    def loading(suffix: str, weights: int) -> Call:
        return partial(dn.load, Path(folder, f"{weights}{suffix}"))

    with tempfile.TemporaryDirectory() as folder:
        yield grown(bench, "`read_data`, CSV; {} rows", 300_000, reading)
        for suffix, weights in {".yaml": 2_000, ".json": 100_000, ".npz": 100_000}.items():
            for name, work in {"save": saving, "load": loading}.items():
                label = f"`{name}`, {suffix}; {{}} weights"
                yield grown(bench, label, weights, partial(work, suffix))


def delayed(input_delays: list[int], feedback_delays: list[int]) -> dn.Network:
    builder = dn.Builder().input("u", 1).layer("hidden", 8, "tanh").layer("y", 1).output("y")
    builder = builder.connect("u", "hidden", delays=input_delays).connect("hidden", "y")
    return builder.connect("y", "hidden", delays=feedback_delays).build()


def chain(depth: int) -> dn.Network:
    """Layers of four units in a row, inside one feedback loop."""
    names = ["hidden", *(f"layer{number}" for number in range(2, depth))]
    builder = dn.Builder().input("u", 1).layer("y", 1).output("y")
    for name in names:
        builder = builder.layer(name, 4, "tanh")
    for source, target in pairwise(["u", *names, "y"]):
        builder = builder.connect(source, target)
    return builder.connect("y", "hidden", delays=[1]).build()


def awkward_graphs(bench: Bench) -> Iterator[Growth]:
    rng = np.random.default_rng([bench.seed, 10])
    u, y = rng.uniform(-1, 1, (2, 30_000, 1))
    graphs: dict[str, tuple[int, Callable[[int], dn.Network]]] = {
        "a delay of {}": (10_000, lambda delay: delayed([0, delay], [1, delay])),
        "{} taps": (500, lambda taps: delayed(list(range(taps)), [1, 2])),
        "{} layers": (200, chain),
    }
    for label, (size, build) in graphs.items():
        nets = {each: with_values(build(each), rng) for each in (size // 10, size)}
        for name, data in {"simulate": (u,), "gradient": (u, y)}.items():
            calls = {each: partial(getattr(net, name), *data) for each, net in nets.items()}
            first = list(map(bench.once, calls.values()))
            yield Growth(f"First `{name}`; {label.format(f'{size:,}')}", first, [])
            yield grown(bench, f"`{name}`; {label}, {len(u):,} rows", size, calls.__getitem__)


def many_architectures(bench: Bench) -> Iterator[Growth]:
    """Here the memory is the whole process's, so that compiled code counts."""
    times, peaks = [], []

    def simulate_each(delays: range) -> None:
        for delay in delays:
            delayed([delay], [1]).simulate(np.ones(3))

    for delays in (range(100), range(100, 1_000)):
        times.append(sum(times) + bench.once(partial(simulate_each, delays)))
        gc.collect()
        peaks.append(psutil.Process().memory_info().rss)
    yield Growth("1,000 architectures in a loop; the whole process's memory", times, peaks)
