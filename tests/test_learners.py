import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.signal
from numpy.testing import assert_allclose

import dynnet as dn
from benchmarks import plants

METHODS = ["kalman", "gradient"]


def plant(rows, seed=0, gain=1.0):
    rng = np.random.default_rng(seed)
    u = rng.uniform(-2, 2, rows)
    return u, scipy.signal.lfilter([0, gain], [1, -1.2, 0.5], np.tanh(1.5 * u))


def small_narx():
    return dn.narx(hidden=5, input_delays=[1, 2], feedback_delays=[1, 2])


def first_order(gain, pole, transfer="linear"):
    builder = dn.Builder().input("u").layer("y", 1, transfer, bias=False).output("y")
    return builder.connect("u", "y", values=[gain]).connect("y", "y", 1, values=[pole]).build()


def late_error(predictions, y, rows=500):
    return np.sqrt(np.nanmean((predictions[-rows:, 0] - y[-rows:]) ** 2)) / np.nanstd(y[-rows:])


@pytest.mark.parametrize("closed_loop", [False, True])
@pytest.mark.parametrize(("method", "bound"), [("kalman", 0.01), ("gradient", 0.25)])
def test_it_learns_a_nonlinear_plant(method, bound, closed_loop):
    u, y = plant(3000)
    learner = dn.learner(small_narx(), method, closed_loop=closed_loop)
    assert late_error(learner.run(u, y), y) < bound
    u, y = plant(600, seed=1)
    assert late_error(learner.network.simulate(u), y) < 2 * bound


@pytest.mark.parametrize("method", METHODS)
def test_units_dont_matter(method):
    u, y = plant(700)
    plain = dn.learner(small_narx(), method).run(u, y)
    scaled = dn.learner(small_narx(), method).run(1e-3 * u + 5, 1000 * y + 300)
    assert_allclose((scaled[4:] - 300) / 1000, plain[4:], atol=1e-6)


@pytest.mark.parametrize("noise", [0, 1e-3])
def test_a_plant_that_rests_at_first(noise):
    u, y = plant(2500)
    rest = np.random.default_rng(1).normal(0, noise, (2, 1000))
    u, y = np.append(rest[0], u) + 20, 50 * np.append(rest[1], y) + 80
    assert late_error(dn.learner(small_narx()).run(u, y), y) < 0.01


def test_an_outlier_undoes_nothing():
    u, y = plant(3000)
    spoiled = np.where(np.arange(3000) == 2000, -9999, y)
    assert late_error(dn.learner(small_narx()).run(u, spoiled), y) < 0.02


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("row", [3, 31, 50])
def test_a_prediction_comes_before_its_lesson(method, row):
    u, y = plant(60)
    net = dn.time_delay(input_delays=[0, 1])
    first, second = (dn.learner(net, method).run(u, y + d * (np.arange(60) == row)) for d in (0, 1))
    assert_allclose(first[0], net.simulate(u)[0], atol=1e-15)
    assert (first[: row + 1] == second[: row + 1]).all()
    assert first[row + 1] != second[row + 1]


def test_without_targets_it_simulates():
    net, (u, _) = small_narx(), plant(50)
    learner = dn.learner(net)
    assert_allclose([learner.step(one, np.nan) for one in u], net.simulate(u), atol=1e-14)
    assert (learner.network.parameters == net.parameters).all()


def test_gaps_in_two_outputs_of_unlike_scale():
    (u, first), (_, second) = plant(4000), plant(4000, gain=-1e4)
    y = np.column_stack([first, np.roll(second, 1)])
    gaps = np.random.default_rng(2).random(y.shape) < 0.3
    gaps[:600] = True
    net = dn.narx(1, 2, hidden=5, input_delays=[1, 2], feedback_delays=[1, 2])
    predictions = dn.learner(net).run(u, np.where(gaps, np.nan, y))
    assert late_error(predictions[:, :1], y[:, 0]) < 0.03
    assert late_error(predictions[:, 1:], y[:, 1]) < 0.03


def test_gradient_descent_follows_the_worked_example():
    net, rate = first_order(0.5, 0.5), 1e-9
    options = {"closed_loop": True, "standardize": False, "learning_rate": rate}
    learner = dn.learner(net, state=net.state({"y": 0.25}), **options)
    assert_allclose(learner.run([1, 2, 3], [1, 1, 1]).ravel(), [0.625, 1.3125, 2.15625], 1e-8)
    change = net.parameters - learner.network.parameters
    assert_allclose(change / rate, [10.640625, 4.18359375], 1e-6)


def test_the_filter_follows_the_textbook_equations():
    net = dn.time_delay(2, 2, hidden=3, input_delays=0)
    u, y = np.random.default_rng(0).normal(size=(2, 30, 2))
    learner = dn.learner(net, standardize=False, penalty=0.5, drift=0.01)
    learner.run(u, y)
    covariance = np.eye(len(net.parameters))
    for u_t, y_t in zip(u[:, None], y, strict=True):
        h = net.jacobian(u_t)[0]
        gain = covariance @ h.T @ np.linalg.inv(h @ covariance @ h.T + 0.5 * np.eye(2))
        net = net.with_parameters(net.parameters + gain @ (y_t - net.simulate(u_t)[0]))
        covariance += 0.5 * 0.01 * np.eye(len(covariance)) - gain @ h @ covariance
    assert_allclose(learner.network.parameters, net.parameters, atol=1e-10)


@pytest.mark.parametrize("forgetting", [1, 0.98])
def test_recursive_least_squares_is_ridge_regression(forgetting):
    net = dn.esn(2, 3, units=20)
    net = net.with_parameters(0 * net.parameters)
    rng = np.random.default_rng(0)
    u, y = rng.normal(size=(200, 2)), rng.normal(size=(200, 3))
    y[100:][rng.random((100, 3)) < 0.2] = np.nan
    options = {"penalty": 1e-2, "forgetting": forgetting, "standardize": False}
    learner = dn.learner(net, state=net.state(), **options)
    learner.run(u, y)
    assert learner.method == "rls"
    features = np.column_stack([net.run(u).layers["reservoir"], u, np.ones(200)])
    ages = np.cumsum(~np.isnan(y).all(axis=1)[::-1])[::-1] - 1
    for k, measured in enumerate(~np.isnan(y.T)):
        weighted = features[measured].T * forgetting ** ages[measured]
        prior = 1e-2 * forgetting ** ages[0] * np.eye(23)
        ridge = np.linalg.solve(weighted @ features[measured] + prior, weighted @ y[measured, k])
        assert_allclose(learner.network.simulate(u)[:, k], features @ ridge, atol=1e-8)


def test_a_reservoir_learns_online_and_stays_frozen():
    (u, y), net = plant(2000), dn.esn(units=100)
    learner = dn.learner(net)
    batch = dn.fit(net, 100 * u[:1500], y[:1500]).network.simulate(100 * u)
    assert late_error(learner.run(100 * u, y), y) < 1.1 * late_error(batch, y)
    assert (
        learner.network.weight("reservoir", "reservoir") == net.weight("reservoir", "reservoir")
    ).all()


def test_closed_loop_learning_isnt_biased_by_output_noise():
    rng = np.random.default_rng(0)
    u = rng.normal(size=4000)
    y = scipy.signal.lfilter([0.1], [1, -0.9], u) + rng.normal(0, 0.1, 4000)
    poles = []
    for closed_loop in (True, False):
        learner = dn.learner(first_order(0.5, 0.5), closed_loop=closed_loop, drift=0)
        learner.run(u, y)
        poles.append(learner.network.weight("y", "y").item())
    assert poles == [pytest.approx(0.9, abs=0.01), pytest.approx(0.75, abs=0.03)]


@pytest.mark.parametrize("options", [{}, {"forgetting": 0.99}, {"method": "gradient"}])
def test_it_follows_a_plant_that_changes(options):
    u = np.random.default_rng(0).normal(size=3000)
    y = np.append(first_order(1, 0.5).simulate(u[:1500]), first_order(2, -0.3).simulate(u[1500:]))
    learner = dn.learner(first_order(1, 0.5), **options)
    learner.run(u, y)
    assert_allclose(learner.network.parameters, [2, -0.3], atol=0.01)


def test_forgetting_doesnt_wind_up_at_rest():
    u, y = plant(1000)
    u, y = (np.concatenate([x, np.zeros(8000), x]) for x in (u, y))
    assert late_error(dn.learner(small_narx(), forgetting=0.9).run(u, y), y) < 0.3


def test_a_series_with_no_inputs():
    y = 50 + np.sin(0.3 * np.arange(600))
    learner = dn.learner(dn.nar(hidden=3))
    assert late_error(np.array([learner.step(None, one) for one in y]), y, 100) < 1e-3


def test_network_and_state_carry_on_from_the_learner():
    u, y = plant(120)
    learner = dn.learner(dn.elman(hidden=4, input_delays=[0, 1]), standardize=(9 * u + 3, y - 7))
    frame = learner.run(pd.Series(9 * u[:100] + 3, index=range(5, 105)), y[:100] - 7)
    assert (list(frame.columns), frame.index[0]) == (["y"], 5)
    forecast = learner.network.simulate(u[100:], state=learner.state)
    assert_allclose([learner.step({"u": one}) for one in u[100:]], forecast, atol=1e-12)


@pytest.mark.parametrize("rows", [100, 600])
def test_a_pickled_learner_carries_on(rows):
    (u, y), learner = plant(700), dn.learner(small_narx())
    learner.run(u[:rows], y[:rows])
    copy = pickle.loads(pickle.dumps(learner))
    assert_allclose(copy.run(u[rows:], y[rows:]), learner.run(u[rows:], y[rows:]), atol=1e-9)


def test_memory_is_constant():
    (u, y), learner = plant(3000), dn.learner(small_narx())
    learner.run(u[:1000], y[:1000])
    tracemalloc.start()
    for u_t, y_t in zip(u[1000:], y[1000:], strict=True):
        learner.step(u_t, y_t)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10_000


def test_a_refused_row_changes_nothing():
    (u, y), learner = plant(20), dn.learner(small_narx())
    learner.run(u[:10], y[:10])
    with pytest.raises(dn.DataError, match=r"u at step 10.*missing"):
        learner.step(np.nan, 1.0)
    with pytest.raises(dn.DataError, match=r"target at step 10.*inf"):
        learner.step(1.0, np.inf)
    assert (learner.run(u[10:], y[10:]) == dn.learner(small_narx()).run(u, y)[10:]).all()


@pytest.mark.parametrize("seed", range(4))
def test_a_filter_does_not_run_away_behind_a_saturated_layer(seed):
    u, y = plants.kiln(np.random.default_rng(0), 1000)
    learner = dn.learner(dn.wiener_hammerstein(3, 3, seed=seed))
    learner.run(u, y)
    assert np.abs(learner.state.vector).max() < 1000


def test_a_hidden_mode_does_not_blow_up_the_predictions():
    u, y = plants.narendra(np.random.default_rng(0), 3000)
    assert late_error(dn.learner(dn.wiener_hammerstein(seed=1)).run(u, y), y) < 0.25


@pytest.mark.parametrize("seed", range(8))
def test_predictions_do_not_blow_up_in_long_gaps(seed):
    u, y = plants.tanks(np.random.default_rng(0), 2000)
    targets = np.where(np.arange(2000) % 300 > 30, np.nan, y)
    errors = dn.learner(dn.narx(seed=seed)).run(u, targets)[12:, 0] - y[12:]
    assert np.abs(errors).max() < 30 * y.std()


def test_an_unstable_plant_under_feedback_keeps_its_pole():
    rng, u, y = np.random.default_rng(0), np.zeros(500), np.zeros(500)
    for t in range(1, 500):
        u[t] = -0.5 * y[t - 1] + 100 * rng.standard_normal()
        y[t] = 1.2 * y[t - 1] + u[t]
    learner = dn.learner(first_order(0.5, 0.5), standardize=False)
    learner.run(u, y)
    assert_allclose(learner.network.parameters, [1, 1.2], atol=1e-3)


def test_divergence_names_the_row():
    with pytest.raises(dn.DivergenceError, match=r"at row \d+"):
        dn.learner(first_order(1, 1.5)).run(np.ones(3000), np.full(3000, np.nan))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "kalmann"}, "Did you mean 'kalman'"),
        ({"method": "rls"}, "only a readout"),
        ({"method": "kalman", "learning_rate": 0.1}, "learning_rate has no effect"),
        ({"forgetting": 1.5}, r"Give a number in \(0, 1\]"),
        ({"forgeting": 0.9}, "Did you mean 'forgetting'"),
    ],
)
def test_settings_that_cant_work_are_refused(options, message):
    with pytest.raises(dn.DynnetError, match=message):
        dn.learner(small_narx(), **options)


def test_a_covariance_too_large_for_memory_is_refused():
    net = dn.time_delay(1000, hidden=1000, input_delays=0)
    with pytest.raises(dn.DynnetError, match=r'covariance of 1002001 parameters.*"gradient"'):
        dn.learner(net, "kalman")
