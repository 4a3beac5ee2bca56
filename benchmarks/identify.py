"""`identify` with no options, on records that it wasn't tuned for.

python -m benchmarks.identify [SET ...] [--seeds 3] [--budget 30]
python -m benchmarks.identify --tuning    # simulated plants, and no test record
"""

from functools import partial

import numpy as np

import dynnet as dn
from benchmarks import unseen
from benchmarks.records import print_table


def train(budget: float, u: np.ndarray, y: np.ndarray, seed: int) -> dn.Network:
    return dn.identify(u, y, budget=budget, seed=seed).network


def model_and_time(runs: list[unseen.Run]) -> list[str]:
    """The median run's model, and the longest time."""
    model = runs[len(runs) // 2].network.spec.description
    return [model, f"{max(run.seconds for run in runs):.1f} s"]


if __name__ == "__main__":
    parser = unseen.parser(__doc__, seeds=3)
    parser.add_argument("--budget", type=float, default=30)
    arguments = parser.parse_args()
    print_table(
        [*unseen.HEADER, "Median's model", "Time"],
        unseen.table(arguments, partial(train, arguments.budget), model_and_time),
    )
