"""A long record is cut into pieces that run side by side, and must equal a sequential run."""

import numpy as np
import pytest
from agreement import DERIVATIVES, VALUES, Trial, assert_close, target  # noqa: F401
from documents import elman, narx, neuron, wired
from graphs import graph
from scipy.signal import lfilter

import dynnet as dn
from dynnet.engine import engine, parallel_in_time, sensitivities
from dynnet.engine.jobs import record_jobs
from dynnet.engine.pieces import Pieces

ROWS = 20_011


@pytest.fixture(autouse=True)
def cuts(monkeypatch):
    """Every attempt to cut. Networks this small would not repay one, so thresholds are lifted."""
    attempts, cut = [], parallel_in_time.cut

    def noted(*arguments):
        attempts.append(cut(*arguments))
        return attempts[-1]

    monkeypatch.setattr(parallel_in_time, "LEAST_WORK", 0)
    monkeypatch.setattr(parallel_in_time, "FEWEST_LAPS", 0)
    monkeypatch.setattr(parallel_in_time, "cut", noted)
    return attempts


def in_sequence(net, u):
    """Outputs and final state, from stretches too short to be cut."""
    state, outputs = None, []
    for start in range(0, len(u), 200):
        run = net.run(u[start : start + 200], state=state)
        state = run.state
        outputs.append(run.outputs)
    return np.vstack(outputs), state


def assert_sequential(net, u):
    outputs, state = in_sequence(net, u)
    assert_close(net.simulate(u), outputs)
    assert_close(net.run(u).state.vector, state.vector)


def noise(columns=1):
    return np.random.default_rng(0).uniform(-1, 1, (ROWS, columns))


def first_order_gradient(u, targets, iw, lw):
    """Of a linear unit, whose sensitivities are outputs of the same filter."""
    by_iw = lfilter([1], [1, -lw], u)
    by_lw = lfilter([0, iw], [1, -lw], by_iw)
    return 2 * np.array([by_iw, by_lw]) @ np.nan_to_num(iw * by_iw - targets)


def test_a_long_record_agrees_with_the_oracle(target, cuts):  # noqa: F811
    trial = Trial([narx(), elman(), graph(301, most_layers=2), narx(3, 2, 2)][target], [3_001])
    trial.check_simulate()
    trial.check_gradient(tolerance=VALUES)
    assert cuts and all(cuts)


@pytest.mark.parametrize(("rows", "probed"), [(590, False), (1_201, True)])
def test_a_record_too_short_to_probe_runs_as_two_halves(target, cuts, rows, probed):  # noqa: F811
    """A gradient repays a probe sooner than a simulation does."""
    trial = Trial([narx(), elman(), graph(301, most_layers=2), narx(3, 2, 2)][target], [rows])
    trial.check_run()
    trial.check_gradient(methods=["bptt"], tolerance=VALUES)
    assert [len(pieces.owners) > 2 for pieces in cuts] == [False, probed]


@pytest.mark.parametrize("rows", [590, 901, 6_000])
@pytest.mark.parametrize("pole", [0.5, 0.97, 1.0, 1.02])
def test_halves_whatever_the_memory(pole, rows):
    net = dn.Network.from_dict(neuron({0: 0.5}, {1: pole}))
    u, targets = noise(2)[:rows].T
    assert_close(net.simulate(u)[:, 0], lfilter([0.5], [1, -pole], u))
    expected = first_order_gradient(u, targets, 0.5, pole)
    assert_close(net.gradient(u, targets).vector, expected, DERIVATIVES)


@pytest.mark.parametrize(
    "lengths",
    [[901], [450, 451], [507, 0, 394], [3] * 300, [5_000]],
    ids=lambda lengths: str(lengths[:3]),
)
@pytest.mark.parametrize("pole", [0.5, 0.97, 1.0, 1.02])
def test_a_jacobian_in_two_halves(monkeypatch, pole, lengths):
    monkeypatch.setattr(sensitivities, "HALVED_WORK", 0)
    monkeypatch.setattr(sensitivities, "CHUNK_WORK", 3_000)  # Some tens of rows.
    records = np.split(noise()[: sum(lengths), 0], np.cumsum(lengths)[:-1])
    net = dn.Network.from_dict(neuron({0: 0.5}, {1: pole}))
    for u, jacobian in zip(records, net.jacobian(records), strict=True):
        by_iw = lfilter([1], [1, -pole], u)
        assert_close(jacobian[:, 0].T, [by_iw, lfilter([0, 0.5], [1, -pole], by_iw)])


def test_a_jacobian_s_halves_are_judged_on_its_derivatives_too(monkeypatch):
    """With a weight of zero the state agrees at once, though the loop is slow."""
    monkeypatch.setattr(sensitivities, "HALVED_WORK", 0)
    u = noise()[:901, 0]
    jacobian = dn.Network.from_dict(neuron({0: 0.0}, {1: 0.99})).jacobian(u)
    assert_close(jacobian[:, 0, 0], lfilter([1], [1, -0.99], u))


@pytest.mark.parametrize("lengths", [[300], [590], [2_500], [90, 7, 41] * 7], ids=sum)
def test_a_gradient_whose_history_would_not_fit_runs_forward_twice(monkeypatch, lengths):
    monkeypatch.setattr(engine, "HISTORY_SIZE", 2_000)
    Trial(narx(), lengths).check_gradient(methods=["bptt"], tolerance=VALUES)


def test_long_and_short_records_together(cuts):
    trial = Trial(narx(), [2_300, 40, 900])
    trial.check_run()
    trial.check_predict(horizon=1)
    trial.check_gradient(tolerance=VALUES)
    trial.check_jacobian()
    assert cuts and all(cuts)


@pytest.mark.parametrize("seed", range(3))
def test_random_graphs_equal_the_sequential_run(target, seed):  # noqa: F811
    trial = Trial(graph(400 + 10 * target + seed), [ROWS])
    assert_sequential(trial.net, trial.u[0])


@pytest.mark.parametrize("pole", [0.5, 0.9, 0.99, 0.999, 1.0, -1.0])
@pytest.mark.parametrize("method", ["bptt", "rtrl"])
def test_slow_poles_and_integrators(pole, method):
    net = dn.Network.from_dict(neuron({0: 0.5}, {1: pole}))
    u, targets = noise(2).T
    assert_close(net.simulate(u)[:, 0], lfilter([0.5], [1, -pole], u))
    gradient = net.gradient(u, targets, method=method)
    # An integrator's gradient is a sum of large terms that cancel, so the order of summing shows.
    tolerance = DERIVATIVES if pole == 1 else VALUES
    assert_close(gradient.vector, first_order_gradient(u, targets, 0.5, pole), tolerance)


@pytest.mark.parametrize("scale", [1e-20, 1e20])
def test_seams_are_judged_on_each_signal_s_own_scale(scale):
    """A slow signal is not hidden by a far larger one that forgets at once, nor by its units."""
    document = wired({"u": 1}, {"y": (2, "linear")}, [("u", "y", [0]), ("y", "y", [1])])
    document["layers"]["y"]["bias"] = False
    document["weights"][0]["values"] = [[[1.0], [scale]]]
    document["weights"][1]["values"] = [[[0.1, 0], [0, 0.999]]]
    u = noise()[:, 0]
    y = dn.Network.from_dict(document).simulate(u)
    assert_close(y[:, 1] / scale, lfilter([1], [1, -0.999], u))


@pytest.mark.parametrize(("size", "error", "holds"), [(1e-4, 2e-16, True), (1e-9, 1e-18, False)])
def test_an_entry_at_rest_near_zero_may_have_its_neighbours_rounding(size, error, holds):
    ends = np.array([[0.5, -0.3, size]] * 2)
    halves = Pieces(record_jobs(np.array([[0, 600]])), run_in=100, count=2, lanes=1)
    assert halves.broken(ends + np.array([0, 0, error]), ends).tolist() == ([] if holds else [1])


@pytest.mark.parametrize("pole", [0.9, 0.999, 1.0])
def test_an_error_reaches_back_though_the_state_is_at_rest(pole):
    """With no input, every seam agrees going forward. Going backward it need not."""
    u, targets = np.zeros(ROWS), np.full(ROWS, np.nan)
    u[-3_000], targets[-2_990], targets[-1] = 1.0, 2.0, 3.0
    gradient = dn.Network.from_dict(neuron({0: 0.5}, {1: pole})).gradient(u, targets)
    assert_close(gradient.vector, first_order_gradient(u, targets, 0.5, pole))


@pytest.mark.parametrize("pole", [0.5, 0.99])
def test_a_weight_of_zero_has_its_whole_gradient(pole):
    """The state is zero throughout, and so shows nothing of how slowly the loop forgets."""
    u, targets = noise(2).T
    gradient = dn.Network.from_dict(neuron({0: 0.0}, {1: pole})).gradient(u, targets)
    assert_close(gradient.vector, first_order_gradient(u, targets, 0.0, pole))


def test_a_stretch_in_which_the_network_stops_forgetting(cuts):
    """y = u1 + u2 · y(t-1) forgets fast, but for some rows where u2 makes it an integrator."""
    document = wired(
        {"u1": 1, "u2": 1},
        {"kept": (1, "linear"), "y": (1, "linear")},
        [("u2", "kept", [0]), ("y", "kept", [1]), ("kept", "y", [0]), ("u1", "y", [0])],
    )
    document["layers"]["kept"] |= {"combine": "product", "bias": False}
    for weight in document["weights"]:
        weight["values"] = [1.0]
    trial = Trial(document, [4_000])
    trial.u[0][:, 1] = 0.3
    trial.u[0][2_300:2_900, 1] = 1.0
    trial.check_simulate()
    trial.check_gradient(methods=["bptt"], tolerance=VALUES)
    assert cuts and all(cuts)


def test_a_bistable_unit_remembers_its_last_kick():
    net = dn.Network.from_dict(neuron({0: 1.0}, {1: 3.0}, "tanh"))
    u = 0.1 * noise()
    u[[0, 9_000, 9_500, 17_000], 0] = [-9, 9, -9, 9]
    assert_sequential(net, u)
    high = np.repeat([False, True, False, True], [9_000, 500, 7_500, ROWS - 17_000])
    np.testing.assert_array_equal(net.simulate(u)[:, 0] > 0, high)
    bptt, rtrl = (net.gradient(u, noise(), method=method) for method in ("bptt", "rtrl"))
    assert_close(bptt.vector, rtrl.vector)


def test_a_chaotic_generator_obeys_its_equation_at_every_row():
    """Rounding alone parts two runs of chaos, so each row is checked against the row before."""
    y = dn.Network.from_dict(neuron({}, {1: 2.9}, "sin", 0.3)).simulate(None, steps=ROWS)[:, 0]
    assert_close(y, np.sin(2.9 * np.r_[0.3, y[:-1]]))
    assert np.mean(np.log(np.abs(2.9 * np.cos(2.9 * y)))) > 0.1  # The Lyapunov exponent.


def test_an_oscillator_keeps_its_phase():
    net = dn.Network.from_dict(neuron({}, {1: 1.0, 2: -1.0}))
    y = net.simulate(None, steps=ROWS, state=net.state({"y": [[0.0], [1.0]]}))
    np.testing.assert_array_equal(y[:, 0], np.resize([1, 0, -1, -1, 0, 1], ROWS))


def test_a_guess_that_diverges_is_no_error():
    """y = y² - 6 rests at 3, and runs away from any other start."""
    document = wired(
        {"u": 1},
        {"squared": (1, "square"), "y": (1, "linear")},
        [("y", "squared", [1]), ("squared", "y", [0]), ("u", "y", [0])],
    )
    for layer in document["layers"].values():
        layer["bias"] = False
    for weight in document["weights"]:
        weight["values"] = [1.0]
    u = np.r_[3.0, np.full(ROWS, -6.0)]
    np.testing.assert_array_equal(dn.Network.from_dict(document).simulate(u), 3.0)


def test_a_late_divergence_is_reported_at_its_own_row():
    u = np.zeros(ROWS)
    u[15_000] = 1.0
    with pytest.raises(dn.DivergenceError, match=r"row 16,?024\b"):
        dn.Network.from_dict(neuron({0: 1.0}, {1: 2.0})).simulate(u)


def test_the_same_call_gives_the_same_bits():
    net, u, y = dn.Network.from_dict(elman()), noise(), noise()[::-1]
    for method in ("bptt", "rtrl"):
        first, second = (net.gradient(u, y, method=method).vector for _ in range(2))
        np.testing.assert_array_equal(first, second)
