"""The pages that a new user follows, run as they are written."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

import dynnet as dn
from dynnet.cli.main import main

ROOT = Path(__file__).parent.parent


@pytest.fixture(autouse=True)
def clone(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


def run(commands):
    for command in commands:
        result = CliRunner().invoke(main, shlex.split(command)[1:], catch_exceptions=False)
        assert result.exit_code == 0, result.output


def follow(page):
    """Run a page's commands and code in order, and give the code's variables."""
    variables = {}
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(block, variables)
        else:
            run(block.splitlines())
    return variables


def tanks_score(model):
    data = dn.read_data("examples/simulated/tanks_test.csv", "pump", "level")
    return dn.evaluate(dn.load(model), data.u, data.y, warm_up=50)


def test_identifying_a_plant():
    assert follow("tutorial-plant.md")["level"][-1, 0] == pytest.approx(18, abs=0.3)
    score = tanks_score("narx.json")
    assert score.rmse < score.linear_free_run.rmse / 5
    assert len(pd.read_csv("levels.csv")) == 800


def test_forecasting_a_series():
    for model, repeated in follow("tutorial-forecast.md")["errors"].values():
        assert model < repeated / 3
    forecast = pd.read_csv("forecast.csv")
    assert forecast.month.tolist()[::23] == ["2025-01", "2026-12"]
    assert (forecast.count_lower < forecast.count_upper).all()


def test_the_pages_on_data_and_commands(monkeypatch):
    monkeypatch.setattr("dynnet.model.transfers._registered", {})
    assert follow("data.md")["data"].dt == 5
    follow("cli.md")


def test_the_page_on_evaluation():
    assert follow("evaluation.md")["forecast"].upper.shape == (100, 1)
    assert "Training stopped" in Path("report.html").read_text(encoding="utf-8")


def test_the_demo_comes_near_the_noise():
    Path("build").mkdir()
    run(re.findall(r"\$\(BIN\)/(dynnet .*)", (ROOT / "Makefile").read_text()))
    assert tanks_score("build/tanks.json").rmse < 0.1


def test_the_simulated_records_are_the_scripts(tmp_path):
    runpy.run_path("examples/simulate_data.py")["main"](tmp_path)
    for path in Path("examples/simulated").glob("*.csv"):
        assert (tmp_path / path.name).read_text() == path.read_text()
