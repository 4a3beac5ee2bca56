"""How a call is timed, how a peer's answer is checked, and how a result is printed."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

Call = Callable[[], Any]

BATCH_SECONDS = 0.04
BATCHES = 3
# BLAS and OpenMP threads spin for a while after their work, on cores that the next runner needs.
REST_SECONDS = 0.12


@dataclass(frozen=True)
class Peer:
    """One way to write the work in another library. `answer` puts its result in dynnet's form."""

    name: str
    call: Call
    answer: Callable[[Any], Any] = np.asarray


@dataclass
class Bench:
    """The settings of one run of the benchmark."""

    seed: int = 0
    clock: Callable[[], float] = time.perf_counter
    with_peers: bool = True

    def once(self, call: Call) -> float:
        start = self.clock()
        call()
        return self.clock() - start

    def seconds(self, call: Call, to_beat: float = math.inf) -> float:
        """The time of a warm call, from the best of a few batches. A clear loser gets one call."""
        best = self.once(call)
        if best > max(1.5 * to_beat, BATCH_SECONDS / 10):
            return best
        calls = range(math.ceil(BATCH_SECONDS / max(best, 1e-6)))

        def batch() -> None:
            for _ in calls:
                call()

        if best > 0.5:
            return min(best, self.once(call))
        return min(self.once(batch) for _ in range(BATCHES)) / len(calls)

    def rested(self, call: Call) -> float:
        """As `seconds`, once the threads of whatever ran before have stopped spinning."""
        time.sleep(REST_SECONDS)
        return self.seconds(call)

    def fastest(self, peers: Iterable[Peer], expected: Any) -> tuple[str, float] | None:
        """The quickest of the peers, each of which must first give dynnet's answer."""
        if not self.with_peers:
            return None
        name, best = "", math.inf
        time.sleep(REST_SECONDS)
        for peer in peers:
            check_agreement(peer.name, peer.answer(peer.call()), expected)
            if (seconds := self.seconds(peer.call, best)) < best:
                name, best = peer.name, seconds
        time.sleep(REST_SECONDS)
        return name, best

    @cached_property
    def blas_rate(self) -> float:
        """Floating-point operations a second in a large matrix product: the machine's limit."""
        left, right, product = np.random.default_rng(0).normal(size=(3, 1536, 1536))
        seconds = self.seconds(lambda: np.matmul(left, right, out=product))
        time.sleep(REST_SECONDS)
        return 2 * len(product) ** 3 / seconds


def check_agreement(name: str, answer: Any, expected: Any) -> None:
    scale = np.abs(expected).max()
    np.testing.assert_allclose(answer, expected, 0, 1e-9 * scale, err_msg=name, strict=True)


@dataclass(frozen=True)
class Race:
    """dynnet against its fastest peer. `goal` is the speed-up to reach. Times are per `count`."""

    work: str
    seconds: float
    peer: tuple[str, float] | None
    goal: float
    count: int = 1
    share_of_limit: float | None = None

    HEADER = ("Work", "dynnet", "Against", "Its time", "Speed-up", "Goal", "Share of BLAS rate")

    def cells(self) -> list[str]:
        against = ["", "", "", ""]
        if self.peer:
            name, seconds = self.peer
            ratio = seconds / self.seconds
            goal = f"{self.goal:g}×" + ("" if ratio >= self.goal else " **missed**")
            against = [name, duration(seconds / self.count), f"{digits(ratio)}×", goal]
        share = "" if self.share_of_limit is None else f"{self.share_of_limit:.0%}"
        return [self.work, duration(self.seconds / self.count), *against, share]


def digits(value: float) -> str:
    """Three significant digits, with no exponent."""
    return f"{float(f'{value:.3g}'):,g}"


def duration(seconds: float) -> str:
    for unit, size in [("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)]:
        if seconds >= size:
            return f"{digits(seconds / size)} {unit}"
    return f"{digits(seconds / 1e-9)} ns"


def megabytes(count: float) -> str:
    return f"{digits(count / 1e6)} MB"
