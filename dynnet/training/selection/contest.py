"""The contest among candidates: rounds on one fold, then a final on all of them."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, zip_longest
from typing import TypeVar

from dynnet.network.network import Network
from dynnet.training.fit import fit
from dynnet.training.horizons import NO_SKILL
from dynnet.training.runner import Progress, limited, run_tasks, stop_requested
from dynnet.training.selection.candidates import (
    Candidate,
    Plant,
    linear_opening,
    neighbours,
    nonlinear_opening,
    pilots,
)
from dynnet.training.selection.folds import Attempt, Fold, Rows, attempt

ROUNDS = 8
ROUND_SIZE = 8
LEADERS = 3  # Whose neighbours make up a round.
PATIENCE = 3  # Rounds without a better leader.
FINALISTS = 8
EXACT = 1e-6  # Errors below this are rounding, so the smaller model wins.

Result = TypeVar("Result")


@dataclass(frozen=True)
class Entry:
    """A line of the ranking. An error is the RMSE over the output's deviation, on held-out rows."""

    candidate: Candidate
    attempts: tuple[Attempt, ...] = field(repr=False)  # One for each fold that it was tried on.

    @property
    def parameters(self) -> int:
        return self.attempts[0].network.parameters.size

    @property
    def is_cross_validated(self) -> bool:
        return len(self.attempts) > 1

    @property
    def error(self) -> float:
        return sum(attempt.error for attempt in self.attempts) / len(self.attempts)


@dataclass
class Contest:
    """Each phase is given the `share` of the budget that may have been spent when it ends."""

    plant: Plant
    folds: list[Fold]
    seed: int
    budget: float
    executor: Executor | None
    progress: Progress | None
    started: float
    horizon: float = math.inf  # At which candidates are trained and judged.
    hurried: bool = False  # Whether the clock cut any work short.
    entries: dict[Candidate, Entry] = field(default_factory=dict)
    tried: set[Candidate] = field(default_factory=set)

    def ranking(self) -> list[Entry]:
        """The best start of each architecture, best first. Finalists come before all others."""
        best: dict[Candidate, Entry] = {}
        for entry in sorted(self.entries.values(), key=lambda e: (-len(e.attempts), self.cost(e))):
            best.setdefault(entry.candidate.architecture, entry)
        return list(best.values())

    def cost(self, entry: Entry) -> float:
        """The error, raised for each doubling of the parameters by what luck could gain."""
        luck = 1 / math.sqrt(sum(fold.rows for fold in self.folds))
        doubt = 2 if all(one.runs_away for one in entry.attempts) else 1
        return doubt * max(entry.error, EXACT) * (1 + luck) ** math.log2(entry.parameters)

    def until(self, share: float) -> float:
        """The seconds left until this share of the budget is spent."""
        return self.started + share * self.budget - time.time()

    def search(self, share: float) -> None:
        """Open with every family, then try changes to the leaders until none improves."""
        with limited(self.until(share)):
            if self.plant.inputs.columns:
                self._open()
            if all(entry.error >= NO_SKILL for entry in self.entries.values()):
                self._choose_horizon()
                self._open()
            best, idle = math.inf, 0
            for _ in range(ROUNDS):
                leaders = self._leaders(LEADERS)
                if not leaders or stop_requested():
                    break
                cost = self.cost(leaders[0])
                best, idle = (cost, 0) if cost < 0.99 * best else (best, idle + 1)
                if idle >= PATIENCE:
                    break
                self._round(self._changes_to(leaders))

    def cross_validate(self, share: float) -> None:
        """Try the leaders on the other folds, since one short stretch can crown a lucky model."""
        finalists, others = self._leaders(FINALISTS), self.folds[1:]
        tasks = [
            self._task(entry.candidate, fold, self.horizon)
            for entry in finalists
            for fold in others
        ]
        with limited(self.until(share)):
            attempts = self._run(tasks, "cross-validating")
        for index, entry in enumerate(finalists):
            its = attempts[index * len(others) : (index + 1) * len(others)]
            finished = [one for one in its if one and not one.cut_short]
            self.hurried |= any(one and one.cut_short for one in its)
            if len(finished) == len(others) and all(one.error < math.inf for one in finished):
                self.entries[entry.candidate] = Entry(entry.candidate, (*entry.attempts, *finished))

    def winner(self, everything: Rows, share: float) -> Network:
        """Of the leader's networks, the best over all folds; trained further if that is safe."""
        leader = self.ranking()[0]
        steady = [one for one in leader.attempts if not one.runs_away] or leader.attempts
        network = min(
            (one.network for one in steady),
            key=lambda one: sum(fold.error(one, self.horizon) for fold in self.folds),
        )
        is_reservoir = leader.candidate.family == "ESN"
        if leader.is_cross_validated and not is_reservoir:
            return network  # On few rows, training it further does more harm than good.
        # Its values are now given, and LM wouldn't penalise those unasked. Ridge regression does.
        task = partial(
            fit,
            network,
            *everything,
            seed=self.seed,
            horizon=self.horizon,
            grow_horizon=False,
            method="auto" if is_reservoir else "lm",
            penalty="auto" if is_reservoir else "bayesian",
            validation=0.1,
        )
        with limited(self.until(share)):
            (result,) = self._run([task], "training on all rows")
        return result.network if result else network

    def _run(self, tasks: Sequence[Callable[[], Result]], doing: str) -> list[Result | None]:
        def waiting(done: int) -> None:
            if self.progress is not None:
                spent = min(1.0, (time.time() - self.started) / self.budget)
                best = f", best {self.ranking()[0].error:.3g}" if self.entries else ""
                self.progress(spent, f"{doing}: {done} of {len(tasks)}{best}")

        if self.entries and stop_requested():
            self.hurried = True
            return [None] * len(tasks)
        results = run_tasks(tasks, self.executor, waiting)
        self.hurried |= stop_requested() is not None
        return results

    def _task(
        self, candidate: Candidate, fold: Fold, horizon: float | None
    ) -> Callable[[], Attempt | None]:
        # No candidate may use up the time of all the others.
        return partial(attempt, candidate, self.plant, fold, horizon, self.seed, self.budget / 5)

    def _changes_to(self, leaders: list[Entry]) -> list[Candidate]:
        """A round of their untried neighbours, in which the first leader has every other turn."""
        first, *others = (
            [new for new in neighbours(self.plant, one.candidate) if new not in self.tried]
            for one in leaders
        )
        return list(dict.fromkeys(_in_turn([first, _in_turn(others)])))[:ROUND_SIZE]

    def _open(self) -> None:
        linear = linear_opening(self.plant)
        # One network goes early, so that a short budget isn't spent on linear models alone.
        self._round([linear[0], nonlinear_opening(self.plant, linear[0])[0], *linear[1:]])
        ranked = [one.candidate for one in self.ranking() if one.candidate.family == "linear"]
        self._round(nonlinear_opening(self.plant, (ranked or linear)[0]))

    def _round(self, candidates: list[Candidate]) -> None:
        candidates = [new for new in dict.fromkeys(candidates) if new not in self.tried]
        self.tried.update(candidates)
        tasks = [self._task(candidate, self.folds[0], self.horizon) for candidate in candidates]
        for result in filter(None, self._run(tasks, "trying candidates")):
            self.entries[result.candidate] = Entry(result.candidate, (result,))
            self.hurried |= result.cut_short

    def _choose_horizon(self) -> None:
        """A series, or a chaotic or unstable plant, is judged only as far as it can be foreseen."""
        fold = self.folds[0]
        tasks = [self._task(candidate, fold, None) for candidate in pilots(self.plant)]
        attempts = list(filter(None, self._run(tasks, "choosing a horizon")))
        if attempts:
            # A pilot that foresees nothing is no worse far ahead, so only the best one counts.
            self.horizon = min(attempts, key=lambda one: fold.error(one.network, 1)).horizon
        if self.horizon < math.inf:
            self.tried.clear()
        for one in [*attempts, *(entry.attempts[0] for entry in self.entries.values())]:
            judged = replace(one, error=fold.error(one.network, self.horizon))
            self.entries[one.candidate] = Entry(one.candidate, (judged,))

    def _leaders(self, count: int) -> list[Entry]:
        """The best of each family that is near the lead, then each one's second best, and so on."""
        ranking = self.ranking()
        families: dict[str, list[Entry]] = {}
        for entry in ranking:
            if entry.error <= 2 * max(ranking[0].error, EXACT):
                families.setdefault(entry.candidate.family, []).append(entry)
        return _in_turn(list(families.values())[: count - 1])[:count]


def _in_turn(queues: list[list[Result]]) -> list[Result]:
    """The first of each queue, then the second of each, and so on."""
    return [item for item in chain(*zip_longest(*queues)) if item is not None]
