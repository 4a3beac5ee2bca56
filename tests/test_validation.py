"""A faulty model is refused on load, with the line, the cause and the remedy of every fault."""

import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest

from dynnet.errors import ModelError, ModelWarning
from dynnet.model.diagram import to_svg
from dynnet.model.files import parse_spec, read_spec

PLANT = """\
dynnet: 1
inputs:
  u: {size: 1}
layers:
  hidden: {size: 2, transfer: tanh}
  y: {size: 1}
weights:
  - {from: u, to: hidden, delays: 0..1}
  - {from: y, to: hidden, delays: [1, 2]}
  - {from: hidden, to: y}
outputs: [y]
"""


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(text, name="plant.yaml"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return read_spec(name)

    return read


def messages(read, text, name="plant.yaml"):
    with pytest.raises(ModelError) as caught:
        read(text, name)
    return str(caught.value).splitlines()


def to_y(keys):
    return "{from: hidden, to: y}", f"{{from: hidden, to: y, {keys}}}"


def to_hidden(keys):
    return "outputs:", f"  - {{from: hidden, to: hidden, delays: 1, {keys}}}\noutputs:"


@pytest.mark.parametrize(
    ("change", "line", "expected"),
    [
        (("[1, 2]", "[0, 2]"), 9, "algebraic loop hidden -> y -> hidden"),
        (("from: hidden", "from: hiden"), 10, "no input or layer 'hiden'. Did you mean 'hidden'?"),
        (("outputs: [y]", "outputs: [Y]"), 11, "Did you mean 'y'?"),
        (("outputs: [y]", "outputs: [u]"), 11, "'u' is an input"),
        (("outputs: [y]", "outputs: [y, y]"), 11, "listed twice"),
        (("outputs: [y]", ""), 1, "outputs: this key is missing"),
        (("dynnet: 1", ""), 2, "'dynnet: 1'"),
        (("dynnet: 1", "dynnet: 2\nfuture: key"), 1, "Upgrade dynnet"),
        (("transfer:", "tranfser:"), 5, "Did you mean 'transfer'?"),
        (("size: 2", "sise: 2"), 5, "Did you mean 'size'?"),
        (("delays: [1, 2]", "delay: [1, 2]"), 9, "Did you mean 'delays'?"),
        (("tanh", "tahn"), 5, "Did you mean 'tanh'?"),
        (("size: 2", "size: 0"), 5, "greater than or equal to 1, not 0"),
        (("size: 2", "size: true"), 5, "expected a number"),
        (("size: 2", "size: 2.5"), 5, "integer"),
        (("size: 2", "size: 2, size: 2"), 5, "this key is on line 5 too"),
        (("transfer: tanh", "transfer:tanh"), 5, "space after the colon"),
        (("transfer: tanh", "leak: 1.5"), 5, "less than or equal to 1"),
        (("transfer: tanh", "combine: prodcut"), 5, "Did you mean 'product'?"),
        (("transfer: tanh", "bias: [1, 2, 3]"), 5, "the size is 2"),
        (("transfer: tanh", "bias: 0"), 5, "expected true, false"),
        (("transfer: tanh", "bias: {init: {scal: 1}}"), 5, "Did you mean 'scale'?"),
        (("transfer: tanh", "initial: [1, 2, 3]"), 5, "the size is 2"),
        (("transfer: tanh", "initial: .inf"), 5, "not finite"),
        (("y: {size: 1}", "y: {size: 1, columns: [a, b]}"), 6, "one name for each channel"),
        (("y: {size: 1}", "y: 1"), 6, "expected a mapping"),
        (("y: {size: 1}", "y: {size: 1}\n  spare: {size: 1}"), 7, "nothing feeds 'spare'"),
        (("0..1", "1:3"), 8, "Write 1..3"),
        (("0..1", "3..1"), 8, "runs backwards"),
        (("0..1", "-1"), 8, "delay -1 is negative"),
        (("0..1", "[1, 1]"), 8, "delay 1 is repeated"),
        (("0..1", "[0..2, 2]"), 8, "delay 2 is repeated"),
        (("0..1", "0.5"), 8, "not a delay"),
        (("0..1", "[]"), 8, "no delays"),
        (("0..1", "0,1"), 8, "Put a list in brackets"),
        (("[1, 2]", "[2, 1], values: [[[1], [2]], [[3], [4]]]"), 9, "must ascend"),
        (to_y("values: [[1], [2]]"), 10, "It looks transposed"),
        (to_y("values: [[1, .nan]]"), 10, "nan at index [0, 1] is not finite"),
        (to_y("values: [[1, 1e999]]"), 10, "not finite"),
        (to_y("values: [[1 2]]"), 10, "separated by commas"),
        (to_y("values: [[1, true]]"), 10, "found True"),
        (to_y("values: [[1, null]]"), 10, "found None"),
        (to_y("values: [[1, 2], [3]]"), 10, "differ in length"),
        (to_y("pattern: identity"), 10, "needs equal sizes"),
        (to_y("pattern: sparse"), 10, "needs entries"),
        (to_y("entries: [[0, 2]]"), 10, "lies outside"),
        (to_y("entries: [[0, 1], [0, 1]]"), 10, "listed twice"),
        (to_y("entries: [[0, 1]], values: [1, 2]"), 10, "one number for each"),
        (to_y("init: {spectral_radius: 1}"), 10, "needs equal sizes"),
        (to_y("pattern: dense, init: {density: 0.5}"), 10, "Remove one or the other"),
        (to_hidden("pattern: identity, trainable: true"), 11, "an identity is frozen"),
        (to_hidden("pattern: diagonal, values: [[1, 2], [3, 4]]"), 11, "off the diagonal"),
        (to_hidden("init: {scale: 1, spectral_radius: 1}"), 11, "Keep one"),
        (to_hidden("init: {rewiring: 0.2}"), 11, "no effect"),
        (("outputs:", "  - {from: u, to: hidden, delays: 5}\noutputs:"), 11, "connected twice"),
        (("  y: {size: 1}", "\ty: {size: 1}"), 6, "Use spaces, not tabs"),
        (("layers:\n", "name:\xa0x\nlayers:\n"), 5, "no-break spaces"),
        (("tanh", "!!python/name:os.system tanh"), 5, "is not allowed"),
        (("outputs: [y]", "outputs: [y]\n---\na: 1"), 13, "second document"),
    ],
)
def test_one_fault_gives_one_message_with_its_line(read, change, line, expected):
    assert change[0] in PLANT
    [message] = messages(read, PLANT.replace(*change))
    assert message.startswith(f"plant.yaml:{line}: ")
    assert expected in message


def test_faults_of_every_kind_are_reported_at_once_in_order(read):
    text = (
        PLANT.replace("tanh", "tahn")
        .replace("y: {size: 1}", "y: {size: 1, laek: 0.5}\n  spare: {size: 1}")
        .replace("0..1", "-1")
        .replace("[1, 2]", "0")
        .replace(*to_y("values: [1, 2, 3]"))
        .replace("[y]", "[z]")
    )
    found = messages(read, text)
    assert [int(message.split(":")[1]) for message in found] == [5, 6, 7, 9, 10, 11, 12]
    causes = ["tahn", "'leak'", "nothing feeds", "negative", "algebraic", "shape", "no layer 'z'"]
    assert all(cause in message for cause, message in zip(causes, found, strict=True))


@pytest.mark.parametrize("indent", [1, "\t"])
def test_json_faults_have_lines_too(read, indent):
    document = {
        "dynnet": 1,
        "inputs": {"u": {"size": 100}},
        "layers": {"y": {"size": 1, "transfr": "tanh"}},
        "weights": [
            {"from": "u", "to": "y", "values": [[0.123456789] * 100]},
            {"from": "y", "to": "y", "delays": -1},
        ],
        "outputs": ["y"],
    }
    text = json.dumps(document, indent=indent).replace('"outputs"', '"dynnet": 1, "outputs"')
    lines = [
        number
        for number, line in enumerate(text.splitlines(), 1)
        if re.search("transfr|delays|outputs", line)
    ]
    found = messages(read, text, "plant.json")
    assert [int(message.split(":")[1]) for message in found] == lines
    assert "on line 2 too" in found[-1]


def test_a_document_without_a_file_names_the_place():
    document = {"dynnet": 1, "layers": {"y": {"size": 1}}, "outputs": ["y"]}
    with pytest.raises(ModelError, match=r"^weights\[0\]\.delays: delay -2 is negative"):
        parse_spec(document | {"weights": [{"from": "y", "to": "y", "delays": [-2]}]})


def test_a_loop_needs_delay_zero_all_the_way_round(read):
    assert read(PLANT.replace(*to_y("delays: [0, 3]"))).weight("hidden", "y").delays == (0, 3)
    [message] = messages(read, PLANT.replace("outputs:", "  - {from: y, to: y}\noutputs:"))
    assert "algebraic loop y -> y" in message


def test_parts_that_reach_no_output_are_warned_of(read):
    text = PLANT.replace("layers:", "  unused: {size: 1}\nlayers:\n  idle: {size: 1}")
    with pytest.warns(ModelWarning) as caught:
        read(text.replace("outputs:", "  - {from: u, to: idle}\noutputs:"))
    assert [str(warning.message).split(" reaches")[0] for warning in caught] == [
        "plant.yaml:4: inputs.unused: 'unused'",
        "plant.yaml:6: layers.idle: 'idle'",
    ]


def test_control_characters_never_reach_the_terminal(read):
    found = messages(read, PLANT.replace("hidden: {", '"\\e[31mhidden": {"\\e[2J": 1, '))
    assert "control character" in "".join(found)
    assert "\x1b" not in "".join(found)


@pytest.mark.parametrize(
    ("keys", "pattern", "values"),
    [
        ("values: [[1, 2], [3, 4]]", "dense", [[[1, 2], [3, 4]]]),
        ("pattern: diagonal, values: [1, 2]", "diagonal", [[1, 2]]),
        ("pattern: diagonal, values: [[[1, 0], [0, 2]]]", "diagonal", [[1, 2]]),
        ("pattern: identity", "identity", [[1, 1]]),
        ("pattern: sparse, values: [[0, 2], [3, 0]]", "sparse", [2, 3]),
        ("entries: [[0, 1], [1, 0]], values: [2, 1e-3]", "sparse", [2, 0.001]),
    ],
)
def test_short_forms_of_values(read, keys, pattern, values):
    weight = read(PLANT.replace(*to_hidden(keys))).weight("hidden", "hidden")
    assert weight.pattern == pattern
    assert weight.trainable == (pattern != "identity")
    assert weight.values.tolist() == values
    assert weight.values.dtype == np.float64 and not weight.values.flags.writeable
    if pattern == "sparse":
        assert weight.entries.tolist() == [[0, 0, 1], [0, 1, 0]]


def test_delays_are_held_ascending(read):
    spec = read(PLANT.replace("[1, 2]", "[24.0, 1..3, '7']"))
    assert spec.weight("y", "hidden").delays == (1, 2, 3, 7, 24)


@pytest.mark.parametrize("name", ["1", "01", "1.50", "1e3", "true", "no"])
def test_names_that_look_like_values_stay_text(read, name):
    assert list(read(PLANT.replace("hidden", name)).layers) == [name, "y"]


def test_anchors_and_merges_share_settings(read):
    text = PLANT.replace("hidden: {", "hidden: &cell {").replace("y: {", "y: {<<: *cell, ")
    assert read(text).layers["y"].transfer == "tanh"
    assert read(text).layers["y"].size == 1


def test_a_product_layer_has_no_bias_unless_asked(read):
    assert read(PLANT.replace("transfer: tanh", "combine: product")).layers["hidden"].bias is None
    asked = read(PLANT.replace("transfer: tanh", "combine: product, bias: true"))
    assert asked.layers["hidden"].bias is not None


def test_a_name_that_xml_cannot_write_still_gives_a_diagram(read):
    svg = to_svg(read(PLANT.replace("hidden", '"a\\uffff"')))
    assert "a\ufffd" in ElementTree.fromstring(svg).itertext()
