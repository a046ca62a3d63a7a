"""What is handed over is what was fitted. The logs are recorded in plain MuJoCo."""

from pathlib import Path

import gymnasium
import mujoco
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box

import calib
from calib.agents.agent import Agent
from calib.agents.presets import PRESETS
from calib.cli import main
from calib.envs.vector import BatchedEnv
from calib.learning.batches import Transitions
from calib.models.catalogue import build_model, open_task
from calib.models.robot.friction import with_sticking_friction
from calib.policies.cloning import BehaviourCloning
from calib.policies.stored import save_policy
from calib.problems.config import FitConfig
from calib.problems.robot_reading import read_robot
from calib.simulators.factory import make_simulator

ROD = '<geom type="capsule" size=".02" fromto="0 0 0 0 0 -.3" mass="1" contype="0"/>'


def mjcf(bodies, actuators, more=""):
    return f"""<mujoco><compiler angle="radian"/>
    <option timestep="0.005" integrator="implicitfast"/>
    <worldbody>{bodies}</worldbody><actuator>{actuators}</actuator>{more}</mujoco>"""


def sines(phase=0.0, steps=400):
    time = np.arange(steps)[:, None] / 100
    return np.sin([1.9, 5.3, 13.1] * time + phase * np.arange(1, 4)) @ [0.5, 0.3, 0.1]


def record(xml, *commands):
    """Write log.csv at 100 Hz, with a column for each of `commands`."""
    model = mujoco.MjModel.from_xml_string(xml)
    data, rows = mujoco.MjData(model), []
    for number, command in enumerate(np.transpose(commands)):
        data.ctrl = command
        rows.append(np.hstack([number / 100, data.qpos, data.qvel, command]))
        mujoco.mj_step(model, data, round(0.01 / model.opt.timestep))
    sizes = {"q": model.nq, "dq": model.nv, "ctrl": model.nu}
    names = ["time", *(f"{role}{n}" for role, size in sizes.items() for n in range(size))]
    np.savetxt("log.csv", rows, delimiter=",", header=",".join(names), comments="")


def fit(xml, params, name="robot.xml", **options):
    Path(name).write_text(xml)
    options |= {"replay": {"windows": 20}, "threads": 1}
    return calib.fit("log.csv", "run", model=name, params=params, **options)


def exported():
    return mujoco.MjModel.from_xml_path("run/model.xml")


def wheel(centre):
    return mjcf(
        f"""<body name="wheel"><joint name="spin" axis="0 1 0" damping=".05"/>
        <inertial pos="0 0 {centre}" mass="1" diaginertia=".01 .01 .01"/></body>
        <body name="stand"><geom size=".1" pos="0 0 0" contype="0"/></body>""",
        '<position joint="spin" kp="2" kv=".05"/>',
    )


def test_a_centre_of_mass_moves_off_the_axis_of_a_simple_body():
    record(wheel(-0.03), sines())
    result = fit(wheel(0), "com:wheel:z", fix="com:stand:x=0.01")
    assert result.values["com:wheel:z"] == pytest.approx(-0.03, rel=1e-4)
    assert exported().body("wheel").ipos == pytest.approx([0, 0, -0.03], abs=1e-5)
    assert result.verdict == "good" and result.details["export_difference"] < 1e-9
    calib.make_env("run", randomise=True).reset(seed=0)


def test_an_error_of_mujoco_is_one_message(capfd):
    def fail(*_):
        raise mujoco.FatalError("out of\nmemory")

    record(wheel(0), sines())
    Path("robot.xml").write_text(wheel(0))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mujoco, "mj_setConst", fail)
        assert main(["fit", "log.csv", "--model", "robot.xml"]) == 2
    assert "cannot simulate this model: out of memory." in capfd.readouterr().err


def test_dry_friction_goes_to_the_joint_that_a_tendon_drives():
    def arm(friction):
        return mjcf(
            f"""<body><joint name="passive" axis="0 1 0" damping=".05"/>{ROD}<body pos="0 0 -.3">
            <joint name="driven" axis="0 1 0" frictionloss="{friction}"/>{ROD}</body></body>""",
            '<position tendon="cable" kp="5" kv=".1"/>',
            '<tendon><fixed name="cable"><joint joint="driven" coef="1"/></fixed></tendon>',
        )

    record(arm(0.3), sines())
    assert fit(arm(0), "frictionloss").verdict == "good"
    assert exported().dof_frictionloss == pytest.approx([0, 0.3], rel=1e-3)


def test_trees_that_touch_get_their_own_values():
    def pusher(arm, box):
        return mjcf(
            f"""<body><joint name="arm" type="slide" axis="1 0 0" damping="{arm}"/>
            <geom size=".05" mass="1"/></body>
            <body pos=".1 0 0"><geom type="box" size=".05 .05 .05" mass="1"/><joint name="box"
            type="slide" axis="1 0 0" stiffness="40" springref="-.3" damping="{box}"/></body>""",
            '<position joint="arm" kp="200" kv="5"/>',
        )

    record(pusher(3, 6), 0.1 + 0.2 * sines())
    result = fit(pusher(1, 1), "damping:*,com:body2:x")
    assert list(result.values.values()) == pytest.approx([3, 6, 0], rel=1e-3)
    assert result.parameters["com:body2:x"].status == "no_effect"


@pytest.mark.parametrize("share", [0.3, 0.95])
def test_sticking_friction_holds_a_load_for_ten_seconds(share):
    xml = mjcf(f'<body><joint name="j" axis="0 0 1"/>{ROD}</body>', '<motor joint="j"/>')
    xml = xml.replace('name="j"', 'name="j" armature=".01"')
    record(xml, sines())
    Path("robot.xml").write_text(xml)
    task = with_sticking_friction(read_robot("log.csv", FitConfig(model="robot.xml"))[0])
    model = mujoco.MjModel.from_xml_string(build_model(task, fix={"frictionloss": 0.3}).export())
    data = mujoco.MjData(model)
    data.ctrl = 0.3 * share
    mujoco.mj_step(model, data, 2000)
    assert abs(data.qpos[0]) < 2e-4  # MuJoCo's default gives 0.09 rad or more
    assert with_sticking_friction(task) == task


def test_a_robot_acts_within_each_actuators_own_range():
    xml = mjcf(
        f"""<body><joint name="elbow" axis="0 0 1" armature=".1"/>{ROD}<body pos=".3 0 0">
        <joint name="finger" type="slide" damping="1"/><geom size=".03"/></body></body>""",
        """<position joint="elbow" kp="15" kv=".5" ctrlrange="0 3"/>
        <position joint="finger" kp="100" kv="2" ctrlrange="0 .04"/>""",
    )
    record(xml, 1.5 + 0.5 * np.sin(np.arange(400) / 10), (0.02 + 0.05 * sines()).clip(0, 0.04))
    fit(xml, "damping:finger")
    for space in (calib.make_env("run").action_space, calib.make_sb3_env("run", 2).action_space):
        assert [*space.low, *space.high] == pytest.approx([0.95, 0, 2.05, 0.04], abs=1e-3)


class Valve(gymnasium.Env):
    """It observes the action that it was given."""

    observation_space = Box(-np.inf, np.inf, (2,), np.float64)
    action_space = Box(np.float32([2, -5]), np.float32([2.1, 5]))

    def reset(self, *, seed=None, options=None):
        return np.zeros(2), {}

    def step(self, action):
        return action.astype(float), 0.0, False, False, {}


@pytest.fixture
def valve():
    gymnasium.register("Valve-v0", Valve, max_episode_steps=50)
    yield open_task("Valve-v0")
    del gymnasium.registry["Valve-v0"]


@pytest.mark.parametrize("policy", [None, "wild.npz"])
def test_collect_logs_the_actions_that_a_black_box_was_given(valve, policy):
    layers = {"W0": np.eye(2), "b0": np.zeros(2), "W1": np.eye(2), "b1": np.zeros(2)}
    np.savez("wild.npz", log_std=np.full(2, 2.0), **layers)
    log = np.load(calib.collect(valve.id, "log.npz", 500, policy=policy))
    np.testing.assert_array_equal(log["actions"], log["next_observations"])
    assert log["actions"].min(axis=0) == pytest.approx([2, -5], rel=0.02)
    assert log["actions"].max(axis=0) == pytest.approx([2.1, 5], rel=0.02)


@pytest.mark.parametrize("algorithm", ["ppo", "sac"])
def test_an_agent_explores_each_range_and_is_stored_as_it_acts(valve, algorithm):
    env = BatchedEnv(make_simulator(build_model(valve), 4), valve, autoreset_mode="SameStep")
    agent, seen = Agent(env, PRESETS[algorithm], 0, "cpu"), np.zeros((500, 2))
    save_policy(agent.export(), Path("policy.npz"))
    policy = calib.load_policy("policy.npz")
    np.testing.assert_allclose(policy(seen), agent.model.predict(seen, deterministic=True)[0], 1e-5)
    drawn = (policy(seen, np.random.default_rng(0)) - [2.05, 0]) / [0.05, 5]
    assert np.abs(drawn.mean(axis=0)).max() < 0.2 and np.abs(drawn).max() < 1.001
    assert drawn[:, 0].std() == pytest.approx(drawn[:, 1].std(), rel=0.2)


def test_a_clone_learns_actions_in_a_narrow_range(valve):
    seen = torch.rand(256, 2, generator=torch.manual_seed(0))
    actions = torch.tensor([2.02, -3]) + seen * torch.tensor([0.06, 6])
    data = Transitions(seen, actions, seen, torch.zeros(256))
    clone = BehaviourCloning(data, valve.action_bounds.to_limit(), [32], beta=0.5)
    optimiser = torch.optim.Adam(clone.parameters(), 0.01)
    for _ in range(200):
        optimiser.zero_grad()
        clone.loss(data).backward()
        optimiser.step()
    errors = np.abs(clone.export()(seen.numpy()) - actions.numpy()).mean(axis=0)
    assert (errors < [0.003, 0.3]).all()


def two_links(actuators, joint="", more=""):
    bodies = (
        f'<body name="{name}" pos="{x} 0 0"><joint name="{name}" axis="0 1 0" {joint}/>{ROD}</body>'
        for x, name in enumerate("ab")
    )
    return mjcf("".join(bodies), actuators, more)


def rename(*commands):
    """Give the commands in log.csv these names. Those named None are taken out."""
    lines = [line.split(",") for line in Path("log.csv").read_text().splitlines()]
    lines[0][-len(commands) :] = commands
    kept = [index for index, name in enumerate(lines[0]) if name]
    Path("log.csv").write_text("\n".join(",".join(line[i] for i in kept) for line in lines))


PID = '<pid joint="{}" kp="{}" kv="{}" {}/>'
DC_SERVO = '<dcmotor joint="{}" resistance="2" motorconst=".5" controller="{} 0 {}" {}/>'


@pytest.mark.parametrize(
    ("servo", "inputs", "names"),
    [
        (PID, "", ["target0", None, "target1", None]),
        (PID, "", ["ctrl0", "ctrl1", "ctrl2", "ctrl3"]),
        (PID, 'input="pos vel ff"', ["a_q_des", None, "a_tau_ff", "b_q_des", None, "b_tau_ff"]),
        (DC_SERVO, 'input="pos vel"', ["q_des0", "dq_des0", "q_des1", "dq_des1"]),
    ],
)
def test_servos_with_several_inputs_are_fitted(servo, inputs, names):
    def robot(kp, kd, delay=""):
        options = f"{inputs} {delay}"
        return two_links(servo.format("a", 8, 0.2, options) + servo.format("b", kp, kd, options))

    truth = robot(5, 0.4, 'delay=".012" nsample="9" interp="linear"')
    record(truth, *(sines(phase) * bool(name) for phase, name in enumerate(names)))
    rename(*names)
    result = fit(robot(8, 0.2), "kp:b,kd:b,gain:a,delay")
    right = {"kp:b": 5, "kd:b": 0.4, "gain:a": 1, "delay": 0.012}
    assert result.values == pytest.approx(right, rel=1e-3) and result.verdict == "good"
    for field in ("actuator_gainprm", "actuator_biasprm", "actuator_ctrlnum"):
        expected = getattr(mujoco.MjModel.from_xml_string(truth), field)
        assert getattr(exported(), field) == pytest.approx(expected, rel=1e-3)
    assert result.details["export_difference"] < 1e-9
    assert calib.make_env("run").action_space.shape == (sum(map(bool, names)),)


def test_target_velocities_in_degrees_are_converted_with_the_positions():
    xml = two_links(PID.format("b", 8, 0.2, ""))
    record(xml, sines(), sines(1))
    Path("robot.xml").write_text(xml)
    actions = read_robot("log.csv", FitConfig(model="robot.xml", degrees=True))[1].episodes.actions
    np.testing.assert_allclose(np.degrees(actions.T), [sines()[:-1], sines(1)[:-1]], atol=1e-6)


def test_the_gain_of_a_dc_motor_scales_its_torque_and_not_its_speed():
    def robot(resistance):
        motor = '<dcmotor joint="{}" resistance="{}" motorconst=".5" input="{}"/>'
        return two_links(motor.format("a", 2, "none") + motor.format("b", resistance, "voltage"))

    record(robot(4), 5 * sines())
    assert fit(robot(2), "gain:b,delay").values == pytest.approx({"gain:b": 0.5, "delay": 0}, 1e-3)
    assert exported().actuator_gainprm[1, :2] == pytest.approx([4, 0.5], rel=1e-3)


def test_an_actuator_with_hidden_state_is_refused_by_name():
    record(two_links('<motor joint="b"/>'), sines())
    with pytest.raises(calib.InputError, match=r"the actuator b has its own state.* ki"):
        fit(two_links(PID.format("b", 8, 0.2, 'ki="1"')), "damping:*")


def test_a_held_base_keeps_its_joint_and_keyframes_in_the_export():
    def robot(base="", damping=0.0, centre=0, keys=""):
        link = f'<inertial pos="0 0 {centre}" mass="1" diaginertia=".01 .01 .01"/>'
        return mjcf(
            f"""<body pos="0 0 1">{base}<geom size=".1"/>
            <body name="link">{link}
            <joint name="j" axis="0 1 0" damping="{damping}"/></body></body>""",
            '<position joint="j" kp="2" kv=".05"/>',
            keys,
        )

    record(robot(damping=0.1, centre=-0.03), sines())
    home = '<keyframe><key name="home" qpos="0 0 .5 1 0 0 0 .3" ctrl=".3"/></keyframe>'
    floating = robot('<freejoint name="root"/>', keys=home)
    result = fit(floating, "damping:*,com:link:z", base="fixed")
    assert result.values == pytest.approx({"damping:j": 0.1, "com:link:z": -0.03}, rel=1e-3)
    assert result.details["export_difference"] < 1e-9
    model = exported()
    assert model.joint("root").type == mujoco.mjtJoint.mjJNT_FREE
    assert model.key("home").qpos == pytest.approx([0, 0, 0.5, 1, 0, 0, 0, 0.3])
    assert model.dof_damping == pytest.approx([0] * 6 + [0.1], rel=1e-3)
    assert calib.make_env("run", randomise=True).reset(seed=0)[0].shape == (2,)
    assert main(["check", "run", "log.csv"]) == 0
    changed = calib.load("run").changed({"damping:j": 0.7})
    assert mujoco.MjModel.from_xml_string(changed.model_xml).dof_damping[6] == 0.7
    assert changed.model().compile().dof_damping == [0.7]


URDF = """<robot name="pendulum"><link name="base"/>
<link name="rod"><inertial><origin xyz="0 0 -.15"/><mass value="1"/>
<inertia ixx=".01" iyy=".01" izz=".001" ixy="0" ixz="0" iyz="0"/></inertial></link>
<joint name="j" type="revolute"><parent link="base"/><child link="rod"/><axis xyz="0 1 0"/>
<limit lower="-3" upper="3" effort=".4" velocity="9"/></joint></robot>"""


def pendulum(actuator, joint=""):
    rod = '<inertial pos="0 0 -.15" mass="1" diaginertia=".01 .01 .001"/>'
    return mjcf(f'<body><joint name="j" axis="0 1 0" {joint}/>{rod}</body>', actuator)


@pytest.mark.parametrize("clamps", [False, True])
@pytest.mark.parametrize("limit", ["effort", "ctrlrange", "forcerange"])
def test_a_limit_that_commands_exceed_clamps_only_if_the_robot_does(limit, clamps):
    if limit == "effort":
        truth = pendulum(
            '<motor joint="j"/>', 'damping=".2"' + ' actuatorfrcrange="-.4 .4"' * clamps
        )
        record(truth.replace("0.005", "0.0025"), sines())
        result = fit(URDF, "damping:j", "robot.urdf", drive="torque")
    else:
        servo, bounds = '<position joint="j" kp="8" kv=".2" {}/>', f'{limit}="-.5 .5"'
        record(pendulum(servo.format(bounds * clamps), 'damping=".2"'), sines())
        result = fit(pendulum(servo.format(bounds)), "damping:j")
    assert result.values["damping:j"] == pytest.approx(0.2, rel=1e-3) and result.verdict == "good"
    (finding,) = result.data.findings
    assert finding.check == ("right_limit" if clamps else "wrong_limit")
    assert f"the {limit} of j" in finding.message
    model = exported()
    flags = model.jnt_actfrclimited, model.actuator_ctrllimited, model.actuator_forcelimited
    assert np.sum(flags) == clamps
