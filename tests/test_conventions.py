"""Logs whose conventions differ from the model's. They are recorded in plain MuJoCo."""

import re
from functools import cache
from pathlib import Path

import mujoco
import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

import calib
from calib.cli import main
from calib.datasets.log import UNDECIDED
from calib.problems.config import FitConfig
from calib.problems.robot_reading import read_robot

X, Y, Z = "1 0 0", "0 1 0", "0 0 1"
QUARTER = np.pi / 2
KNOWN = {"armature:*": 0.02, "damping:*": 0.15, "frictionloss:shoulder": 0.2}


def link(name, axis, at, to, mass, child="", limits=""):
    joint = f'<joint name="{name}" axis="{axis}" {limits and f"range={limits!r}"}/>'
    geom = f'<geom fromto="0 0 0 {to}" mass="{mass}"/>'
    return f'<body name="{name}" pos="{at}">{joint}{geom}{child}</body>'


def leg(side, y):
    shank = link(f"{side}_knee", Y, "0 0 -.2", "0 0 -.2", 0.4)
    thigh = link(f"{side}_pitch", Y, f"0 {y} 0", "0 0 -.2", 1, shank)
    return link(f"{side}_roll", X, f"0 {y} 0", f"0 {y} 0", 0.6, thigh)


def arm(end="elbow", limits=("", "")):
    lower = link(end, Y, "0 0 -.3", "0 0 -.25", 0.6, limits=limits[1])
    return link("shoulder", Y, "0 0 0", "0 0 -.3", 1, lower, limits[0])


ELBOW = link("elbow", Y, ".3 0 0", ".25 0 0", 0.6)
BODIES = {
    "crank": link("crank", Y, "0 0 0", "0 0 -.2", 0.5),
    "arm": arm(),
    "gripper": arm("gripper", ("-1.66 1.66", "-1.2 1.9")),
    "near_degrees": arm(limits=("-1.7 1.7", "-1.7 1.7")),
    "turret": link("pan", Z, "0 0 0", "0 0 .1", 1, link("lift", Y, "0 0 .1", ".3 0 0", 1, ELBOW)),
    "legs": leg("left", 0.09) + leg("right", -0.09),
}


def model_xml(robot, drive):
    kind = 'position kp="25" kv=".6" ctrlrange="-20 20"' if drive == "servo" else "motor"
    if robot == "gripper":
        kind = kind.replace('ctrlrange="-20 20"', 'inheritrange="1"')
    names = re.findall(r'joint name="(\w+)"', BODIES[robot])
    return f"""<mujoco><compiler angle="radian"/><option timestep=".005" integrator="implicitfast"/>
    <default><geom type="capsule" size=".02" contype="0"/></default>
    <worldbody>{BODIES[robot]}</worldbody>
    <actuator>{"".join(f'<{kind} name="{n}" joint="{n}"/>' for n in names)}</actuator></mujoco>"""


@cache
def _record(robot, drive, last_mass, turning):
    model, rng = mujoco.MjModel.from_xml_string(model_xml(robot, drive)), np.random.default_rng(0)
    model.dof_armature, model.dof_damping, model.dof_frictionloss = 0.02, 0.15, 0.2
    model.body_mass[-1] *= last_mass
    model.body_inertia[-1] *= last_mass
    mujoco.mj_setConst(model, mujoco.MjData(model))
    time, shape = np.arange(700)[:, None] / 100, (4, 1, model.nu)
    hertz = np.array([0.13, 0.47, 1.1, 2.3])[:, None, None] * rng.uniform(0.8, 1.2, shape)
    waves = np.sin(2 * np.pi * hertz * time + rng.uniform(0, 6, shape))
    commands = np.tensordot([0.4, 0.3, 0.17, 0.1], waves, 1) * time.clip(0, 1)
    commands += turning * np.sin(time / 1.5)
    if drive == "motor":
        commands *= 8 * np.sqrt(model.dof_M0)
    data, states = mujoco.MjData(model), []
    for data.ctrl in commands:
        states.append([data.qpos.copy(), data.qvel.copy()])
        mujoco.mj_step(model, data, 2)
    q, dq = np.swapaxes(states, 0, 1) + rng.normal(0, [[[5e-4]], [[0.01]]], (2, *commands.shape))
    return {"time": time, "q": q, "dq": dq, "u": commands}


def record(robot, drive="servo", last_mass=1, turning=0, velocities=True):
    """Writes the model as the user has it, and returns the true log."""
    Path("model.xml").write_text(model_xml(robot, drive))
    log = _record(robot, drive, last_mass, turning)
    return {role: values for role, values in log.items() if velocities or role != "dq"}


def changed(log, roles, change):
    return log | {role: change(log[role]) for role in roles.split() if role in log}


def save(log):
    header = [f"{role}{i}" for role, values in log.items() for i in range(values.shape[1])]
    text = ",".join(["time", *header[1:]])
    np.savetxt("log.csv", np.hstack([*log.values()]), "%.8g", ",", header=text, comments="")


def read(log=None, source="log.csv", **options):
    if log:
        save(log)
    return read_robot(source, FitConfig(model="model.xml", **options))[1:]


def assert_reads_as(truth, log, reading):
    count, offsets = truth["q"].shape[1], reading.offsets
    np.testing.assert_allclose(log.states[:, :count] - offsets, truth["q"][:-1], atol=1e-4)
    commands = log.episodes.actions - offsets * reading.joints.servos
    np.testing.assert_allclose(commands, truth["u"][:-1], atol=1e-4)
    if "dq" in truth:
        np.testing.assert_allclose(log.states[:, count:], truth["dq"][:-1], atol=1e-4)


def said(log, check=None):
    return " ".join(str(finding) for finding in log.findings if check in (None, finding.check))


def found(log):
    return {name: value for name, value in log.conventions.items() if name != "find_conventions"}


def wrap(angles):
    return (angles + np.pi) % (2 * np.pi) - np.pi


@pytest.fixture(autouse=True)
def in_a_scratch_folder(scratch_folder):
    pass


@pytest.mark.parametrize("drive", ["servo", "motor"])
@pytest.mark.parametrize("last_mass", [1, 6, 1 / 6])
@pytest.mark.parametrize("robot", ["arm", "turret"])
def test_a_right_log_is_left_alone_however_wrong_a_mass_is(robot, drive, last_mass):
    truth = record(robot, drive, last_mass, velocities=last_mass == 1)
    log, reading = read(truth)
    assert not (log.findings or found(log) or reading.starts)


SWAPPED = [3, 4, 5, 0, 1, 2]


@pytest.mark.parametrize(
    ("robot", "drive", "roles", "change", "words"),
    [
        ("legs", "servo", "q dq u", lambda x: x[:, SWAPPED], "swapped, into the order right_roll"),
        ("legs", "servo", "u", lambda x: x[:, SWAPPED], "ctrl=u3+u4+u5+u0+u1+u2"),
        ("legs", "servo", "dq", lambda x: x[:, SWAPPED], "qvel=dq3+dq4+dq5+dq0+dq1+dq2"),
        ("legs", "servo", "q", lambda x: x[:, SWAPPED], "qpos=q3+q4+q5+q0+q1+q2"),
        ("turret", "servo", "q dq u", lambda x: x[:, [2, 0, 1]], "order elbow, pan, lift"),
        ("turret", "motor", "u", lambda x: x[:, [1, 2, 0]], "commands are swapped"),
        ("turret", "servo", "q dq u", lambda x: x * [1, 1, -1], "sign of elbow is flipped"),
        ("turret", "servo", "q", lambda x: x * [1, -1, 1], "read as -1 * q1"),
        ("turret", "motor", "u", lambda x: x * [1, -1, 1], "command of lift is flipped"),
        ("arm", "servo", "u", lambda x: x * [-1, 1], "read as -1 * u0"),
        ("arm", "servo", "q u", lambda x: x + np.array([0, QUARTER]), "elbow is off by about 90"),
        ("arm", "motor", "q", lambda x: x + np.array([np.pi, 0]), "zero of shoulder is off"),
        ("arm", "servo", "u", lambda x: x + np.array([QUARTER, 0]), "read as (u0 -1.571)"),
        ("arm", "servo", "q dq u", np.degrees, "as with --degrees"),
        ("arm", "motor", "q dq", np.degrees, "as with --degrees"),
        ("arm", "servo", "u", np.degrees, "0.01745 * u0"),
        ("arm", "servo", "dq", lambda x: x * 30 / np.pi, "0.1047 * dq0"),
        ("arm", "servo", "time", lambda x: x * 1.25, "80 Hz, but their velocities fit 100 Hz"),
    ],
)
def test_a_mistake_is_corrected_and_its_options_read_alike(robot, drive, roles, change, words):
    truth = record(robot, drive)
    log, reading = read(changed(truth, roles, change))
    assert words in said(log) and not said(log, UNDECIDED)
    assert_reads_as(truth, log, reading)
    again, _ = read(**log.conventions)
    np.testing.assert_array_equal(again.states, log.states)
    np.testing.assert_array_equal(again.episodes.actions, log.episodes.actions)


def test_a_correction_names_another_that_fits_as_well():
    truth = record("legs")
    log, _ = read(changed(truth, "q dq u", lambda x: x * [-1, 1, 1, -1, 1, 1]))
    assert "as well if the sign of left_roll is flipped and the sign of right_roll" in said(log)
    assert_reads_as(truth, *read(sign="*_roll=-1"))


def test_several_mistakes_with_no_velocities_and_a_wrong_mass():
    truth = record("turret", last_mass=1.3, velocities=False)
    wrong = changed(truth, "q u", lambda x: (x * [1, 1, -1] + [0, QUARTER, 0])[:, ::-1])
    assert_reads_as(truth, *read(wrong))


def test_the_dynamics_show_the_rate_where_there_are_no_velocities():
    truth = record("arm", velocities=False)
    log, reading = read(changed(truth, "time", lambda x: 2 * x))
    assert found(log) == {"scale": {"time": pytest.approx(0.5)}}
    assert_reads_as(truth, log, reading)


def test_a_zero_is_fitted_as_an_offset_and_the_ranges_follow_it():
    save(changed(record("gripper"), "q u", lambda x: x + np.array([0, QUARTER])))
    fit = calib.fit("log.csv", model="model.xml", params="frictionloss:gripper", fix=KNOWN)
    assert fit.values["offset:gripper"] == pytest.approx(QUARTER, abs=0.01)
    assert fit.values["frictionloss:gripper"] == pytest.approx(0.2, rel=0.05)
    model = mujoco.MjModel.from_xml_string(fit.model_xml)
    for limits in (model.jnt_range[1], model.actuator_ctrlrange[1]):
        assert limits - QUARTER == pytest.approx([-1.2, 1.9], abs=0.01)


def test_amperes_are_fitted_as_gains():
    save(changed(record("arm", "motor"), "u", lambda x: x / [7.5, 1.6]))
    fit = calib.fit("log.csv", model="model.xml", params="frictionloss:elbow", fix=KNOWN)
    gains = [fit.values["gain:shoulder"], fit.values["gain:elbow"]]
    assert gains == pytest.approx([7.5, 1.6], rel=0.03)


def test_one_motor_constant_for_all_joints_is_likelier_than_all_masses_being_off():
    _, reading = read(changed(record("arm", "motor"), "u", lambda x: x / 3))
    assert list(reading.starts.values()) == pytest.approx([3, 3], rel=0.05)


def test_fixed_parameters_are_known_to_the_trials():
    log, reading = read(changed(record("arm", "motor"), "u", lambda x: x / 3), fix="gain=3")
    assert not (reading.starts or log.findings)
    log, reading = read(fix="gain:*=1")
    assert not reading.starts and "check your --fix" in said(log, UNDECIDED)


def test_one_link_cannot_tell_amperes_from_a_mass():
    log, reading = read(changed(record("crank", "motor"), "u", lambda x: x / 3))
    assert not reading.starts and re.search(r"crank (2\.9|3).*--scale", said(log, UNDECIDED))


def test_normalised_positions_are_mapped_on_the_ranges():
    truth = record("gripper", velocities=False)
    log, reading = read(changed(truth, "q u", lambda x: (x - [0, -1.2]) / [1.66, 3.1] * 100))
    assert found(log) == {"normalised": True}
    assert_reads_as(truth, log, reading)


def test_normalised_positions_that_could_be_degrees_are_left_to_the_user():
    truth = record("near_degrees", velocities=False)
    with pytest.raises(calib.InputError, match=r"shoulder, which fits LeRobot's .* --normalised"):
        read(changed(truth, "q u", lambda x: x / 1.7 * 100))
    assert_reads_as(truth, *read(normalised=True))


@pytest.mark.parametrize("roles", ["q u", "q", "u"])
def test_wrapped_angles_and_targets_are_unwrapped(roles):
    truth = record("crank", turning=8)
    assert_reads_as(truth, *read(changed(truth, roles, wrap)))


@pytest.mark.parametrize("velocities", [True, False])
@pytest.mark.parametrize("rows", [slice(300, 400), slice(500, 700)])
def test_the_rows_of_a_frozen_sensor_are_left_out(rows, velocities):
    log = changed(record("arm", velocities=velocities), "q", np.copy)
    log["q"][rows, 1] = log["q"][rows.start - 1, 1]
    log, _ = read(log)
    assert said(log).startswith(f"{rows.stop - rows.start} rows") and said(log).endswith("q1")
    assert np.diff(log.states[:, 1]).all()


def test_a_joint_that_sticks_under_a_coarse_encoder_is_not_frozen():
    log, _ = read(changed(record("arm", "motor", 6), "q", lambda x: (x / 0.005).round() * 0.005))
    assert not log.findings


def test_name_columns_give_each_rows_order():
    truth = record("turret")
    orders = np.where(truth["time"] < 3, [2, 1, 0], [1, 2, 0])
    names = np.array(["ur/pan_joint", "ur/lift_joint", "ur/elbow_joint"])[orders]
    lists = {role: list(np.take_along_axis(truth[role], orders, 1)) for role in ("q", "dq", "u")}
    table = pa.table({"time": truth["time"][:, 0], "name": names.tolist(), **lists})
    pyarrow.parquet.write_table(table, "log.parquet")
    assert_reads_as(truth, *read(source="log.parquet", find_conventions=False))


def test_names_that_the_model_lacks_are_reported():
    save(record("arm"))
    header, *rows = Path("log.csv").read_text().split()
    Path("log.csv").write_text("\n".join([f"{header},name0,name1", *(f"{r},a,b" for r in rows)]))
    assert "name0 to name1" in said(read()[0], "unknown_names")
    Path("log.csv").write_text(Path("log.csv").read_text().replace(",a,", ",elbow,"))
    with pytest.raises(calib.InputError, match="but not shoulder"):
        read()


def test_a_sign_scale_and_zero_can_be_stated_for_joints_and_columns(capsys):
    truth = record("arm")
    counts = changed(changed(truth, "q dq u", lambda x: x * [500, -500]), "q u", lambda x: x + 2048)
    options = {"sign": "elbow=-1", "scale": {"*": 0.002}, "zero": "q*=2048,u0=2048,U1=2048"}
    log, reading = read(counts, **options)
    assert_reads_as(truth, log, reading)
    assert not (log.findings or found(log))
    Path("read.yaml").write_text("scale: {'*': 0.002}\nzero: {shoulder: 2048, elbow: 2048}")
    assert (
        main(
            [
                "inspect",
                "log.csv",
                "--model",
                "model.xml",
                "--config",
                "read.yaml",
                "--sign",
                "elbow=-1",
            ]
        )
        == 0
    )
    assert "nothing wrong" in capsys.readouterr().out


def test_what_the_user_stated_is_questioned_but_not_overruled():
    log, _ = read(record("arm"), sign="u0=-1")
    assert "check your --sign" in said(log, UNDECIDED)
    np.testing.assert_allclose(log.episodes.actions[:, 0], -record("arm")["u"][:-1, 0], atol=1e-6)


def test_trials_do_not_see_the_test_data():
    truth = record("turret")
    late = np.where(truth["time"] > 5.6, [1, 1, -1], 1)
    clean, spoilt = read(truth)[1], read(changed(truth, "q dq u", lambda x: x * late))[1]
    np.testing.assert_allclose(spoilt.residuals, clean.residuals)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sign": "elbow=2"}, "takes 1 or -1"),
        ({"scale": "elbow=-2"}, "must be above 0"),
        ({"zero": "knee=1"}, "The joints are shoulder, elbow"),
        ({"normalised": True}, "shoulder has none"),
        ({"normalised": True, "degrees": True}, "exclude each other"),
    ],
)
def test_a_bad_option_gets_its_remedy(options, message):
    with pytest.raises(calib.InputError, match=message):
        read(record("arm"), **options)
