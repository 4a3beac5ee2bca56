"""Simulation, the BPTT gradient and the RTRL Jacobian. Times are per row."""

import itertools
import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.speed import jax_peer, torch_peer
from benchmarks.speed.measure import Bench, Call, Peer, Race
from benchmarks.speed.models import Model, between, drawn, narx, recurrent

Shape = tuple[int, ...]  # (rows,) or (records, rows)


def race(
    bench: Bench,
    sweep: str,
    model: Model,
    shape: Shape,
    goal: float,
    ours: Call,
    peers: Iterator[Peer],
    expected: np.ndarray,
) -> Race:
    rows = math.prod(shape)
    seconds = bench.rested(ours)
    share = model.operations(sweep) * rows / seconds / bench.blas_rate
    work = f"`{sweep}` {model.label}; {' × '.join(f'{n:,}' for n in shape)} rows"
    return Race(work, seconds, bench.fastest(peers, expected), goal, rows, share)


def simulation(bench: Bench, model: Model, shape: Shape, goal: float) -> Race:
    u, _ = model.data(np.random.default_rng(bench.seed), *shape)
    peers = itertools.chain(jax_peer.simulations(model, u), torch_peer.simulations(model, u))
    y = model.net.simulate(u)
    return race(bench, "simulate", model, shape, goal, lambda: model.net.simulate(u), peers, y)


def gradient(bench: Bench, model: Model, shape: Shape, goal: float) -> Race:
    u, y = model.data(np.random.default_rng(bench.seed), *shape)
    peers = itertools.chain(jax_peer.gradients(model, u, y), torch_peer.gradients(model, u, y))
    slopes = model.matrices(model.net.gradient(u, y)).flat()
    return race(
        bench, "gradient", model, shape, goal, lambda: model.net.gradient(u, y), peers, slopes
    )


def small_cases(bench: Bench) -> Iterator[tuple[Model, Shape]]:
    rng = np.random.default_rng([bench.seed, 1])
    yield narx(rng, 10, 4, 4), (20_000,)
    yield recurrent(rng, "Elman", 16), (20_000,)
    for family in ("NARX", "Elman", "LSTM"):
        model = drawn(rng, family, 5, 32)
        yield model, (between(rng, 800, 1_500),)
        yield model, (between(rng, 10_000, 20_000),)
        yield model, (between(rng, 30, 100), between(rng, 200, 400))


def wide_cases(bench: Bench) -> Iterator[tuple[Model, Shape]]:
    rng = np.random.default_rng([bench.seed, 2])
    for family, fewest, most in [("Elman", 64, 128), ("Elman", 192, 256), ("LSTM", 64, 160)]:
        model = drawn(rng, family, fewest, most)
        yield model, (between(rng, 1_000, 2_000),)
        yield model, (between(rng, 24, 48), between(rng, 100, 150))


def simulate_small(bench: Bench) -> Iterator[Race]:
    for model, shape in small_cases(bench):
        yield simulation(bench, model, shape, goal=4 if len(shape) == 1 else 3)


def gradient_small(bench: Bench) -> Iterator[Race]:
    for model, shape in small_cases(bench):
        yield gradient(bench, model, shape, goal=8 if len(shape) == 1 else 4)


def simulate_wide(bench: Bench) -> Iterator[Race]:
    for model, shape in wide_cases(bench):
        yield simulation(bench, model, shape, goal=1.5)


def gradient_wide(bench: Bench) -> Iterator[Race]:
    for model, shape in wide_cases(bench):
        yield gradient(bench, model, shape, goal=3)


def jacobian(bench: Bench) -> Iterator[Race]:
    rng = np.random.default_rng([bench.seed, 3])
    for model in (narx(rng, 10, 4, 4), drawn(rng, "NARX", 11, 32), drawn(rng, "Elman", 5, 20)):
        shape = (between(rng, 1_000, 3_000),)
        u, _ = model.data(rng, *shape)
        net, direction = model.net, rng.normal(size=model.net.parameters.size)
        peers = jax_peer.jacobians(model, u, model.matrices(net.with_parameters(direction)))
        along = net.jacobian(u) @ direction
        yield race(bench, "jacobian", model, shape, 20, partial(net.jacobian, u), peers, along)
