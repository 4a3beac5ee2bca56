import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from distributed import LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import dynnet as dn
from dynnet.cli.main import main
from dynnet.network.presets import PRESETS

LAG = """\
dynnet: 1
inputs: {u: {size: 1}}
layers: {y: {size: 1, bias: false}}
weights:
  - {from: u, to: y, delays: 1, values: [0.5]}
  - {from: y, to: y, delays: 1, values: [0.7]}
outputs: [y]
"""
DECAY = """\
dynnet: 1
layers: {y: {size: 1, bias: false, initial: 8}}
weights: [{from: y, to: y, delays: 1, values: [0.5]}]
outputs: [y]
"""
MODELS = Path(__file__).parent.parent / "models"
PROCESS = [sys.executable, "-m", "dynnet"]
posix_only = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's devices and signals")


@pytest.fixture(autouse=True)
def log(tmp_path, monkeypatch):
    """A folder with two models and log.csv, which is the first one's response with noise."""
    monkeypatch.chdir(tmp_path)
    Path("lag.yaml").write_text(LAG)
    Path("decay.yaml").write_text(DECAY)
    rng = np.random.default_rng(0)
    u = rng.normal(size=200)
    y = dn.load("lag.yaml").simulate(u)[:, 0] + 0.01 * rng.normal(size=200)
    frame = pd.DataFrame({"time": np.arange(200) / 4, "u": u, "y": y})
    frame.to_csv("log.csv", index=False)
    return frame


def run(command, status=0):
    result = CliRunner().invoke(main, command, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def table(command):
    run(f"{command} -o out.csv")
    # pandas' own parser may round a number's last digit.
    return pd.DataFrame(np.genfromtxt("out.csv", delimiter=",", names=True))


@pytest.mark.parametrize("preset", PRESETS)
def test_new_writes_each_preset_without_drawn_values(preset):
    run(f"new -o model.yaml {preset}")
    assert "provisional" not in Path("model.yaml").read_text()
    assert dn.load("model.yaml").to_dict() == PRESETS[preset]().to_dict()


def test_new_takes_the_presets_arguments_and_column_names():
    run("new narx --inputs flow,heat --hidden 4,2 --input-delays 1..2,7 --no-bypass -o m.json")
    net = dn.load("m.json")
    assert net.input_channels.columns == ("flow", "heat")
    assert net.spec.weight("u", "hidden1").delays == (1, 2, 7)
    assert_array_equal(net.parameters, dn.narx(2, 1, [4, 2], [1, 2, 7], bypass=False).parameters)


def test_check_prints_the_structure_and_reads_the_data():
    printed = run("check lag.yaml log.csv --gradients").stdout
    assert "y(t) = 0.5 u(t-1) + 0.7 y(t-1)" in printed
    assert "Output layers (U):     y" in printed
    assert "200 rows in 1 record(s), sampled every 0.25" in printed
    assert "The gradients agree" in printed


def test_check_reports_on_a_reservoir(log):
    run("new esn --units 20 --feedback -o esn.yaml")
    assert str(dn.echo_state(dn.load("esn.yaml"), log, log)) in run("check esn.yaml log.csv").stdout
    [reservoir] = dn.echo_state(dn.load("esn.yaml", seed=4)).reservoirs
    assert str(reservoir) in run("check esn.yaml --seed 4").stdout


def test_simulate_carries_time_and_keeps_every_digit(log):
    result = table("simulate lag.yaml log.csv")
    assert list(result) == ["time", "y"]
    assert_array_equal(result.time, log.time)
    assert_array_equal(result.y, dn.load("lag.yaml").simulate(log).y)
    assert run("simulate lag.yaml log.csv").stdout == Path("out.csv").read_text()


def test_a_warm_up_gives_the_run_that_evaluate_scores(log):
    result = table("simulate lag.yaml log.csv --warm-up 20")
    assert_array_equal(result.y[:20], log.y[:20])
    score = json.loads(run("evaluate lag.yaml log.csv --warm-up 20 --json").stdout)
    assert score["rmse"] == pytest.approx([np.sqrt(np.mean((result.y - log.y)[20:] ** 2))])


def test_a_model_without_inputs():
    assert run("simulate decay.yaml --steps 3").stdout == "y\n4.0\n2.0\n1.0\n"
    Path("s.csv").write_text("month,y\n2024-11,6\n2024-12,12\n")
    assert run("simulate decay.yaml s.csv").stdout == "month,y\n2024-11,4.0\n2024-12,2.0\n"
    assert run("predict decay.yaml s.csv").stdout == "month,y\n2024-11,4.0\n2024-12,3.0\n"
    forecast = run("forecast decay.yaml s.csv --steps 2")
    assert forecast.stdout == "month,y\n2025-01,6.0\n2025-02,3.0\n"
    assert "no intervals" in forecast.stderr
    assert "year 9999" in run("forecast decay.yaml s.csv --steps 100000", 1).stderr


def test_predict(log):
    expected = dn.load("lag.yaml").predict(log, log, horizon=3)
    assert_array_equal(table("predict lag.yaml log.csv --horizon 3").y, expected.y)


def test_records_run_apart_and_keep_their_ids():
    Path("runs.csv").write_text("Run;Volts;Level\nb;2;1\nb;0;2\n=a;4;3\n=a;0;4\n")
    printed = run("simulate lag.yaml runs.csv --inputs volts").stdout
    assert printed == "Run,y\nb,0.0\nb,1.0\n'=a,0.0\n'=a,2.0\n"
    printed = run("forecast decay.yaml runs.csv --outputs 3 --steps 1 --level 0").stdout
    assert printed == "Run,y\nb,1.0\n'=a,2.0\n"


def test_forecast_takes_future_inputs_from_last_rows_or_a_file(log):
    log[:120].to_csv("past.csv", index=False)
    log[120:132][["time", "u"]].to_csv("plan.csv", index=False)
    log[:132].assign(y=log.y[:120]).to_csv("both.csv", index=False)
    expected = dn.forecast(dn.load("lag.yaml"), log[:120], log[:120], log[120:132])
    for files in ("past.csv --future plan.csv", "both.csv"):
        result = table(f"forecast lag.yaml {files}")
        assert list(result) == ["time", "y", "y_lower", "y_upper"]
        assert_array_equal(result.time, log.time[120:132])
        assert_allclose(
            result.values[:, 1:], np.hstack([expected.values, expected.lower, expected.upper])
        )

    assert "13 step(s)" in run("forecast lag.yaml both.csv --steps 13", 1).stderr
    assert "don't go on from there" in run("forecast lag.yaml log.csv --future plan.csv", 1).stderr


def test_fit_trains_on_several_files_and_reports(log):
    log[:90].to_csv("a.csv", index=False)
    log[90:].to_csv("b.csv", index=False)
    run("new narx --hidden 0 --input-delays 1 --feedback-delays 1 -o arx.yaml")
    run("fit arx.yaml a.csv b.csv -o arx.json --seed 3 --report arx.html")
    net = dn.load("arx.json")
    assert (net.weight("y", "y").item(), net.spec.dt) == (pytest.approx(0.7, abs=0.01), 0.25)
    assert "<html" in Path("arx.html").read_text(encoding="utf-8")

    log.assign(time=log.time * 2).to_csv("b.csv", index=False)
    assert "b.csv every 0.5" in run("fit arx.yaml a.csv b.csv -o arx.json", 1).stderr
    assert "dt is 0.25" in run("simulate arx.json b.csv").stderr


def test_fit_on_a_cluster_gives_the_local_result():
    run("new narx --hidden 2 -o narx.yaml")
    fit = "fit narx.yaml log.csv --starts 2 --max-iterations 5"
    run(f"{fit} -o here.json")
    with LocalCluster(
        n_workers=1, processes=False, protocol="tcp://", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        run(f"{fit} -o there.json --scheduler {cluster.scheduler_address}")
        assert cluster.scheduler.n_tasks > 0
    assert Path("there.json").read_text() == Path("here.json").read_text()


def test_identify_names_the_models_columns_after_the_files(log):
    np.savetxt("bare.dat", log[["y", "u"]])
    run("identify bare.dat --inputs 2 --outputs 1 --budget 2 -o found.json")
    assert dn.load("found.json").input_channels.columns == ("column2",)
    assert (
        json.loads(run("evaluate found.json bare.dat --warm-up 30 --json").stdout)["rmse"][0] < 0.1
    )


def test_draw_and_export():
    run("draw lag.yaml -o lag.svg")
    run("export lag.yaml -o plant.c --precision float")
    assert "<svg" in Path("lag.svg").read_text(encoding="utf-8")
    assert "const float *u" in Path("plant.h").read_text()


def test_import(shared_data):
    source = shared_data / "matlab" / "narx_open_loop.mat"
    run(["import", str(source), "-o", "narx.json"])
    assert dn.load("narx.json").to_dict() == dn.import_matlab(source).to_dict()


def test_a_file_of_transfer_functions():
    Path("cube.py").write_text(
        "import dynnet\ndynnet.register_transfer('cube', lambda n: n * n * n)"
    )
    Path("cube.yaml").write_text(DECAY.replace("bias:", "transfer: cube, bias:"))
    command = [*PROCESS, "simulate", "cube.yaml", "--steps", "1", "--transfers", "cube.py"]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "y\n64.0\n"
    Path("bad.py").write_text("\n1 / 0")
    assert "bad.py:2: ZeroDivisionError" in run("check lag.yaml --transfers bad.py", 1).stderr


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("new elmann -o m.yaml", 2, "Did you mean 'elman'"),
        ("new narx --input-delays 1:3 -o m.yaml", 2, "like 0..4"),
        ("check absent.yaml", 2, "does not exist"),
        ("check log.csv", 1, "log.csv"),
        ("simulate lag.yaml", 2, "Give DATA"),
        ("simulate lag.yaml log.csv --inputs volts", 1, "no column 'volts'"),
        ("simulate lag.yaml log.csv --inputs u,y", 1, "names 2 column(s), but the model has 1"),
        ("simulate lag.yaml log.csv --warm-up 200", 1, "leaves none"),
        ("simulate lag.yaml log.csv -o out.xlsx", 1, "the result is CSV"),
        ("evaluate lag.yaml log.csv --inputs y", 1, "both an input and an output"),
        ("forecast lag.yaml log.csv --steps 3", 1, "future inputs"),
        ("forecast decay.yaml log.csv", 1, "--steps"),
        ("identify log.csv -o m.json", 2, "--outputs"),
    ],
)
def test_mistakes_get_a_message(command, status, message):
    result = run(command, status)
    assert message in result.stderr and not result.stdout


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit lag.yaml log.csv -o ./lag.yaml", "reads it too"),
        ("fit lag.yaml log.csv -o linked.yaml", "reads it too"),
        ("fit lag.yaml log.csv -o m.json --report m.json", "writes something else there"),
        ("fit lag.yaml log.csv -o m.json --report absent/r.html", "Make its folder"),
        ("fit lag.yaml log.csv -o m.txt", "must end in"),
        ("identify log.csv --outputs y -o absent/m.json", "Make its folder"),
        ("simulate lag.yaml log.csv -o log.csv", "reads it too"),
        ("evaluate lag.yaml log.csv --report log.csv", "reads it too"),
    ],
)
def test_outputs_are_checked_before_any_work(command, message, monkeypatch):
    os.link("lag.yaml", "linked.yaml")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    monkeypatch.setattr("dynnet.data.dataset.open_table", pytest.fail)
    assert message in run(command, 1).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_names_from_a_file_cannot_steer_the_terminal():
    Path("odd.csv").write_text("\x1b[2Ja,b\n1,2\n3,4\n")
    Path("odd.csv").rename("odd\x07.csv" if os.name == "posix" else "odd.csv")
    printed = run(["simulate", "lag.yaml", str(next(Path().glob("odd*")))], 1).stderr
    assert printed.rstrip("\n").isprintable() and r"\x1b[2Ja" in printed


@posix_only
def test_a_closed_pipe_and_a_full_disk():
    command = [*PROCESS, "simulate", "decay.yaml", "--steps", "100000"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"y\n"
        process.stdout.close()
        assert process.stderr.read() == b""
    with open("/dev/full", "w") as full:
        done = subprocess.run([*PROCESS, "--help"], stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (1, b"Error: the output: No space left on device.\n")


@posix_only
def test_ctrl_c_saves_the_best_model_so_far(log):
    run("new narx -o narx.yaml")
    command = [*PROCESS, "fit", "narx.yaml", "log.csv", "-o", "best.json", "--starts", "2000"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert b"Fitting" in process.stderr.read(10)
        process.send_signal(signal.SIGINT)
        printed, noted = process.communicate()
    assert b"interrupted" in printed and b"Traceback" not in noted
    assert dn.evaluate(dn.load("best.json"), log, log).rmse < 0.2


@pytest.mark.parametrize(
    ("arguments", "unloaded"),
    [
        (["--help"], ["numpy", "pydantic"]),
        (["check", "lag.yaml"], ["llvmlite", "scipy", "duckdb"]),
        (["check", str(MODELS / "esn.yaml")], ["llvmlite", "scipy", "duckdb"]),
    ],
)
def test_quick_commands_load_little(arguments, unloaded):
    command = [sys.executable, "-X", "importtime", "-m", "dynnet", *arguments]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert "click" in imports and not set(unloaded) & set(imports)
