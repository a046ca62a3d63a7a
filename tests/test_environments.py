"""A run as a Gymnasium environment, a vector environment and a Stable-Baselines3 one."""

import copy
import json
import shutil
from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import yaml
from conftest import ROOT
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3 import A2C

import calib
from calib.models.distribution import ClippedGaussian

# Friction and gain are strongly correlated.
COVARIANCE = [[0.01, 0.0045, 0.0], [0.0045, 0.0025, 0.0], [0.0, 0.0, 1.0]]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environments") / "run"
    calib.fit(ROOT / "datasets" / "hopper-sample.hdf5", folder)
    return folder


@pytest.fixture
def uncertain(run):
    return replace(calib.load(run), covariance=COVARIANCE)


def values_of(model):
    return [model.geom_friction[:, 0].max(), model.actuator_gainprm[0, 0], model.opt.gravity[2]]


def assert_drawn_from_the_fit(draws):
    np.testing.assert_allclose(np.mean(draws, axis=0), [1.3, 0.8, -7.5], rtol=0.02)
    np.testing.assert_allclose(np.std(draws, axis=0), [0.1, 0.05, 1], rtol=0.1)
    assert np.corrcoef(np.transpose(draws))[0, 1] == pytest.approx(0.9, abs=0.03)


@pytest.mark.filterwarnings("ignore:.*infinity")
@pytest.mark.parametrize("randomise", [False, True])
def test_gymnasiums_checker_passes_and_the_spec_rebuilds_the_environment(uncertain, randomise):
    env = calib.make_env(uncertain, randomise)
    check_env(env.unwrapped, skip_render_check=True)
    env.reset(seed=3)
    for twin in (gymnasium.make(EnvSpec.from_json(env.spec.to_json())), copy.deepcopy(env)):
        twin.reset(seed=3)
        assert values_of(twin.unwrapped.model) == values_of(env.unwrapped.model)


def test_each_episode_draws_from_the_fit_with_its_correlations(uncertain):
    env, draws = calib.make_env(uncertain, randomise=True), []
    for seed in range(600):
        env.reset(seed=seed)
        draws.append(values_of(env.unwrapped.model))
    assert_drawn_from_the_fit(draws)


def test_each_simulation_draws_for_itself_and_only_when_it_resets(uncertain):
    envs = calib.make_vec_env(uncertain, 600, randomise=True)

    def values():
        return np.array([values_of(envs.simulator._batch.get_model(i)) for i in range(600)])

    envs.reset(seed=0)
    before, chosen = values(), np.arange(600) % 2 == 0
    assert_drawn_from_the_fit(before)
    envs.reset(options={"reset_mask": chosen})
    assert ((values() != before).all(axis=1) == chosen).all()


def test_a_fixed_element_outlasts_the_draws_of_its_whole(sample):
    fit = calib.fit(sample, params="mass,gravity", fix="mass:torso=5")
    env = calib.make_env(fit, randomise=True)
    env.reset(seed=0)
    assert env.unwrapped.model.body("torso").mass == pytest.approx(5)


@given(st.integers(0, 2**32 - 1))
def test_draws_have_the_covariance_at_any_scale_and_rank(seed):
    rng = np.random.default_rng(seed)
    factor = rng.standard_normal((4, 2)) * 10 ** rng.uniform(-8, 1, (4, 1))
    factor[3] = 0
    covariance = (factor @ factor.T).tolist()
    gaussian = ClippedGaussian(list("abcd"), [0] * 4, covariance, [-1e9] * 4, [1e9] * 4)
    gaussian.check()
    draws = gaussian.draw(rng, 5000)
    np.testing.assert_allclose(draws.std(axis=0), gaussian.std, rtol=0.06)
    np.testing.assert_allclose(np.corrcoef(draws.T[:3]), gaussian.correlation[:3, :3], atol=0.07)


def test_draws_and_ranges_stay_inside_the_search_range():
    gaussian = ClippedGaussian(["friction"], [0.1], [[1.0]], [0.02], [5.0])
    assert gaussian.draw(np.random.default_rng(0), 100).min() == 0.02
    expected = {"mean": 0.1, "std": 1.0, "low": 0.02, "high": 2.06}
    assert gaussian.to_ranges()["parameters"]["friction"] == pytest.approx(expected)


def test_the_ranges_are_plain_yaml(run):
    ranges = yaml.safe_load((run / "ranges.yaml").read_text())
    gravity = ranges["parameters"]["gravity"]
    covariance = np.array(calib.load(run).covariance)
    std = np.sqrt(covariance.diagonal())
    assert gravity["mean"] == pytest.approx(-7.5, abs=1e-4)
    assert (gravity["high"] - gravity["low"]) / std[2] == pytest.approx(2 * 1.96, rel=1e-3)
    np.testing.assert_allclose(ranges["correlation"], covariance / np.outer(std, std), atol=1e-6)


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_the_vector_env_steps_as_gymnasiums_does(run, mode):
    """With no reset noise, the two see the same episodes."""
    fit = replace(calib.load(run), env_options={"reset_noise_scale": 0.0})
    ours = calib.make_vec_env(fit, 4, autoreset_mode=mode, max_episode_steps=25)
    makers = [lambda: calib.make_env(fit, max_episode_steps=25)] * 4
    theirs, rng = SyncVectorEnv(makers, autoreset_mode=mode), np.random.default_rng(0)
    assert (ours.observation_space, ours.action_space) == (
        theirs.observation_space,
        theirs.action_space,
    )
    np.testing.assert_allclose(ours.reset(seed=0)[0], theirs.reset(seed=0)[0])
    endings = np.zeros(2)
    for _ in range(150):
        actions = rng.uniform(-1, 1, (4, 3))
        (*got, infos), (*expected, their_infos) = ours.step(actions), theirs.step(actions)
        for part, their_part in zip(got, expected, strict=True):
            np.testing.assert_allclose(part, their_part, atol=1e-6)
        for index in np.flatnonzero(their_infos.get("_final_obs", [])):
            last = their_infos["final_obs"][index]
            np.testing.assert_allclose(infos["final_obs"][index], last, atol=1e-6)
        endings += got[2].sum(), got[3].sum()
    assert endings.min() > 0


def test_gymnasiums_vector_wrappers_work(run):
    envs = gymnasium.wrappers.vector.RecordEpisodeStatistics(
        calib.make_vec_env(run, 3, max_episode_steps=5)
    )
    envs.reset(seed=0)
    infos = [envs.step(np.zeros((3, 3)))[4] for _ in range(11)]
    assert infos[10]["episode"]["l"].tolist() == [5, 5, 5]


def test_sb3_sees_time_limits_as_truncations_and_falls_as_terminations(run):
    envs = calib.make_sb3_env(run, 2, max_episode_steps=30)
    envs.seed(0)
    envs.reset()
    endings = {}
    for _ in range(30):
        observations, _, ended, infos = envs.step(np.array([[0.0] * 3, [-1.0] * 3]))
        for index in np.flatnonzero(ended):
            endings.setdefault(index, infos[index]["TimeLimit.truncated"])
            assert np.abs(infos[index]["terminal_observation"] - observations[index]).max() > 0.02
    assert endings == {0: True, 1: False}
    assert A2C("MlpPolicy", envs).learn(20).num_timesteps == 20


def test_misuse_of_the_vector_env_is_explained(run):
    with pytest.raises(calib.InputError, match="from 1 to 65,536"):
        calib.make_vec_env(run, 0)
    envs = calib.make_vec_env(run, 2)
    with pytest.raises(calib.InputError, match=r"Call reset"):
        envs.step(np.zeros((2, 3)))
    envs.reset()
    with pytest.raises(calib.InputError, match=r"shape \(3,\).*take \(2, 3\)"):
        envs.step(np.zeros(3))


def edited(**changes):
    return lambda text: json.dumps(json.loads(text) | changes)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("model.xml", None),
        ("model.xml", lambda text: text[:500]),
        ("model.xml", lambda _: "<mujoco/>"),
        ("result.json", None),
        ("result.json", lambda text: text[:200]),
        ("result.json", lambda _: "[]"),
        ("result.json", edited(env="Nothing-v0")),
        ("result.json", edited(engine="1.0")),
        ("result.json", edited(covariance=[[1.0]])),
        ("result.json", edited(covariance=(-np.eye(3)).tolist())),
    ],
)
def test_a_damaged_run_folder_names_the_file(run, name, damage):
    path = Path(shutil.copytree(run, "run")) / name
    path.write_text(damage(path.read_text())) if damage else path.unlink()
    for use in (calib.make_env, lambda folder: calib.make_vec_env(folder, 2), calib.learn):
        with pytest.raises(calib.InputError, match=name):
            use("run")
