"""MiniGrid, checked against the `minigrid` and `minari` libraries."""

import warnings
from pathlib import Path

import gymnasium
import minari
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st
from minari.data_collector import EpisodeBuffer
from minigrid.wrappers import RGBImgObsWrapper, RGBImgPartialObsWrapper
from recording import save_hdf5

import calib
from calib.cli import main
from calib.designers.space import DesignSpace
from calib.envs.single import make_registered_env
from calib.models.catalogue import build_model, open_task
from calib.models.grid.levels import EMPTY, GOAL, LAVA, WALL, obstacle_levels
from calib.models.grid.views import CODES, encode, look
from calib.problems.config import FitConfig
from calib.problems.posing import pose
from calib.simulators.factory import make_simulator

SYMBOLIC, GREY, ROOMS = (
    f"MiniGrid-{name}-v0" for name in ("Obstacles", "ObstaclesGrey", "FourRooms")
)
TRUTH = {"obstacles": 0.3, "lava": 0.3, "slip": 0.25}
SMALL = {"behaviour_updates": 400, "seeds": 1, "rounds": 3, "updates": 10}
SMALL |= {"refinement": {"rounds": 16, "round_steps": 8192, "updates": 40}}
TINY = {"behaviour_updates": 10, "seeds": 1, "rounds": 3, "updates": 2}
TINY |= {
    "search": {"round_steps": 256},
    "refinement": {"rounds": 2, "round_steps": 512, "updates": 2},
}


@pytest.mark.parametrize("env_id", [SYMBOLIC, GREY, ROOMS])
def test_the_batch_steps_as_the_library_does(env_id):
    model = build_model(open_task(env_id), fix={} if env_id == ROOMS else TRUTH | {"slip": 0})
    env, batch, rng = make_registered_env(model), make_simulator(model, 1), np.random.default_rng(0)
    for seed in range(12):
        env.reset(seed=seed)
        level, done = env.unwrapped, False
        batch.levels.cells[0] = (level.grid.encode()[..., :1] == CODES[:, 0]).argmax(axis=-1)
        batch.levels.positions[0], batch.levels.directions[0] = level.agent_pos, level.agent_dir
        batch.ages[0] = 0
        while not done:
            action = rng.choice([2, 2, *range(env.action_space.n)])
            view, reward, terminated, truncated, _ = env.step(action)
            step, done = batch.step(np.array([action])), terminated or truncated
            np.testing.assert_array_equal(step.observations[0], view)
            assert (step.rewards[0], step.terminated[0]) == (pytest.approx(reward), terminated)
    drawn = encode(look(batch.levels), (56, 56, 3))[0]
    np.testing.assert_array_equal(drawn, level.get_pov_render(8))


@given(obstacles=st.floats(0.05, 0.6), lava=st.floats(0, 1))
def test_levels_have_the_shares_asked_for(obstacles, lava):
    cells, positions, _ = obstacle_levels(
        np.random.default_rng(0), *np.tile([[obstacles], [lava]], 200)
    )
    inner = cells[:, 1:-1, 1:-1]
    assert np.isin(inner, (WALL, LAVA)).mean() == pytest.approx(obstacles, abs=0.002)
    assert (inner == LAVA).mean() == pytest.approx(obstacles * lava, abs=0.002)
    assert ((inner == GOAL).sum(axis=(1, 2)) == 1).all()
    assert (cells[range(200), *positions.T] == EMPTY).all()


def test_the_registered_environment_slips():
    env = gymnasium.make(f"calib.simulators.grid.environments:{SYMBOLIC}", obstacles=0, slip=0.3)
    with warnings.catch_warnings(action="ignore"):
        check_env(env.unwrapped, skip_render_check=True)
    failures = []
    for seed in range(500):
        env.reset(seed=seed)
        level = env.unwrapped
        if level.grid.get(*level.front_pos) is None:
            before = level.agent_pos
            env.step(2)
            failures.append(level.agent_pos == before)
    assert np.mean(failures) == pytest.approx(0.3, abs=0.06)


def test_the_planner_mostly_arrives():
    data = calib.load_dataset(calib.collect(SYMBOLIC, "log.hdf5", 4000, TRUTH))
    assert (data.rewards[data.terminals] > 0).mean() > 0.9 and 8 < data.lengths.mean() < 20


def test_a_fit_recovers_the_generator_and_trains_an_agent():
    calib.collect(SYMBOLIC, "log.hdf5", 20_000, TRUTH)
    fit = calib.fit("log.hdf5", "run", init="obstacles=0.15,lava=0.5,slip=0.4", oted=SMALL)
    assert fit.backend == "oted" and fit.values == pytest.approx(TRUTH, abs=0.05)
    assert calib.load("run") == fit and not Path("run/model.xml").exists()
    assert Path("run/report.html").read_text().count("data:image/png") == 18
    env = calib.make_env("run")
    view, _ = env.reset(seed=0)
    assert env.unwrapped.slip == fit.values["slip"]

    clone = "run/checkpoints/policy.ckpt"
    calib.learn("run", "agent", policy=clone, steps=1)
    np.testing.assert_allclose(
        calib.load_policy("agent").logits(view), calib.load_policy(clone).logits(view), atol=1e-5
    )
    calib.learn("run", "agent", policy=clone, steps=8192)
    guess = np.random.default_rng(0)
    random = calib.evaluate(
        lambda views: guess.integers(3, size=len(views)), run="run", episodes=300
    )
    assert calib.evaluate("agent", run="run", episodes=300).mean > 2 * random.mean


def test_a_value_between_allowed_ones_is_a_mixture_of_them():
    space = DesignSpace(["a"], np.array([0.0]), np.array([0.5]), {0: [0, 0.2, 0.3, 0.5]})
    drawn = space.draw(space.design(np.full((10_000, 1), 0.26)), np.random.default_rng(0))
    assert set(drawn.flat) == {0.2, 0.3} and (drawn == 0.3).mean() == pytest.approx(0.6, abs=0.02)


def test_grey_images_and_allowed_values_reach_the_environments():
    calib.collect(GREY, "log", 1500, TRUTH)
    fit = calib.fit("log", "run", allowed="obstacles=0.2:0.3", init="obstacles=0.25", oted=TINY)
    assert fit.env == GREY and fit.values["obstacles"] in (0.2, 0.3)
    env, drawn = calib.make_env("run", randomise=True), set()
    for seed in range(40):
        assert env.reset(seed=seed)[0].shape == (28, 28)
        drawn.add(env.unwrapped.obstacles)
    assert drawn == {0.2, 0.3}
    policy, view = calib.learn("run", steps=1), env.reset(seed=0)[0]
    assert policy.logits(view).shape == (3,) and policy(view) == policy.logits(view).argmax()
    assert (policy.logits(view) != policy.logits(0 * view)).any()


def walk(env, steps, slip, seed=0):
    """Observations, actions and whether the goal was reached, from the library itself."""
    rng, seen, actions, reached = np.random.default_rng(seed), [env.reset(seed=seed)[0]], [], False
    while len(actions) < steps and not reached:
        actions.append(rng.choice([0, 1, 2, 2, 2, 2]))
        observation, _, reached, _, _ = env.step(
            6 if actions[-1] == 2 and rng.random() < slip else actions[-1]
        )
        seen.append(observation)
    return seen, np.array(actions), reached


def save_rooms(wrapper, storage):
    env, buffers, symbolic = wrapper(gymnasium.make(ROOMS)), [], []
    for seed in range(5):
        seen, actions, reached = walk(env, 30, 0, seed)
        last = np.arange(len(actions)) == len(actions) - 1
        observations = {key: [o[key] for o in seen] for key in seen[0]}
        observations |= {key: np.array(observations[key]) for key in ("image", "direction")}
        flags = {"terminations": last & reached, "truncations": last & ~np.bool(reached)}
        buffers.append(
            EpisodeBuffer(
                observations=observations, actions=actions, rewards=0.0 * last, infos={}, **flags
            )
        )
        symbolic += [o["image"] for o in walk(gymnasium.make(ROOMS), 30, 0, seed)[0][:-1]]
    env.observation_space["mission"] = gymnasium.spaces.Text(14, charset="reach the goal")
    with warnings.catch_warnings(action="ignore"):
        minari.create_dataset_from_buffers("rooms-v0", buffers, env=env, data_format=storage)
    return np.array(symbolic)


@pytest.mark.parametrize("storage", ["hdf5", "arrow", "parquet"])
@pytest.mark.parametrize("wrapper", [gymnasium.wrappers.OrderEnforcing, RGBImgPartialObsWrapper])
def test_minari_dicts_and_jpeg_frames_give_the_symbolic_view(wrapper, storage):
    expected, episodes = save_rooms(wrapper, storage), calib.load_dataset("rooms-v0")
    stored = minari.load_dataset("rooms-v0")[0].observations["image"]
    np.testing.assert_array_equal(episodes.observations[0], stored[0])
    _, problem, test = pose(episodes, FitConfig())
    assert problem.model.names == ["slip"]
    read = np.concatenate([p.episodes.observations for p in (problem.log, test)])
    assert sorted(map(bytes, read)) == sorted(map(bytes, expected))


def d4rl_rooms(slip, steps):
    """One walk that is never reset, with a stale image after each waypoint."""
    env = gymnasium.make(ROOMS)
    step = env.step
    env.step = lambda action: (step(action)[0], 0, False, False, {})
    seen, actions, _ = walk(env, steps, slip)
    images, terminals = np.array([o["image"] for o in seen[:-1]]), np.arange(steps) % 20 == 19
    images[20::20] = images[19:-1:20]
    columns = {"observations": images, "actions": actions, "terminals": terminals}
    columns["infos/orientation"] = np.array([o["direction"] for o in seen[:-1]])
    return save_hdf5(
        "walk.hdf5", {key: column.astype(np.float32) for key, column in columns.items()}
    )


def test_d4rls_four_rooms_are_cloned_and_give_the_slip():
    fit = calib.fit(d4rl_rooms(0.2, 10_000), init="slip=0.4", oted=SMALL)
    assert fit.env == ROOMS and fit.values["slip"] == pytest.approx(0.2, abs=0.04)
    assert "stale" in [finding.check for finding in fit.data.findings]
    command = "train fit --model CategoricalCloning --data.dataset walk.hdf5 --trainer.max_epochs 1"
    assert main(command.split()) == 0
    clone = calib.load_policy(next(Path().rglob("*.ckpt")))
    assert (clone(calib.load_dataset("walk.hdf5").observations) == 2).mean() > 0.95


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backend": "replay"}, "only part of a random level. Use --backend oted"),
        ({"backend": "garat"}, "discrete actions. Use --backend oted"),
        ({"env": "Hopper-v5"}, "holds images"),
        ({"params": "gravity"}, "Choose from: obstacles, lava, slip"),
        ({"fix": "slip=1.5"}, "Use 0 to 1"),
        ({"allowed": "slip=0.1"}, "two or more"),
        ({"allowed": "slip=0:0.1", "params": "lava"}, "not being fitted"),
        ({"policy": Path(__file__).parents[1] / "policies/hopper.npz"}, "policy for MiniGrid"),
    ],
)
def test_what_does_not_apply_is_explained(options, message):
    with pytest.raises(calib.InputError, match=message):
        calib.fit(calib.collect(SYMBOLIC, "log.hdf5", 300), **options)


def test_frames_of_a_whole_level_are_refused():
    save_rooms(RGBImgObsWrapper, "hdf5")
    with pytest.raises(calib.InputError, match="not a MiniGrid agent's own"):
        calib.fit("rooms-v0")
