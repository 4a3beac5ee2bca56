"""What the default fit achieves, and what each choice made by hand does."""

import json
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from scipy.signal import lfilter

import dynnet as dn
from benchmarks import plants
from benchmarks.long_memory import adding_problem
from benchmarks.valleys import elman, plain, skyline
from dynnet.training.iterative.linear_part import find_linear_part


def first_order(bias=True):
    model = dn.Builder().input("u", 1).layer("y", 1, bias=bias).output("y")
    return model.connect("u", "y", 1).connect("y", "y", 1).build()


def lag(rows=500, noise=0.0, seed=0):
    rng = np.random.default_rng(seed)
    u = rng.standard_normal(rows)
    return u, lfilter([0, 0.1], [1, -0.9], u) + noise * rng.standard_normal(rows)


def pole(result):
    return result.network.weight("y", "y").item()


def small_narx(inputs=1, outputs=1):
    return dn.narx(inputs, outputs, 3, range(3), [1, 2])


def test_output_noise_biases_open_loop_training_but_not_the_default():
    u, y = lag(2000, noise=0.1)
    assert pole(dn.fit(first_order(), u, y)) == pytest.approx(0.9, abs=0.01)
    assert pole(dn.fit(first_order(), u, y, horizon=1)) == pytest.approx(0.74, abs=0.03)


@pytest.mark.parametrize("grow_horizon", [True, False])
def test_steps_into_divergence_are_rejected(grow_horizon):
    u, y = lag(3000)
    start = first_order().with_parameters([1e-4, 0.2, 0])
    result = dn.fit(start, u, y, grow_horizon=grow_horizon)
    assert pole(result) == pytest.approx(0.9, abs=1e-6)


def test_a_network_that_starts_unstable_is_rescued():
    result = dn.fit(first_order().with_parameters([1, 1.5, 0]), *lag(3000))
    assert pole(result) == pytest.approx(0.9, abs=1e-6)


def test_a_network_that_must_diverge_is_an_error():
    model = dn.Builder().input("u", 1).layer("x", 1).layer("y", 1).output("y").connect("x", "y")
    net = model.connect("u", "x").connect("x", "x", 1, values=[1.5], trainable=False).build()
    with pytest.raises(dn.DivergenceError, match="every start"):
        dn.fit(net, *lag(3000))


@pytest.mark.parametrize(
    ("method", "penalty"),
    [*product(["lm", "lbfgs", "adam"], ["auto", 1e-3]), ("lm", "decaying"), ("adam", "decaying")],
)
def test_every_method_and_penalty_finds_the_plant(method, penalty):
    result = dn.fit(
        first_order(), *lag(), method=method, penalty=penalty, starts=1, max_iterations=40
    )
    assert (result.method, pole(result)) == (method, pytest.approx(0.9, abs=2e-3))


def test_truncated_backpropagation_carries_the_state_between_windows():
    result = dn.fit(first_order(), *lag(), method="adam", truncation=5, starts=1, max_iterations=30)
    assert pole(result) == pytest.approx(0.9, abs=2e-3)


def test_a_nonlinear_plant_is_learnt_down_to_its_noise():
    u, y = plants.narendra(np.random.default_rng(0), 1500)
    result = dn.fit(dn.narx(1, 1, 6, range(3), range(1, 4)), u[:1000], y[:1000], starts=2)
    assert dn.evaluate(result.network, u[1000:], y[1000:]).rmse[0] < 0.07 * y.std()


def test_outputs_of_very_different_size_get_similar_relative_errors():
    u, y = lag(noise=0.02)
    both = np.column_stack([y, 1e4 * (lfilter([0, 0.2], [1, -0.6], u) + 0.02 * lag(seed=1)[0])])
    network = dn.fit(small_narx(1, 2), u, both, starts=1).network
    small, large = dn.evaluate(network, u, both).rmse / both.std(axis=0)
    assert max(small, large) < 0.1
    assert small == pytest.approx(large, rel=0.3)


def test_units_do_not_change_the_model():
    u, y = plants.hammerstein(np.random.default_rng(0), 300)
    plain = dn.fit(small_narx(), u, y, starts=2).network
    other = dn.fit(small_narx(), 0.01 * u - 5, 1000 * y + 300, starts=2).network
    assert (other.simulate(0.01 * u - 5) - 300) / 1000 == pytest.approx(plain.simulate(u), abs=1e-6)


def test_a_constant_column_is_harmless():
    u, y = lag(300)
    u, y = np.column_stack([u, np.full(300, 0.1)]), np.column_stack([y, np.full(300, 80.3)])
    network = dn.fit(small_narx(2, 2), u, y, starts=1).network
    assert dn.evaluate(network, u, y).rmse == pytest.approx([0, 0], abs=1e-4)


def test_the_tail_is_held_out_of_scaling_and_cannot_spoil_the_model():
    u, y = lag(noise=0.05)
    result = dn.fit(first_order(), u, np.r_[y[:400], 5 + 3 * y[400:]])
    assert result.network.spec.layers["y"].initial == pytest.approx(y[:400].mean())
    assert pole(result) == pytest.approx(0.9, abs=0.03)


def test_the_best_weights_return_after_overfitting():
    u, y = lag(150, noise=0.1)
    result = dn.fit(dn.narx(hidden=8), u, y, starts=1, penalty=0, refit=False)
    rmse = dn.evaluate(result.network, u, y, warm_up=121).rmse[0]
    assert rmse / y[:121].std() == pytest.approx(result.validation_error)
    assert result.validation_error < 0.7 * result.history[-1].validation_error


def test_the_winner_learns_from_the_held_out_rows_too():
    u, y = lag(noise=0.05)
    fit = partial(dn.fit, first_order(), u, y, horizon=1, penalty=0)
    on_all_rows = pole(fit(validation=0))
    assert pole(fit()) == pytest.approx(on_all_rows, abs=1e-6)
    assert pole(fit(refit=False)) != pytest.approx(on_all_rows, abs=1e-3)


def test_a_chain_without_a_bypass_is_not_shrunk_to_a_constant():
    u, y = plants.wiener(np.random.default_rng(0), 400)
    assert dn.fit(dn.wiener_hammerstein(hidden=5, order=2), u, y, starts=2).validation_error < 0.1


def test_a_hardening_spring_is_learnt_with_a_stable_bypass():
    u, y = plants.duffing(np.random.default_rng(0), 2000)
    net = dn.narx(1, 1, 8, range(5), range(1, 6))
    result = dn.fit(net, u, y, starts=1)
    assert result.validation_error < 0.04
    assert np.abs(np.roots([1, *-result.network.weight("y", "y").ravel()])).max() < 1
    assert np.abs(result.network.simulate(10 * u)).max() < 100 * np.abs(y).max()


def test_an_unstable_bypass_is_noticed_though_the_branches_hold_it():
    net = small_narx()
    part, parameters = find_linear_part(net), net.parameters
    for taps, escapes in (([1.6, -0.7], False), ([1, 0], False), ([1.6, -1.02], True)):
        parameters[net.parameter_slices["y", "y"]] = taps
        assert part.escapes(parameters) == escapes


@pytest.mark.parametrize(
    ("seed", "rows", "true_pole", "noise"), [(23, 60, 0.95, 1), (22, 200, 0.995, 0.3)]
)
def test_a_short_noisy_record_does_not_give_an_unstable_model(seed, rows, true_pole, noise):
    rng = np.random.default_rng(seed)
    u = rng.standard_normal(rows + 1000)
    y = lfilter([0, 1], [1, -true_pole], u)
    y = y / y.std() + noise * rng.standard_normal(len(u))
    result = dn.fit(dn.narx(1, 1, 0, [1], [1]), u[:rows], y[:rows], horizon=np.inf, starts=2)
    assert abs(pole(result)) < 1


def test_a_record_that_really_grows_gives_an_unstable_model():
    u = lag(200)[0]
    assert pole(dn.fit(first_order(), u, lfilter([0, 1], [1, -1.02], u))) == pytest.approx(1.02)


def test_many_records_are_held_out_whole():
    u, y = zip(*(lag(60, 0.05, seed) for seed in range(10)), strict=True)
    result = dn.fit(first_order(), list(u), list(y), refit=False)
    rmse = dn.evaluate(result.network, [u[4], u[9]], [y[4], y[9]]).rmse[0]
    assert rmse / np.std(y[:4] + y[5:9]) == pytest.approx(result.validation_error)


def test_validation_may_be_given_or_left_out():
    (u, y), held_out = lag(noise=0.05), lag(100, 0.05, seed=1)
    result = dn.fit(first_order(), u, y, validation=held_out)
    rmse = dn.evaluate(result.network, *held_out).rmse[0]
    assert rmse / y.std() == pytest.approx(result.validation_error)
    result = dn.fit(first_order(), u, y, validation=0)
    assert np.isnan(result.validation_error)
    assert dn.evaluate(result.network, u, y).rmse[0] / y.std() == pytest.approx(
        result.training_error
    )


def test_missing_targets_are_skipped_without_closing_up_time():
    u, y = lag()
    y[np.random.default_rng(1).random(500) < 0.5] = np.nan
    y[-150:], y[0] = np.nan, 0
    result = dn.fit(first_order(), u, y)
    assert (pole(result), result.validation_error) == pytest.approx((0.9, 0), abs=1e-6)


def test_frozen_values_stay_bit_identical_and_absent_entries_absent():
    entries = [[0, 0, 0], [1, 2, 0]]
    net = (
        dn.Builder().input("r", 1).layer("control", 3, "tanh").layer("y", 1, bias=False)
        .connect("r", "control", [0, 1], pattern="sparse", entries=entries)
        .connect("control", "y", 1, values=[[1.1, 0.3, 0.7]], trainable=False)
        .connect("y", "y", 1, values=[0.9], trainable=False)
        .output("y").build()
    )  # fmt: skip
    r, y = lag()
    result = dn.fit(net, 7 * r + 3, y)
    for pair in (("control", "y"), ("y", "y")):
        assert result.network.weight(*pair).tobytes() == net.weight(*pair).tobytes()
    assert np.argwhere(result.network.weight("r", "control")).tolist() == entries
    assert result.validation_error < 0.1


def test_the_start_of_hidden_state_is_estimated():
    model = dn.Builder().input("u", 1).layer("x", 1, bias=False).layer("y", 1, bias=False)
    model.connect("u", "x").connect("x", "x", 1).connect("x", "y", pattern="identity")
    net, u = model.output("y").build(), lag(200)[0]
    y = lfilter([0.1], [1, -0.98], u, zi=[0.98 * 3])[0]
    result = dn.fit(net, u, y)
    assert result.network.weight("x", "x").item() == pytest.approx(0.98, abs=1e-6)
    assert result.states[0]["x"].item() == pytest.approx(3, abs=1e-4)
    assert dn.fit(net, u, y, estimate_state=False).training_error > 0.3
    known = dn.fit(net, u, y, state=net.state({"x": [[3.0]]}))
    assert known.states is None
    assert known.validation_error < 1e-6


@pytest.mark.parametrize("method", ["lm", "lbfgs"])
def test_error_weights_give_weighted_least_squares(method):
    rng = np.random.default_rng(0)
    u, y, weights = rng.standard_normal(50), rng.standard_normal(50), rng.uniform(0, 3, 50)
    weights[7], y[7] = 0, 1e9
    net = dn.Builder().input("u", 1).layer("y", 1).connect("u", "y").output("y").build()
    result = dn.fit(net, u, y, weights=weights, method=method, penalty=0, validation=0)
    expected = np.polyfit(u, y, 1, w=np.sqrt(weights))
    assert result.network.parameters == pytest.approx(expected, abs=1e-4)


def test_an_output_with_more_weight_wins_a_shared_parameter():
    model = dn.Builder().input("u", 1).layer("x", 1, bias=False).connect("u", "x")
    for name in "ab":
        model.layer(name, 1, bias=False).connect("x", name, pattern="identity").output(name)
    u = lag(50)[0]
    result = dn.fit(model.build(), u, np.column_stack([u, -u]), weights=[3, 1], penalty=0)
    assert result.network.parameters == pytest.approx([0.5], abs=1e-3)


@pytest.mark.parametrize("method", ["lm", "lbfgs"])
def test_softmax_outputs_minimise_cross_entropy(method):
    rng = np.random.default_rng(0)
    u = rng.standard_normal((300, 2))
    y = np.eye(3)[np.argmax(u @ rng.standard_normal((2, 3)) + rng.gumbel(size=(300, 3)), axis=1)]
    net = dn.Builder().input("u", 2).layer("y", 3, "softmax").connect("u", "y").output("y").build()

    def slope(cross_entropy):
        result = dn.fit(
            net, u, y, method=method, penalty=0, validation=0, cross_entropy=cross_entropy
        )
        return np.abs(u.T @ (result.network.simulate(u) - y)).max()

    assert slope(None) < 0.01 < 0.1 < slope(False)


def test_a_chaotic_series_stops_at_a_useful_horizon():
    y = np.full(600, 0.3)
    for t in range(2, 600):
        y[t] = 1 - 1.4 * y[t - 1] ** 2 + 0.3 * y[t - 2]
    y += 0.01 * np.random.default_rng(0).standard_normal(600)
    result = dn.fit(dn.nar(1, 4, [1, 2]), None, y[:400], starts=2)
    assert 2 <= result.horizon <= 16
    errors = result.network.predict(None, y[400:], horizon=2)[5:, 0] - y[405:]
    assert errors.std() < 0.1 * y.std()


def test_an_unstable_plant_under_feedback_is_fitted_at_a_finite_horizon():
    rng, u, y = np.random.default_rng(0), np.zeros(1000), np.zeros(1000)
    for t in range(999):
        u[t] = -0.5 * y[t] + rng.standard_normal()
        y[t + 1] = 1.2 * y[t] + u[t] + 0.05 * rng.standard_normal()
    result = dn.fit(first_order(), u, y)
    assert result.horizon is not None
    assert pole(result) == pytest.approx(1.2, abs=0.01)


def test_the_remedies_rescue_a_stalled_start():
    assert sum(elman(seed, dn.fit) for seed in range(4)) == 4
    assert sum(elman(seed, plain) for seed in range(4)) < 4


def test_a_large_network_learns_a_long_memory_by_adam():
    u, y = adding_problem(np.random.default_rng(0), 400)
    result = dn.fit(dn.lstm(2, 1, 34), u, y, starts=1, max_iterations=10)
    assert result.method == "adam"
    assert result.network.parameters.size > 5000
    assert result.validation_error < 0.5  # Remembering one of the two numbers gives 0.7.


def test_skyline_is_solved_from_random_starts():
    assert sum(skyline(seed) for seed in range(20)) >= 19


@pytest.mark.parametrize("name", ["short", "long"])
def test_plain_levenberg_marquardt_replays_trainlm(shared_data, name):
    record = json.loads((shared_data / "matlab" / f"trainlm_{name}_delays.json").read_text())
    model = dn.Builder().input("u", 1).layer("y", 1, bias=False).output("y")
    net = (
        model.connect("u", "y", record["input_delays"])
        .connect("y", "y", record["layer_delays"])
        .build()
    )
    result = dn.fit(
        net.with_parameters(0 * net.parameters),
        record["Xs"],
        record["Ts"],
        state=net.state({"u": np.c_[record["Xi"]], "y": np.c_[record["Ai"]]}),
        method="lm",
        penalty=0,
        accelerate=False,
        grow_horizon=False,
        validation=0,
        standardize=False,
        max_iterations=6,
    )
    ours = [(step.training_error**2, step.damping, step.gradient_norm) for step in result.history]
    theirs = np.transpose([record[key][:7] for key in ("tr_perf", "tr_mu", "tr_gradient")])
    assert np.array(ours) == pytest.approx(theirs, rel=1e-7)


def test_silverbox_has_no_false_resting_point(shared_data):
    """Held-out error alone chose a network that crept 16 mV away once the input went quiet."""
    u, y = np.loadtxt(shared_data / "silverbox/train.csv", delimiter=",", skiprows=1).T
    model = Path(__file__).parent.parent / "models/silverbox.yaml"
    network = dn.fit(dn.load(model, seed=9), u, y, seed=9).network
    rest = network.simulate(np.r_[u[:500], np.full(3000, u.mean())])[1500:]
    assert np.abs(rest - y.mean()).max() < 1e-3
