import pickle
from pathlib import Path

import gymnasium
import mujoco
import numpy as np
import pytest

from calib.core.errors import InputError
from calib.models.mujoco.bodies import TASKS
from calib.models.mujoco.engines import ENGINES, engine_of_release
from calib.models.mujoco.model import MujocoModel
from calib.models.mujoco.parameters import find_parameters
from calib.models.mujoco.specs import export_xml, load_model
from calib.models.mujoco.task_ids import find_task, id_in_name
from calib.simulators.environment import make_gymnasium_env
from calib.simulators.factory import make_simulator

pytestmark = pytest.mark.filterwarnings("ignore:.*(out of date|settotalmass)")

VARIANTS = [
    ("Ant-v4", {"use_contact_forces": True}),
    ("Ant-v5", {"include_cfrc_ext_in_observation": False}),
    ("Hopper-v4", {"terminate_when_unhealthy": False, "healthy_reward": 2.0}),
    ("Walker2d-v5", {"xml_file": "walker2d.xml", "frame_skip": 2}),
    ("Swimmer-v5", {"exclude_current_positions_from_observation": False}),
]


@pytest.mark.parametrize(("env_id", "options"), [(name, {}) for name in TASKS] + VARIANTS)
def test_task_matches_gymnasium_step_for_step(env_id, options):
    env = gymnasium.make(env_id, **options)
    task = find_task(env_id, options)
    simulator = make_simulator(MujocoModel(task), 1)
    assert task.max_episode_steps == env.spec.max_episode_steps
    assert task.action_limit == env.action_space.high[0]
    rng = np.random.default_rng(0)
    for seed in range(6):
        expected, _ = env.reset(seed=seed)
        np.testing.assert_allclose(simulator.reset(np.random.default_rng(seed))[0], expected)
        for _ in range(30):
            action = rng.uniform(-1.2, 1.2, task.action_size)
            expected, reward, terminated, _, _ = env.step(action)
            step = simulator.step(action[None])
            np.testing.assert_allclose(step.observations[0], expected, atol=1e-6)
            assert step.rewards[0] == pytest.approx(reward, abs=1e-6)
            assert step.terminated[0] == terminated
            if terminated:
                break


def test_each_simulation_has_its_own_parameters():
    task, names = TASKS["Hopper-v5"], ["friction", "gain", "gravity", "mass", "armature"]
    values = np.array([[1.0, 0.5, -5, 2, 0.5], [3.0, 1.5, -12, 0.7, 2]])
    simulator = make_simulator(MujocoModel.build(task, params=names), 2)
    simulator.set_parameters(values)
    start = np.r_[0, 1.2, np.zeros(4), 2, np.zeros(5)]
    visited = simulator.rollout(np.tile(start, (2, 1)), np.full((2, 10, 3), -0.3))

    for (friction, gain, gravity, mass, armature), states in zip(values, visited, strict=True):
        model = gymnasium.make("Hopper-v5").unwrapped.model
        model.geom_friction[:, 0] *= friction / 2
        model.actuator_gear[:] *= gain
        model.opt.gravity[2] = gravity
        model.body_mass[:] *= mass
        model.body_inertia[:] *= mass
        model.dof_armature[:] *= armature
        data = mujoco.MjData(model)
        mujoco.mj_setConst(model, data)
        data.qpos[:], data.qvel[:], data.ctrl[:] = start[:6], start[6:], -0.3
        mujoco.mj_step(model, data, 40)
        np.testing.assert_allclose(states[-1], np.r_[data.qpos, data.qvel], atol=1e-9)


@pytest.mark.parametrize(
    ("body", "friction"), [("Hopper", 2.0), ("HalfCheetah", 0.4), ("Walker2d", 1.9), ("Ant", 1.0)]
)
def test_stock_friction_is_the_oted_papers(body, friction):
    assert find_parameters(load_model(find_task(body)), ["friction"])[0].nominal == friction


def test_an_elements_own_value_wins_over_a_factor():
    values = {"mass:torso": 6.0, "mass": 2.0, "damping:*_joint": 0.25}
    stock, model = load_model(TASKS["Hopper-v5"]), load_model(TASKS["Hopper-v5"], values=values)
    np.testing.assert_allclose(model.body_mass[1:], [6.0, *2 * stock.body_mass[2:]])
    np.testing.assert_allclose(model.body_inertia[1], stock.body_inertia[1] * 6 / 3.66519, 1e-5)
    np.testing.assert_allclose(model.dof_damping, [0, 0, 0, 0.25, 0.25, 0.25])


def test_unknown_element_lists_the_known_ones():
    with pytest.raises(InputError, match="mass:torso, mass:thigh, mass:leg, mass:foot"):
        load_model(TASKS["Hopper-v5"], values={"mass:head": 1})


@pytest.mark.parametrize(
    ("body", "masses"),
    [
        ("Hopper", [3.53429, 3.92699, 2.71434, 5.08938]),
        ("HalfCheetah", [6.36031, 1.53525, 1.58094, 1.06919, 1.42559, 1.17885, 0.84987]),
    ],
)
def test_engine_2_0_has_mujoco_pys_masses(body, masses):
    np.testing.assert_allclose(load_model(find_task(body), "2.0").body_mass[1:], masses, atol=1e-5)


def test_engine_of_release():
    releases = ["2.1.0", "2.1.1", "3.2.3", "3.5.0", "3.10", "4.2.0"]
    assert list(map(engine_of_release, releases)) == ["2.0", "3.2", "3.2"] + ["current"] * 3


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("task", [t for t in TASKS.values() if t.version == 4], ids=lambda t: t.id)
def test_exported_xml_behaves_like_the_batch(task, engine):
    values = {"friction": 0.7123456789, "gain": 0.8, "gravity": -7.0, "mass": 1.3, "damping": 2.0}
    model = mujoco.MjModel.from_xml_string(export_xml(task, engine, values))
    data = mujoco.MjData(model)
    data.ctrl[:] = 0.4
    start = np.r_[data.qpos, data.qvel]
    mujoco.mj_step(model, data, 20 * task.frame_skip)
    simulator = make_simulator(MujocoModel.build(task, engine, fix=values), 1)
    visited = simulator.rollout(start[None], np.full((1, 20, task.action_size), 0.4))
    np.testing.assert_allclose(visited[0, -1], np.r_[data.qpos, data.qvel], atol=1e-7)
    assert not list(Path().iterdir())


def test_divergence_is_reported_and_silent(capfd):
    simulator = make_simulator(MujocoModel(TASKS["Hopper-v5"]), 2)
    states = np.zeros((2, 12))
    states[:, 1], states[1, 7] = 1.25, 1e12
    for _ in range(2):
        visited = simulator.rollout(states, np.zeros((2, 1, 3)))
        assert np.isfinite(visited[0]).all() and np.isnan(visited[1]).all()
    assert capfd.readouterr() == ("", "")
    assert not list(Path().iterdir())


def test_a_copied_environment_keeps_its_calibration():
    task = TASKS["Hopper-v4"]
    env = make_gymnasium_env(
        MujocoModel(task, model_xml=export_xml(task, "current", {"gravity": -3.0}))
    )
    for copy in (pickle.loads(pickle.dumps(env)), gymnasium.make(env.spec)):
        assert copy.unwrapped.model.opt.gravity[2] == -3.0


@pytest.mark.parametrize(
    "options", [{"xml_file": "/etc/model.xml"}, {"frame_skip": 10**9}, {"healthy_z_range": "x"}]
)
def test_stored_options_are_checked(options):
    with pytest.raises(InputError, match="--env Hopper-v5"):
        find_task("Hopper-v5", options)


def test_id_in_name():
    assert id_in_name("walker_mixed.hdf5") == "Walker2d"
    assert id_in_name("half_cheetah_medium-v2.hdf5") == "HalfCheetah-v2"
    assert id_in_name("log.hdf5") is None


def test_the_callers_own_simulations_are_still_profiled():
    hopper = MujocoModel(TASKS["Hopper-v5"])
    model = hopper.compile()
    data = mujoco.MjData(model)
    make_simulator(hopper, 2).step(np.zeros((2, 3)))
    mujoco.mj_step(model, data)
    assert data.timer[mujoco.mjtTimer.mjTIMER_STEP].duration > 0
