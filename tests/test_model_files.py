"""Model files round-trip exactly, are saved atomically, and are refused cleanly when damaged."""

import contextlib
import io
import json
import os
import signal
import subprocess
import sys
import warnings
import zipfile
from pathlib import Path

import jsonschema
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

import dynnet as dn
from dynnet.model import limits
from dynnet.model.atomic import atomic_write
from dynnet.model.files import parse_spec, read_spec, to_document, write_spec
from dynnet.model.schema import json_schema
from dynnet.network.initial_values import draw_values

pytestmark = pytest.mark.filterwarnings("ignore::dynnet.ModelWarning")

ROOT = Path(__file__).parents[1]
MODELS = sorted((ROOT / "models").glob("*.yaml"))
VERSION_1 = Path(__file__).parent / "formats" / "version_1.yaml"
SUFFIXES = [".yaml", ".json", ".npz"]


def tiny(**changes):
    weights = [{"from": "u", "to": "y"}]
    parts = {"inputs": {"u": {"size": 1}}, "layers": {"y": {"size": 1}}, "weights": weights}
    return {"dynnet": 1, **parts, "outputs": ["y"], **changes}


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_every_shipped_model_loads_runs_and_fits_the_schema(path):
    net = dn.load(path)
    u = np.random.default_rng(0).normal(size=(50, len(net.input_channels.columns)))
    y = net.simulate(u)
    assert y.shape == (50, len(net.output_channels.columns))
    assert np.isfinite(y).all()
    schema = json.loads((ROOT / "schemas" / "model.schema.json").read_text())
    jsonschema.validate(json.loads(json.dumps(YAML(typ="safe").load(path))), schema)


def test_the_schema_is_current():
    committed = json.loads((ROOT / "schemas" / "model.schema.json").read_text())
    assert committed == json_schema(), "python -m dynnet.model.schema > schemas/model.schema.json"
    jsonschema.validate(to_document(read_spec(VERSION_1)), committed)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(tiny(layers={"y": {"size": 1, "trasnfer": "tanh"}}), committed)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("path", [VERSION_1, ROOT / "models" / "esn.yaml"])
def test_round_trip(tmp_path, path, suffix):
    for spec in (read_spec(path), draw_values(read_spec(path), 3)):
        write_spec(spec, tmp_path / f"model{suffix}")
        again = read_spec(tmp_path / f"model{suffix}")
        assert again == spec == parse_spec(json.loads(json.dumps(to_document(spec))))
        assert (list(again.inputs), list(again.layers)) == (list(spec.inputs), list(spec.layers))


@settings(max_examples=30)
@given(
    values=st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=80),
    name=st.text(st.characters(exclude_categories=["Cc", "Cs"]), min_size=1).filter(str.strip)
    | st.sampled_from(["null", "<<", "a: b", "#", "1e3", "*/", "- x", "values", "from", "'"]),
    description=st.text(),
)
def test_any_number_and_any_name_round_trip(tmp_path_factory, values, name, description):
    document = tiny(
        description=description + " values: " + str([0.5] * 60),
        inputs={name + "!": {"size": len(values), "initial": values}},
        layers={name: {"size": 1, "columns": [name]}},
        weights=[{"from": name + "!", "to": name, "values": [values]}],
        outputs=[name],
    )
    spec = parse_spec(document)
    for suffix in SUFFIXES:
        path = tmp_path_factory.getbasetemp() / f"names{suffix}"
        write_spec(spec, path)
        assert read_spec(path) == spec
        assert read_spec(path).weights[0].values.tobytes() == np.array(values).tobytes()


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_version_1_files_still_give_the_same_output(suffix):
    net = dn.load(VERSION_1.with_suffix(suffix))
    u = np.array([[1.0, 0.0, 2.0], [0.5, -1.0, 0.0], [0.0, 0.25, -1.0]])
    expected = [-0.25001522893831973, -7.6144691598667436e-06, 0.8114357514281075]
    np.testing.assert_allclose(net.simulate(u)[:, 0], expected, rtol=0, atol=1e-14)


def test_another_process_draws_the_same_weights_and_reloads_the_same_output(tmp_path):
    """The reservoir is large enough for the iterative eigen-solver."""
    script = (
        "import sys, numpy as np, dynnet as dn; net = dn.load(sys.argv[1], seed=5); "
        "net.save(sys.argv[2]); print(dn.load(sys.argv[3]).simulate(np.ones(9)).tobytes().hex())"
    )
    source, theirs, ours = (tmp_path / name for name in ("esn.yaml", "theirs.npz", "ours.json"))
    source.write_text((ROOT / "models" / "esn.yaml").read_text().replace("size: 200", "size: 400"))
    before = np.random.get_state()[1].copy()
    net = dn.load(source, seed=5)
    net.save(ours)
    done = subprocess.run(
        [sys.executable, "-c", script, source, theirs, ours],
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert read_spec(theirs) == net.spec != dn.load(source, seed=6).spec
    assert done.stdout.strip() == net.simulate(np.ones(9)).tobytes().hex()
    assert (np.random.get_state()[1] == before).all()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("suffix", [".yaml", ".json"])
def test_files_as_windows_saves_them(tmp_path, encoding, suffix):
    path = tmp_path / f"MODEL{suffix.upper()}"
    text = VERSION_1.with_suffix(suffix).read_text(encoding="utf-8")
    path.write_text(text, encoding=encoding, newline="\r\n")
    assert read_spec(path) == read_spec(VERSION_1)


def test_a_failed_save_leaves_the_old_file(tmp_path):
    path = tmp_path / "model.json"
    path.write_text("old")
    with pytest.raises(OSError, match="disk full"), atomic_write(path) as temporary:
        temporary.write_text("half")
        raise OSError("disk full")
    spec = read_spec(VERSION_1)
    broken = spec.weights[0].model_copy(update={"values": spec.weights[0].values * np.nan})
    with pytest.raises(dn.ModelError, match="not finite"):
        write_spec(spec.model_copy(update={"weights": (broken, *spec.weights[1:])}), path)
    with pytest.raises(dn.ModelError, match=r"must end in \.yaml, \.json or \.npz"):
        write_spec(spec, tmp_path / "model.pkl")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("model.json", "old")]


@pytest.mark.skipif(sys.platform == "win32", reason="limits the size of files")
def test_a_full_disk_or_a_kill_leaves_the_old_files(tmp_path):
    """A write past the size limit fails, or kills the process once the signal is let through."""
    script = """if True:
        import resource, signal, dynnet as dn
        net = dn.narx(hidden=50)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
        for name in ["m.yaml", "m.json", "m.npz", "m.c"]:
            try:
                dn.export(net, name) if name == "m.c" else net.save(name)
            except OSError as error:
                print(error.filename, flush=True)
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        net.save("m.json")
    """
    names = ["m.yaml", "m.json", "m.npz", "m.c", "m.h"]
    for name in names:
        (tmp_path / name).write_text("old")
    done = subprocess.run(
        [sys.executable, "-B", "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout.split()) == (-signal.SIGXFSZ, names[:4])
    assert [(tmp_path / name).read_text() for name in names] == ["old"] * 5


def test_yaml_that_is_saved_can_be_loaded(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "YAML_CHARACTERS", 1000)
    path = tmp_path / "model.yaml"
    weights = [{"from": "u", "to": "y", "delays": range(0, 1000, 2)}]
    spec = parse_spec(tiny(inputs={"u": {"size": 500, "initial": [0.5] * 500}}, weights=weights))
    write_spec(spec, path)
    with pytest.raises(dn.ModelError, match="too large for YAML"):
        write_spec(parse_spec(tiny(description="long " * 200)), path)
    assert read_spec(path) == spec


def test_sorted_keys_are_announced_where_they_can_reorder_the_inputs(tmp_path):
    document, path = to_document(read_spec(VERSION_1)), tmp_path / "model.json"
    path.write_text(json.dumps(document, sort_keys=True))
    with pytest.warns(dn.ModelWarning, match=r"json:1: inputs: .* sorted.* as \['1', 'u'\]"):
        dn.load(path)
    confirmed = json.loads(path.read_text())
    confirmed["outputs"] = confirmed.pop("outputs")
    with warnings.catch_warnings(action="error"):
        for fine in (document, confirmed, json.loads(json.dumps(tiny(), sort_keys=True))):
            parse_spec(fine)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_newer_file_says_to_upgrade(tmp_path, suffix):
    path, content = tmp_path / f"model{suffix}", json.dumps({"dynnet": 2, "blocks": []}).encode()
    if suffix == ".npz":
        np.savez(path, document=np.frombuffer(content, np.uint8))
    else:
        path.write_bytes(content)
    with pytest.raises(dn.ModelError, match=r"format version 2, .* Upgrade dynnet"):
        read_spec(path)


def test_a_description_in_json_escapes_is_whole_text_in_yaml(tmp_path):
    (tmp_path / "model.yaml").write_text(json.dumps(tiny(description="\U0001f30a, \ud83c")))
    assert read_spec(tmp_path / "model.yaml").description == "\U0001f30a, \ufffd"


def test_saving_follows_a_link_and_keeps_permissions(tmp_path):
    real, link = tmp_path / "real.json", tmp_path / "link.json"
    real.write_text("old")
    real.chmod(0o600)
    link.symlink_to(real)
    write_spec(read_spec(VERSION_1), link)
    assert link.is_symlink() and read_spec(real) == read_spec(VERSION_1)
    assert real.stat().st_mode & 0o777 == 0o600


def laughs():
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]" for n in range(1, 12)]
    return "\n".join(["a0: &a0 [1]", *levels])


def connection(**keys):
    return json.dumps(tiny(weights=[{"from": "u", "to": "y", **keys}]))


def sized(size, **keys):
    return connection(**keys).replace('"size": 1', f'"size": {size}')


REFUSED = {
    "empty.yaml": ("", "it is empty"),
    "data.yaml": ("u,y\n1,2\n", "this is not a model"),
    "laughs.yaml": (laughs(), "aliases expand"),
    "texts.yaml": (f"a: &a {'x' * 50_000}\nb: [{'*a, ' * 1000}]", "aliases expand"),
    "keys.yaml": (f"a: &a {{? {'x' * 50_000}: 1}}\nb: [{'*a, ' * 1000}]", "aliases expand"),
    "padded.json": (connection(values=["x" * 500_000] + [0] * 100_000), "expected numbers"),
    "radius.json": (connection(delays="1..2000", init={"spectral_radius": 1}), "over the limit"),
    "itself.yaml": ("a: &a [*a]", "no complete anchor"),
    "deep.yaml": ("[" * 100_000, "nesting"),
    "deep.json": ("[" * 100_000, "nesting"),
    "long.yaml": ("a: b\n" * 1_000_000, "characters for YAML"),
    "lists.json": (f"[{'[],' * 4_100_000}[]]", "limit of 16,000,000 items"),
    "numbers.yaml": (f"values: [{'0,' * 16_100_000}0]", "limit of 16,000,000 items"),
    "comma.json": ('{"dynnet":\n1,}', "comma.json:2: this is not valid JSON"),
    "digits.json": (sized("9" * 5000), "digits"),
    "wide.json": (sized(10**12), "less than or equal to 1000000"),
    "square.json": (sized(10**5), r"would hold 10,000,100,000 values \(80.0 GB\)"),
    "delay.json": (connection(delays=10**9), "over the limit"),
    "range.json": (connection(delays=f"0..{10**15}"), "over the limit"),
    "ranges.json": (connection(delays=["0..900000"] * 1000), "taps"),
    "lines.json": (sized(1000, delays=10**6), "delay lines would hold"),
    "layers.json": (json.dumps(tiny(layers=dict.fromkeys(range(20_000), 1))), "there are 20,000"),
    "text.npz": ("dynnet: 1", "not a usable .npz"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_files_past_the_limits_are_refused(tmp_path, name):
    text, expected = REFUSED[name]
    (tmp_path / name).write_text(text)
    with pytest.raises(dn.ModelError, match=expected):
        read_spec(tmp_path / name)


def test_a_model_with_too_many_items_for_text_is_not_saved_as_text(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "TEXT_ITEMS", 100)
    with pytest.raises(dn.ModelError, match=r"Save it as \.npz"):
        dn.elman(hidden=12).save(tmp_path / "model.json")


def test_a_number_and_its_text_are_not_two_names():
    with pytest.raises(dn.ModelError, match="both as a number and as text"):
        dn.Builder().input("u").layer(1).layer("1", 2).connect("u", "1").output("1").build()


def test_a_missing_huge_or_foreign_file_is_refused(tmp_path):
    path = tmp_path / "model.json"
    with pytest.raises(dn.ModelError, match="No such file"):
        read_spec(path)
    path.write_bytes('{\n"name": "café"}'.encode("cp1252"))
    with pytest.raises(dn.ModelError, match=r"model\.json:2: .*UTF-8"):
        read_spec(path)
    os.truncate(path, limits.TEXT_BYTES + 1)
    with pytest.raises(dn.ModelError, match="over the limit of 256 MB"):
        read_spec(path)


def test_unsafe_archives_are_refused(tmp_path):
    path = tmp_path / "model.npz"
    document = np.frombuffer(connection(values="array0").encode(), np.uint8)
    np.savez_compressed(path, document=document, array0=np.zeros(80 << 20, np.uint8))
    with pytest.raises(dn.ModelError, match="it unpacks to"):
        read_spec(path)
    np.savez(path, document=document, array0=np.array([{}], dtype=object))
    with pytest.raises(dn.ModelError, match="allow_pickle"):
        read_spec(path)
    np.savez(path, u=np.ones(3))
    with pytest.raises(dn.ModelError, match="no model document"):
        read_spec(path)
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": (10**15,)}
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("document.npy", header.getvalue())
    with pytest.raises(dn.ModelError, match="damaged"):
        read_spec(path)


FRAGMENTS = st.sampled_from(
    [
        *(bytes([letter]) for letter in b"[]{}:,\"'&*!|>%#-?\t\n\0\xff 09"),
        *(b"..", b"null", b"1e999", b".nan", b"<<: ", b"*a", b"&a ", b"---\n", b"\\U", b"!!set "),
    ]
)


@settings(max_examples=300)
@given(
    suffix=st.sampled_from(SUFFIXES),
    edits=st.lists(
        st.tuples(st.integers(0, 9999), st.integers(0, 8), FRAGMENTS | st.binary(max_size=3)),
        min_size=1,
        max_size=3,
    ),
)
def test_damaged_bytes_give_only_model_errors(tmp_path_factory, suffix, edits):
    content = bytearray(VERSION_1.with_suffix(suffix).read_bytes())
    for place, removed, added in edits:
        start = place % len(content)
        content[start : start + (len(added) if suffix == ".npz" else removed)] = added
    path = tmp_path_factory.getbasetemp() / f"damaged{suffix}"
    path.write_bytes(content)
    with contextlib.suppress(dn.ModelError):
        draw_values(read_spec(path), 0)


KEY_NAMES = (
    "size initial columns transfer bias combine leak from to delays values trainable pattern init "
    "entries provisional scale mean density spectral_radius topology jump distribution"
)
KEYS = st.sampled_from(KEY_NAMES.split())
WORDS = "u y state product sparse diagonal identity ring small_world orthogonal constant 1..3"
JUNK = st.recursive(
    st.sampled_from([None, True, False, "", 10**400, -1, 0, 1, 2, 3, 0.5, *WORDS.split()])
    | st.floats(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=5,
)


def containers(value):
    if isinstance(value, dict | list):
        yield value
        for item in value.values() if isinstance(value, dict) else value:
            yield from containers(item)


@settings(max_examples=500)
@given(st.lists(st.tuples(st.integers(0, 999), st.integers(0, 99), KEYS, JUNK), max_size=3))
def test_damaged_documents_give_only_model_errors(edits):
    document = json.loads(VERSION_1.with_suffix(".json").read_text(encoding="utf-8"))
    for which, where, key, junk in edits:
        holders = [holder for holder in containers(document) if holder]
        holder = holders[which % len(holders)]
        keys = [*holder, key] if isinstance(holder, dict) else range(len(holder))
        if where % 7 == 0 and key in holder and isinstance(holder, dict):
            del holder[key]
        else:
            holder[keys[where % len(keys)]] = junk
    try:
        spec = draw_values(parse_spec(document), 0)
    except dn.ModelError:
        return
    assert parse_spec(to_document(spec)) == spec
