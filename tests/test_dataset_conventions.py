"""A body's dataset under another convention: its period, its units, or another environment."""

import gymnasium
import numpy as np
import pytest
from recording import TRUTH, design_error, record, save_hdf5, without

import calib
from calib.cli import main
from calib.datasets.audit import audit
from calib.datasets.kinematics import Kinematics
from calib.models.mujoco.bodies import TASKS
from calib.problems.config import FitConfig
from calib.problems.detection import detect, identify

INFOS = ("infos/qpos", "infos/qvel")
STATES = ("observations", "next_observations")
NORMALISERS = {
    "z-scores": lambda x, seen: (x - seen.mean(axis=0)) / seen.std(axis=0),
    "unit range": lambda x, seen: (x - seen.min(axis=0)) / np.ptp(seen, axis=0),
    "largest value": lambda x, seen: x / np.abs(seen).max(axis=0),
    "centred": lambda x, seen: x - seen.mean(axis=0),
    "other statistics": lambda x, seen: x / np.geomspace(3, 0.2, 22)[np.arange(11) ** 2 % 22],
}


def with_noise(columns, share):
    seen = columns["observations"]
    shape = len(seen) + 1, seen.shape[1]
    noise = share * seen.std(axis=0) * np.random.default_rng(1).standard_normal(shape)
    noisy = {STATES[0]: seen + noise[:-1], STATES[1]: columns[STATES[1]] + noise[1:]}
    return without(columns, *INFOS) | noisy


def normalised(columns, normalise):
    seen = columns["observations"]
    return without(columns, *INFOS) | {key: normalise(columns[key], seen) for key in STATES}


def checks(columns, env_id):
    log = audit(calib.load_dataset(columns), TASKS[env_id])
    return [finding.check for finding in Kinematics.of(log, TASKS[env_id]).findings()]


def random_steps(env_id, steps=300):
    env, rows = gymnasium.make(env_id), []
    env.action_space.seed(0)
    observation = env.reset(seed=0)[0]
    for _ in range(steps):
        action = env.action_space.sample()
        successor, _, terminated, truncated, _ = env.step(action)
        rows.append((observation, action, successor, terminated or truncated))
        observation = env.reset()[0] if rows[-1][-1] else successor
    keys = ("observations", "actions", "next_observations", "timeouts")
    return dict(zip(keys, map(np.array, zip(*rows, strict=True)), strict=True))


def test_another_frame_skip_is_found_used_and_kept():
    fit = calib.fit(record(steps=300, frame_skip=5), "run", threads=1)
    assert fit.verdict == "good" and design_error(fit) < 1e-4
    assert [finding.check for finding in fit.data.findings] == ["frame_skip"]
    assert "0.01 s, and not 0.008 s" in fit.data.findings[0].message
    assert calib.load("run").task.frame_skip == 5


def test_a_frame_skip_is_found_under_noise_and_where_the_trial_would_be_skipped():
    columns = with_noise(record("InvertedPendulum-v5", 300, frame_skip=1), 0.03)
    config = FitConfig(env="InvertedPendulum-v5", engine="current", params=["gain"], threads=1)
    config.fix = {"gravity": TRUTH["gravity"]}
    assert identify(calib.load_dataset(columns), config)[0].task.frame_skip == 1


def test_heavy_noise_is_no_other_period():
    columns = with_noise(record("InvertedPendulum-v5"), 0.5)
    found = detect(calib.load_dataset(columns), FitConfig(threads=1))
    assert found.model.task.frame_skip == 2
    assert {finding.check for finding in found.log.findings} <= {"boundaries"}


def test_exact_data_pay_for_no_check(monkeypatch):
    monkeypatch.delattr(Kinematics, "of")
    assert detect(calib.load_dataset(record()), FitConfig(threads=1)).is_exact


def test_a_period_that_is_no_whole_number_of_timesteps_is_flagged():
    columns = without(record("InvertedPendulum-v5"), *INFOS)
    slower = normalised(columns, lambda x, _: x / [1, 1, 1.2, 1.2])
    assert checks(slower, "InvertedPendulum-v5") == ["period"]


@pytest.mark.parametrize("env_id", [name for name in TASKS if name.endswith("v5")])
def test_a_large_gap_and_heavy_noise_raise_no_alarm(env_id):
    columns = record(env_id, 300, gain=3, gravity=-25, friction=0.3)
    assert [checks(with_noise(columns, share), env_id) for share in (0, 0.1, 0.5, 2)] == [[]] * 4


@pytest.mark.parametrize("name", NORMALISERS)
def test_normalised_observations_are_named(name):
    assert checks(normalised(record(), NORMALISERS[name]), "Hopper-v5") == ["normalised"]


def test_z_scores_from_another_logs_statistics_are_named():
    columns = normalised(record("HalfCheetah-v5"), lambda x, s: NORMALISERS["z-scores"](x, s[:40]))
    assert checks(columns, "HalfCheetah-v5") == ["normalised"]


def test_a_fit_refuses_z_scores_with_the_remedy(capsys):
    save_hdf5("log.hdf5", normalised(record("InvertedPendulum-v5"), NORMALISERS["z-scores"]))
    assert main(["inspect", "log.hdf5"]) == 0
    assert "look normalised" in capsys.readouterr().out
    assert main(["fit", "log.hdf5"]) == 2
    message = capsys.readouterr().err
    assert "z-scores" in message and "Undo the normalisation" in message and "garat" not in message


def test_another_environment_with_a_bodys_shapes_is_not_taken_for_it():
    with pytest.raises(calib.InputError, match=r"No built-in body fits.*--env"):
        calib.fit(random_steps("Reacher-v5"), engine="current", threads=1)


def test_inspect_counts_the_episodes_that_the_audit_found(capsys):
    columns = without(record("InvertedPendulum-v5"), *INFOS, "next_observations")
    ends = columns["terminals"] | columns["timeouts"]
    episodes = ends[:-2].sum() + 1
    save_hdf5("log.hdf5", without(columns, "terminals", "timeouts"))
    assert main(["inspect", "log.hdf5"]) == 0
    out = capsys.readouterr().out
    assert f"Episodes        {episodes} of" in out
    assert f"Mean return     {columns['rewards'][:-1].sum() / episodes:.1f}" in out

    assert main(["inspect", save_hdf5("flagged.hdf5", columns)]) == 0
    assert f"{columns['terminals'].sum()} ending in a termination" in capsys.readouterr().out
