"""Stopping, reproducing, running elsewhere, memory, and refusals."""

import _thread
import itertools
import multiprocessing
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import threadpoolctl
from test_fit import first_order, lag, small_narx

import dynnet as dn
from benchmarks import plants
from dynnet.training.iterative import descent
from dynnet.training.runner import limited, run_tasks, stop_requested

U, Y = plants.hammerstein(np.random.default_rng(0), 300)


def test_a_start_at_the_optimum_returns_at_once():
    result = dn.fit(first_order(bias=False).with_parameters([0.1, 0.9]), *lag())
    assert (result.stop_reason, result.history) == ("converged", ())
    assert result.network.parameters == pytest.approx([0.1, 0.9], rel=1e-14)


def test_a_start_at_a_noisy_optimum_stays_there():
    u, y = lag(noise=0.02)
    trained = dn.fit(first_order(), u, y, validation=0, penalty=0).network
    again = dn.fit(trained, u, y, validation=0)
    assert again.stop_reason == "converged"
    assert len(again.history) <= 6
    assert again.network.parameters == pytest.approx(trained.parameters, abs=1e-6)


def test_a_time_limit_that_has_run_out_still_gives_a_network():
    result = dn.fit(small_narx(), U, Y, time_limit=0)
    assert result.stop_reason == "time limit"
    assert np.isfinite(result.network.simulate(U)).all()


@pytest.mark.parametrize("starts", [1, 4])
def test_ctrl_c_keeps_the_best_network(monkeypatch, starts):
    offer, errors, calls = descent.Descent.offer, [], itertools.count()

    def interrupting(self):
        errors.append(error := offer(self))
        if next(calls) == 20:
            _thread.interrupt_main()
            while not stop_requested():
                time.sleep(0.001)
        return error

    monkeypatch.setattr(descent.Descent, "offer", interrupting)
    result = dn.fit(small_narx(), U, Y, starts=starts)
    assert result.stop_reason == "interrupted"
    assert result.validation_error in errors
    assert result.validation_error < max(errors) / 3
    assert dn.evaluate(result.network, U, Y).rmse[0] < 0.3 * Y.std()


def test_a_seed_reproduces_and_leaves_the_global_generator_alone():
    before = np.random.get_state()[1].copy()
    first, again, other = (dn.fit(small_narx(), U, Y, seed=s, starts=2) for s in (1, 1, 2))
    assert np.array_equal(first.network.parameters, again.network.parameters)
    assert first.start_errors != other.start_errors
    assert np.array_equal(before, np.random.get_state()[1])


def test_other_processes_give_the_same_result_and_know_registered_transfers():
    dn.register_transfer("fit_swish", lambda n: n * dn.expression.sigmoid(n))
    net = dn.narx(1, 1, 3, range(3), [1, 2], transfer="fit_swish")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        remote = dn.fit(net, U, Y, starts=2, executor=pool)
    local = dn.fit(net, U, Y, starts=2)
    assert remote.start_errors == local.start_errors
    assert np.array_equal(remote.network.parameters, local.network.parameters)


def test_tasks_get_one_blas_thread_and_the_caller_keeps_its_own():
    def threads():
        return [
            pool["num_threads"]
            for pool in threadpoolctl.threadpool_info()
            if pool["user_api"] == "blas"
        ]

    before = threads()
    assert run_tasks([threads] * 4) == [[1] * len(before)] * 4
    assert threads() == before


def test_only_the_first_task_runs_after_the_deadline_and_errors_come_through():
    with limited(0):
        assert run_tasks([stop_requested] * 3) == ["time limit", None, None]
    with pytest.raises(ZeroDivisionError):
        run_tasks([partial(divmod, 1, 1), partial(divmod, 1, 0)])


def test_progress_rises_to_one():
    seen = []
    dn.fit(small_narx(), U, Y, progress=lambda fraction, text: seen.append(fraction))
    assert seen == sorted(seen)
    assert seen[-1] == 1


def test_memory_grows_only_by_a_few_copies_of_the_data():
    net = dn.narx(hidden=24)

    def peak(rows):
        u, y = lag(rows, noise=0.01)
        tracemalloc.start()
        with ThreadPoolExecutor(1) as thread:  # It has kept no working memory from the last fit.
            thread.submit(
                dn.fit, net, u, y, starts=1, max_iterations=1, grow_horizon=False
            ).result()
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak(100)
    numbers_per_row = (peak(120_000) - peak(12_000)) / 108_000 / 8
    assert numbers_per_row < 16 < net.parameters.size / 15


def test_an_impossible_size_is_refused_with_an_estimate():
    with pytest.raises(dn.ModelError, match=r"1,003,001 parameters needs about [\d,]+ GB.*adam"):
        dn.fit(dn.elman(hidden=1000), U, Y, method="lm")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "lbgfs"}, "no method 'lbgfs'. Did you mean 'lbfgs'"),
        ({"penalty": "bayes"}, "Did you mean 'bayesian'"),
        ({"remedies": ["random_state"]}, "Did you mean 'random_states'"),
        ({"horizon": 0}, "horizon is 0. Give a whole number of at least 1"),
        ({"starts": 2.5}, "starts is 2.5"),
        ({"penalty": float("nan")}, "penalty is nan"),
        ({"validation": 20}, "validation is 20.*below 1"),
        ({"method": "ridge"}, "only the readout"),
        ({"truncation": 20}, "truncation has no effect on the method 'lm'.*adam"),
        ({"method": "lbfgs", "penalty": "bayesian"}, "no effect"),
        ({"executor": 4}, "Executor"),
        ({"cross_entropy": True}, "softmax"),
        ({"weights": np.ones(7)}, "weights has 7 rows and y has 300"),
        ({"weights": -np.ones(300)}, "negative"),
        ({"warm_up": 300}, "no measured value after the 300 warm-up"),
    ],
)
def test_a_bad_setting_is_refused(options, message):
    with pytest.raises(dn.DynnetError, match=message):
        dn.fit(small_narx(), U, Y, **options)


def test_a_misspelt_keyword_names_the_nearest():
    with pytest.raises(TypeError, match=r"horizn.*'horizon'"):
        dn.fit(small_narx(), U, Y, horizn=3)


def test_a_target_out_of_its_layers_range_is_refused():
    net = dn.Builder().input("u", 1).layer("y", 1, "tanh").connect("u", "y").output("y").build()
    with pytest.raises(
        dn.DataError, match=r"column 'y', row 2: the target 1.5 is outside \[-1, 1\]"
    ):
        dn.fit(net, [0, 1, 2], [0, 1, 1.5])
