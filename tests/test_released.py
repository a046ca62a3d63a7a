"""Folders that earlier releases wrote, from the Hopper sample, keep opening."""

import shutil
from pathlib import Path

import pytest
from conftest import ROOT

import calib

RELEASED = ROOT / "tests" / "released"


def test_a_run_of_format_1_opens():
    fit = calib.load(RELEASED / "run-1")
    assert fit.values == pytest.approx({"friction": 1.3, "gain": 0.8, "gravity": -7.5}, abs=1e-4)
    assert calib.make_env(fit).unwrapped.model.opt.gravity[2] == pytest.approx(-7.5, abs=1e-4)


def test_an_agent_of_format_1_trains_on():
    shutil.copytree(RELEASED / "agent-1", "agent")
    calib.learn(RELEASED / "run-1", "agent", steps=8192)
    rows = Path("agent/progress.csv").read_text().splitlines()
    assert rows[:2] == (RELEASED / "agent-1" / "progress.csv").read_text().splitlines()
    assert rows[2].startswith("8192,")
