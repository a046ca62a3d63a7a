"""What earlier releases wrote still opens, repeats and continues, and behaves as it did.

releasing.py wrote the folders, and noted in behaviour.json what the release did with them.
"""

import json
import shutil
from pathlib import Path

import gymnasium
import pytest
from conftest import ROOT
from gymnasium.envs.registration import EnvSpec
from releasing import (
    ADAPT,
    MODULES,
    PLACEHOLDER,
    POLICY,
    SAMPLES,
    actions,
    last_observations,
    motion,
    relocate,
    train,
    weight_norms,
)

import calib
from calib.cli import main

RELEASED = ROOT / "tests" / "released"
THEN = json.loads((RELEASED / "behaviour.json").read_text())
RUNS = ["body", "robot", "grounding"]


def as_stored(expected):
    """Only rounding may differ, which in a policy is that of 32 bits."""
    return pytest.approx(expected, rel=1e-5, abs=1e-6)


def as_trained(expected):
    """Training magnifies rounding, which differs between processors."""
    return pytest.approx(expected, rel=1e-3, abs=1e-4)


@pytest.fixture(autouse=True)
def copies(scratch_folder):
    """Each test works on its own copy, as if the release had written it here."""
    shutil.copytree(RELEASED, ".", dirs_exist_ok=True)
    shutil.copytree(SAMPLES, "datasets")
    relocate(Path(), PLACEHOLDER, str(Path.cwd()))


def test_a_run_of_format_1_opens():
    fit = calib.load(RELEASED / "run-1")
    assert fit.values == pytest.approx({"friction": 1.3, "gain": 0.8, "gravity": -7.5}, abs=1e-4)
    assert calib.make_env(fit).unwrapped.model.opt.gravity[2] == pytest.approx(-7.5, abs=1e-4)


def test_an_agent_of_format_1_trains_on():
    calib.learn(RELEASED / "run-1", "agent-1", steps=8192)
    rows = Path("agent-1/progress.csv").read_text().splitlines()
    assert rows[:2] == (RELEASED / "agent-1" / "progress.csv").read_text().splitlines()
    assert rows[2].startswith("8192,")


@pytest.mark.parametrize("run", RUNS)
def test_a_run_opens_and_moves_as_it_did(run):
    assert calib.load(run).values == THEN[run]["values"]
    assert motion(run) == {name: as_stored(ends) for name, ends in THEN[run]["motion"].items()}


@pytest.mark.parametrize("run", RUNS)
def test_a_run_repeats_from_its_config(run):
    status = main(["fit", "--config", f"{run}/config.yaml", "--out", "again"])
    again, first = calib.load("again"), calib.load(run)
    assert (status, again.backend, again.verdict) == (0, first.backend, first.verdict)
    # The values of a model that cannot be exact depend a little on which rows a fit draws.
    assert again.values == pytest.approx(first.values, rel=1e-2)
    # A new fit may randomise differently; the stored run's own draws are checked above.
    plain = {name: ends for name, ends in THEN[run]["motion"].items() if "random" not in name}
    now = motion("again")
    assert all(now[name] == pytest.approx(ends, rel=2e-2, abs=2e-3) for name, ends in plain.items())


def test_a_saved_spec_makes_the_same_environment():
    env = gymnasium.make(EnvSpec.from_json(Path("spec.json").read_text()))
    assert last_observations(env) == as_stored(THEN["body"]["motion"]["random env"])


@pytest.mark.parametrize("run", ["oted-searching", "oted-refining"])
def test_a_killed_fit_continues(run):
    finished = Path(run, "checkpoints/search-1.ckpt")
    written = finished.stat().st_mtime_ns
    status = main(["fit", "--config", f"{run}/config.yaml", "--out", run])
    fit = calib.load(run)
    assert fit.values == as_trained(THEN[run]) and status == (3 if fit.verdict == "poor" else 0)
    assert finished.stat().st_mtime_ns == written


def test_an_agent_acts_as_it_did_and_trains_on():
    assert actions("agent") == as_stored(THEN["agent"]["actions"])
    before = Path("agent/progress.csv").read_text()
    assert main(["learn", "--config=agent/config.yaml", "--steps=8192", "--out=agent"]) == 0
    assert Path("agent/progress.csv").read_text().startswith(f"{before}8192,")
    assert actions("agent") == as_trained(THEN["agent"]["continued"])


def test_an_agent_repeats_from_its_config():
    assert main(["learn", "--config=agent/config.yaml", "--out=again"]) == 0
    assert actions("again") == as_trained(THEN["agent"]["actions"])


def test_an_adaptation_continues_from_before_its_last_trial():
    assert actions("adapt") == as_stored(THEN["adapt"]["actions"])
    done = {path: path.read_bytes() for path in Path("adapt/1").rglob("*.*")}
    for name in ("trial-1.hdf5", "policy.npz"):
        Path("adapt", name).unlink()
    (turn,) = calib.adapt(POLICY, "InvertedPendulum-v5", "adapt", turns=1, **ADAPT)
    assert [turn.logged_return, turn.trial_return] == THEN["adapt"]["returns"]
    assert actions("adapt") == as_stored(THEN["adapt"]["actions"])
    assert all(path.read_bytes() == content for path, content in done.items())


@pytest.mark.filterwarnings("ignore:The dirpath has changed", "ignore:The number of training")
@pytest.mark.parametrize("module", MODULES)
def test_a_lightning_checkpoint_repeats_and_continues(module):
    config, saved = f"--config=train/{module}/config.yaml", f"train/{module}/last.ckpt"
    assert weight_norms(train(config)) == as_trained(weight_norms(saved))
    longer = train(config, f"--ckpt_path={saved}", "--trainer.max_epochs=3")
    assert weight_norms(longer) == as_trained(THEN[module]["continued"])


@pytest.mark.parametrize("module", ["BehaviourCloning", "ValueDice"])
def test_a_lightning_policy_acts_as_it_did(module):
    assert actions(f"train/{module}/last.ckpt") == as_stored(THEN[module]["actions"])
