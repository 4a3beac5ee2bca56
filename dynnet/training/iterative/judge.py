"""Which of all the steps of all the starts gave the best network.

Among hundreds of steps, one is sure to suit a single held-out run by luck. So the score is a
geometric mean of several estimates of the error, and close calls go to the safer network.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from dynnet.engine.batch import Batch
from dynnet.engine.engine import Engine
from dynnet.training.iterative.job import Job, Outcome, Point
from dynnet.training.objective import Objective
from dynnet.training.sample import Sample
from dynnet.training.stability import far_state, runs_away
from dynnet.training.traits import is_ruled_by_linear_loops

SHORT_HORIZON = 12  # Many short runs hold far more independent evidence than one long one.
REHEARSAL = 4000  # Rows of made-up input.
STRETCHES, STRETCH_ROWS = 8, 250  # A rehearsal is cut from the inputs in such stretches.
REST = 1000  # Rows of steady input, after which a stable plant has settled.
OPTIMISM = 3.0  # Akaike's is 1, for a model that is linear in its parameters and wasn't selected.

# Factors on the score.
NONLINEAR = 1.07  # Where the network has a linear part that could do the job alone.
UNFINISHED = 1.03  # Trained at a shorter horizon, and so biased by noise in the measurements.
CREEPING = 1.4  # At most: its nonlinear branches keep it from coming to one resting point.
ESCAPING = 2.0  # It runs away far from the data.


class Judge:
    """`sample` is the training rows that the points have seen."""

    def __init__(self, job: Job, sample: Sample) -> None:
        self._job = job
        self._training = job.objective(sample, job.horizon)
        self._held_out = self._objective(job.horizon)
        is_long = job.horizon is None or job.horizon > SHORT_HORIZON
        restarts = job.task.twin.structure.fed_back_outputs
        self._short = self._objective(SHORT_HORIZON) if is_long and restarts else None
        self._linear: Point | None = None  # The latest linear model.
        self._may_escape = job.horizon is None and is_ruled_by_linear_loops(job.task.twin)

    def offer(self, point: Point, best: Outcome) -> float:
        """Keep the point if it is the best yet, and give its held-out error, or else its own."""
        job = self._job
        if point.is_linear:
            self._linear = point
        if self._held_out is None:
            error = job.error(self._training, point)
            score = error * (1 + OPTIMISM * point.optimism)
        else:
            error = self._error(self._held_out, point)
            score = self._score(point, error, best.score)
        if job.linear and not point.is_linear:
            score *= NONLINEAR
        if point.horizon != job.horizon:
            score *= UNFINISHED
        # These factors each take a run, so they are found only for a point that may still win.
        if score < best.score and self.escapes(point):
            score *= ESCAPING
        if score < best.score and not point.is_linear:
            score *= self._wildness(point)
        if score < best.score and not point.is_linear:
            score *= self.creep(point, error)
        if score < best.score or best.score == np.inf:
            best.point, best.error, best.score = point, error, score
        return error

    def escapes(self, point: Point) -> bool:
        """Whether the network would run away on a longer record, or on larger inputs."""
        linear, twin = self._job.linear, self._job.task.twin
        if linear is not None:
            return linear.escapes(point.parameters)
        return self._may_escape and runs_away(twin, point.parameters, far_state(twin))

    def held_out_error(self, horizon: int | None) -> Callable[[Point], float]:
        """The function that gives it at this horizon. It is zero if no rows are held out."""
        objective = self._objective(horizon)
        return lambda point: self._error(objective, point) if objective else 0.0

    def _score(self, point: Point, error: float, to_beat: float) -> float:
        """The geometric mean of the estimates, or inf as soon as it is sure to lose."""
        # The third estimate is the training error, raised as in Akaike's final prediction error.
        # It earns no credit for being far below the held-out one.
        held_out, least = error, error / 3
        if self._short is not None:
            held_out = (error * min(error, self._error(self._short, point)) ** 2) ** (1 / 3)
        if held_out**0.75 * least**0.25 >= to_beat:
            return np.inf
        predicted = self._job.error(self._training, point) * (1 + OPTIMISM * point.optimism)
        return held_out**0.75 * max(predicted, least) ** 0.25

    def _wildness(self, point: Point) -> float:
        """A factor for straying much further from the linear model on new inputs than on the old.

        The new ones are the old in another order. They can set off an oscillation, or a second
        equilibrium, that the network has learnt in order to fit a disturbance.
        """
        if self._linear is None or self._job.horizon is not None:
            return 1.0
        rehearsal = self._rehearsal
        targets = rehearsal.outputs(self._linear.parameters)
        rehearsal = replace(rehearsal, batch=replace(rehearsal.batch, targets=targets))
        strayed = rehearsal.error_at(point.parameters)
        usual = self._job.error(self._training, self._linear)
        return 1.0 if strayed <= 2 * usual else min(strayed / (2 * usual + 1e-300), ESCAPING)

    def creep(self, point: Point, error: float) -> float:
        """A factor for creeping or settling apart under a steady input, unlike the linear part.

        A lively record hides such slow modes, and a quiet one would be far off. Some plants
        do have them, so this only decides between networks that fit about as well.
        """
        linear = self._job.linear
        if linear is None or self._job.horizon is not None:
            return 1.0

        def spread(engine: Engine) -> float:
            outputs, _ = engine.run(self._coming_to_rest)
            late = self._coming_to_rest.spans[:, 1:] - np.arange(1, REST // 2)
            with np.errstate(invalid="ignore", over="ignore"):
                return np.ptp(outputs[late.ravel()], axis=0).max()

        whole = spread(self._job.task.twin.engine.with_parameters(point.parameters))
        part = linear.network.engine.with_parameters(point.parameters[linear.free])
        if not (whole > error / 2 > 0 and whole > 3 * spread(part)):
            return 1.0
        return min(1 + 0.1 * whole / error, CREEPING)

    @cached_property
    def _coming_to_rest(self) -> Batch:
        """Stretches of the rehearsal, each followed by its mean input."""
        rehearsal = self._rehearsal.batch
        lively = [part[-STRETCH_ROWS:] for part in np.array_split(rehearsal.inputs, STRETCHES)]
        steady = np.tile(rehearsal.inputs.mean(axis=0), (REST, 1))
        stops = np.cumsum([len(part) + REST for part in lively])
        inputs = np.vstack([rows for part in lively for rows in (part, steady)])
        spans = np.column_stack([[0, *stops[:-1]], stops])
        return Batch(inputs, spans, np.repeat(rehearsal.states, STRETCHES, axis=0))

    @cached_property
    def _rehearsal(self) -> Objective:
        """A run on stretches of the training inputs, in a random order."""
        training = self._job.task.training
        rows = np.flatnonzero(training.covered)
        length = int(np.clip(len(rows) // STRETCHES, 1, STRETCH_ROWS))
        begins = np.random.default_rng(0).integers(len(rows) - length + 1, size=REHEARSAL // length)
        inputs = training.inputs[rows[(begins[:, None] + np.arange(length)).ravel()]]
        twin, spans = self._job.task.twin, np.array([[0, len(inputs)]])
        return Objective(twin, Batch(inputs, spans, twin.engine.initial_state[None]))

    def _error(self, held_out: Objective, point: Point) -> float:
        return self._job.error(held_out, point, own_records=self._job.task.whole is not None)

    def _objective(self, horizon: int | None) -> Objective | None:
        """The held-out rows at this horizon, if there are any."""
        sample, structure = self._job.task.validation, self._job.task.twin.structure
        if sample is None:
            return None
        if not structure.hidden_state and not np.isnan(sample.outputs).any():
            # The last few measurements decide the whole state.
            memory = sum(structure.depths.values())
            starts = np.maximum(sample.spans[:, 0], sample.first - memory)
            sample = replace(sample, spans=np.column_stack([starts, sample.spans[:, 1]]))
        return self._job.objective(sample, horizon)
