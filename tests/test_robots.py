"""Your own robot. The logs are recorded in plain MuJoCo, from a model with the truth written in."""

import shutil
from functools import cache
from pathlib import Path

import mujoco
import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import calib
from calib.cli import main
from calib.datasets import tables
from calib.datasets.robot.timing import resample
from calib.models.catalogue import build_model
from calib.problems.config import FitConfig
from calib.problems.robot_reading import read_robot
from calib.simulators.factory import make_simulator

ARMS = """<mujoco><compiler angle="radian"/><option timestep="0.0025" integrator="implicitfast"/>
<default><geom type="capsule" size=".02" fromto="0 0 0 0 0 -.3" mass="1" contype="0"/></default>
<worldbody>
  <body name="left"><joint name="left" axis="0 1 0" {left}/><geom/></body>
  <body name="right" pos="1 0 0"><joint name="right" axis="0 1 0" {right}/><geom/></body>
</worldbody>
<actuator><position joint="left" kp="8" kv=".2" {servo}/>
<position joint="right" kp="8" kv=".2" {servo}/></actuator>
</mujoco>"""
PLANTED = {
    "left": 'armature=".02" damping=".1" frictionloss=".15" ref=".04"',
    "right": 'armature=".01" damping=".1" frictionloss=".05" ref="-.03"',
    "servo": 'delay="0.0137" nsample="9" interp="linear"',
}
TRUTH = {"armature:left": 0.02, "armature:right": 0.01, "damping:left": 0.1, "damping:right": 0.1}
TRUTH |= {"frictionloss:left": 0.15, "frictionloss:right": 0.05, "delay": 0.0137}
TRUTH |= {"offset:left": 0.04, "offset:right": -0.03}
HEADER = ["time", "q1", "q2", "dq1", "dq2", "target1", "target2"]
TETRAHEDRON = "v 0 0 0\nv .1 0 0\nv 0 .1 0\nv 0 0 .1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
LINK = '<inertial><origin xyz="0 0 -.15"/><mass value="1"/>'
LINK += '<inertia ixx=".01" iyy=".01" izz=".001" ixy="0" ixz="0" iyz="0"/></inertial>'
URDF = f"""<robot name="arms"><!-- drawn by hand -- not checked -->
<joint name="weld" type="fixed"><parent link="world"/><child link="base"/>
  <axis xyz="0 0 0"/></joint>
<link name="base">{LINK}
  <visual><geometry><mesh filename="package://arms/meshes/part.obj"/></geometry>
  <material name=""><color rgba="1 0 0 1"/></material><material name="again"/></visual></link>
<link name="b">{LINK}<visual><geometry><mesh filename="lost.dae"/></geometry></visual></link>
<link name="a">{LINK}</link>
<joint name="left" type="revolute"><parent link="base"/><child link="a"/><axis xyz="0 1 0"/>
  <limit lower="-.1" upper=".1" effort="0" velocity="1"/></joint>
<joint name="right" type="continuous"><parent link="base"/><child link="b"/>
  <axis xyz="0 1 0"/></joint>
</robot>"""


@cache
def _simulate(xml, steps):
    model = mujoco.MjModel.from_xml_string(xml)
    data, rows = mujoco.MjData(model), []
    for now in np.arange(steps) / 100:
        data.ctrl = 0.6 * np.sin([1.3 * now, 1.7 * now]) + 0.2 * np.sin([11 * now, 17 * now])
        rows.append(np.hstack([now, data.qpos, data.qvel, data.ctrl]))
        mujoco.mj_step(model, data, 4)
    return np.array(rows)


def simulate(steps=1200, **planted):
    return _simulate(ARMS.format(**PLANTED | planted), steps).copy()


def as_text(rows, header=HEADER):
    return (
        "\n".join([",".join(header), *(",".join(map(repr, row)) for row in rows.tolist())]) + "\n"
    )


@pytest.fixture(autouse=True)
def files(scratch_folder):
    Path("arms.xml").write_text(ARMS.format(left="", right="", servo=""))
    Path("log.csv").write_text(as_text(simulate()))


def episodes(logs="log.csv", model="arms.xml", **options):
    return read_robot(logs, FitConfig(model=model, **options))[1].episodes


def test_a_fit_finds_the_planted_values_and_exports_them(capsys):
    assert main(["fit", "log.csv", "--model", "arms.xml", "--out", "run"]) == 0
    fit = calib.load("run")
    assert fit.verdict == "good" and fit.values == pytest.approx(TRUTH, rel=2e-3)
    assert (
        "frictionloss:right" in capsys.readouterr().out and fit.details["export_difference"] < 1e-9
    )
    assert "damping:left: 0 -> 0.1" in Path("run/changes.txt").read_text()
    exported = _simulate(Path("run/model.xml").read_text(), 300)
    np.testing.assert_allclose(exported[:, 1:3], simulate()[:300, 1:3], atol=1e-3)
    assert (
        main(["fit", "--config", "run/config.yaml", "--out", "again"]) == 0
        and calib.load("again") == fit
    )


def test_noisy_positions_alone_with_tied_joints():
    rows = simulate()[:, [0, 1, 2, 5, 6]]
    rows[:, 1:3] += np.random.default_rng(0).normal(0, 5e-4, (len(rows), 2))
    Path("log.csv").write_text(
        as_text(rows, ["t", "left_pos", "right_pos", "left_cmd", "right_cmd"])
    )
    fit = calib.fit("log.csv", model="arms.xml", tie="damping:*")
    assert fit.values["damping:left"] == fit.values["damping:right"]
    assert fit.values == pytest.approx(TRUTH, rel=0.05)
    drawn = calib.load(fit).distribution.draw_named(np.random.default_rng(0))
    assert drawn["damping:left"] == pytest.approx(drawn["damping:right"], abs=1e-8)


def test_no_delay_is_found_as_none_and_what_is_undetermined_stays():
    Path("log.csv").write_text(as_text(simulate(servo="")))
    fit = calib.fit("log.csv", model="arms.xml", params=[*TRUTH, "com:left:y"])
    assert fit.values["delay"] == 0 and "delay" not in fit.model_xml
    assert fit.values["com:left:y"] == 0 and fit.parameters["com:left:y"].status == "no_effect"


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=10)
@given(
    mass=st.floats(0.1, 10),
    spreads=st.tuples(*[st.floats(0.01, 100)] * 3),
    shift=st.floats(-0.2, 0.2),
)
def test_any_inertial_values_are_physical_and_survive_export(mass, spreads, shift):
    task = read_robot("log.csv", FitConfig(model="arms.xml"))[0]
    values = {f"inertia:left:{axis}": spread for axis, spread in zip("xyz", spreads, strict=True)}
    values |= {"mass:left": mass, "com:left:x": shift, "kp:left": 5.0, "kd:right": 0.7}
    calibrated = build_model(task, params=list(values))
    model = mujoco.MjModel.from_xml_string(
        calibrated.at(values.values()).export()
    )  # refuses an invalid inertia
    assert (model.body_mass[1], model.body_ipos[1, 0]) == pytest.approx((mass, shift))
    assert model.actuator_biasprm[[0, 1], [1, 2]] == pytest.approx([-5, -0.7])
    simulator, data = make_simulator(calibrated, 1), mujoco.MjData(model)
    for _ in range(2):  # writing twice must change nothing
        simulator.set_parameters(np.array([list(values.values())]))
    data.ctrl = 0.5
    mujoco.mj_step(model, data, 4)
    np.testing.assert_allclose(
        simulator.rollout(np.zeros((1, 4)), np.full((1, 1, 2), 0.5))[0, 0, 2:], data.qvel, atol=1e-9
    )


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", "\t").upper(),
        lambda text: text.replace(",-", ",\N{MINUS SIGN}"),
        lambda text: "Bench 3, arm test\n\n" + text.replace("\n", "\n\n,,,,,,\n", 9),
        lambda text: (
            "# " + text.replace(",", " , ").replace("\n", "\ns,rad,rad,rad/s,rad/s,rad,rad\n", 1)
        ),
        lambda text: text.replace("\n", ",\n") + "12.0,0.1",
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(saved):
    Path("saved.csv").write_bytes(saved(Path("log.csv").read_text()).encode())
    for name in ("observations", "actions", "ends"):
        np.testing.assert_array_equal(
            getattr(episodes("saved.csv"), name), getattr(episodes(), name)
        )


def test_other_forms_of_one_log_agree():
    rows, clean = simulate(), episodes()
    lists = {
        "timestamp": rows[:, 0],
        "observation.state": list(rows[:, 1:3]),
        "action": list(rows[:, 5:]),
    }
    pyarrow.parquet.write_table(pa.table(lists), "lerobot.parquet")
    Path("degrees.csv").write_text(as_text(np.degrees(rows[:, 1:]), HEADER[1:]))
    Path("odd.csv").write_text(as_text(rows * [1e3, *[1] * 6], ["ms", *"badcfe"]))
    for other in (
        episodes("lerobot.parquet"),
        episodes("lerobot.parquet", columns="qpos=observation.state"),
        episodes("degrees.csv", degrees=True, rate=100),
        episodes("odd.csv", columns="time=ms,qpos=b+a,qvel=d+c,ctrl=f+e", time_unit="ms"),
    ):
        np.testing.assert_allclose(other.observations[:, :2], clean.observations[:, :2], atol=1e-9)
        np.testing.assert_allclose(other.actions, clean.actions, atol=1e-9)


def test_files_at_different_rates_are_all_used():
    Path("slow.csv").write_text(
        as_text(simulate()[::6, [0, 1, 2, 5, 6]], [*HEADER[:3], *HEADER[5:]])
    )
    assert list(episodes(["log.csv", "slow.csv"]).lengths) == [1199, 1194]


@given(st.lists(st.tuples(st.floats(0.001, 0.03), st.floats(-1, 1)), min_size=20, max_size=40))
def test_resampling_holds_commands(samples):
    intervals, commands = np.transpose(samples)
    times = np.cumsum(intervals) + 0.0037 * (np.arange(len(samples)) > 0)
    states, held = resample(times, 2 * times[:, None], commands[:, None], 0.01)
    fine = times[0] + (np.arange(1000 * len(held)) + 0.5) * 1e-5
    expected = commands[np.searchsorted(times, fine) - 1].reshape(-1, 1000).mean(axis=1)
    np.testing.assert_allclose(held[:, 0], expected, atol=0.02)
    np.testing.assert_allclose(np.diff(states[:, 0]), 0.02, atol=1e-3)


def test_inspect_reports_timing_dropouts_and_excitation(capsys):
    rows = np.delete(simulate(), [100, 200, 201, *range(500, 600)], axis=0)
    rows[:, [2, 4]] = 0
    Path("log.csv").write_text(as_text(rows))
    for model in ("--model arms.xml", ""):
        assert main(f"inspect log.csv {model}".split()) == 0
        out = capsys.readouterr().out
        assert (
            "100 Hz" in out
            and "3 samples, and 1 longer gaps" in out
            and "1 joints hardly move" in out
        )


def test_a_urdf_from_the_wild_loads_in_its_own_joint_order_and_keeps_its_meshes():
    for name, text in (("arms/urdf/arms.urdf", URDF), ("arms/meshes/part.obj", TETRAHEDRON)):
        Path(name).parent.mkdir(parents=True)
        Path(name).write_text(text)
    command = "fit log.csv --model arms/urdf/arms.urdf --drive position --kp 8 --kd .2 --out run"
    assert main(command.split()) == 0
    shutil.rmtree("arms")
    model, fit = (
        mujoco.MjModel.from_xml_path(shutil.move("run", "moved") + "/model.xml"),
        calib.load("moved"),
    )
    assert (model.nmesh, model.body("base").id > 0) == (1, True)
    assert model.joint("left").frictionloss == pytest.approx(0.15, rel=0.01)
    assert fit.values["frictionloss:right"] == pytest.approx(0.05, rel=0.01)
    changes = Path("moved/changes.txt").read_text()
    assert "lost.dae" in changes and "beyond the limits of left" in changes


@pytest.mark.parametrize("name", ["parts/arms.xml", "parts/ARMS.XML", "parts/arms.mjcf"])
def test_includes_and_meshes_travel_with_the_export(name):
    Path("parts/shapes").mkdir(parents=True)
    Path("parts/shapes/part.obj").write_text(TETRAHEDRON)
    decor = '<asset><mesh file="part.obj"/></asset>'
    decor += '<worldbody><geom type="mesh" mesh="part" contype="0"/></worldbody>'
    Path("parts/decor.xml").write_text(f'<mujoco><compiler meshdir="shapes"/>{decor}</mujoco>')
    arms = (
        Path("arms.xml")
        .read_text()
        .replace("<geom type", '<geom group="1"/><default class="arm"><geom type')
    )
    arms = arms.replace("</default>", "</default></default>").replace(
        "<geom/>", '<geom class="arm"/>'
    )
    Path(name).write_text(arms.replace("<worldbody>", '<include file="decor.xml"/><worldbody>'))
    calib.fit("log.csv", "run", model=name, params="damping:*")
    shutil.rmtree("parts")
    assert mujoco.MjModel.from_xml_path("run/model.xml").mesh("part").id == 0
    assert 'class="arm"' in Path("run/model.xml").read_text()
    start, _ = calib.make_env("run").reset(seed=0)
    assert np.abs(simulate()[:, 1:3] - start[:2]).max(axis=1).min() < 1e-3  # a logged pose


def test_a_floating_base_is_fitted_from_its_pose():
    xml = ARMS.replace("<worldbody>", '<worldbody><body><freejoint/><geom mass="3"/>').replace(
        "</worldbody>", "</body></worldbody>"
    )
    xml = xml.replace("<option ", '<option gravity="0 0 0" ')
    rows = _simulate(xml.format(left='damping=".3"', right="", servo=""), 600)
    pose = [f"base_{axis}" for axis in ("x", "y", "z", "qw", "qx", "qy", "qz")]
    rows = rows[:, [*range(10), *range(16, 20)]]
    rows[300:, 4:8] *= -1
    Path("log.csv").write_text(as_text(rows, ["time", *pose, *HEADER[1:]]))
    Path("arms.xml").write_text(xml.format(left="", right="", servo=""))
    fit = calib.fit("log.csv", model="arms.xml", params="damping:left")
    assert fit.values["damping:left"] == pytest.approx(0.3, rel=0.02)


def test_the_environments_take_the_users_reward_and_termination():
    fit = calib.fit("log.csv", "run", model="arms.xml", params="damping:*,delay")
    goals = {
        "reward": lambda before, action, after: after[0] - before[0] + action[1],
        "terminated": lambda after: after[0] > 1.5,
    }
    env = calib.make_env("run", randomise=True, **goals)
    with pytest.warns(UserWarning):
        check_env(env)
    before, ended, action = env.reset(seed=0)[0], False, np.array([2.0, 0.25])
    while not ended:
        after, reward, ended, truncated, _ = env.step(action)
        assert reward == pytest.approx(after[0] - before[0] + 0.25) and not truncated
        before = after
    envs = calib.make_vec_env(fit, 3, **goals)
    before, (after, rewards, *_) = envs.reset(seed=0)[0], envs.step(np.tile(action, (3, 1)))
    assert rewards == pytest.approx(after[:, 0] - before[:, 0] + 0.25)
    with pytest.raises(calib.InputError, match="has no reward"):
        calib.learn("run")


@pytest.mark.parametrize("backend", ["oted", "garat"])
def test_the_learned_backends_take_a_robot(backend, monkeypatch):
    monkeypatch.setattr("calib.grounding.backend._CLONING_SHARE", 0.002)
    oted = {
        "behaviour_updates": 10,
        "seeds": 1,
        "rounds": 3,
        "updates": 2,
        "refinement": {"rounds": 0},
    }
    garat = {"rounds": 2, "round_steps": 256, "refinement_rounds": 4}
    options = {"params": "damping:*,delay", "oted": oted} if backend == "oted" else {"garat": garat}
    fit = calib.fit("log.csv", "run", model="arms.xml", backend=backend, **options)
    assert calib.load("run") == fit and fit.backend == backend
    if backend == "garat":
        assert fit.validation.calibrated_error < 0.7 * fit.validation.nominal_error
    else:
        exported = mujoco.MjModel.from_xml_path("run/model.xml")
        assert set(fit.values) == {"damping:left", "damping:right", "delay"}
        assert exported.joint("left").damping == pytest.approx(fit.values["damping:left"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("log.csv", "Give its MJCF or URDF with --model"),
        ("log.csv --model log.csv", "cannot be loaded as MJCF or URDF"),
        ("log.csv --model arms.urdf", "--drive torque"),
        ("log.csv --model arms.urdf --drive position", "--kp and --kd go together"),
        ("log.csv --model arms.xml --drive torque", "has its own actuators"),
        ("log.csv --model arms.urdf --drive torque --base floating", "has no pose for it"),
        ("log.csv --model arms.xml --columns qpos=pos{}", "It has: time, q{}, dq{}, target{}"),
        ("log.csv --model arms.xml --columns torque=u{}", "Choose from: time, qpos"),
        ("log.csv --model arms.xml --rate 400", "0.25 times the rate"),
        ("log.csv --model arms.xml --tie *:left", "of one kind"),
        ("both.csv --model arms.urdf --drive torque", "could be tau_cmd{} or tau_meas{}"),
        ("three.csv --model arms.xml", "joint positions for 2 joints"),
        ("timeless.csv --model arms.xml", "has no time column"),
        ("log.csv timeless.csv --model arms.xml", "has no time column"),
        ("degrees.csv --model arms.xml --find_conventions false", "looks like degrees"),
        ("ms.csv --model arms.xml", "Give --time_unit"),
        ("word.csv --model arms.xml", "word.csv's q1 column holds something that is not a number"),
        ("ragged.csv --model arms.xml", "has 8 of 7 columns"),
        ("wide.csv --model arms.xml", "Save it as UTF-8"),
    ],
)
def test_bad_input_gets_one_message(arguments, message, capfd):
    rows, text = simulate(), Path("log.csv").read_text()
    Path("arms.urdf").write_text(URDF)
    Path("both.csv").write_text(
        as_text(rows, [*HEADER[:3], "tau_cmd1", "tau_cmd2", "tau_meas1", "tau_meas2"])
    )
    Path("three.csv").write_text(as_text(rows, ["time", "q1", "q2", "q0", "x", *HEADER[5:]]))
    Path("timeless.csv").write_text(as_text(rows[:, 1:], HEADER[1:]))
    Path("degrees.csv").write_text(as_text(rows * [1, *[57.3] * 6]))
    Path("ms.csv").write_text(as_text(rows * [1e3, *[1] * 6]))
    Path("word.csv").write_text(text.replace("\n5.0,", "\n5.0,oops"))
    Path("ragged.csv").write_text(text.replace("\n5.0,", "\n5.0,1,"))
    Path("wide.csv").write_text(text, encoding="utf-16")
    assert main(f"fit {arguments} --out run".split()) == 2
    err = capfd.readouterr().err
    assert message in err and err.count("\n") == 1 and not Path("run").exists()


def test_a_log_past_the_limit_is_refused_unread(monkeypatch):
    monkeypatch.setattr(tables, "MOST_BYTES", 1000)
    with pytest.raises(calib.InputError, match="over the limit"):
        episodes()


def test_the_public_urdfs_load(shared):
    pendulum = shared / "double-pendulum"
    options = {"drive": "torque", "columns": "ctrl=tau_meas{}"}
    assert episodes(
        pendulum / "trajectory_12.csv", pendulum / "acrobot.urdf", **options
    ).widths.startswith("4 ")
    options = {"rate": 200, "drive": "position", "kp": 20, "kd": 0.5}
    assert (
        len(episodes(shared / "go2/legs_in_air_200Hz.csv", shared / "go2/go2.urdf", **options))
        == 11_508
    )
