"""How well a network explains measured records, beside what much simpler models achieve."""

import textwrap
from dataclasses import asdict
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from dynnet.data.records import Records, as_pair
from dynnet.errors import DataError, checked_keywords
from dynnet.evaluation.baselines import linear_predictions
from dynnet.evaluation.findings import Finding, find
from dynnet.evaluation.residuals import SIGNIFICANCE, ResidualTest, residual_tests
from dynnet.evaluation.tables import Table, number, text_table
from dynnet.evaluation.trials import Metrics, Trial
from dynnet.network.network import Network

PREDICTORS = {
    "free_run": "Model, free run",
    "linear_free_run": "Linear ARX, free run",
    "one_step": "Model, one step ahead",
    "linear_one_step": "Linear ARX, one step ahead",
    "last_value": "Last value, one step ahead",
}
NO_FINDINGS = (
    "No sign of copying, instability, a missing lag, or a linear model that free-runs better."
)
NOT_WHITE = (
    "Errors that aren't white may be only noise: a model that is trained to free-run passes noise "
    "and slow disturbances on to its one-step errors. For one-step use, feed the output back "
    "and fit with horizon 1."
)
NO_FEEDBACK = "No output is fed back, so the one-step prediction is the free run."


@checked_keywords
def evaluate(
    network: Network,
    u: Any,
    y: Any,
    *,
    warm_up: int | None = None,
    train: tuple[Any, Any] | None = None,
) -> "Score":
    """Warm up on the first rows of each record, then free-run and score the rest.

    `warm_up` defaults to the longest delay. `train=(u, y)` gives the records to fit the linear
    baseline on. A run that blows up scores an infinite error, and is reported as unstable.
    """
    if warm_up is None:
        warm_up = network.structure.longest_delay
    if not isinstance(warm_up, Integral) or warm_up < 0:
        raise DataError(f"warm_up is {warm_up!r}. Give a whole number of rows, 0 or more.")
    if train is not None and not (isinstance(train, tuple) and len(train) == 2):
        raise DataError("train isn't a pair. Give train=(u, y), with u=None for no inputs.")
    channels = network.input_channels, network.output_channels
    trial = Trial(network, *as_pair(u, y, *channels), int(warm_up))
    return Score(trial, train and as_pair(*train, *channels))


class Score:
    """`rmse` is the free run's, per output column. The rest is worked out when first asked for."""

    def __init__(self, trial: Trial, train: tuple[Records, Records] | None) -> None:
        self.trial, self._train = trial, train
        self.columns = trial.network.output_channels.columns
        self.warm_up = trial.warm_up
        self.rows = int(np.diff(trial.spans).sum())
        self.rmse = trial.rmse(trial.free_run)

    @property
    def fit_percent(self) -> np.ndarray:
        return self.free_run.fit_percent

    @property
    def r2(self) -> np.ndarray:
        return self.free_run.r2

    @cached_property
    def free_run(self) -> Metrics:
        return self.trial.metrics(self.trial.free_run)

    @cached_property
    def one_step(self) -> Metrics:
        return self.trial.metrics(self.trial.one_step)

    @cached_property
    def last_value(self) -> Metrics:
        return self.trial.metrics(self.trial.last_value())

    @cached_property
    def linear_free_run(self) -> Metrics:
        return self.trial.metrics(self._linear[0])

    @cached_property
    def linear_one_step(self) -> Metrics:
        return self.trial.metrics(self._linear[1])

    @cached_property
    def tests(self) -> list[ResidualTest]:
        return residual_tests(self.trial)

    @cached_property
    def findings(self) -> list[Finding]:
        return find(self.trial, self._linear[0], self.tests)

    @cached_property
    def _linear(self) -> tuple[np.ndarray, np.ndarray]:
        return linear_predictions(self.trial, self._train)

    def to_dict(self) -> dict[str, Any]:
        """Everything, as strict JSON: a number that is infinite or undefined is None."""
        metrics = {
            key: {
                name: [float(value) if np.isfinite(value) else None for value in values]
                for name, values in asdict(getattr(self, key)).items()
            }
            for key in PREDICTORS
        }
        fields = ("output", "input", "lag", "peak", "p_value", "passed")
        return {
            "columns": list(self.columns),
            "rows": self.rows,
            "warm_up": self.warm_up,
            **metrics.pop("free_run"),
            **metrics,
            "fed_back": bool(self.trial.network.structure.fed_back_outputs),
            "tests": [{field: getattr(test, field) for field in fields} for test in self.tests],
            "findings": [asdict(finding) for finding in self.findings],
        }

    def summary(self) -> str:
        records = len(self.trial.spans)
        where = f" in {records:,} records" if records > 1 else ""
        text = f"Scored {self.rows:,} rows{where}, after a warm-up of {self.warm_up}."
        return text if self.trial.network.structure.fed_back_outputs else f"{text} {NO_FEEDBACK}"

    def score_table(self) -> Table:
        table = [["Output", "Prediction", "RMSE", "Fit %", "R²"]]
        for index, column in enumerate(self.columns):
            for key, label in PREDICTORS.items():
                rmse, fit, r2 = (values[index] for values in asdict(getattr(self, key)).values())
                name = column if key == "free_run" else ""
                table.append([name, label, number(rmse), number(fit, ".2f"), number(r2, ".4f")])
        return table

    def test_table(self) -> Table:
        return [["Output", "One-step errors", "Result", "Peak", "At lag", "p"]] + [
            [
                test.output,
                f"Independent of {test.input}" if test.input else "White",
                "yes" if test.passed else "no",
                f"{test.peak:.2f}",
                str(test.lag),
                f"{test.p_value:.3f}" if test.passed else f"<{SIGNIFICANCE}",
            ]
            for test in self.tests
        ]

    def __str__(self) -> str:
        parts = [self.summary(), text_table(self.score_table(), text_columns=2)]
        if self.tests:
            parts.append(text_table(self.test_table(), text_columns=3))
        verdicts = [str(finding) for finding in self.findings] or [NO_FINDINGS]
        if any(not test.input and not test.passed for test in self.tests):
            verdicts.append(NOT_WHITE)
        parts.append("\n".join(textwrap.fill(v, 100, subsequent_indent="  ") for v in verdicts))
        return "\n\n".join(parts)

    def __repr__(self) -> str:
        return f"Score(columns={self.columns}, rmse={self.rmse.tolist()})"
