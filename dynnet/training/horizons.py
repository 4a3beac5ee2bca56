"""How far ahead there is anything to learn, where chaos or instability limits that."""

from collections.abc import Callable

LONGEST_HORIZON = 256  # Short of the whole record.
NO_SKILL = 0.7  # A relative free-run error at which the plant may be chaotic or unstable.


def useful_horizon(
    error_at: Callable[[int], float],
    error_of_mean: float,
    shortest: int = 1,
    longest: float = LONGEST_HORIZON,
) -> int:
    """The longest horizon at which the error is still much nearer to one step's than the mean's."""
    one_step = error_at(1)
    limit = one_step + (error_of_mean - one_step) / 4
    horizon = shortest
    while 2 * horizon <= min(longest, LONGEST_HORIZON) and error_at(2 * horizon) <= limit:
        horizon *= 2
    return horizon
