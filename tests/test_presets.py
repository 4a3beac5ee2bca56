"""The Builder, the presets, their drawn values and their equations."""

from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from graphs import graph
from test_manual import run_page

import dynnet as dn
from dynnet.model.connections import dense_values
from dynnet.model.equations import equations
from dynnet.model.files import parse_spec, read_spec, to_document
from dynnet.model.structure import Structure
from dynnet.network.initial_values import draw_values, redraw, without_drawn_values
from dynnet.network.presets import PRESETS

MODELS = Path(__file__).parents[1] / "models"
U = np.random.default_rng(0).normal(size=(400, 2))


def sigmoid(n):
    return 1 / (1 + np.exp(-n))


@pytest.mark.parametrize("name", ["narx", "elman", "time_delay", "distributed_delay", "esn"])
def test_the_shipped_file_is_the_preset(name):
    assert dn.load(MODELS / f"{name}.yaml", seed=2).spec == PRESETS[name](seed=2).spec


@pytest.mark.parametrize("name", PRESETS)
def test_presets_start_stable_and_forget_their_start(name):
    for seed in range(5):
        net = PRESETS[name](outputs=3, seed=seed, **({} if name == "nar" else {"inputs": 2}))
        u = U[:, : len(net.input_channels.columns)]
        depths = net.structure.depths
        lines = {n: np.ones((depths[n], net.spec.signal(n).size)) for n in depths if depths[n]}
        from_rest, from_afar = net.simulate(u), net.simulate(u, state=net.state(lines))
        assert from_rest.shape == (400, 3) and np.abs(from_rest).max() < 10
        np.testing.assert_allclose(from_afar[-1], from_rest[-1], atol=1e-6)


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_without_its_values_draws_them_again(name):
    spec = PRESETS[name](seed=4).spec
    blank = parse_spec(to_document(without_drawn_values(spec)))
    assert "provisional" not in str(to_document(blank))
    assert draw_values(blank, 4) == spec


@pytest.mark.filterwarnings("ignore::dynnet.ModelWarning")
@pytest.mark.parametrize("seed", range(40))
def test_any_graph_of_linear_sums_starts_stable(seed):
    document = graph(seed)
    layers = {name: {"size": layer["size"]} for name, layer in document["layers"].items()}
    keys = ("from", "to", "delays", "entries")
    weights = [{key: w[key] for key in keys if key in w} for w in document["weights"]]
    spec = draw_values(parse_spec(document | {"layers": layers, "weights": weights}), seed)
    assert np.abs(np.linalg.eigvals(companion(spec))).max() < 1


def companion(spec):
    """The matrix that advances all the layers' delay lines by one row."""
    ends = np.cumsum([layer.size for layer in spec.layers.values()])
    at = {
        n: slice(end - spec.layers[n].size, end) for n, end in zip(spec.layers, ends, strict=True)
    }
    size, depth = ends[-1], Structure(spec).longest_delay + 1
    taps = np.zeros((depth + 1, size, size))
    for w in spec.weights:
        if w.source in at:
            taps[list(w.delays), at[w.target], at[w.source]] = dense_values(
                w, spec.shape(w), w.values
            )
    top = np.linalg.solve(np.eye(size) - taps[0], np.hstack(taps[1:]))
    return np.vstack([top, np.eye(size * (depth - 1), size * depth)])


def test_redraw_changes_only_what_is_trainable_and_provisional():
    spec = (
        dn.Builder()
        .input("u", 3)
        .layer("a", 3, "tanh")
        .layer("y", 3)
        .connect("u", "a", trainable=False)
        .connect("u", "y", values=np.eye(3))
        .connect("a", "y", init={"density": 0.5})
        .output("y")
        .build()
        .spec
    )
    again = redraw(spec, 1)
    assert again.weights[:2] == spec.weights[:2]
    assert (again.weights[2].entries == spec.weights[2].entries).all()
    assert (again.weights[2].values != spec.weights[2].values).all()
    assert (again.layers["a"].bias.values != spec.layers["a"].bias.values).all()


def affine(net, layer, u, hidden):
    return net.weight("u", layer)[0] @ u + net.weight("hidden", layer)[0] @ hidden + net.bias(layer)


def test_lstm_follows_its_equations():
    net = dn.lstm(2, 1, 3)
    cell = hidden = np.zeros(3)
    for u in U[:20]:
        i, f, o = (
            sigmoid(affine(net, f"{n}_gate", u, hidden)) for n in ("input", "forget", "output")
        )
        cell = f * cell + i * np.tanh(affine(net, "candidate", u, hidden))
        hidden = o * np.tanh(cell)
    np.testing.assert_allclose(net.run(U[:20]).layers["hidden"][-1], hidden, atol=1e-13)
    assert net.parameters.size == 4 * 3 * (2 + 3 + 1) + 4


def test_gru_follows_its_equations():
    net = dn.gru(2, 1, 3)
    hidden = np.zeros(3)
    for u in U[:20]:
        r, z = (sigmoid(affine(net, f"{n}_gate", u, hidden)) for n in ("reset", "update"))
        recalled = net.weight("hidden", "recalled")[0] @ hidden + net.bias("recalled")
        n = np.tanh(net.weight("u", "candidate")[0] @ u + net.bias("candidate") + r * recalled)
        hidden = (1 - z) * n + z * hidden
    np.testing.assert_allclose(net.run(U[:20]).layers["hidden"][-1], hidden, atol=1e-13)


def test_narx_has_a_bypass_and_any_depth():
    def pairs(net):
        return {(weight.source, weight.target) for weight in net.spec.weights}

    assert pairs(dn.narx(hidden=0)) == {("u", "y"), ("y", "y")}
    assert pairs(dn.narx()) - pairs(dn.narx(bypass=False)) == {("u", "y"), ("y", "y")}
    assert dn.narx(hidden=[4, 3]).structure.simulation_order == ("hidden1", "hidden2", "y")
    with pytest.raises(dn.ModelError, match="algebraic loop"):
        dn.narx(feedback_delays=range(3))


def test_a_misspelt_keyword_names_the_nearest():
    with pytest.raises(dn.DynnetError, match="Did you mean 'hidden'"):
        dn.narx(hiden=3)
    with pytest.raises(dn.DynnetError, match="Did you mean 'delays'"):
        dn.Builder().connect("u", "y", delay=1)


def test_the_builder_copies_arrays_and_keeps_sparse_ones_sparse():
    values = np.array([[0.0, 2.0], [3.0, 0.0]])
    builder = dn.Builder().input("u", 2).layer("y", 2, bias=False).output("y")
    builder.connect("u", "y", values=values)
    builder.connect("y", "y", np.arange(1, 2), values=scipy.sparse.csr_array(values))
    net = builder.build()
    values[:] = 0
    assert net.spec.weight("y", "y").pattern == "sparse"
    assert net.simulate(np.eye(2)).tolist() == [[0, 3], [8, 0]]
    with pytest.raises(dn.ModelError, match="already an input or a layer 'u'"):
        builder.layer("u")


def test_a_sparse_matrix_of_the_wrong_size_is_refused():
    with pytest.raises(dn.ModelError, match=r"shape \(3, 3\), but .* is \(200, 200\)"):
        dn.esn(w=scipy.sparse.eye_array(3))


@pytest.mark.parametrize("size", [0, 2.5, "ten", 10**12])
@pytest.mark.parametrize("preset", [dn.esn, dn.gru, dn.lstm, dn.state_space])
def test_a_bad_size_is_a_model_error(preset, size):
    with pytest.raises(dn.ModelError):
        preset(1, 1, size)


def test_an_included_network_is_frozen_bit_for_bit():
    plant = dn.narx(hidden=3)
    net = (
        dn.Builder()
        .input("reference")
        .layer("control", bias=False)
        .connect("reference", "control", values=2)
        .include(plant, rename={"u": "control"}, trainable=False)
        .output("y")
        .build()
    )
    assert net.parameters.tolist() == [2]
    assert not any(weight.provisional for weight in net.spec.weights)
    assert (net.weight("control", "hidden") == plant.weight("u", "hidden")).all()
    np.testing.assert_allclose(net.simulate(U[:, 0]), plant.simulate(2 * U[:, 0]), atol=1e-13)


@pytest.mark.parametrize(
    ("net", "fed_back", "hidden_state", "longest"),
    [
        (dn.narx, ("y",), (), 4),
        (dn.time_delay, (), (), 4),
        (dn.elman, (), ("hidden",), 1),
        (dn.wiener_hammerstein, ("y",), ("filtered",), 3),
        (dn.lstm, (), ("cell", "hidden"), 1),
        (lambda: dn.esn(units=20, feedback=True), ("y",), ("reservoir",), 1),
    ],
)
def test_what_measurements_can_and_cannot_set(net, fed_back, hidden_state, longest):
    structure = net().structure
    assert structure.fed_back_outputs == fed_back
    assert structure.hidden_state == hidden_state
    assert structure.longest_delay == longest


def test_equations():
    assert equations(read_spec(MODELS / "iir.yaml")) == "y(t) = 0.5 u(t) + 0.5 y(t-1)"
    assert equations(dn.narx(feedback_delays=[1, 2, 3, 7], bypass=False).spec).splitlines() == [
        "hidden(t) = tanh(b + sum[d=0..4] W[u](d) u(t-d) + sum[d=1..3,7] W[y](d) y(t-d))",
        "y(t) = b + W[hidden] hidden(t)",
    ]
    assert "kept(t) = gate(t) * memory(t-1)" in equations(read_spec(MODELS / "gated.yaml"))
    assert equations(dn.esn(units=5, leak=0.25, bias_scaling=0).spec).startswith(
        "reservoir(t) = 0.75 reservoir(t-1) + 0.25 tanh(W[u] u(t) + W[reservoir] reservoir(t-1))"
    )


def test_the_manual_page(monkeypatch):
    page = run_page("docs/format.md", monkeypatch)
    assert page["loop"].structure.simulation_order == ("control", "hidden", "y")
    assert page["loop"].parameters.size == 3


def test_a_size_given_as_text_is_one_size():
    assert dn.narx(hidden="12").spec == dn.narx(hidden=12).spec


def test_a_delay_line_takes_one_row_but_not_ragged_ones():
    net = dn.narx(outputs=2, feedback_delays=1)
    assert net.state({"y": [1, 2]})["y"].tolist() == [[1, 2]]
    with pytest.raises(dn.DataError, match="state"):
        net.state({"y": [[1, 2], [3]]})
