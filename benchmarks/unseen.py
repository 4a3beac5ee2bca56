"""The table of `defaults` and `identify`: scores on records that neither was tuned for."""

import argparse
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

import dynnet as dn
from benchmarks.plants import PLANTS
from benchmarks.records import read

WINDOW = 20
HEADER = ["Record", "Median", "Worst seed", "Best peer", "Median / peer"]

# The best score of least-squares ARX, SysIdentPy's FROLS and ReservoirPy: see docs/accuracy.md.
BEST_PEER = {
    "daisy_hair_dryer": 0.115,
    "daisy_robot_arm": 0.187,
    "daisy_industrial_dryer": 0.614,
    "daisy_steamgen": 0.180,
    "maglev_hagan": 0.356,
}

Train = Callable[[np.ndarray, np.ndarray, int], dn.Network]  # From u, y and a seed.


class Run(NamedTuple):
    error: float  # Free-run RMSE over the training deviation, averaged over outputs.
    seconds: float
    network: dn.Network


def parser(description: str, seeds: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sets", nargs="*", metavar="SET", help=", ".join([*BEST_PEER, *PLANTS]))
    parser.add_argument("--seeds", type=int, default=seeds)
    parser.add_argument(
        "--tuning", action="store_true", help="score on the end of the training record"
    )
    return parser


def table(
    arguments: argparse.Namespace, train: Train, more_cells: Callable[[list[Run]], list[str]]
) -> Iterator[list[str]]:
    """A row for each record: the cells of `HEADER`, then `more_cells` of its runs, best first."""
    tuning, ratios = arguments.tuning, []
    for name in arguments.sets or [*BEST_PEER, *(PLANTS if tuning else ())]:
        runs = [measure(name, train, seed, tuning) for seed in range(arguments.seeds)]
        runs.sort(key=lambda run: run.error)
        median = np.median([run.error for run in runs])
        peer, more = ["", ""], more_cells(runs)
        if name in BEST_PEER and not tuning:
            ratios.append(median / BEST_PEER[name])
            peer = [f"{BEST_PEER[name]:.3f}", f"{ratios[-1]:.2f}"]
        yield [f"`{name}`", f"{median:.3f}", f"{runs[-1].error:.3f}", *peer, *more]
    if ratios:
        mean = np.exp(np.mean(np.log(ratios)))
        yield ["Geometric mean", "", "", "", f"{mean:.2f}", *[""] * len(more)]


def measure(name: str, train: Train, seed: int, tuning: bool) -> Run:
    u, y, u_test, y_test = split(name, seed, tuning)
    began = time.perf_counter()
    network = train(u, y, seed)
    seconds = time.perf_counter() - began
    rmse = dn.evaluate(network, u_test, y_test, warm_up=WINDOW).rmse
    return Run(float(np.mean(rmse / y.std(axis=0))), seconds, network)


def split(name: str, seed: int, tuning: bool) -> tuple[np.ndarray, ...]:
    """u and y to train on, then u and y to score on."""
    if name in PLANTS:
        plant, rows = PLANTS[name]
        u, y = (
            part.reshape(len(part), -1) for part in plant(np.random.default_rng(seed), rows + 2000)
        )
    elif tuning:
        u, y = read(name, "train")
        rows = len(u) * 3 // 4
    else:
        return *read(name, "train"), *read(name, "test")
    return u[:rows], y[:rows], u[rows:], y[rows:]
