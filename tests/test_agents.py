"""`calib learn` and `calib evaluate`."""

import csv
import json
import os
import pickle
import subprocess
import sys
from ctypes.util import find_library
from pathlib import Path

import imageio.v3 as imageio
import numpy as np
import pytest
import torch
from conftest import ROOT
from recording import balance, balancing_demonstrations, make

import calib
from calib.agents import training, warm_start
from calib.agents.agent import Agent
from calib.agents.checkpoints import restore, state_of
from calib.agents.folder import load_start
from calib.agents.presets import PRESETS
from calib.cli import main

ALGORITHMS = list(PRESETS)
HOPPER = ROOT / "policies" / "hopper.npz"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("agents") / "run"
    calib.fit(balancing_demonstrations(3, gain=0.8, gravity=-12.0), folder, params="gain,gravity")
    return folder


def new_agent(run, algo, seed=0):
    preset = PRESETS[algo]
    env = calib.make_vec_env(run, preset.simulations, autoreset_mode="SameStep")
    return Agent(env, preset, seed, "cpu")


def steps_in(folder):
    with (Path(folder) / "progress.csv").open() as file:
        return [int(row["steps"]) for row in csv.DictReader(file)]


@pytest.mark.parametrize(("algo", "steps"), [("ppo", 80_000), ("trpo", 80_000), ("sac", 16_000)])
def test_each_algorithm_learns_to_balance(run, algo, steps, capsys):
    assert main(["learn", str(run), f"--algo={algo}", f"--steps={steps}", "--out=agent"]) == 0
    assert "Return" in capsys.readouterr().out and steps_in("agent")[-1] >= steps
    policy, env = calib.load_policy("agent"), calib.make_env(run)
    observation, _ = env.reset(seed=0)
    for _ in range(200):
        action = policy(observation)
        assert action in env.action_space
        observation, _, fell, _, _ = env.step(action)
        assert not fell


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_the_saved_policy_and_the_checkpoint_act_as_the_agent_does(run, algo):
    agent = new_agent(run, algo)
    while agent.steps < 4200:
        agent.train_round(0)
    observations = np.random.default_rng(0).normal(0, [1, 0.1, 0.1, 30], (50, 4))  # some clip
    scaled = agent.normaliser.normalize_obs(observations)
    expected, _ = agent.model.predict(scaled, deterministic=True)
    np.testing.assert_allclose(agent.export()(observations), expected, atol=1e-5)

    twin = new_agent(run, algo, seed=1)
    torch.save(state_of(agent), "state.pt")
    restore(twin, torch.load("state.pt", weights_only=True))
    np.testing.assert_array_equal(twin.export()(observations), agent.export()(observations))
    if algo == "sac":
        ours, theirs = twin.model.replay_buffer, agent.model.replay_buffer
        assert ours.size() == theirs.size() and (ours.actions == theirs.actions).all()
        assert twin.model.log_ent_coef == agent.model.log_ent_coef != 0


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_training_continues_after_ctrl_c_and_for_more_steps(run, algo, monkeypatch):
    size, train_round, rounds = PRESETS[algo].round_steps, Agent.train_round, []

    def interrupted(agent, progress):
        rounds.append(agent.steps // size)
        if len(rounds) == 3:
            raise KeyboardInterrupt
        train_round(agent, progress)

    monkeypatch.setattr(Agent, "train_round", interrupted)
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    command = ["learn", str(run), f"--algo={algo}", f"--steps={3 * size}", "--out=agent"]
    assert main(command) == 130
    assert steps_in("agent") == [size, 2 * size]
    halfway = calib.load_policy("agent")(np.zeros(4))
    assert main(command) == 0
    assert main(["learn", "--config=agent/config.yaml", f"--steps={5 * size}", "--out=agent"]) == 0
    assert rounds == [0, 1, 2, 2, 3, 4]
    assert steps_in("agent") == [size * n for n in range(1, 6)]
    assert calib.load_policy("agent")(np.zeros(4)) != halfway


def test_a_seed_fixes_the_agent_and_leaves_the_callers_generators_alone(run):
    np.random.seed(5)
    policies = [calib.learn(run, steps=1, seed=s, threads=t) for s, t in [(1, 1), (1, 2), (2, 1)]]
    assert np.random.rand() == np.random.RandomState(5).rand()
    first, same, other = (policy(np.ones(4)) for policy in policies)
    assert first == same != other


@pytest.mark.parametrize("algo", ["ppo", pytest.param("sac", marks=pytest.mark.slow)])
def test_an_agent_starts_as_good_as_the_clone_that_it_is_given(run, algo):
    np.savez("log.npz", **balancing_demonstrations(5, gain=0.8, gravity=-12.0))
    cloning = ["--model=BehaviourCloning", "--data.dataset=log.npz", "--trainer.max_epochs=3"]
    assert main(["train", "fit", *cloning]) == 0
    (clone,) = Path("lightning_logs").rglob("*.ckpt")
    policy = calib.learn(run, algo=algo, steps=1, policy=str(clone))
    assert calib.evaluate(policy, run=run, episodes=4).mean == 1000


@pytest.fixture
def brief_warm_start(monkeypatch):
    for name, count in {"_ROUNDS": 1, "_UPDATES": 5, "_CRITIC_ROUNDS": 1}.items():
        monkeypatch.setattr(warm_start, name, count)


@pytest.mark.parametrize(("own", "expected"), [(0.01, 0.75), (1.0, 1.0)])
def test_a_policy_is_continued_with_its_own_noise_or_the_least(
    run, own, expected, brief_warm_start
):
    zeros = {"W0": np.zeros((4, 1)), "b0": np.zeros(1), "W1": np.zeros((1, 1)), "b1": np.zeros(1)}
    np.savez("still.npz", **zeros, log_std=np.log([own]), activation="relu")
    policy = calib.learn(run, steps=1, policy="still.npz")
    assert np.exp(policy.log_std[1]) == pytest.approx([expected], rel=0.04)


@pytest.mark.parametrize("algo", ["ppo", "sac"])
def test_a_continued_agent_hands_on_its_critic_and_noise(run, algo, brief_warm_start, monkeypatch):
    calib.learn(run, "first", steps=1)
    calib.learn(run, "second", algo=algo, steps=1, policy="first")
    task, before = calib.load(run).model().task, torch.load("second/checkpoint.pt")["agent"]
    assert not load_start("first", "ppo", task).agent_state  # its discount may differ
    assert not load_start("second", "trpo", task).agent_state

    monkeypatch.setattr(warm_start, "_imitate", None)
    calib.learn(run, algo=algo, steps=1, policy="second")
    monkeypatch.setattr(warm_start, "_INHERITED_CRITIC_ROUNDS", 0)
    agent, start = new_agent(run, algo, seed=1), load_start("second/policy.npz", algo, task)
    warm_start.warm_start(agent, start, np.random.default_rng(0))
    after = state_of(agent)
    torch.testing.assert_close(after["networks"]["policy"], before["networks"]["policy"])
    torch.testing.assert_close(after["statistics"], before["statistics"])
    assert after["steps"] == 0 and not after.get("position")


def test_another_agents_folder_is_left_as_it_is(run, sample, capsys):
    calib.learn(run, "agent", steps=1)
    calib.fit(sample, "hopper")
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    for arguments, message in [
        (f"{run} --algo=sac --out=agent", "another algo"),
        ("hopper --out=agent", "another calibrated model"),
        (f"{run} --out=hopper", "already holds a config.yaml"),
        (f"{run} --policy={HOPPER} --out=new", "Use a policy for InvertedPendulum"),
        (f"{run} --steps=0", "steps is 0"),
    ]:
        assert main(["learn", *arguments.split()]) == 2
        assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before


class Touch:
    def __reduce__(self):
        return Path.touch, (Path("touched"),)


def test_a_pickle_in_an_agents_folder_does_not_run(run):
    calib.learn(run, "agent", steps=1)
    for name in ("checkpoint.pt", "policy.npz"):
        Path("agent", name).write_bytes(pickle.dumps(Touch(), protocol=2))
    with pytest.raises(calib.InputError, match=r"checkpoint\.pt is damaged"):
        calib.learn(run, "agent", steps=1)
    with pytest.raises(calib.InputError, match="no usable policy"):
        calib.load_policy("agent")
    assert not Path("touched").exists()


def test_evaluation_agrees_with_gymnasium(capsys):
    command = f"evaluate {HOPPER} --env Hopper-v5 --set gain=0.5 --episodes 1 --seed 7 --json"
    assert main(command.split()) == 0
    result, rewards = json.loads(capsys.readouterr().out), []
    env, policy = make("Hopper-v5", 2.0, 0.5, -9.81), calib.load_policy(HOPPER)
    observation, ended = env.reset(seed=7)[0], False
    while not ended:
        observation, reward, fell, out_of_time, _ = env.step(policy(observation))
        rewards.append(reward)
        ended = fell or out_of_time
    assert result["lengths"] == [len(rewards)]
    assert result["mean"] == pytest.approx(sum(rewards), rel=1e-4)
    assert result["d4rl_score"] == pytest.approx(100 * (result["mean"] + 20.272305) / 3254.572305)


def test_evaluation_of_a_function_in_a_run_with_changes(run):
    result = calib.evaluate(balance, run=run, episodes=3)
    assert (result.returns, result.d4rl_score) == ([1000] * 3, None)
    assert calib.evaluate(balance, run=run, values="gain=0.05", episodes=3).mean < 100


@pytest.mark.parametrize(
    ("body", "least"), [("Hopper", 2500), ("HalfCheetah", 4500), ("Walker2d", 3000), ("Ant", 800)]
)
def test_the_bundled_policies_run(body, least):
    assert calib.evaluate(ROOT / "policies" / f"{body.lower()}.npz", body, episodes=4).mean > least


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--env Walker2d-v5", "maps 11 observations to 3 actions, but Walker2d-v5 has 17 and 6"),
        ("", "either --env ID or --run FOLDER"),
        ("--env Hopper --engine 1.0", "Unknown engine"),
        ("--env Hopper --episodes 0", "episodes is 0"),
        ("--env Hopper --video clip.txt", ".gif or .mp4"),
    ],
)
def test_bad_evaluations_are_explained(arguments, message, capsys):
    assert main(["evaluate", str(HOPPER), *arguments.split()]) == 2
    assert message in capsys.readouterr().err


def film(**environment):
    command = f"-m calib evaluate {HOPPER} --env Hopper --set gain=0.3 --episodes 1 --video a.gif"
    arguments = [sys.executable, *command.split()]
    return subprocess.run(arguments, capture_output=True, text=True, env=os.environ | environment)


@pytest.mark.skipif(not find_library("OSMesa"), reason="drawing with no screen needs libosmesa6")
def test_the_video_shows_the_body_moving():
    assert film(MUJOCO_GL="osmesa").returncode == 0
    frames = imageio.imread("a.gif", index=None).astype(float)
    assert frames.shape[1:3] == (368, 480) and np.abs(frames[0] - frames[-1]).mean() > 0.5


def test_a_machine_that_cannot_draw_is_told_what_to_set():
    done = film(MUJOCO_GL="off")
    assert done.returncode == 2 and "MUJOCO_GL=osmesa" in done.stderr
    assert not list(Path().iterdir())
