import mujoco
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from recording import FAR_START, TRUTH, design_error, record, save_hdf5, save_minari

import calib


@pytest.mark.parametrize(
    "env_id", ["Hopper-v5", "HalfCheetah-v5", "Walker2d-v4", "Walker2d-v5", "Ant-v4", "Ant-v5"]
)
def test_finds_the_environment_and_the_physics(env_id):
    calibration = calib.fit(record(env_id), init=FAR_START)
    assert design_error(calibration) < 1e-4
    assert (calibration.verdict, calibration.engine) == ("good", "current")
    assert calibration.env == env_id or env_id == "Ant-v4"  # Ant's versions share their physics
    for name, estimate in calibration.parameters.items():
        assert estimate.status == "identified" and estimate.low < TRUTH[name] < estimate.high
        assert [estimate.low, estimate.high] == pytest.approx([TRUTH[name]] * 2, rel=1e-3)


@settings(max_examples=8)
@given(friction=st.floats(1, 3), gain=st.floats(0.6, 1.4), gravity=st.floats(-14, -5))
def test_converges_from_far_under_any_physics(friction, gain, gravity):
    truth = {"friction": friction, "gain": gain, "gravity": gravity}
    calibration = calib.fit(record(**truth), init="friction=0.2,gain=3,gravity=-25")
    assert design_error(calibration, truth) < 1e-4


@pytest.mark.parametrize(
    ("env_id", "dead"),
    [("InvertedPendulum-v5", {"friction"}), ("Swimmer-v5", {"friction", "gravity"})],
)
def test_parameters_without_effect_keep_the_models_values(env_id, dead):
    stock = {"friction": 1.0, "gravity": -9.81}
    for name, estimate in calib.fit(record(env_id), init=FAR_START).parameters.items():
        if name in dead:
            assert (estimate.status, estimate.value, estimate.low) == (
                "no_effect",
                stock[name],
                None,
            )
        else:
            assert estimate.value == pytest.approx(TRUTH[name], abs=1e-4)


def test_gain_and_all_inertia_are_confounded():
    calibration = calib.fit(record(), params="friction,gravity,gain,mass,armature,damping")
    statuses = [estimate.status for estimate in calibration.parameters.values()]
    assert statuses == ["identified"] * 2 + ["confounded"] * 4
    assert calibration.values["gain"] / calibration.values["mass"] == pytest.approx(1.2, abs=1e-4)


def test_a_bound_is_respected_and_reported():
    calibration = calib.fit(record(), bounds="gain=0.5:1.1")
    assert calibration.parameters["gain"].status == "at_bound"
    assert calibration.values["gain"] == pytest.approx(1.1) and calibration.verdict != "good"


def test_longer_windows():
    assert design_error(calib.fit(record(), init=FAR_START, replay={"horizon": 8})) < 1e-4


def test_corrupt_rows_do_not_move_the_answer():
    columns = record()
    columns["actions"][::30] *= -1
    assert design_error(calib.fit(columns, init=FAR_START)) < 1e-4


@pytest.mark.parametrize("engine", ["2.0", "3.2"])
def test_old_engines_are_found_and_exported(engine):
    path = calib.collect("Hopper-v4", "old.npz", 600, TRUTH | {"mass:torso": 5}, engine=engine)
    calibration = calib.fit(path, "run", params="friction,gain,gravity,mass:torso")
    assert calibration.engine == engine
    assert design_error(calibration, TRUTH | {"mass:torso": 5}) < 1e-4

    model, columns = mujoco.MjModel.from_xml_path("run/model.xml"), np.load(path)
    data = mujoco.MjData(model)
    data.qpos, data.qvel = columns["infos/qpos"][0], columns["infos/qvel"][0]
    for row in range(np.argmax(columns["terminals"])):
        data.ctrl = columns["actions"][row]
        mujoco.mj_step(model, data, 4)
        np.testing.assert_allclose(data.qvel, columns["infos/qvel"][row + 1], atol=1e-3)


def test_minari_options_are_honoured():
    options = {"frame_skip": 2, "exclude_current_positions_from_observation": False}
    calibration = calib.fit(save_minari("fast-v0", record(**options), **options), "run")
    assert design_error(calibration) < 1e-4
    env = calib.make_env("run")
    assert (env.unwrapped.frame_skip, env.observation_space.shape) == (2, (12,))
    assert env.unwrapped.model.opt.gravity[2] == pytest.approx(-12, abs=1e-4)


def test_a_misleading_name_is_overruled():
    calibration = calib.fit(save_hdf5("halfcheetah_medium-v2.hdf5", record("Walker2d-v5")))
    assert (calibration.env, calibration.engine) == ("Walker2d-v5", "current")


def test_verdicts():
    columns, rng = record(steps=2000), np.random.default_rng(0)
    assert calib.fit(record(steps=2000, action_noise=0.03)).verdict == "good"
    for wrong in ("gravity=-4", "gravity=-11.5", "gain=1.15", "mass=1.5"):
        assert calib.fit(columns, params=list(TRUTH), fix=wrong).verdict != "good"
    assert calib.fit(columns, fix="gravity=-4").verdict != "good"  # whatever else is added
    assert calib.fit(columns | {"actions": rng.permutation(columns["actions"])}).verdict == "poor"


def test_the_result_does_not_depend_on_threads():
    columns = record(action_noise=0.03)
    assert calib.fit(columns, threads=1, seed=3) == calib.fit(columns, threads=5, seed=3)


PUBLIC = {
    "opolo/Hopper-v2_score3500": (2.0, -9.81),
    "opolo/HalfCheetah-v2_score6000": (0.4, -9.81),
    "opolo/Walker2d-v2_score3500": (1.9, -9.81),
    "opolo/Ant-v2_score5400": (1.0, -9.81),
    "rime/Hopper-v2": (2.0, -9.81),
    "rime/Hopper050g-v2": (2.0, -4.91),
    "dropo/hopper10000": (2.0, -9.81),
    "cs285/Hopper-v4": (2.0, -9.81),
    "cs285/HalfCheetah-v4": (0.4, -9.81),
    "cs285/Walker2d-v4": (1.9, -9.81),
    "cs285/Ant-v4": (1.0, -9.81),
}


@pytest.mark.parametrize("name", PUBLIC)
def test_public_data(shared, name):
    calibration = calib.fit(shared / f"{name}.hdf5", init=FAR_START)
    friction, gravity = PUBLIC[name]
    assert design_error(calibration, {"friction": friction, "gain": 1, "gravity": gravity}) < 1e-3
    assert calibration.verdict == "good"
    assert (calibration.engine == "2.0") != name.startswith("cs285")


def test_public_data_with_another_gap(shared):
    path = shared / "rime/Hopper150m-v2.hdf5"
    assert calib.fit(path, params="friction,gain,gravity").verdict != "good"
    assert calib.fit(path, params="gravity,mass").values["mass"] == pytest.approx(1.5, abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["2.0", "3.2", "current"])
@pytest.mark.parametrize(
    "env_id", ["Hopper-v4", "HalfCheetah-v4", "Walker2d-v4", "Walker2d-v5", "Ant-v4"]
)
def test_random_physics_from_random_starts(env_id, engine):
    rng = np.random.default_rng(0)

    def draw(low, high):
        return dict(zip(TRUTH, rng.uniform(low, high), strict=True))

    for seed in range(8):
        truth, start = draw([0.2, 0.6, -14], [3, 1.4, -5]), draw([0.1, 0.1, -25], [4.5, 4, -1])
        path = calib.collect(env_id, f"{seed}.npz", 1500, truth, engine=engine, seed=seed)
        assert design_error(calib.fit(path, init=start, seed=seed), truth) < 1e-3, (truth, start)
