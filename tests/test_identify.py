import _thread
import math
import os
import socket
from functools import partial

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster
from linear_plants import arx, record
from threadpoolctl import threadpool_info

import dynnet as dn
from dynnet.data.columns import Channels, numbered
from dynnet.data.records import as_pair
from dynnet.report.page import write_report
from dynnet.training import cluster
from dynnet.training.runner import run_tasks
from dynnet.training.selection import contest
from dynnet.training.selection.candidates import (
    Candidate,
    Plant,
    linear_opening,
    neighbours,
    nonlinear_opening,
)
from dynnet.training.selection.dead_time import dead_times
from dynnet.training.selection.folds import attempt, cut_folds

LAG = ({1: 0.5}, {1: 0.8})


def channels(name, size):
    return Channels({name: size} if size else {}, numbered(name, size))


def pair(u, y, inputs=1):
    return as_pair(u, y, channels("u", inputs), channels("y", 1))


@pytest.fixture
def brief(monkeypatch):
    """A search of a few candidates, which ends by count however slow the machine is."""
    monkeypatch.setattr(contest, "ROUNDS", 1)
    monkeypatch.setattr(contest, "ROUND_SIZE", 1)
    monkeypatch.setattr(contest, "FINALISTS", 2)
    monkeypatch.setattr(contest, "linear_opening", lambda plant: linear_opening(plant)[:3:2])
    monkeypatch.setattr(contest, "nonlinear_opening", lambda *args: nonlinear_opening(*args)[:1])
    return partial(dn.identify, budget=math.inf)


@pytest.fixture(scope="module")
def workers():
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        env={"OPENBLAS_NUM_THREADS": "2"},  # Or Dask itself would limit them to one.
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as local:
        yield local


@pytest.mark.parametrize("colour", [0.0, 0.9])
@pytest.mark.parametrize("delay", [0, 3, 45])
def test_each_input_gets_its_dead_time_and_an_idle_one_gets_none(delay, colour):
    first, a = record({delay: 1.0}, {1: 0.7}, 1500, 0, process=0.1, colour=colour)
    second, b = record({8: 0.5}, {1: 0.7}, 1500, 1, colour=colour)
    u = np.column_stack([first, second, np.random.default_rng(2).random(1500), np.full(1500, 0.1)])
    assert dead_times(*pair(u, a + b, inputs=4)) == (delay, 8, 0, 0)


def test_folds_hold_out_every_row_once_and_never_train_on_it():
    rows = [np.arange(start, stop, dtype=float) for start, stop in [(0, 90), (90, 93), (93, 300)]]
    folds = cut_folds(*pair(rows, rows), warm_up=5)

    def scored(part):
        assert all((np.diff(record, axis=0) == 1).all() for record in part[1])
        return np.concatenate([record[5:, 0] for record in part[1]]).tolist()

    everything = [*range(5, 90), *range(98, 300)]
    assert [row for fold in folds[::-1] for row in scored(fold.held_out)] == everything
    for fold in folds:
        assert sorted(scored(fold.training) + scored(fold.held_out)) == everything


@pytest.mark.parametrize(("pole", "runs_away"), [(0.99, False), (1.004, True), (1.5, True)])
def test_a_slow_instability_shows_when_the_inputs_are_repeated(pole, runs_away):
    fold = cut_folds(*pair(*record({1: 0.1}, {1: 0.99}, 400, 0)), 10)[0]
    assert fold.runs_away(arx({1: 0.1}, {1: pole})) == runs_away


def test_a_reservoir_is_not_trained_on_the_rows_that_judge_it():
    u, y = record(*LAG, 400, 0)
    plant = Plant(channels("u", 1), channels("y", 1), None, (0,), 10)
    fold = cut_folds(*pair(u, y + 10 * (np.arange(400) > 302)), 10)[0]
    network = attempt(Candidate("ESN", size=50), plant, fold, 1, 0, math.inf).network
    assert np.mean(network.simulate(u)[303:, 0] - y[303:]) == pytest.approx(0, abs=0.5)


@pytest.mark.parametrize("inputs", [0, 2])
def test_every_candidate_builds_within_the_longest_delay_and_keeps_the_columns(inputs):
    plant = Plant(channels("u", inputs), channels("y", 2), 0.5, (5, 1)[:inputs], 9)
    opening = linear_opening(plant) + nonlinear_opening(plant, linear_opening(plant)[0])
    candidates = {*opening, *(new for one in opening for new in neighbours(plant, one))}
    assert len({candidate.family for candidate in candidates}) == (5 if inputs else 3)
    for candidate in candidates:
        net = candidate.build(plant, seed=0)
        assert net.structure.longest_delay <= 9
        assert net.input_channels.columns == plant.inputs.columns


def test_a_nonlinear_plant_with_dead_time_gives_an_ordinary_model_file(brief, tmp_path):
    u, _ = record(*LAG, 900, 0)
    y = np.convolve(np.tanh(2 * u), [0] * 12 + [0.6**k for k in range(60)])[:900]
    data = pd.DataFrame({"valve <1>": u, "flow": 100 + 20 * y})
    result = brief(data[["valve <1>"]][:600], data["flow"][:600], dt=0.1)
    assert result.dead_times == {"valve <1>": 12}
    assert (result.ranking[0].candidate.family, result.stop_reason) == ("NARX", "finished")
    assert "input delays 12.." in str(result).splitlines()[1]

    result.network.save(tmp_path / "model.yaml")
    net = dn.load(tmp_path / "model.yaml")
    score = dn.evaluate(net, data[600:], data[600:])
    assert (net.spec.dt, score.columns) == (0.1, ("flow",))
    assert score.fit_percent > 98
    write_report(tmp_path / "page.html", score, result=result)
    assert "<td>NARX</td>" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_a_linear_plant_in_several_records_with_gaps_gets_a_linear_model(brief):
    us, ys = zip(*(record(*LAG, n, n, measurement=0.1) for n in (150, 300, 200)), strict=True)
    ys[1][50::17] = np.nan
    result = brief(list(us), list(ys))
    assert result.ranking[0].candidate.family == "linear"
    assert dn.evaluate(result.network, *record(*LAG, 300, 9)).fit_percent > 97


def test_a_reservoir_that_wins_is_trained_on_all_rows(brief, monkeypatch):
    monkeypatch.setattr(contest, "nonlinear_opening", lambda *_: [Candidate("ESN", size=100)])
    u = np.random.default_rng(0).uniform(-1, 1, 900)
    y = np.roll(u, 1) * np.roll(u, 2) + np.roll(u, 3)
    result = brief(u[:600], y[:600])
    assert result.ranking[0].candidate.family == "ESN"
    assert dn.evaluate(result.network, u[600:], y[600:], warm_up=20).fit_percent > 80


def test_a_chaotic_series_is_judged_at_a_horizon(brief):
    y = np.full(400, 0.1)
    for t in range(2, 400):
        y[t] = 1 - 1.4 * y[t - 1] ** 2 + 0.3 * y[t - 2]
    result = brief(None, y[:250])
    assert result.horizon is not None
    assert dn.evaluate(result.network, None, y[250:]).one_step.fit_percent > 99


def test_with_no_time_at_all_there_is_still_a_model():
    result = dn.identify(*record(*LAG, 300, 0), budget=1e-6)
    assert (result.stop_reason, len(result.ranking)) == ("time limit", 1)
    assert "budget cut the search short" in str(result)


def test_ctrl_c_keeps_the_best_model_so_far():
    pressed = []

    def press(fraction, text):
        if "best" in text and not pressed:
            pressed.append(text)
            _thread.interrupt_main()

    u, y = record(*LAG, 300, 0, measurement=0.01)
    result = dn.identify(u, y, budget=math.inf, progress=press)
    assert result.stop_reason == "interrupted"
    assert dn.evaluate(result.network, u, y).fit_percent > 95


def test_data_that_can_not_be_identified_are_refused():
    u, y = record(*LAG, 100, 0)
    both = pd.DataFrame({"u": u, "y": y})
    for arguments, message in [
        ((u[:20], y[:20]), "20 measured rows"),
        ((both, both["y"]), "both an input and an output"),
        ((u, np.ones(100)), "never changes"),
        ((np.stack([u, u]), y), "transposed"),
    ]:
        with pytest.raises(dn.DataError, match=message):
            dn.identify(*arguments)
    with pytest.raises(dn.ModelError, match="seconds above 0"):
        dn.identify(u, y, budget=0)


def test_a_cluster_gives_the_local_result_even_after_losing_a_worker(brief, workers):
    u, y = record(*LAG, 300, 0, measurement=0.1)
    lost = []

    def lose_a_busy_worker(fraction, text):
        for nanny in workers.workers.values():
            state = workers.scheduler.workers.get(nanny.worker_address)
            if state and state.processing and not lost:
                lost.append(nanny.pid)
                os.kill(nanny.pid, 9)

    local = brief(u, np.tanh(y))
    with cluster.dask_executor(workers.scheduler_address) as executor:
        remote = brief(u, np.tanh(y), executor=executor, progress=lose_a_busy_worker)
    assert lost
    assert remote.network.to_dict() == local.network.to_dict()
    assert str(remote) == str(local)


def test_workers_get_registered_transfers_and_one_blas_thread(workers):
    dn.register_transfer("cluster_cubic", lambda n: n + 0.1 * n * n * n)
    net = dn.narx(hidden=2, input_delays=1, feedback_delays=1, transfer="cluster_cubic")
    train = partial(dn.fit, net, *record(*LAG, 200, 0, measurement=0.1), starts=2)
    with cluster.dask_executor(workers.scheduler_address) as executor:
        assert train(executor=executor).network.to_dict() == train().network.to_dict()
        (pools,) = run_tasks([threadpool_info], executor)
    assert {pool["num_threads"] for pool in pools if pool["user_api"] == "blas"} == {1}


def test_a_scheduler_that_does_not_answer_is_a_clear_error(monkeypatch):
    monkeypatch.setattr(cluster, "PATIENCE", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        for scheme in ("tcp", "tpc"):
            with pytest.raises(dn.DynnetError, match="No Dask scheduler answers"):
                cluster.dask_executor(f"{scheme}://127.0.0.1:{port}").__enter__()
