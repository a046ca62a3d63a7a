"""Options that do not apply, closed pipes, errors that name their file, and tied values."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import mujoco
import pytest
import yaml
from conftest import ROOT
from recording import record, save_hdf5

import calib
from calib.cli import main
from calib.core.options import from_options
from calib.problems.config import FitConfig
from calib.problems.idle_options import refuse_idle_options

ARM = f"{ROOT}/datasets/arm-sample.csv --model {ROOT}/datasets/arm.xml"
POLICY = ROOT / "policies" / "hopper.npz"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit log.hdf5 --rate 7 --degrees --base fixed", "--rate, --degrees, --base would"),
        ("fit log.hdf5 --drive position --kp 20 --kd 1", "with --model"),
        ("fit log.hdf5 --oted.search.designer.kl_decay 0.9", "--oted.search.designer.kl_decay"),
        ("fit log.hdf5 --backend garat --gat.steps 500", "Choose --backend gat,"),
        ("fit log.hdf5 --backend oted --replay.windows 50", "--replay.windows would"),
        ("fit log.hdf5 --backend gat --replay.windows 50", "Name some with --params"),
        ("fit log.hdf5 --backend garat --bounds gain=1:2", "--bounds would"),
        ("fit log.hdf5 --backend garat --params gain --workers 2", "--workers would"),
        (f"fit log.hdf5 --policy {POLICY}", "--policy would"),
        ("fit log.hdf5 --device cuda", "--device would"),
        (f"fit log.hdf5 --backend oted --oted.behaviour valuedice --policy {POLICY}", "is given"),
        (f"fit {ARM} --garat.rounds 3", "--garat.rounds would"),
        (f"fit {ARM} --rate 100 --time_unit ms", "--time_unit would"),
        ("inspect log.hdf5 --columns qpos=q{}", "--columns would"),
        (f"inspect {ARM} --env Hopper-v5", "--env would"),
        (f"inspect {ROOT}/datasets/arm-sample.csv --drive torque", "--drive would"),
        (f"fit log.hdf5 --model {ROOT}/datasets/arm.xml", "is a dataset of transitions"),
        (f"inspect log.hdf5 --model {ROOT}/datasets/arm.xml", "is a dataset of transitions"),
        ("fit log.hdf5 --env Pendulum-v1 --backend replay", "only for its built-in bodies"),
        ("fit log.hdf5 --config broken.yaml", "broken.yaml"),
        ("learn --config unknown.yaml", "unknown.yaml"),
        ("collect --config absent.yaml", "absent.yaml"),
    ],
)
def test_it_is_refused_by_name(command, message, capsys):
    save_hdf5("log.hdf5", record())
    Path("broken.yaml").write_text("seed: [1,\n")
    Path("unknown.yaml").write_text("sed: 1\n")
    assert main(command.split()) == 2
    assert message in capsys.readouterr().err and not Path("runs").exists()


def test_stored_configs_and_presets_have_no_idle_option():
    stored = (ROOT / "tests" / "released").rglob("config.yaml")
    for path in [*stored, *(ROOT / "designers").glob("*.yaml")]:
        settings = yaml.safe_load(path.read_bytes())
        if "backend" in settings:
            settings.pop("dataset", None)
            config = from_options(FitConfig, settings)
            refuse_idle_options(config, config.backend.replace("auto", "replay"), None)


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_closed_pipe_is_silent(sample, unbuffered):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "calib", "fit" if unbuffered else "inspect", sample]
    variables = os.environ | {"PYTHONUNBUFFERED": unbuffered}
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, env=variables)
    os.close(writer)
    assert done.returncode == 141 and b"pipe" not in done.stderr.lower()


def test_adapt_gives_its_policy_only_to_a_backend_that_uses_one(monkeypatch):
    monkeypatch.setattr("calib.api.adapt.learn", lambda *_, **__: calib.load_policy(POLICY))
    options = {"values": "gain=0.6", "turns": 1, "transitions": 100, "backend": "replay"}
    (turn,) = calib.adapt(POLICY, "Hopper-v5", "loop", threads=1, **options)
    assert calib.load(turn.folder / "run").values["gain"] == pytest.approx(0.6, rel=1e-3)


def test_a_full_disk_names_the_file(monkeypatch, capsys):
    def fail(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("numpy.savez_compressed", fail)
    assert main(["collect", "Hopper-v5", "--steps", "5", "--out", "data/log.npz"]) == 2
    assert "No space left on device: 'data/log.npz'" in capsys.readouterr().err


def test_tied_values_print_once(capsys):
    main(f"fit {ARM} --params gain --tie damping:* --replay.windows 10 --out run".split())
    for text in (capsys.readouterr().out, Path("run/report.html").read_text()):
        assert "damping:* (2 tied)" in text and "damping:elbow" not in text
    values = calib.load("run").values
    assert values["damping:shoulder"] == values["damping:elbow"]


@pytest.fixture
def edited():
    """A run with a heavy torso, whose model.xml the user has given another gravity."""
    calib.collect("Hopper-v5", "log.npz", 200, "mass:torso=6")
    calib.fit("log.npz", "run", params="mass:torso,gain", threads=1)
    spec = mujoco.MjSpec.from_file("run/model.xml")
    spec.option.gravity[2] = -4
    spec.compiler.savecompiled = spec.compiler.savecanonical = False
    Path("run/model.xml").write_text(spec.to_xml())
    return calib.load("run")


def test_set_keeps_the_edits_to_model_xml(edited):
    def lengths(values=None):
        return calib.evaluate(POLICY, run="run", values=values, episodes=2, threads=1).lengths

    assert lengths("gain=1") == lengths() != lengths("gravity=-9.81")
    assert lengths("delay=0.03") != lengths()

    delayed = edited.changed({"delay": 0.03}).model().compile()
    assert delayed.opt.gravity[2] == -4 and delayed.actuator_delay == pytest.approx([0.03] * 3)

    before, heavier = (run.model().compile() for run in (edited, edited.changed({"mass": 2})))
    assert heavier.opt.gravity[2] == -4
    assert heavier.body("torso").mass == pytest.approx(6, rel=1e-3)  # its own value wins
    assert heavier.body("foot").mass == pytest.approx(2 * before.body("foot").mass)
