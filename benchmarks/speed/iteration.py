"""One closed-loop Levenberg-Marquardt iteration, beside pyrenn's and beside BLAS forming JᵀJ."""

import warnings
from collections.abc import Iterator

import numpy as np

import dynnet as dn
from benchmarks.speed.measure import Bench, Peer, Race, check_agreement
from benchmarks.speed.models import Model, between, narx

with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
    import pyrenn

ROWS = 5_000


def seconds_per_iteration(bench: Bench, model: Model, u: np.ndarray, y: np.ndarray) -> float:
    """A longer fit less a shorter one, so that rejected steps count and set-up does not."""

    def fit(iterations: int) -> int:
        result = dn.fit(
            model.net,
            u,
            y,
            method="lm",
            accelerate=False,
            penalty=0.0,
            grow_horizon=False,
            validation=0,
            starts=1,
            remedies=(),
            standardize=False,
            max_iterations=iterations,
        )
        return len(result.history)

    extra = fit(12) - fit(2)
    return (bench.rested(lambda: fit(12)) - bench.seconds(lambda: fit(2))) / extra


def pyrenn_seconds(bench: Bench, model: Model, u: np.ndarray, y: np.ndarray) -> float:
    """The body of pyrenn's training loop, with its first trial step accepted."""
    p = model.matrices()
    input_delays, feedback_delays = range(len(p.input)), range(1, len(p.feedback) + 1)
    net = pyrenn.CreateNN([1, len(p.bias), 1], list(input_delays), [], list(feedback_delays))
    net["w"] = p.flat()  # With one input and one output, its order is that of the matrices.
    data = {"P": u.T, "Y": y.T, "a": {}, "q0": 0}
    slopes = []

    def iterate() -> None:
        jacobian, _, errors = pyrenn.RTRL(net, data)
        slopes.append(jacobian.T @ errors)
        net["w"] -= np.linalg.inv(jacobian.T @ jacobian + 3 * np.eye(net["N"])) @ slopes[0]
        pyrenn.calc_error(net, data)

    seconds = bench.once(iterate)
    check_agreement("pyrenn", 2 * slopes[0], model.matrices(model.net.gradient(u, y)).flat())
    return seconds


def levenberg_marquardt(bench: Bench) -> Iterator[Race]:
    rng = np.random.default_rng([bench.seed, 4])
    for weights in (between(rng, 100, 150), between(rng, 250, 400), between(rng, 600, 700)):
        taps = between(rng, 4, 8)
        model, plant = (narx(rng, round(weights / (2 * taps + 2)), taps, taps) for _ in range(2))
        u, noise = model.data(rng, ROWS)
        y = plant.net.simulate(3 * u) + 0.01 * noise
        size = model.net.parameters.size
        seconds = seconds_per_iteration(bench, model, u, y)
        work = f"LM iteration, {size} weights; {ROWS:,} rows"
        share = ROWS * (size**2 + model.operations("jacobian")) / seconds / bench.blas_rate

        peer = ("pyrenn", pyrenn_seconds(bench, model, u, y)) if bench.with_peers else None
        yield Race(work, seconds, peer, 200, share_of_limit=share)
        rows = model.net.jacobian(u)[:, 0]
        layouts = [np.ascontiguousarray(rows), np.asfortranarray(rows)]
        blas = [Peer("BLAS, JᵀJ alone", lambda j=j: j.T @ j) for j in layouts]
        yield Race(work, seconds, bench.fastest(blas, rows.T @ rows), 0.5, share_of_limit=share)
