"""Every sweep against the oracle, on each target."""

import numpy as np
import pytest
from agreement import Trial, target  # noqa: F401
from documents import elman, narx, wired
from graphs import graph, graphs
from hypothesis import given, settings
from hypothesis import strategies as st

from dynnet.engine.threads import single_thread

# One record runs with lanes over neurons, and several with a lane for each record.
LENGTHS = {
    "one": [23],
    "three": [17, 1, 12],
    "twenty": [1 + (7 * record) % 12 for record in range(20)],
}


@pytest.mark.usefixtures("target")
@settings(max_examples=4)
@given(graphs(), st.sampled_from(list(LENGTHS.values())), st.booleans())
def test_random_graphs(document, lengths, from_initial):
    Trial(document, lengths, from_initial=from_initial).check_all()


@pytest.mark.parametrize("count", LENGTHS)
def test_each_number_of_records(target, count):  # noqa: F811
    Trial(graph(10 * target + list(LENGTHS).index(count)), LENGTHS[count]).check_all()


@pytest.mark.parametrize(
    "lengths", [[700], [300, 513, 256, 129, 257, 400, 401]], ids=["one", "many"]
)
def test_records_longer_than_a_window(target, lengths):  # noqa: F811
    trial = Trial(graph(100 + 10 * target + min(len(lengths), 5), most_layers=3), lengths)
    with single_thread():  # On two threads, so few records would not run as lanes.
        trial.check_simulate()
        trial.check_run()
        trial.check_predict(horizon=2)
        trial.check_gradient()
        trial.check_jacobian()


@pytest.mark.parametrize("count", ["one", "twenty"])
def test_wide_random_graphs(target, count):  # noqa: F811
    document = graph(200 + 10 * target + len(count), sizes=(17, 33, 41), most_layers=3)
    trial = Trial(document, LENGTHS[count])
    trial.check_simulate()
    trial.check_predict(horizon=1)
    trial.check_gradient()


@pytest.mark.parametrize("count", ["one", "twenty"])
def test_wide_recurrent_layer(target, count):  # noqa: F811
    trial = Trial(elman(hidden=[131, 64, 101, 67][target], inputs=3, outputs=2), LENGTHS[count])
    trial.check_simulate()
    trial.check_gradient(methods=["bptt"])


@pytest.mark.usefixtures("target")
def test_many_taps_and_a_delay_longer_than_a_window():
    document = narx(hidden=3, input_delays=range(40), feedback_delays=[1, 2, 300])
    trial = Trial(document, [330, 45])
    trial.check_simulate()
    trial.check_run()
    trial.check_gradient()


@pytest.mark.parametrize("outputs", [["first", "second"], ["second", "first"]])
def test_forcing_recomputes_what_a_measured_output_feeds(outputs):
    document = wired(
        {"u": 1},
        {"first": (2, "tanh"), "between": (3, "tanh"), "second": (2, "linear")},
        [
            ("u", "first", [0]),
            ("first", "between", [0]),
            ("between", "second", [0, 1]),
            ("between", "first", [2]),
            ("second", "first", [1]),
        ],
        outputs,
    )
    for name, leak in [("first", 0.4), ("between", 0.7), ("second", 0.5)]:
        document["layers"][name]["leak"] = leak
    Trial(document, [30, 9]).check_all()


def test_a_product_with_a_zero_factor_has_a_gradient():
    document = wired(
        {"u": 2},
        {"gate": (3, "tanh"), "y": (3, "linear")},
        [("u", "gate", [0]), ("gate", "y", [0]), ("u", "y", [0]), ("y", "gate", [1])],
    )
    document["layers"]["y"]["combine"] = "product"
    document["weights"][2]["values"] = np.zeros((1, 3, 2)).tolist()
    trial = Trial(document, [10])
    trial.check_gradient()
    assert trial.net.gradient(trial.u, trial.y).weight("u", "y").all()


def test_a_deep_chain():
    names = [f"a{depth}" for depth in range(30)]
    chain = zip(["u", *names], [*names, "y"], strict=True)
    document = wired(
        {"u": 1},
        dict.fromkeys([*names, "y"], (1, "tanh")),
        [*((source, to, [0]) for source, to in chain), ("y", "a0", [1]), ("a20", "a10", [2])],
    )
    trial = Trial(document, [12])
    trial.check_simulate()
    trial.check_gradient()
