"""`calib.simulate`, beside plain MuJoCo."""

import shutil

import mujoco
import numpy as np
import pytest
from conftest import ROOT
from recording import make

import calib

RELEASED = ROOT / "tests" / "released"
SERVO = """<mujoco><option timestep="0.002" integrator="implicitfast"/><worldbody><body name="arm">
<joint name="hinge" axis="0 1 0" damping="{damping}"/>
<geom type="capsule" size=".02" fromto="0 0 0 0 0 -.3" mass="{mass}"/></body></worldbody>
<actuator><position name="servo" joint="hinge" kp="{kp}"/></actuator></mujoco>"""
TARGETS = np.sin(0.05 * np.arange(200)) + 0.3 * np.sin(0.17 * np.arange(200))
START = [0.2, -1.0]


def servo_motion(damping=0.3, mass=1, kp=4):
    model = mujoco.MjModel.from_xml_string(SERVO.format(damping=damping, mass=mass, kp=kp))
    data, states = mujoco.MjData(model), []
    data.qpos[0], data.qvel[0] = START
    for target in TARGETS:
        data.ctrl[0] = target
        mujoco.mj_step(model, data, 5)
        states.append([*data.qpos, *data.qvel])
    return np.array(states)


@pytest.fixture(scope="module")
def servo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("servo")
    (folder / "servo.xml").write_text(SERVO.format(damping=0.05, mass=1, kp=4))
    rows = np.column_stack([0.01 * np.arange(199), servo_motion()[:-1], TARGETS[1:]])
    np.savetxt(folder / "log.csv", rows, "%.12g", ",", header="t,q,v,u", comments="")
    options = {"columns": "time=t,qpos=q,qvel=v,ctrl=u", "params": "damping:hinge", "threads": 1}
    calib.fit(folder / "log.csv", folder / "run", model=folder / "servo.xml", **options)
    return folder / "run"


@pytest.mark.parametrize(
    ("conditions", "truth"),
    [
        (None, {}),
        ({"file": "a.csv", "mass:arm": "1.5", "kp:servo": " x0.5"}, {"mass": 1.5, "kp": 2}),
        ({"damping:*": "x2"}, {"damping": 0.6}),
    ],
)
def test_a_servo_moves_as_the_true_one_does(servo, conditions, truth):
    states = calib.simulate(servo, START, TARGETS, conditions)
    np.testing.assert_allclose(states, servo_motion(**truth), atol=1e-3)


def test_a_body_moves_as_gymnasiums_does():
    fit, actions = calib.load(RELEASED / "run-1"), np.random.default_rng(0).uniform(-1, 1, (20, 3))
    env = make("Hopper-v5", *(fit.values[n] for n in ("friction", "gain", "gravity"))).unwrapped
    env.reset(seed=0)
    states = calib.simulate(fit, env.state_vector(), actions)
    for action, state in zip(actions, states, strict=True):
        env.step(action)
        np.testing.assert_allclose(state, env.state_vector(), atol=1e-6)


def test_a_transformer_is_applied():
    shutil.copytree(RELEASED / "grounding", "run")
    env, actions = calib.make_env("run"), np.full((5, 1), 0.5)
    states = calib.simulate("run", env.reset(seed=0)[0], actions)
    np.testing.assert_allclose(states, [env.step(action)[0] for action in actions], atol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0], [0]), "1 positions and 1 velocities"),
        ((START, [[0, 0]]), r"takes \(steps, 1\)"),
        ((START, [0, np.nan]), r"commands\[1\] is not a finite"),
        ((START, ["up"]), "commands is no array of numbers"),
        (([0, 1e30], [0]), "became unstable"),
        ((START, [0], {"mass:leg": 1}), "mass:leg"),
        ((START, [0], {"mass:arm": "heavy"}), "mass:arm the value 'heavy'"),
        ((START, [0], {"mass:arm": "x-1"}), "mass:arm"),
    ],
)
def test_bad_input_is_named(servo, arguments, message):
    with pytest.raises(calib.InputError, match=message):
        calib.simulate(servo, *arguments)
