"""The adding problem: of 100 random numbers two are marked, and the last row wants their sum.

python -m benchmarks.long_memory [--seeds 3]
"""

import argparse
import time

import numpy as np

import dynnet as dn
from benchmarks.records import print_table

ROWS = 100


def adding_problem(rng: np.random.Generator, records: int) -> tuple[np.ndarray, np.ndarray]:
    numbers, marks = rng.random((records, ROWS)), np.zeros((records, ROWS))
    for low in (0, ROWS // 2):
        marks[np.arange(records), rng.integers(low, low + ROWS // 2, records)] = 1
    y = np.full((records, ROWS, 1), np.nan)
    y[:, -1, 0] = (numbers * marks).sum(axis=1)
    return np.stack([numbers, marks], axis=2), y


def measure(seed: int) -> list[object]:
    rng = np.random.default_rng(seed)
    net = dn.lstm(2, 1, 34, seed=seed)
    u, y = adding_problem(rng, 2000)
    u_test, y_test = adding_problem(rng, 500)
    began = time.perf_counter()
    result = dn.fit(net, u, y, seed=seed)
    seconds = time.perf_counter() - began
    error = np.mean((result.network.simulate(u_test) - y_test)[:, -1] ** 2)
    return [
        seed,
        net.parameters.size,
        f"{error:.1e}",
        f"{y_test[:, -1].var():.2f}",
        f"{seconds:.0f} s",
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    header = ["Seed", "Parameters", "Test MSE", "MSE without memory", "Time"]
    print_table(header, map(measure, range(parser.parse_args().seeds)))
