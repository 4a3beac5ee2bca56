"""Work that is shared between threads gives the same bits, however many there are."""

import gc
import subprocess
import sys
import time

import numpy as np
import pytest
from documents import elman, narx

import dynnet as dn
from dynnet.engine import jobs, threads
from dynnet.engine.batch import Batch
from dynnet.engine.emitter.crew import Board, crew


@pytest.fixture
def with_cores(monkeypatch):
    def pretend(count):
        for module in (jobs, threads):
            monkeypatch.setattr(module, "core_count", lambda: count)
        threads._helpers.cache_clear()
        jobs._record_jobs.cache_clear()

    yield pretend
    threads._helpers.cache_clear()


@pytest.mark.parametrize("shape", [(1_500,), (30_000,), (5, 700), (203, 90)], ids=str)
@pytest.mark.parametrize("call_work", [jobs.CALL_WORK, 300_000])
def test_results_do_not_depend_on_the_number_of_cores(with_cores, monkeypatch, shape, call_work):
    monkeypatch.setattr(jobs, "CALL_WORK", call_work)
    net = dn.Network.from_dict(elman(hidden=14))
    u, y = np.random.default_rng(0).normal(size=(2, *shape, 1))
    rows = u.reshape(-1, 1)
    batch = Batch(rows, np.array([[0, len(rows)]]), net.engine.initial_state[None], targets=rows)

    def results(cores):
        with_cores(cores)
        found = net.simulate(u), net.gradient(u, y).vector, *net.engine.normal_equations(batch)
        return np.concatenate([np.ravel(part) for part in found])

    alone = results(1)
    for cores in (2, 7):
        np.testing.assert_array_equal(results(cores), alone)


def test_helpers_go_back_to_sleep(with_cores):
    with_cores(3)
    dn.Network.from_dict(narx()).simulate(np.ones((100, 500, 1)))
    pool, board = threads._helpers()
    pool.shutdown()  # It waits for them.
    assert (board.awake, board.call) == (0, None)


def test_a_helper_s_code_outlives_the_call_that_woke_it():
    """Threads that race to compile it each get their own copy, and all but one drop theirs."""
    serve = crew.__wrapped__().serve
    gc.collect()
    serve(board := Board())
    assert board.awake == 0


@pytest.mark.parametrize("stage", ["make", "work", "take"])
def test_an_error_anywhere_in_a_pipeline_reaches_its_caller(with_cores, stage):
    with_cores(3)

    def at(own):
        def step(item):
            time.sleep(0.001)
            return 1 // (item - 9) if own == stage and item == 9 else item

        return step

    with pytest.raises(ZeroDivisionError):
        threads.in_pipeline(map(at("make"), range(10**6)), 10**6, at("work"), at("take"))


def test_a_stalled_thread_holds_the_others_back(with_cores):
    with_cores(3)
    begun, ahead = [], []

    def work(item):
        begun.append(item)
        time.sleep(0.05 if item == 0 else 0)
        return item

    threads.in_pipeline(range(50), 50, work, lambda item: ahead.append(len(begun) - item))
    assert len(ahead) == 50
    assert max(ahead) <= 4


def test_a_network_runs_while_python_exits():
    program = (
        "import atexit, numpy, dynnet\n"
        "run = lambda: print(dynnet.narx().simulate(numpy.ones((100, 500, 1))).shape)\n"
        "run()\n"
        "atexit.register(run)\n"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.stdout, done.stderr, done.returncode) == ("(100, 500, 1)\n" * 2, "", 0)
