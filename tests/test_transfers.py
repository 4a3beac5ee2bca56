"""The compiled transfer functions and their slopes, against NumPy in extended precision."""

import math

import numpy as np
import pytest
from agreement import Trial, assert_close, target  # noqa: F401
from documents import elman
from oracle import TRANSFERS

import dynnet as dn
from dynnet.engine.batch import Batch
from dynnet.model.transfers import MATLAB_NAMES, find_transfer, registered_transfers, transfer_names

ULPS = 4
EPSILON, TINY = np.finfo(float).eps, np.finfo(float).tiny


def sigmoid(n):
    return 1 / (1 + np.exp(-n))


def gaussian(n):
    # n² is rounded as in any double-precision code: exp would magnify that by n² itself.
    return np.exp(-np.longdouble(np.float64(n) ** 2))


# Each function and its slope.
EXACT = {
    "linear": (lambda n: n, np.ones_like),
    "tanh": (np.tanh, lambda n: np.cosh(n) ** -2),
    "sigmoid": (sigmoid, lambda n: sigmoid(n) * sigmoid(-n)),
    "relu": (lambda n: np.maximum(n, 0), lambda n: n > 0),
    "softplus": (lambda n: np.logaddexp(0, n), sigmoid),
    "softsign": (lambda n: n / (1 + abs(n)), lambda n: (1 + abs(n)) ** -2),
    "gaussian": (gaussian, lambda n: -2 * n * gaussian(n)),
    "triangle": (lambda n: np.maximum(1 - abs(n), 0), lambda n: -np.sign(n) * (abs(n) < 1)),
    "clip": (lambda n: np.clip(n, -1, 1), lambda n: abs(n) < 1),
    "clip01": (lambda n: np.clip(n, 0, 1), lambda n: (n > 0) & (n < 1)),
    "step": (lambda n: n >= 0, np.zeros_like),
    "symmetric_step": (lambda n: np.where(n >= 0, 1, -1), np.zeros_like),
    "sign": (np.sign, np.zeros_like),
    "abs": (abs, np.sign),
    "sin": (np.sin, np.cos),
    "cos": (np.cos, lambda n: -np.sin(n)),
    "square": (np.square, lambda n: 2 * n),
    "sqrt": (lambda n: np.sqrt(np.maximum(n, 0)), lambda n: np.where(n > 0, 0.5 / n**0.5, 0)),
    "exp": (np.exp, np.exp),
}
CORNERS = {"relu": [0], "abs": [0], "clip": [-1, 1], "clip01": [0, 1], "triangle": [-1, 0, 1]}

magnitudes = np.r_[
    np.random.default_rng(0).uniform(0, 4, 2_000),
    np.geomspace(1e-9, 800, 2_000),
    np.geomspace(1e-300, 1e307, 300),
    np.pi / 2 * np.arange(1, 60),
    np.log(2) / 4 * np.arange(1, 120),
    [1, 709.7, 709.9, 745.2],
]
POINTS = np.r_[0, magnitudes, -magnitudes]


def layer_of(transfer, size=1, bias=False):
    return dn.Network.from_dict(
        {
            "dynnet": 1,
            "inputs": {"u": {"size": size}},
            "layers": {"y": {"size": size, "transfer": transfer, "bias": bias}},
            "weights": [{"from": "u", "to": "y", "pattern": "identity"}],
            "outputs": ["y"],
        }
    )


def exactly(function, points):
    with np.errstate(all="ignore"):
        return np.asarray(function(points.astype(np.longdouble))).astype(float)


def unchecked(net, u):
    """The engine's own result: the public calls refuse values that aren't finite."""
    u = np.asarray(u, float).reshape(len(u), -1)
    batch = Batch(u, np.array([[0, len(u)]]), net.engine.initial_state[None])
    return net.engine.run(batch)[0]


def assert_within_ulps(points, actual, expected, floor=4 * TINY):
    """The floor lets the subnormal range go to zero."""
    wrong = ~np.isclose(actual, expected, rtol=ULPS * EPSILON, atol=floor)
    assert not wrong.any(), np.column_stack([points, actual, expected])[wrong][:5].tolist()


def test_every_built_in_function_is_checked():
    registered = {transfer.name for transfer in registered_transfers()}
    names = {find_transfer(name).name for name in transfer_names()} - registered
    assert names == {*EXACT, "softmax"}


@pytest.mark.usefixtures("target")
@pytest.mark.parametrize("name", EXACT)
def test_values_are_within_a_few_ulp_and_nan_stays_nan(name):
    net = layer_of(name)
    assert_within_ulps(POINTS, unchecked(net, POINTS)[:, 0], exactly(EXACT[name][0], POINTS))
    assert np.isnan(unchecked(net, [np.nan])).all()


@pytest.mark.parametrize("name", [name for name in EXACT if name != "softsign"])
def test_limits_at_infinity(name):
    ends = np.array([-np.inf, np.inf])
    actual = [unchecked(layer_of(name), [end])[0, 0] for end in ends]
    np.testing.assert_allclose(actual, exactly(EXACT[name][0], ends), rtol=0, atol=4 * TINY)


@pytest.mark.parametrize("name", EXACT)
def test_slopes(name):
    value, slope = EXACT[name]
    points = POINTS[np.isfinite(exactly(value, POINTS)) & ~np.isin(POINTS, CORNERS.get(name, []))]
    actual = layer_of(name, bias=[0.0]).jacobian(points)[:, 0, 0]
    # A slope formed from the value, as 1 - tanh², has twice its absolute error however small it is.
    assert_within_ulps(points, actual, exactly(slope, points), floor=2 * ULPS * EPSILON)


@pytest.mark.usefixtures("target")
@pytest.mark.parametrize("offset", [0, 1e3, -1e3, 1e300])
def test_softmax_neither_overflows_nor_underflows(offset):
    u = offset + np.random.default_rng(0).integers(-30, 30, (50, 5)) / 4
    expected = exactly(TRANSFERS["softmax"], u).ravel()
    assert_within_ulps(u.ravel(), layer_of("softmax", 5).simulate(u).ravel(), expected)


def test_softmax_spreads_nan():
    assert np.isnan(unchecked(layer_of("softmax", 3), [[1, np.nan, 2]])).all()


def test_matlab_s_names():
    expected = {
        "purelin": [-2, 0, 0.5],
        "tansig": np.tanh([-2, 0, 0.5]),
        "logsig": sigmoid(np.array([-2, 0, 0.5])),
        "poslin": [0, 0, 0.5],
        "satlin": [0, 0, 0.5],
        "satlins": [-1, 0, 0.5],
        "hardlim": [0, 1, 1],
        "hardlims": [-1, 1, 1],
        "radbas": np.exp([-4, 0, -0.25]),
        "tribas": [0, 1, 0.5],
        "elliotsig": [-2 / 3, 0, 1 / 3],
    }
    assert set(expected) == set(MATLAB_NAMES)
    for name, values in expected.items():
        assert_close(layer_of(name).simulate([-2, 0, 0.5])[:, 0], values)


def test_a_registered_function_runs_in_every_sweep():
    def function(n, ex=dn.expression):
        return ex.where(n > 0, n * ex.sigmoid(n), ex.exp(n) - 1) + ex.log(2 + ex.sin(n)) / (
            3 + n**2
        )

    def plain(n):
        bent = np.where(n.real > 0, n * sigmoid(n), np.exp(n) - 1)
        return bent + np.log(2 + np.sin(n)) / (3 + n**2)

    dn.register_transfer("bent_for_every_sweep", function)
    document = elman()
    document["layers"]["hidden"]["transfer"] = "bent_for_every_sweep"
    Trial(document, [20, 7], transfers=TRANSFERS | {"bent_for_every_sweep": plain}).check_all()


@pytest.mark.usefixtures("target")
@pytest.mark.parametrize("primitive", ["log", "log1p"])
def test_the_logarithms_of_registered_functions(primitive):
    dn.register_transfer(f"plain_{primitive}", getattr(dn.expression, primitive))
    points = np.r_[POINTS, 1 + POINTS, np.inf, np.nan]
    actual = unchecked(layer_of(f"plain_{primitive}"), points)[:, 0]
    np.testing.assert_allclose(actual, exactly(getattr(np, primitive), points), ULPS * EPSILON)


def test_two_registered_functions_never_share_code():
    for power in (3, 5):
        dn.register_transfer(f"power_{power}", lambda n, power=power: n**power)
        net = layer_of(f"power_{power}", bias=[0.0])
        assert net.simulate([2.0]) == 2**power
        assert net.jacobian([2.0]) == power * 2 ** (power - 1)


@pytest.mark.parametrize("function", [np.tanh, math.tanh, lambda n: max(n, 0)])
def test_a_function_that_is_no_expression_is_refused(function):
    with pytest.raises(dn.ModelError, match=r"dynnet\.expression"):
        dn.register_transfer("refused", function)


def test_a_built_in_function_can_t_be_replaced():
    with pytest.raises(dn.ModelError, match="tanh"):
        dn.register_transfer("tanh", lambda n: n)


def test_a_fractional_power_has_a_slope_at_zero():
    dn.register_transfer("weir", lambda n: abs(n) ** 1.5)
    net, points = layer_of("weir", bias=[0.0]), [-4.0, 0.0, 4.0]
    np.testing.assert_allclose(net.simulate(points)[:, 0], [8, 0, 8], rtol=1e-14)
    np.testing.assert_allclose(net.jacobian(points)[:, 0, 0], [-3, 0, 3], rtol=1e-14)


def test_a_test_for_equality_is_refused():
    with pytest.raises(dn.ModelError, match="not == or !="):
        dn.register_transfer("sinc", lambda n: dn.expression.where(n == 0, 1, n))
