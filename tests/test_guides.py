"""The docs' own commands and programs, in their order, on less data and with less training."""

import re
import shlex
import shutil
import sys
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT
from recording import TINY_OTED

import calib
from calib.api.backends import make_backend
from calib.cli import main
from calib.core.options import from_options
from calib.problems.config import FitConfig

HAS_BULLET = bool(find_spec("pybullet_envs_gymnasium"))
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BRIEFLY = {
    "oted": TINY_OTED | {"search": {"round_steps": 256, "warmup_rounds": 1}},
    "garat": {"rounds": 2, "round_steps": 256, "discriminator_updates": 2, "refinement_rounds": 1},
}
SHORTER = {
    "learn": "--steps 1",
    "adapt": "--steps 1 --transitions 300 --turns 1",
    "collect": "--steps 1500",
    "evaluate": "--episodes 2",
    "train": "--trainer.max_epochs 1 --data.batches 2",
}
MY_ENVS = """
import gymnasium
from toys import Puck

gymnasium.register("Cart-v0", Puck)
"""


def blocks(page):
    return re.findall(r"```(sh|python)\n(.*?)```", page.read_text(), re.DOTALL)


def commands(block):
    for line in block.replace("\\\n", "").splitlines():
        if line.startswith("calib ") and (HAS_BULLET or "Bullet" not in line):
            yield line


def arguments(command):
    """As a shell would give them, and then the flags that shorten the work."""
    words = []
    for word in shlex.split(command, comments=True)[1:]:
        words += sorted(map(str, Path().glob(word))) if "/*" in word else [word]
    return [*words, *SHORTER.get(words[0], "").split()]


def brief_backend(name, problem, config, *rest):
    """Shortened only once the options are accepted, since a fit refuses another backend's."""
    settings = asdict(config)
    for group, shorter in BRIEFLY.items():
        for key, value in shorter.items():
            nested = isinstance(value, dict)
            settings[group][key] = settings[group][key] | value if nested else value
    return make_backend(name, problem, from_options(FitConfig, settings), *rest)


@pytest.fixture(autouse=True)
def short_training(monkeypatch):
    monkeypatch.setattr("calib.estimation.evaluators.surrogate._UPDATES", 10)
    monkeypatch.setattr("calib.grounding.backend._CLONING_SHARE", 0.002)
    for name in ("_ROUNDS", "_CRITIC_ROUNDS"):
        monkeypatch.setattr(f"calib.agents.warm_start.{name}", 1)
    monkeypatch.setattr("calib.designers.evaluation._STEPS", 2000)
    monkeypatch.setattr("calib.api.fit.make_backend", brief_backend)
    monkeypatch.setattr(sys, "path", list(sys.path))  # --import adds to it


def provide_what_it_takes_for_granted(page, sample):
    for folder in ("datasets", "designers", "policies"):
        Path(folder).symlink_to(ROOT / folder)
    shutil.copy(sample, "data.hdf5")
    if page in ("README", "run-folder"):
        calib.fit(sample, "runs/hopper-sample")
    if page == "backends":
        Path("my_envs.py").write_text(MY_ENVS)
        if HAS_BULLET:
            calib.collect("HopperBulletEnv-v0", "bullet.hdf5", 300)
        calib.collect("my_envs:Cart-v0", "cart.hdf5", 300)
    if page == "your-robot":
        shutil.copy("datasets/arm.xml", "robot.xml")
        rows = Path("datasets/arm-sample.csv").read_text().splitlines()[1:200]
        header = "t,pos_meas1,pos_meas2,vel_meas1,vel_meas2,tau_meas1,tau_meas2"
        Path("logs").mkdir()
        Path("logs/one.csv").write_text("\n".join([header, *rows]))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page)], ids=lambda page: page.stem
)
def test_a_page_can_be_followed(page, sample, capfd):
    provide_what_it_takes_for_granted(page.stem, sample)
    names = {}
    for language, block in blocks(page):
        if language == "python":
            exec(re.sub(r"steps=\d+", "steps=1", block), names)
        for command in commands(block):
            # So little training may well end in the verdict `poor`, but nothing else may fail.
            status, (out, err) = main(arguments(command)), capfd.readouterr()
            assert status == (3 if "Verdict: poor" in out else 0), (command, err)
    if page.stem == "getting-started":
        fitted = {"friction": 2, "gain": 0.8, "gravity": -9.81, "mass:torso": 5}
        assert calib.load("run").values == pytest.approx(fitted, abs=1e-3)
    if page.stem == "your-robot":
        assert calib.load("arm").values["delay"] == pytest.approx(0.012, rel=0.02)
        names["env"].reset(seed=0)
        after, reward, *_ = names["env"].step(np.zeros(2))
        assert reward == -abs(after[0] - 0.5)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (name or page.name)
        assert target.exists(), name
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles]
