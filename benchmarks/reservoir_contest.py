"""dynnet and ReservoirPy on one task, at equal size and with equal tuning.

For a seed, both try the same random settings on the same standardised rows, and keep the one that
scores best on the validation rows. dynnet chooses its own ridge penalty. ReservoirPy tries a grid
of them for every setting, with its QR solver, and is judged by the task's own score.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from reservoirpy import mat_gen, nodes

import dynnet as dn

TRIALS = 8
WASHOUT = 100
PENALTIES = 10.0 ** np.arange(-16, 1, 2)

Scorer = Callable[[bool], float]  # The score on the test rows, or else on the validation rows.


class Forecasts(NamedTuple):
    steps: int
    validation_starts: Sequence[int]
    test_starts: Sequence[int]


@dataclass
class Contest:
    """Rows before `cut` train, those from there to `end` validate, and the rest test.

    With `forecasts` there is no u, and y is generated from each start. A lower `score` is better.
    """

    u: np.ndarray | None
    y: np.ndarray
    units: int
    cut: int
    end: int
    score: Callable[[np.ndarray, np.ndarray], float]
    forecasts: Forecasts | None = None

    def __post_init__(self) -> None:
        self.y = self._standardised(self.y)
        self.u = None if self.u is None else self._standardised(self.u)

    def _standardised(self, rows: np.ndarray) -> np.ndarray:
        return (rows - rows[: self.cut].mean(axis=0)) / rows[: self.cut].std(axis=0)

    def score_run(self, outputs: np.ndarray, test: bool) -> float:
        rows = slice(self.end, None) if test else slice(self.cut, self.end)
        return self.score(outputs[rows], self.y[rows])

    def score_forecasts(self, forecast: Callable[[int, int], np.ndarray], test: bool) -> float:
        assert self.forecasts is not None
        steps = self.forecasts.steps
        starts = self.forecasts.test_starts if test else self.forecasts.validation_starts
        wanted = np.array([self.y[start : start + steps] for start in starts])
        return self.score(np.array([forecast(start, steps) for start in starts]), wanted)


def settings(seed: int) -> Iterator[tuple[float, float, float, float]]:
    """The spectral radius, the leak, and the scalings of the input and of the bias."""
    random = np.random.default_rng(seed)
    for _ in range(TRIALS):
        radius, leak = random.uniform(0.3, 1.1), min(random.uniform(0.4, 1.4), 1)
        yield radius, leak, 10 ** random.uniform(-2, 0), random.uniform(0.1, 1)


def test_score_of_chosen(candidates: Iterator[Scorer]) -> float:
    """The test score of the candidate that does best on the validation rows."""
    return min(candidates, key=lambda score: score(False))(True)


def dynnet_score(contest: Contest, seed: int) -> float:
    u, y, cut, end = contest.u, contest.y, contest.cut, contest.end
    inputs = 0 if u is None else u.shape[1]

    def rows(start: int, stop: int) -> tuple[np.ndarray | None, np.ndarray]:
        return None if u is None else u[start:stop], y[start:stop]

    def forecast(net: dn.Network, start: int, steps: int) -> np.ndarray:
        return net.simulate(steps=steps, state=net.warm_up(*rows(0, start), state=net.state()))

    def candidates() -> Iterator[Scorer]:
        for radius, leak, scaling, bias in settings(seed):
            net = dn.esn(
                inputs,
                y.shape[1],
                contest.units,
                spectral_radius=radius,
                leak=leak,
                input_scaling=scaling,
                feedback=scaling if u is None else False,
                bias_scaling=bias,
                extended=False,
                seed=seed,
            )
            held_out = rows(cut - WASHOUT, end)
            net = dn.fit(net, *rows(0, cut), validation=held_out, warm_up=WASHOUT).network
            if u is None:
                yield partial(contest.score_forecasts, partial(forecast, net))
            else:
                yield partial(contest.score_run, net.simulate(u))

    return test_score_of_chosen(candidates())


def reservoirpy_score(contest: Contest, seed: int) -> float:
    y, cut = contest.y, contest.cut
    u = np.vstack([np.zeros_like(y[:1]), y[:-1]]) if contest.u is None else contest.u

    def forecast(
        reservoir: nodes.Reservoir, readout: nodes.Ridge, states: np.ndarray, start: int, steps: int
    ) -> np.ndarray:
        # Its nodes' checks on every step would take minutes, so this calls what lies below them.
        state, outputs = {"out": states[start]}, np.empty((steps, y.shape[1]))
        for step in range(steps):
            outputs[step] = state["out"] @ readout.Wout + readout.bias
            state = reservoir._step(state, outputs[step])
        return outputs

    def candidates() -> Iterator[Scorer]:
        for radius, leak, scaling, bias in settings(seed):
            reservoir = nodes.Reservoir(
                contest.units,
                lr=leak,
                sr=radius,
                input_scaling=scaling,
                input_connectivity=1,
                rc_connectivity=10 / contest.units,
                Win=mat_gen.uniform,
                bias=np.random.default_rng(seed).uniform(-bias, bias, contest.units),
                seed=seed,
            )
            states = reservoir.run(u)
            for penalty in PENALTIES:
                readout = nodes.Ridge(penalty, solver="qr").fit(states[:cut], y[:cut], WASHOUT)
                if contest.u is None:
                    yield partial(
                        contest.score_forecasts, partial(forecast, reservoir, readout, states)
                    )
                else:
                    yield partial(contest.score_run, readout.run(states))

    return test_score_of_chosen(candidates())
