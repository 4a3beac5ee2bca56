"""Free-run test error on the public identification benchmarks.

python -m benchmarks.accuracy [ROW ...] [--seeds 5]
"""

import argparse
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import dynnet as dn
from benchmarks.records import print_table, read

MODELS = Path(__file__).parent.parent / "models"


@dataclass(frozen=True)
class Row:
    """A model, fitted once for each entry of `records` and scored on that entry's tests.

    A row's name is that of its model file, and of its folder of records.
    """

    records: dict[str, tuple[str, ...]]
    window: int  # The rows of a test record that the model is shown, and isn't scored on.
    unit: str
    per_unit: float = 1.0
    kind: str = "black box"


SILVERBOX_TESTS = ("test_multisine", "test_arrow_full", "test_arrow_no_extrapolation")
ROWS = {
    "silverbox": Row({"train": SILVERBOX_TESTS}, 50, "mV", 1e3),
    "wiener_hammerstein": Row({"train": ("test",)}, 50, "mV", 1e3),
    "cascaded_tanks": Row({"train": ("test",)}, 50, "V", kind="grey box"),
    "emps": Row({"train": ("test",)}, 20, "mm", 1e3, "grey box"),
    "ced": Row({"train_1": ("test_1",), "train_2": ("test_2",)}, 10, "ticks/s", kind="grey box"),
}


def measure(name: str, seed: int) -> tuple[list[float], float]:
    """The RMSE on each test record, and the seconds of the slowest fit."""
    row, errors, seconds = ROWS[name], [], 0.0
    for training, tests in row.records.items():
        u, y = read(name, training)
        began = time.perf_counter()
        network = dn.fit(dn.load(MODELS / f"{name}.yaml", seed=seed), u, y, seed=seed).network
        seconds = max(seconds, time.perf_counter() - began)
        for test in tests:
            score = dn.evaluate(network, *read(name, test), warm_up=row.window)
            errors.append(row.per_unit * score.rmse[0])
    return errors, seconds


def summarise(name: str, seeds: int) -> list[str]:
    row = ROWS[name]
    errors, seconds = zip(*(measure(name, seed) for seed in range(seeds)), strict=True)
    median, worst = (
        " / ".join(f"{e:#.3g}" for e in f(errors, axis=0)) for f in (np.median, np.max)
    )
    return [f"`{name}`, {row.unit}", row.kind, median, worst, f"{np.median(seconds):.1f} s"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - ROWS.keys():
        parser.error(f"no row {unknown.pop()!r}; choose from {', '.join(ROWS)}")
    print_table(
        ["Benchmark", "Model", "Median RMSE", "Worst seed", "Time per fit"],
        (summarise(name, arguments.seeds) for name in arguments.rows or ROWS),
    )
