"""Every command that takes a GPU: it is accurate, it resumes, and its files open without one."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import test_backends
import test_grounding
import test_levels
import test_logged_rollouts as logged
import torch
import toys  # noqa: F401  (it registers the pucks)
import yaml
from recording import TINY_OTED, balancing_demonstrations, make, save_hdf5
from releasing import motion

import calib
from calib.cli import main

LEARNED = ["oted", "garat", "gat"]


@pytest.fixture
def gpu():
    """The test needs a GPU, and must use it."""
    if not torch.cuda.is_available():
        pytest.skip("there is no GPU")

    def allocations():
        return torch.cuda.memory_stats().get("allocation.all.allocated", 0)

    before = allocations()
    yield
    assert allocations() > before


@pytest.fixture
def log():
    return str(save_hdf5("log.hdf5", balancing_demonstrations(8, **test_backends.TRUTH)))


def without_a_gpu(*arguments):
    command = [sys.executable, "-m", "calib", *map(str, arguments)]
    return subprocess.run(command, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}).returncode


def settings(backend):
    """With no policy given, a grounding clones one on the GPU."""
    return test_backends.settings(backend) | {"policy": None, "device": "cuda"}


@pytest.mark.parametrize("backend", LEARNED)
def test_a_fit_is_as_accurate_as_on_the_cpu(backend, log, gpu):
    contract = test_backends.BACKENDS[backend]
    options = settings(backend) | contract.thorough
    if backend == "oted":
        options["oted"] = options["oted"] | {"behaviour": "bc"}
    fit = calib.fit(log, "run", **options)
    stock = make("InvertedPendulum-v5", friction=1.0, gain=1.0, gravity=-9.81)
    errors = [test_backends.step_error(env) for env in (calib.make_env(fit), stock)]
    assert errors[0] / errors[1] < contract.remaining
    clone = "policy" if backend == "oted" else "clone"
    assert without_a_gpu("evaluate", f"run/checkpoints/{clone}.ckpt", "--run=run") == 0


@pytest.mark.parametrize("backend", LEARNED)
def test_a_killed_fit_continues_on_either_device(backend, log, gpu):
    Path("fit.yaml").write_text(yaml.safe_dump(settings(backend)))
    command = ["fit", log, "--config=fit.yaml"]
    killed = subprocess.run([sys.executable, "-c", test_backends.KILLED, *command, "--out=run"])
    assert killed.returncode == -signal.SIGKILL
    shutil.copytree("run", "moved")
    assert without_a_gpu(*command, "--out=moved", "--device=cpu") in (0, 3)
    assert main([*command, "--out=run"]) in (0, 3)
    unbroken = calib.fit(log, **settings(backend))
    assert calib.load("run") == unbroken and motion("run") == motion(unbroken)


@pytest.mark.parametrize("share", [0, 0.1])
def test_oted_takes_the_logged_actions_with_and_without_noise(share, gpu):
    log, _ = logged.noisy_demonstrations(share)
    oted = logged.SEARCH | {"rounds": 30, "refinement": logged.REFINEMENT}
    fit = calib.fit(log, oted=oted, device="cuda", **logged.START)
    assert fit.values == pytest.approx(logged.TRUTH, rel=0.03)


def test_oted_takes_valuedice_and_workers(log, gpu):
    options = settings("oted") | {"oted": TINY_OTED | {"behaviour": "valuedice"}, "threads": 2}
    first, second = (calib.fit(log, workers=n, **options) for n in (1, 2))
    assert first == second and first.details["behaviour"] == "valuedice"


def test_a_black_box_is_fitted_and_grounded(gpu):
    calib.collect("TunablePuck-v0", "log.npz", 2000, "push=0.5")
    oted = {"behaviour_updates": 200, "seeds": 1, "rounds": 8, "updates": 30}
    oted["refinement"] = {"rounds": 10, "round_steps": 2048, "updates": 60, "hidden": [32]}
    fit = calib.fit("log.npz", env="TunablePuck-v0", init="push=1.6", oted=oted, device="cuda")
    assert fit.values["push"] == pytest.approx(0.5, abs=0.02)
    fit = calib.fit("log.npz", env="Puck-v0", garat=test_grounding.SMALL, device="cuda")
    assert test_grounding.miss(fit, np.load("log.npz"), 0.5) < 0.4


@pytest.mark.parametrize("env", [test_levels.SYMBOLIC, test_levels.GREY])
def test_a_level_generator_is_fitted_and_trains_an_agent(env, gpu):
    calib.collect(env, "log.hdf5", 20_000, test_levels.TRUTH)
    start = "obstacles=0.15,lava=0.5,slip=0.4"
    fit = calib.fit("log.hdf5", "run", init=start, oted=test_levels.SMALL, device="cuda")
    assert fit.values == pytest.approx(test_levels.TRUTH, abs=0.05)
    calib.learn("run", "agent", policy="run/checkpoints/policy.ckpt", steps=1, device="cuda")
    assert without_a_gpu("evaluate", "agent", "--run=run") == 0


def test_a_seed_repeats_a_fit_to_images(gpu):
    calib.collect(test_levels.GREY, "log.hdf5", 4000, test_levels.TRUTH)
    oted = test_levels.TINY | {"behaviour_updates": 100}
    first, second = (calib.fit("log.hdf5", oted=oted, device="cuda") for _ in range(2))
    assert first == second


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_the_caller_keeps_its_gpu_settings(device, gpu, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", False)
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    torch.rand(1, device="cuda")
    state = torch.cuda.get_rng_state()
    calib.learn(None, "agent", env="InvertedPendulum-v5", steps=1, device=device)
    assert torch.equal(torch.cuda.get_rng_state(), state)
    assert torch.backends.cudnn.benchmark and not torch.backends.cudnn.deterministic


@pytest.mark.parametrize(("algo", "steps"), [("ppo", 80_000), ("trpo", 80_000), ("sac", 16_000)])
def test_an_agent_learns_and_continues_on_either_device(algo, steps, gpu):
    command = ["learn", "--env=InvertedPendulum-v5", f"--algo={algo}", "--out=agent"]
    assert main([*command, f"--steps={steps}", "--device=cuda"]) == 0
    assert calib.evaluate("agent", "InvertedPendulum-v5").mean > 200
    assert main([*command, f"--steps={steps + 4096}", "--device=cuda"]) == 0
    assert without_a_gpu(*command, f"--steps={steps + 8192}") == 0
    assert main([*command, f"--steps={steps + 12_288}", "--device=cuda"]) == 0


@pytest.mark.parametrize("algo", ["ppo", "trpo", "sac"])
def test_an_agent_starts_from_a_policy_and_meets_an_adversary(algo, gpu):
    options = {"env": "InvertedPendulum-v5", "algo": algo, "adversary": 0.05, "device": "cuda"}
    state = torch.cuda.get_rng_state()
    for steps in (1, 8192):
        calib.learn(None, "agent", steps=steps, **options | test_backends.BALANCER)
    assert calib.evaluate("agent", "InvertedPendulum-v5").mean > 200
    assert torch.equal(torch.cuda.get_rng_state(), state)


@pytest.mark.parametrize(
    "model", ["BehaviourCloning", "CategoricalCloning", "ValueDice", "Discriminator", "Oted"]
)
def test_each_module_trains_and_continues_without_a_gpu(model, log, gpu):
    if model == "CategoricalCloning":
        log = calib.collect(test_levels.GREY, "grid.hdf5", 1000)
    data = {
        "Discriminator": [f"--data.simulated={log}"],
        "Oted": [f"--data.policy={test_backends.BALANCER['policy']}", "--data.params=gain"],
    }.get(model, [])
    command = ["train", "fit", f"--model={model}", f"--data.dataset={log}", "--data.batches=3"]
    assert main([*command, *data, "--trainer.accelerator=gpu", "--trainer.max_epochs=3"]) == 0
    (saved,) = Path("lightning_logs").rglob("*.ckpt")
    again = [*command, *data, f"--ckpt_path={saved}", "--trainer.max_epochs=4"]
    assert without_a_gpu(*again) == 0
    assert main([*again, "--trainer.accelerator=gpu"]) == 0


def test_a_missing_gpu_is_explained_and_the_cpu_takes_over(log, monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    Path("fit.yaml").write_text(yaml.safe_dump(settings("gat") | test_backends.BALANCER))
    command = ["fit", log, "--config=fit.yaml", "--out=run"]
    assert main(command) == 2 and "Use --device cpu" in capsys.readouterr().err
    assert main([*command, "--device=cpu"]) == 0

    command = ["train", "fit", "--model=BehaviourCloning", f"--data.dataset={log}"]
    assert main([*command, "--trainer.accelerator=cuda"]) == 2
    assert "--trainer" in capsys.readouterr().err
