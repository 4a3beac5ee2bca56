"""The accuracy of echo state networks: python -m benchmarks.reservoir_accuracy [ROW...]

Settings are chosen on validation rows, and test rows are scored only for the chosen ones.
"""

import itertools
import multiprocessing
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import dynnet as dn
from benchmarks import chaos
from benchmarks.records import path, print_table, read
from benchmarks.reservoir_contest import Contest, Forecasts, dynnet_score, reservoirpy_score

SEEDS = range(5)
SEARCH_SEED = 100


def summary(scores: list[float]) -> str:
    return f"{np.median(scores):.3g} ({min(scores):.3g} to {max(scores):.3g})"


def mackey_glass() -> list[list[str]]:
    """The error 84 steps into a free run that follows 1,000 forced ones, over 50 trials."""
    training, validation, test = (
        chaos.mackey_glass(length, seed) for seed, length in enumerate((21_000, 54_200, 54_200))
    )

    def error(units: int, settings: dict[str, Any], seed: int, series: np.ndarray) -> float:
        net = dn.esn(0, 1, units, seed=seed, **settings)
        net = dn.fit(net, None, training, warm_up=1000, method="ridge").network
        trials = series.reshape(50, 1084, 1)
        states = net.warm_up(None, list(trials[:, :1000]), state=net.state())
        misses = np.array(net.simulate(steps=84, state=states))[:, -1] - trials[:, -1]
        return float(np.sqrt(np.mean(misses**2)) / series.std())

    grid = [
        {"leak": leak, "spectral_radius": radius, "feedback": feedback}
        for leak, radius, feedback in itertools.product((0.3, 0.45), (0.9, 1.1), (0.2, 0.4))
    ]
    best = min(grid, key=lambda settings: error(400, settings, SEARCH_SEED, validation))
    return [
        [
            f"Mackey-Glass, NRMSE at step 84; {units:,} units",
            summary([error(units, best, seed, test) for seed in SEEDS]),
            "",
        ]
        for units in (400, 1000)
    ]


def utterances(name: str) -> tuple[list[np.ndarray], np.ndarray]:
    """Each one's rows, with 1 / its length as a last input, and its speaker."""
    table = np.loadtxt(path("japanese_vowels", name), delimiter=",", skiprows=1)
    records = np.split(table, np.flatnonzero(np.diff(table[:, 0])) + 1)
    inputs = [np.column_stack([rows[:, 2:], np.full(len(rows), 1 / len(rows))]) for rows in records]
    return inputs, np.array([int(rows[0, 1]) - 1 for rows in records])


def classifier(radius: float, seed: int, units: int = 1000) -> dn.Network:
    """A readout of a fast reservoir's mean state, and of a slow one's last state."""
    model = dn.Builder().input("u", 12).input("share").layer("y", 9).output("y")
    for name, leak in [("fast", 1.0), ("slow", 0.2)]:
        bias = {"init": {"scale": 0.5}, "trainable": False}
        recurrence = {"spectral_radius": radius if name == "fast" else 0.9, "density": 0.01}
        model.layer(name, units, "tanh", bias=bias, leak=leak)
        model.connect("u", name, trainable=False, init={"scale": 0.15})
        model.connect(name, name, 1, trainable=False, init=recurrence)
    model.layer("part", units, combine="product").connect("fast", "part", pattern="identity")
    model.connect("share", "part", values=np.ones((units, 1)), trainable=False)
    model.layer("mean", units, bias=False).connect("part", "mean", pattern="identity")
    model.connect("mean", "mean", 1, pattern="identity")
    return model.connect("mean", "y").connect("slow", "y").build(seed)


def japanese_vowels() -> list[list[str]]:
    """Test errors. Five-fold cross-validation on the training set chooses the settings."""
    inputs, speakers = utterances("train")
    targets = [np.full((len(rows), 9), np.nan) for rows in inputs]
    for rows, speaker in zip(targets, speakers, strict=True):
        rows[-1] = np.eye(9)[speaker]

    def votes(settings: Any, seed: int, fitted: np.ndarray, unseen: list[np.ndarray]) -> np.ndarray:
        radius, penalty = settings
        u, y = [inputs[index] for index in fitted], [targets[index] for index in fitted]
        result = dn.fit(classifier(radius, seed), u, y, penalty=penalty, validation=0, warm_up=0)
        return np.array([rows[-1] for rows in result.network.simulate(unseen)])

    def cross_validated(settings: Any) -> tuple[int, float]:
        scores, folds = np.empty((len(inputs), 9)), np.arange(len(inputs)) % 5
        for held in (folds == fold for fold in range(5)):
            unseen = list(itertools.compress(inputs, held))
            scores[held] = votes(settings, SEARCH_SEED, np.flatnonzero(~held), unseen)
        errors = int(np.sum(scores.argmax(axis=1) != speakers))
        return errors, float(np.sum((scores - np.eye(9)[speakers]) ** 2))

    grid = itertools.product((0.2, 0.7), (0.03, 0.3, 3))
    best = min(grid, key=cross_validated)
    unseen, truth = utterances("test")
    everything = np.arange(len(inputs))
    found = [votes(best, seed, everything, unseen).argmax(axis=1) for seed in SEEDS]
    errors = summary([np.sum(named != truth) for named in found])
    return [["Japanese vowels, errors in 370; 2 × 1,000 units", errors, ""]]


def relative_rms(found: np.ndarray, wanted: np.ndarray) -> float:
    return float(np.sqrt(np.mean((found - wanted) ** 2) / wanted.var()))


def narma10() -> Contest:
    return Contest(*chaos.narma10(6000, 0), 300, 3000, 4000, relative_rms)


def santa_fe(one_step: bool) -> Contest:
    y = np.vstack([read("santafe_laser", name)[1] for name in ("train", "test")])
    if one_step:
        return Contest(y[:-1], y[1:], 200, 799, 999, relative_rms)
    starts = Forecasts(100, range(800, 901, 25), [1000])
    return Contest(None, y, 200, 800, 1000, relative_rms, starts)


def lorenz() -> Contest:
    def minus_valid_time(found: np.ndarray, wanted: np.ndarray) -> float:
        """Lyapunov times until the standardised error first exceeds 0.4, averaged over starts."""
        valid = np.sqrt(np.mean((found - wanted) ** 2, axis=-1)) < 0.4
        steps = np.cumprod(valid, axis=1).sum(axis=1).mean()
        return -float(steps) * chaos.LORENZ_STEP * chaos.LORENZ_EXPONENT

    starts = Forecasts(1200, [3000, 3400, 3800], range(5000, 10_000, 500))
    return Contest(None, chaos.lorenz(11_000, 0), 200, 3000, 5000, minus_valid_time, starts)


def against_peer(title: str, make: Callable[[], Contest]) -> list[list[str]]:
    contest = make()
    scores = [
        summary([abs(score(contest, seed)) for seed in SEEDS])
        for score in (dynnet_score, reservoirpy_score)
    ]
    return [[f"{title}; {contest.units} units", *scores]]


ROWS: dict[str, Callable[[], list[list[str]]]] = {
    "lorenz": partial(against_peer, "Lorenz, valid Lyapunov times (more is better)", lorenz),
    "laser": partial(against_peer, "Santa Fe laser, 100-step NRMSE", partial(santa_fe, False)),
    "laser-step": partial(against_peer, "Santa Fe laser, one-step NRMSE", partial(santa_fe, True)),
    "narma10": partial(against_peer, "NARMA10, NRMSE", narma10),
    "mackey-glass": mackey_glass,
    "vowels": japanese_vowels,
}


def measure(name: str) -> list[list[str]]:
    """With one BLAS thread: in chaos, the order of a sum can change a score."""
    with threadpool_limits(1):
        return ROWS[name]()


if __name__ == "__main__":
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        rows = itertools.chain.from_iterable(pool.map(measure, sys.argv[1:] or ROWS))
        print_table(("Median (range) of 5 seeds", "dynnet", "ReservoirPy"), rows)
