"""The direct solution for a readout, against plain least squares."""

import tracemalloc

import numpy as np
import pytest

import dynnet as dn
from dynnet.solvers.ridge import GramSums, Path, TriangularSums
from dynnet.training.readout import features
from dynnet.training.traits import is_readout

RANDOM = np.random.default_rng(0)
U = RANDOM.uniform(-1, 1, (1500, 1))
Y = np.hstack([np.roll(U, 1) * np.roll(U, 2), np.roll(U, 3) + U**2])
PLAIN = {"validation": 0, "standardize": False, "warm_up": 10, "method": "ridge"}


def least_squares(z, y, penalty, weights=None, intercept=True):
    """The intercept, then the slopes."""
    roots = np.ones((len(z), 1)) if weights is None else np.sqrt(weights)[:, None]
    rows = roots * np.column_stack([np.full(len(z), float(intercept)), z])
    prior = np.sqrt(penalty) * np.eye(rows.shape[1])[1:]
    targets = np.vstack([roots * y, np.zeros((len(prior), y.shape[1]))])
    return np.linalg.lstsq(np.vstack([rows, prior]), targets, rcond=1e-17)[0]


@pytest.mark.parametrize("kind", [GramSums, TriangularSums])
@pytest.mark.parametrize("intercept", [True, False])
def test_sums_solve_weighted_ridge_regression(kind, intercept):
    z, y, weights = RANDOM.normal(1, 1, (90, 7)), RANDOM.normal(3, 1, (90, 2)), RANDOM.random(90)
    sums, rest = kind(7, 2, intercept), kind(7, 2, intercept)
    sums.add(z[:5], y[:5], weights[:5])
    rest.add(z[5:], y[5:], weights[5:])
    sums.merge(rest)
    expected = least_squares(z, y, 0.3, weights, intercept)
    np.testing.assert_allclose(sums.solve(0.3), expected, atol=1e-12)
    np.testing.assert_allclose(Path(sums).solve(0.3), expected, atol=1e-12)
    errors = y - expected[0] - z @ expected[1:]
    np.testing.assert_allclose(sums.losses(expected), weights @ errors**2)


def extended_state(net, u):
    return np.hstack([net.run(u).layers["reservoir"], u])


def test_records_gaps_and_weights_give_the_least_squares_readout(monkeypatch):
    monkeypatch.setattr(features, "BLOCK_VALUES", 1)
    net, y, weights = dn.esn(1, 2, 20), Y.copy(), RANDOM.uniform(0.5, 2, (1500, 2))
    y[100:130, 0] = y[::7, 1] = np.nan
    cuts = [40, 1300]
    us, ys = np.split(U, cuts), np.split(y, cuts)
    result = dn.fit(net, us, ys, penalty=0.01, weights=np.split(weights, cuts), **PLAIN)
    z = np.vstack([extended_state(net, u) for u in us])
    scored = np.concatenate([np.arange(len(u)) >= 10 for u in us])
    found = np.vstack(result.network.simulate(us))
    for column in range(2):
        rows = scored & ~np.isnan(y[:, column])
        best = least_squares(z[rows], y[rows, column, None], 0.01, weights[rows, column])[:, 0]
        np.testing.assert_allclose(found[:, column], best[0] + z @ best[1:], atol=1e-9)
    assert (result.method, result.stop_reason) == ("ridge", "solved")


def test_a_tiny_penalty_is_still_solved_accurately():
    time = np.arange(1500)[:, None]
    u = np.sin(time / 9) + np.sin(time / 4.1)
    net, y = dn.esn(1, 1, 100, input_scaling=0.05), np.roll(u, 5) ** 3
    z = extended_state(net, u)[300:]
    best = least_squares(z, y[300:], 1e-18)
    least = np.std(best[0] + z @ best[1:] - y[300:])
    given = dn.fit(net, u, y, penalty=1e-18, **PLAIN | {"warm_up": 300}).network
    assert np.std(given.simulate(u)[300:] - y[300:]) == pytest.approx(least, rel=1e-3)
    chosen = dn.fit(net, u, y, warm_up=300, standardize=False).network
    assert np.std(chosen.simulate(u)[300:] - y[300:]) < 2 * least


@pytest.mark.parametrize("validation", [0.2, 0])
def test_the_penalty_is_chosen_so_that_a_large_reservoir_does_not_overfit(validation):
    noisy = Y[:, 1:] + np.random.default_rng(1).normal(0, 0.3, (1500, 1))
    net = dn.esn(1, 1, 200)

    def error(**options):
        trained = dn.fit(net, U[:400], noisy[:400], validation=validation, **options).network
        return np.std((trained.simulate(U) - Y[:, 1:])[400:])

    assert error() < 1.25 * min(error(penalty=10.0**power) for power in range(-2, 3))
    assert error() < error(penalty=1e-8) / 2


@pytest.mark.parametrize("transfer", ["tanh", "sigmoid", "softplus"])
def test_a_readout_is_fitted_through_its_transfer_function(transfer):
    net = dn.esn(1, 2, 10, output_transfer=transfer)
    truth = net.with_parameters(RANDOM.normal(0, 0.4, net.parameters.size))
    result = dn.fit(net, U, truth.simulate(U), penalty=0, **PLAIN)
    np.testing.assert_allclose(result.network.parameters, truth.parameters, atol=1e-7)


def test_two_reservoirs_delayed_taps_and_frozen_paths_share_one_readout():
    builder = dn.Builder().input("u")
    for name, source in (("fast", "u"), ("deep", "fast")):
        builder.layer(name, 6, "tanh", bias={"trainable": False})
        builder.connect(source, name, trainable=False).connect(name, name, 1, trainable=False)
    builder.layer("y", 2, bias={"values": [1, 2], "trainable": False}).layer("z").output("z", "y")
    builder.connect("fast", "y", [0, 3]).connect("deep", "y").connect("fast", "z")
    net = builder.connect("u", "y", 1, values=[[3], [4]], trainable=False).build()
    truth = net.with_parameters(RANDOM.normal(size=net.parameters.size))
    trained = dn.fit(net, U, truth.simulate(U), penalty=0, **PLAIN).network
    np.testing.assert_allclose(trained.parameters, truth.parameters, atol=1e-7)
    assert (trained.weight("deep", "deep") == net.weight("deep", "deep")).all()


def test_what_regression_cannot_solve_is_left_to_gradients():
    assert is_readout(dn.esn(units=5, feedback=True).spec) and is_readout(dn.narx(hidden=0).spec)
    assert not is_readout(dn.elman().spec)
    for transfer in ("softmax", "relu", "square"):
        assert not is_readout(dn.esn(1, 2, 5, output_transfer=transfer).spec)


def test_a_fed_back_readout_generates_a_signal():
    time = np.arange(1600)
    y = (80 + np.sin(time / 5) + 0.5 * np.sin(time / 3.1))[:, None]
    trained = dn.fit(dn.esn(0, 1, 60, feedback=True), None, y[:1200]).network
    generated = trained.simulate(steps=400, state=trained.warm_up(None, y[:1200]))
    np.testing.assert_allclose(generated, y[1200:], atol=1e-3)


def test_refining_through_the_loop_improves_a_poor_generator():
    time = np.arange(1200)
    y = (np.sin(time / 5) + 0.5 * np.sin(time / 3.1))[:, None]

    def error(method):
        trained = dn.fit(dn.esn(0, 1, 60, feedback=0.5), None, y[:900], method=method).network
        return np.std(trained.simulate(steps=300, state=trained.warm_up(None, y[:900])) - y[900:])

    assert error("auto") < error("ridge") / 3


@pytest.mark.parametrize("seed", [3, 4, 5])
def test_a_quiet_tail_does_not_choose_an_unstable_generator(shared_data, seed):
    """The laser's collapses, which upset a lightly penalised loop, all come before the tail."""
    y = np.loadtxt(shared_data / "santafe_laser" / "train.csv", skiprows=1)
    trained = dn.fit(dn.esn(0, 1, feedback=True, seed=seed), None, y, method="ridge").network
    assert np.abs(trained.simulate(steps=1000, state=trained.warm_up(None, y))).max() < 600


def test_missing_measurements_are_bridged_by_the_prediction():
    y = np.sin(np.arange(900) / 5)[:, None]
    gappy = np.where(RANDOM.random((900, 1)) < 0.05, np.nan, y)
    trained = dn.fit(dn.esn(0, 1, 30, feedback=True), None, gappy[:800]).network
    generated = trained.simulate(steps=100, state=trained.warm_up(None, y[:800]))
    np.testing.assert_allclose(generated, y[800:], atol=0.01)


def test_state_noise_is_seeded_and_shrinks_the_readout():
    net = dn.esn(1, 2, 40)
    quiet, noisy, again, other = (
        dn.fit(net, U, Y, penalty=0, state_noise=noise, seed=seed, **PLAIN).network
        for noise, seed in ((0, 0), (0.05, 0), (0.05, 0), (0.05, 1))
    )
    assert np.linalg.norm(noisy.parameters) < np.linalg.norm(quiet.parameters) / 2
    assert noisy.spec == again.spec != other.spec
    assert list(noisy.spec.inputs) == ["u"]


def test_memory_is_flat_in_the_number_of_rows(monkeypatch):
    monkeypatch.setattr(features, "BLOCK_VALUES", 100_000)
    net = dn.esn(1, 1, 100)

    def peak(rows):
        u = np.resize(U, (rows, 1))
        tracemalloc.start()
        dn.fit(net, u, u**2, penalty=1e-3)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak(2000)
    assert (peak(50_000) - peak(5000)) / 45_000 < 100  # Bytes a row. The states would take 800.


@pytest.mark.parametrize("reason", ["interrupted", "time limit"])
def test_a_fit_that_is_stopped_solves_for_the_rows_so_far(monkeypatch, reason):
    monkeypatch.setattr(features, "BLOCK_VALUES", 1)
    fractions = []

    def progress(fraction, _):
        fractions.append(fraction)
        if reason == "interrupted":
            raise KeyboardInterrupt

    net, limit = dn.esn(1, 2, 20), 1e-9 if reason == "time limit" else None
    result = dn.fit(net, U, Y, penalty=0.1, time_limit=limit, progress=progress, **PLAIN)
    assert (result.stop_reason, fractions) == (reason, [1024 / 1500])
    first_block = dn.fit(net, U[:1024], Y[:1024], penalty=0.1, **PLAIN)
    np.testing.assert_allclose(result.network.parameters, first_block.network.parameters)


def test_regression_refuses_to_estimate_the_start_state():
    with pytest.raises(dn.ModelError, match="estimate_state has no effect on the method 'ridge'"):
        dn.fit(dn.esn(1, 2, 5), U, Y, estimate_state=True)


def test_a_diverging_reservoir_is_named():
    with pytest.raises(dn.DivergenceError, match="Lower their spectral radius"):
        dn.fit(dn.esn(1, 2, 20, spectral_radius=3, transfer="linear"), U, Y)
