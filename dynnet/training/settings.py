"""The choices that `fit` can be given by hand, checked."""

from dataclasses import dataclass
from math import inf
from numbers import Integral, Real

from dynnet.errors import ModelError, suggestion

METHODS = ("auto", "lm", "lbfgs", "adam", "ridge")
PENALTIES = ("auto", "bayesian", "decaying")
REMEDIES = ("switch_sequences", "random_states", "decaying_penalty")
LEARNING_RATE, BATCH_SIZE = 0.01, 32


@dataclass(frozen=True)
class Settings:
    """Each field but `free_run` is the argument of `fit` with that name."""

    seed: int
    method: str
    penalty: str | float
    horizon: int | None
    free_run: bool  # `horizon=math.inf`: never fall back on a finite horizon.
    grow_horizon: bool
    refit: bool
    accelerate: bool
    warm_up: int | None
    estimate_state: bool | None
    cross_entropy: bool | None
    starts: int | None
    max_iterations: int | None
    standardize: bool
    remedies: tuple[str, ...] | None
    learning_rate: float
    batch_size: int
    truncation: int | None
    state_noise: float
    time_limit: float | None

    def __post_init__(self) -> None:
        _check_choice("method", self.method, METHODS)
        for remedy in self.remedies or ():
            _check_choice("remedy", remedy, REMEDIES)
        if isinstance(self.penalty, str):
            _check_choice("penalty", self.penalty, PENALTIES)
        else:
            check_number("penalty", self.penalty)
        check_number("seed", self.seed, whole=True)
        check_number("batch_size", self.batch_size, least=1, whole=True)
        check_number("learning_rate", self.learning_rate, least=1e-12)
        check_number("state_noise", self.state_noise)
        counts = {"horizon": 1, "warm_up": 0, "starts": 1, "max_iterations": 0, "truncation": 1}
        for name, least in counts.items():
            if (value := getattr(self, name)) is not None:
                check_number(name, value, least=least, whole=True)
        if self.time_limit not in (None, inf):
            check_number("time_limit", self.time_limit)

    def check_used_by(self, method: str) -> None:
        """Refuse a choice that the method would ignore."""
        choices = {
            "learning_rate": (self.learning_rate != LEARNING_RATE, ("adam",)),
            "batch_size": (self.batch_size != BATCH_SIZE, ("adam",)),
            "truncation": (self.truncation is not None, ("adam",)),
            "state_noise": (self.state_noise > 0, ("ridge",)),
            "estimate_state": (bool(self.estimate_state), ("lm", "lbfgs", "adam")),
            'penalty="bayesian"': (self.penalty == "bayesian", ("lm",)),
            'penalty="decaying"': (self.penalty == "decaying", ("lm", "adam")),
            "remedies": (bool(self.remedies), ("lm", "lbfgs", "adam")),
        }
        for name, (is_set, methods) in choices.items():
            if is_set and method not in methods:
                raise ModelError(
                    f"fit: {name} has no effect on the method {method!r}, which this fit uses. "
                    f'Leave it out, or give method="{methods[0]}".'
                )


def check_number(
    name: str, value: object, *, least: float = 0, below: float = inf, whole: bool = False
) -> None:
    kind = Integral if whole else Real
    if isinstance(value, bool) or not isinstance(value, kind) or not least <= float(value) < below:
        wanted = f"{'a whole number' if whole else 'a number'} of at least {least:g}"
        limit = f" and below {below:g}" if below < inf else ""
        raise ModelError(f"fit: {name} is {value!r}. Give {wanted}{limit}.")


def _check_choice(name: str, value: object, valid: tuple[str, ...]) -> None:
    if value not in valid:
        raise ModelError(f"fit: there is no {name} {value!r}. {suggestion(value, valid)}")
