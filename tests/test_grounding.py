"""GARAT and GAT, on gaps whose ideal transformer is known."""

import json
import shutil
import subprocess
import sys
import warnings
from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
import toys
from conftest import ROOT
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st
from recording import balance, balancing_demonstrations, make, record, save_hdf5

import calib
from calib.api import adapt as adapting
from calib.cli import main
from calib.datasets.audit import audit
from calib.datasets.log import Log, split_evenly
from calib.estimation.evaluators import surrogate
from calib.grounding import backend
from calib.grounding.candidates import Candidates
from calib.grounding.config import GaratConfig
from calib.grounding.environment import TrainingEnvironment
from calib.grounding.garat import DiscriminatorReward
from calib.grounding.steps import ClosedLoop
from calib.learning.batches import Transitions
from calib.models.model import ActionRandomisation
from calib.models.mujoco.bodies import TASKS
from calib.models.mujoco.model import MujocoModel
from calib.policies.stored import MlpPolicy, save_policy
from calib.policies.transformer import ActionTransformer
from calib.simulators.corrections import CorrectionSimulator
from calib.simulators.factory import make_simulator
from calib.simulators.transformed import Grounding

SMALL = {"rounds": 20, "round_steps": 2048, "discriminator_updates": 30, "lr": 3e-3}
TINY = {"rounds": 2, "round_steps": 256, "discriminator_updates": 2, "refinement_rounds": 4}


@pytest.fixture(autouse=True)
def short_training(monkeypatch):
    monkeypatch.setattr(backend, "_CLONING_SHARE", 0.025)
    monkeypatch.setattr(surrogate, "_UPDATES", 1000)


def linear(weights, log_std=-1.5):
    """relu(x) - relu(-x) = x"""
    weights = np.array(weights, float)
    eye, zeros = np.eye(weights.shape[1]), np.zeros(weights.shape[1])
    arrays = {"W0": np.hstack([weights, -weights]), "b0": np.tile(zeros, 2), "b1": zeros}
    arrays |= {"W1": np.vstack([eye, -eye]), "log_std": zeros + log_std}
    return MlpPolicy.from_arrays(arrays | {"activation": np.array("relu")})


@pytest.fixture(scope="module")
def balancer(tmp_path_factory):
    path = tmp_path_factory.mktemp("policy") / "balance.npz"
    save_policy(linear(balance(np.eye(4))), path)
    return path


@pytest.fixture(scope="module")
def weak_log():
    return balancing_demonstrations(8, gain=0.6)


@pytest.fixture(scope="module")
def grounded(tmp_path_factory, weak_log, balancer):
    folder = tmp_path_factory.mktemp("garat")
    settings = SMALL | {"refinement_rounds": 6}
    calib.fit(weak_log, folder, backend="garat", policy=balancer, garat=settings)
    return folder


def miss(fit, log, gain):
    """The distance from the ideal action, as a share of the ungrounded one's."""
    applied = fit.transformer(log["observations"], log["actions"])
    return (
        np.abs(applied - gain * log["actions"]).mean() / np.abs((1 - gain) * log["actions"]).mean()
    )


def test_garat_learns_a_weak_motor(grounded, weak_log):
    fit = calib.load(grounded)
    errors = fit.details["errors"]
    assert min(errors[1:21]) < 0.4 * errors[0]  # the adversarial rounds alone
    assert fit.validation.calibrated_error < 0.1 * fit.validation.nominal_error
    assert miss(fit, weak_log, 0.6) < 0.1 and not fit.parameters and fit.verdict != "poor"


def test_the_environments_carry_the_correction_and_the_model_says_that_it_does_not(grounded):
    env, envs = calib.make_env(grounded), calib.make_vec_env(grounded, 1)
    with warnings.catch_warnings(action="ignore"):
        check_env(calib.make_env(grounded, randomise=True), skip_render_check=True)
    target, action = make("InvertedPendulum-v5", 1.0, 0.6, -9.81), np.array([0.3])
    for single in (env, target):
        single.reset(seed=0)
    assert env.step(action)[0] == pytest.approx(target.step(action)[0], rel=0.05, abs=1e-3)
    start = envs.reset(seed=0)[0][0]
    target.unwrapped.set_state(start[:2], start[2:])
    assert envs.step(action[None])[0][0] == pytest.approx(
        target.step(action)[0], rel=0.05, abs=1e-3
    )
    assert "lacks the correction" in (grounded / "model.xml").read_text().splitlines()[0]
    assert "model.xml alone does not carry it" in (grounded / "report.html").read_text()
    calib.learn(grounded, "agent", steps=1)
    with pytest.raises(calib.InputError, match="another calibrated model"):
        calib.learn(calib.fit(balancing_demonstrations(2), backend="garat"), "agent", steps=1)


def test_a_randomised_grounding_differs_between_episodes():
    task, rng = TASKS["Hopper-v5"], np.random.default_rng(0)
    grounding = Grounding(
        task, lambda _, actions: actions + 0.2, ActionRandomisation(share=0.5), 1000
    )
    grounding.begin(rng, np.arange(1000))
    first, second = (grounding(np.zeros((1000, 11)), np.zeros((1000, 3))) for _ in range(2))
    assert (first == second).all()
    assert np.quantile(first, [0, 0.5, 1]) == pytest.approx([0.1, 0.2, 0.3], abs=0.01)


def test_the_agent_pays_for_its_own_action():
    task, actions, rng = TASKS["HalfCheetah-v5"], np.full((1, 6), 0.5), np.random.default_rng
    plain = make_simulator(MujocoModel(task), 1)
    muted = make_simulator(MujocoModel(task, transformer=ActionTransformer((), 0, 0)), 1)
    plain.reset(rng(0)), muted.reset(rng(0))
    assert muted.step(actions).rewards == pytest.approx(plain.step(0 * actions).rewards - 0.15)


def test_the_discriminator_judges_the_untransformed_action(weak_log):
    keys = ("observations", "actions", "next_observations", "terminals")
    real = Transitions(*(torch.tensor(weak_log[key], dtype=torch.float32) for key in keys))
    reward, task = DiscriminatorReward(real, GaratConfig(), "cpu"), TASKS["InvertedPendulum-v5"]
    game = CorrectionSimulator(
        make_simulator(MujocoModel(task), 2),
        task,
        lambda o, _: 0 * o[:, :1] + 1,
        reward,
        np.array([6.0]),
    )
    before = game.reset(np.random.default_rng(0))
    step = game.step(np.array([[0.5], [5.0]]))
    assert reward.steps[0].applied.tolist() == [[1.5], [3.0]]
    columns = before[:, :4], np.ones((2, 1)), step.observations[:, :4], np.zeros(2)
    g = reward.discriminator(Transitions(*(torch.tensor(c).float() for c in columns))).sigmoid()
    assert step.rewards == pytest.approx(-torch.log(1 - g).detach().numpy(), rel=1e-4)


def test_grounding_halves_what_replay_leaves_of_a_dead_band():
    env, rng, rows = make("InvertedPendulum-v5", 1.0, 1.0, -7.0), np.random.default_rng(0), []
    observation, _ = env.reset(seed=0)
    for action in rng.uniform(-1, 1, (1500, 1)):
        after, _, fell, _, _ = env.step(np.sign(action) * (np.abs(action) - 0.3).clip(0, 0.4))
        rows.append((observation, action, after, fell))
        observation = env.reset()[0] if fell else after
    keys = ("observations", "actions", "next_observations", "terminals")
    log = dict(zip(keys, map(np.array, zip(*rows, strict=True)), strict=True))
    alone = calib.fit(log, params="gain,gravity")
    both = calib.fit(log, backend="garat", params="gain,gravity", garat=TINY)
    assert (
        both.values == alone.values
        and both.validation.nominal_error == alone.validation.nominal_error
    )
    assert both.validation.calibrated_error < alone.validation.calibrated_error / 2


@pytest.mark.parametrize("noise", [0.0, 0.02])
def test_with_no_gap_the_actions_are_left_alone(noise):
    log = record(friction=2.0, gain=1.0, gravity=-9.81, action_noise=noise, steps=2000)
    fit = calib.fit(log, backend="garat", garat=TINY)
    assert fit.transformer is None and fit.verdict == "good"
    assert fit.validation.calibrated_error == fit.validation.nominal_error


def test_a_transformer_that_hurts_is_not_returned(weak_log, balancer, monkeypatch):
    worse = ActionTransformer((), keep=1.5, share=0)
    monkeypatch.setattr(backend, "train_gat", lambda *_: ([worse], None))
    fit = calib.fit(weak_log, "run", backend="gat", policy=balancer)
    assert fit.verdict == "poor" and not Path("run/transformer.npz").exists()


def test_the_closed_loop_follows_a_log_exactly_under_the_ideal_transformer(weak_log, balancer):
    task = TASKS["InvertedPendulum-v5"]
    log = audit(calib.load_dataset(weak_log), task)
    ideal, plain = ActionTransformer((), keep=0.6, share=0), ActionTransformer((), share=0)
    steadied, idle = (
        ClosedLoop(MujocoModel(task), log, policy)
        for policy in (calib.load_policy(balancer), linear(np.zeros((4, 1))))
    )
    assert steadied.error(ideal) < 1e-5 and idle.error(ideal) < 1e-5
    assert 0.01 < steadied.error(plain) < idle.error(plain)


@pytest.mark.parametrize(
    ("errors", "closed_loop_errors", "chosen"),
    [
        ([2, 1, 1.2], [5, 10, 2.5], 2),  # the best single steps are not enough
        ([2, 2.1], [5, 2.5], 1),  # nor are they needed
        ([2, 1.9], [5, 4.9], 0),
        ([2, 2.05], [5, 4], 0),  # a small gain in the closed loop alone may be chance
    ],
)
def test_both_errors_choose_the_transformer(errors, closed_loop_errors, chosen):
    single, closed = iter(errors), iter(closed_loop_errors)
    candidates = Candidates(lambda _: next(single), lambda _: next(closed))
    candidates.add(errors[1:])
    assert candidates.chosen == chosen
    assert candidates.remaining[-1] ** 2 == pytest.approx(errors[-1] * closed_loop_errors[-1] / 10)


@given(st.integers(20, 3000), st.integers(1, 1000), st.integers(0, 100))
def test_an_even_split_holds_out_a_fifth_whatever_the_episodes(rows, length, seed):
    index = np.arange(rows, dtype=float)[:, None]
    episodes = calib.load_dataset(
        {"observations": index, "actions": index, "next_observations": index + 1}
        | {"terminals": index[:, 0] % length == length - 1}
    )
    log = Log(episodes, index, np.ones(rows, bool), (), rows)
    kept, held_out = (part.states[:, 0] for part in split_evenly(log, np.random.default_rng(seed)))
    assert sorted([*kept, *held_out]) == list(range(rows))
    assert len(held_out) == pytest.approx(rows / 5, abs=8)
    if rows >= 1600:  # each of four turns' logs is on both sides
        assert set(4 * held_out // rows) == set(4 * kept // rows) == {0, 1, 2, 3}


def test_four_fifths_of_a_short_log_reach_the_transformer(balancer, monkeypatch):
    rows, refine = [], backend.refine
    monkeypatch.setattr(
        backend,
        "refine",
        lambda t, steps, n: rows.append(len(steps.actions)) or refine(t, steps, n),
    )
    log = calib.collect("InvertedPendulum-v5", "log.npz", 1000, "gain=0.6", policy=balancer)
    calib.fit(log, backend="garat", policy=balancer, garat=TINY)
    assert rows == [640, 800]


def test_the_discriminator_sees_the_logs_clipped_velocities():
    task, columns = TASKS["Hopper-v5"], record()
    columns["observations"][::3, -1] = 10
    log = audit(calib.load_dataset(columns), task)
    real = TrainingEnvironment(MujocoModel(task), log, None, 0, None).real
    assert (real.observations[:, -1] == 10).sum() >= (~log.settable).sum() > 0


def test_a_damaged_transformer_is_named(grounded):
    shutil.copytree(grounded, "run")
    Path("run/transformer.npz").write_bytes(b"PK")
    with pytest.raises(calib.InputError, match=r"transformer\.npz is damaged"):
        calib.make_env("run")
    ActionTransformer((linear(np.ones((9, 1))),)).save(Path("run/transformer.npz"))
    with pytest.raises(calib.InputError, match=r"transformer\.npz is damaged"):
        calib.make_env("run")


def test_a_black_box_is_grounded_and_needs_its_module_named_again():
    calib.collect("WeakPuck-v0", "log.npz", 2000)
    fit, log = calib.fit("log.npz", "run", env="toys:Puck-v0", garat=SMALL), np.load("log.npz")
    assert (fit.backend, fit.env, fit.model_xml) == ("garat", "Puck-v0", None)
    assert miss(fit, log, 0.5) < 0.4 and fit.verdict != "poor"
    assert isinstance(calib.make_env("run").unwrapped, toys.Puck)
    assert calib.evaluate(lambda o: -o[:, :1], run="run", episodes=40).lengths == [25] * 40

    save_policy(linear([[-1.0], [-1.0]]), Path("policy.npz"))
    shutil.copy(toys.__file__, "mine.py")
    command = [sys.executable, "-P", "-m", "calib", "evaluate", "policy.npz", "--run", "run"]
    assert b"--import MODULE" in subprocess.run(command, capture_output=True).stderr
    assert b"Puck-v0" in subprocess.check_output([*command, "--import", "mine"])

    Path("trap.py").write_text("open('sprung', 'w')")
    result = json.loads(Path("run/result.json").read_text())
    Path("run/result.json").write_text(json.dumps(result | {"env": "trap:Puck-v0"}))
    sys.path.append(str(Path.cwd()))
    with pytest.raises(calib.InputError, match="Unknown environment"):
        calib.make_env("run")
    assert not Path("sprung").exists()


def test_oted_fits_a_black_box_through_its_setter():
    calib.collect("TunablePuck-v0", "log.hdf5", 2000, "push=0.5")
    settings = {"behaviour_updates": 200, "seeds": 1, "rounds": 8, "updates": 30}
    settings["search"] = {"round_steps": 1024, "discriminator": {"hidden": [32]}}
    settings["refinement"] = {"rounds": 10, "round_steps": 2048, "updates": 60, "hidden": [32]}
    fit = calib.fit("log.hdf5", "run", init="push=1.6", oted=settings)
    assert fit.backend == "oted" and fit.values["push"] == pytest.approx(0.5, abs=0.02)
    env = calib.make_env("run")
    env.reset(seed=0)
    assert env.unwrapped.push == fit.values["push"] and fit.verdict != "poor"


def test_a_pybullet_body_runs_as_a_black_box():
    pytest.importorskip("pybullet_envs_gymnasium")
    log = calib.collect("HopperBulletEnv-v0", "log.hdf5", 300)
    fit = calib.fit(log, "run", garat=TINY)
    assert (fit.backend, fit.env) == ("garat", "HopperBulletEnv-v0")
    assert calib.make_vec_env("run", 2).reset(seed=0)[0].shape == (2, 15)


def test_the_outer_loop_runs_against_a_live_target_and_resumes(balancer):
    target = gymnasium.wrappers.RecordEpisodeStatistics(make("InvertedPendulum-v5", 1, 0.6, -9.81))
    options = {"target": target, "turns": 2, "transitions": 400, "steps": 1, "garat": TINY}
    turns = calib.adapt(balancer, "InvertedPendulum-v5", "loop", **options)
    assert [calib.load(t.folder / "run").data.rows_read for t in turns] == [400, 800]
    assert calib.evaluate("loop/2/agent", "InvertedPendulum-v5", values="gain=0.6").mean > 900
    target.step = None
    again = calib.adapt(balancer, "InvertedPendulum-v5", "loop", **options)
    assert [t.logged_return for t in again] == [t.logged_return for t in turns]
    with pytest.raises(calib.InputError, match="another seed"):
        calib.adapt(balancer, "InvertedPendulum-v5", "loop", **options | {"seed": 1})


def test_the_outer_loop_takes_five_thousand_transitions_by_default(balancer, monkeypatch):
    target, actions = make("InvertedPendulum-v5", 1, 1, -9.81), []
    counted = gymnasium.wrappers.TransformAction(target, lambda a: actions.append(a) or a, None)

    def learn(_, out, policy, **__):
        save_policy(calib.load_policy(policy), out / "policy.npz")
        return calib.load_policy(policy)

    monkeypatch.setattr(adapting, "learn", learn)
    calib.adapt(balancer, "InvertedPendulum-v5", "loop", target=counted)
    assert len(actions) == 5000


def test_the_outer_loop_keeps_the_first_policy_if_training_only_harms_it(balancer, monkeypatch):
    start = calib.load_policy(balancer)
    toppler = replace(start, mean=(-start.mean[0], start.mean[1]))
    monkeypatch.setattr(adapting, "learn", lambda *_, **__: toppler)
    (turn,) = calib.adapt(balancer, "InvertedPendulum-v5", "loop", turns=1, transitions=300)
    assert turn.logged_return == 300 and turn.trial_return < 50
    assert calib.evaluate("loop", "InvertedPendulum-v5").mean == 1000
    trial = calib.load_dataset("loop/1/log.hdf5")
    np.testing.assert_allclose(trial.actions, start(trial.observations), atol=1e-5)


def test_the_baselines_perturb_the_actions(monkeypatch):
    applied, step = [], toys.Puck.step
    monkeypatch.setattr(toys.Puck, "step", lambda env, a: applied.append(a[0]) or step(env, a))

    def actions(**options):
        applied.clear()
        calib.learn(env="Puck-v0", **options)
        return np.array(applied)

    plain = actions(steps=1)
    inside = np.abs(plain[:4096]) < 0.5
    assert (actions(steps=1, action_noise=0.1) - plain[:4096])[inside].std() == pytest.approx(
        0.1, 0.1
    )
    # The adversary first acts in the 32 simulations of its own round, which follows the agent's.
    pushes = actions(steps=1, adversary=0.2, out="agent") - actions(steps=1, adversary=1e-4)
    assert not pushes[:4096].any() and 0.1 < np.abs(pushes[4096:4128]).max() <= 0.2001
    assert "adversary" in torch.load("agent/checkpoint.pt", weights_only=True)["agent"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit discrete.hdf5 --backend garat", "discrete actions"),
        ("fit good.hdf5 --backend gat --env CartPole-v1", "discrete actions"),
        (f"fit good.hdf5 --backend garat --policy {ROOT}/policies/ant.npz", "policy for Hopper"),
        ("fit good.hdf5 --backend garat --init gain=2", "not being fitted"),
        ("fit good.hdf5 --env Pendulum-v1", "Pendulum-v1 has 3 and 1"),
        ("fit good.hdf5 --env Pendulum-v1 --backend replay", "Use --backend garat"),
        ("fit good.hdf5 --env Pendulum-v1 --backend oted", "register_parameters"),
        ("fit good.hdf5 --env absent:Puck-v0", "'absent' cannot be imported"),
        ("learn --env Hopper-v5", "--out"),
        (f"adapt {ROOT}/policies/ant.npz --env Hopper-v5 --out loop", "policy for Hopper"),
        (f"adapt {ROOT}/policies/hopper.npz --env Hopper-v5 --out .", "already holds"),
    ],
)
def test_bad_input_gets_one_message(command, message, capfd):
    columns = record("InvertedPendulum-v5")
    save_hdf5("discrete.hdf5", columns | {"actions": (columns["actions"] > 0).astype(int)})
    save_hdf5("good.hdf5", record())
    assert main(command.split()) == 2
    assert message in capfd.readouterr().err and len(list(Path().iterdir())) == 2
