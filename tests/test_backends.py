"""One contract that every backend keeps. To add a backend, give it an entry in BACKENDS."""

import shutil
import signal
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import yaml
from conftest import ROOT
from recording import TINY_OTED, balancing_demonstrations, make, save_hdf5
from releasing import motion

import calib
from calib.cli import main

# A weak motor is a gap that a parameter and an action transformer can both close.
TRUTH = {"gain": 0.6, "gravity": -9.81}
FAR_START = {"params": "gain,gravity", "init": "gain=1.5,gravity=-6"}
BALANCER = {"policy": str(ROOT / "tests" / "released" / "inputs" / "balance.npz")}
OTED = {"seeds": 1, "rounds": 10, "updates": 40}
OTED["search"] = {"round_steps": 2048, "discriminator": {"hidden": [32, 32]}}
OTED["refinement"] = {"rounds": 14, "round_steps": 4096, "updates": 80, "hidden": [32, 32]}
GARAT = {"rounds": 2, "round_steps": 256, "discriminator_updates": 2, "refinement_rounds": 6}
GAT = {"steps": 10_000, "updates": 800, "hidden": [32, 32]}


class Backend(NamedTuple):
    options: dict  # just enough training to change the simulator
    thorough: dict  # what more it takes to be accurate
    remaining: float  # the most that it may then leave of the stock model's error
    exact: bool = False  # it trains nothing, so it has no checkpoints and every seed agrees


BACKENDS = {
    "replay": Backend(FAR_START, {}, 1e-4, exact=True),
    "oted": Backend(FAR_START | BALANCER | {"oted": TINY_OTED}, {"oted": OTED}, 0.05),
    "garat": Backend(BALANCER | {"garat": GARAT | {"refinement_rounds": 1}}, {"garat": GARAT}, 0.1),
    "gat": Backend(BALANCER | {"gat": GAT | {"updates": 200}}, {"gat": GAT}, 0.3),
}
pytestmark = pytest.mark.parametrize("backend", BACKENDS)

# Files are renamed into place, so this dies one file after the first checkpoint, or else just
# before the result. A kill from outside would race with so short a fit.
KILLED = """
import os, pathlib, signal, sys
from calib.cli import main

def die_before_a_write(event, arguments):
    if event == "os.rename":
        saved = {path.name for path in pathlib.Path("run/checkpoints").glob("[!.]*")}
        if saved - {"inputs.sha256"} or str(arguments[1]).endswith("result.json"):
            os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(die_before_a_write)
main(sys.argv[1:])
"""


def settings(backend):
    named = {"env": "InvertedPendulum-v5", "engine": "current", "threads": 1}
    return {"backend": backend, **named, **BACKENDS[backend].options}


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    path = tmp_path_factory.mktemp("backends") / "pendulum.hdf5"
    return save_hdf5(path, balancing_demonstrations(8, **TRUTH))


@cache
def first_fit(backend, log):
    """The result, and the folder that it was saved in."""
    return calib.fit(log, log.parent / backend, **settings(backend)), log.parent / backend


def step_error(env):
    """The mean error of one step, on states and actions that the fit has not seen."""
    unseen = {key: column[-200:] for key, column in balancing_demonstrations(9, **TRUTH).items()}
    predicted = []
    for state, action in zip(unseen["observations"], unseen["actions"], strict=True):
        env.reset(seed=0)
        env.unwrapped.set_state(state[:2], state[2:])
        predicted.append(env.step(action)[0])
    return np.abs(predicted - unseen["next_observations"]).mean()


def test_it_recovers_a_known_answer_from_a_far_start(backend, log):
    if thorough := BACKENDS[backend].thorough:
        fit = calib.fit(log, **settings(backend) | thorough)
    else:
        fit, _ = first_fit(backend, log)
    stock = make("InvertedPendulum-v5", friction=1.0, gain=1.0, gravity=-9.81)
    assert step_error(calib.make_env(fit)) / step_error(stock) < BACKENDS[backend].remaining
    assert fit.backend == backend and fit.verdict != "poor"
    assert fit.values == pytest.approx({name: TRUTH[name] for name in fit.parameters}, rel=0.05)


def test_a_seed_repeats_it(backend, log):
    first, _ = first_fit(backend, log)
    same, other = (calib.fit(log, seed=seed, **settings(backend)) for seed in (0, 1))
    assert same == first and motion(same) == motion(first)
    assert other.validation != first.validation  # it is tested on other episodes
    agrees = np.allclose(motion(other)["env"], motion(first)["env"], rtol=0, atol=1e-6)
    assert agrees == BACKENDS[backend].exact


def test_it_saves_and_loads(backend, log):
    fit, folder = first_fit(backend, log)
    shutil.copytree(folder, "moved")
    assert calib.load("moved") == fit and motion("moved") == motion(fit)
    assert fit.parameters or fit.transformer  # or else there was nothing to save


def test_it_continues_after_a_kill(backend, log):
    Path("fit.yaml").write_text(yaml.safe_dump(settings(backend)))
    command = ["fit", str(log), "--config", "fit.yaml", "--out", "run"]
    assert subprocess.run([sys.executable, "-c", KILLED, *command]).returncode == -signal.SIGKILL
    with pytest.raises(calib.InputError, match=r"no result\.json"):
        calib.load("run")
    saved = [path for path in Path("run/checkpoints").glob("[!.]*") if path.suffix != ".sha256"]
    written = [path.stat().st_mtime_ns for path in saved]

    unbroken, _ = first_fit(backend, log)
    assert main(command) == (3 if unbroken.verdict == "poor" else 0)
    assert calib.load("run") == unbroken and motion("run") == motion(unbroken)
    assert [path.stat().st_mtime_ns for path in saved] == written  # that work was not repeated
    assert saved or BACKENDS[backend].exact
