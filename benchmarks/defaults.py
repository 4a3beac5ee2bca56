"""One NARX and the default `fit`, on records that neither was chosen for.

python -m benchmarks.defaults [SET ...] [--seeds 20]
python -m benchmarks.defaults --tuning    # simulated plants, and no test record
"""

import numpy as np

import dynnet as dn
from benchmarks import unseen
from benchmarks.records import print_table


def train(u: np.ndarray, y: np.ndarray, seed: int) -> dn.Network:
    net = dn.narx(u.shape[1], y.shape[1], 8, range(5), range(1, 6), seed=seed)
    return dn.fit(net, u, y, seed=seed).network


def median_time(runs: list[unseen.Run]) -> list[str]:
    return [f"{np.median([run.seconds for run in runs]):.1f} s"]


if __name__ == "__main__":
    arguments = unseen.parser(__doc__, seeds=20).parse_args()
    print_table([*unseen.HEADER, "Time per fit"], unseen.table(arguments, train, median_time))
