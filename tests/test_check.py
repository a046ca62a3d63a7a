"""`calib check`, on logs recorded under the run's own physics and under others."""

import json
import shutil
from pathlib import Path

import mujoco
import numpy as np
import pytest
from conftest import ROOT
from recording import record, save_hdf5

import calib
from calib.cli import main

RELEASED = ROOT / "tests" / "released"
# The elbow comes first in the file, and second in the kinematic tree.
URDF = """<robot name="arm"><link name="base"/>
<link name="upper"><inertial><origin xyz="0 0 -0.15"/><mass value="1"/>
<inertia ixx="0.02" iyy="0.02" izz="0.01" ixy="0" ixz="0" iyz="0"/></inertial></link>
<link name="lower"><inertial><origin xyz="0 0 -0.1"/><mass value="0.5"/>
<inertia ixx="0.01" iyy="0.01" izz="0.005" ixy="0" ixz="0" iyz="0"/></inertial></link>
<joint name="elbow" type="continuous"><parent link="upper"/><child link="lower"/>
<origin xyz="0 0 -0.3"/><axis xyz="0 1 0"/></joint>
<joint name="shoulder" type="continuous"><parent link="base"/><child link="upper"/>
<axis xyz="0 1 0"/></joint></robot>"""


def arm_log(name, damping, period=0.01, timestep=0.0025, phase=0.0):
    """In plain MuJoCo; in degrees, and in the URDF's order of joints."""
    model = mujoco.MjModel.from_xml_string(URDF)
    model.opt.timestep, model.opt.integrator = timestep, mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    model.dof_damping[:] = damping
    data, rows = mujoco.MjData(model), []
    for time in period * np.arange(300):
        torques = np.sin(np.array([4.1, 7.3]) * time + phase) * [1, 0.3]
        rows.append([time, *np.degrees([*data.qpos[::-1], *data.qvel[::-1]]), *torques[::-1]])
        data.qfrc_applied[:] = torques
        mujoco.mj_step(model, data, round(period / timestep))
    np.savetxt(name, rows, "%.10g", ",", header="t,a1,a2,w1,w2,u1,u2", comments="")
    return name


@pytest.fixture(scope="module")
def hopper(tmp_path_factory):
    folder = tmp_path_factory.mktemp("check") / "run"
    calib.fit(record(steps=300), folder, threads=1)
    return folder


def test_a_calibration_holds_until_the_system_changes(hopper, capsys):
    same = {key: column[300:] for key, column in record().items()}
    save_hdf5("same.hdf5", same)
    save_hdf5("stock.hdf5", record(steps=300, friction=2.0, gain=1.0, gravity=-9.81))
    stored = {path: path.read_bytes() for path in hopper.iterdir()}

    assert main(["check", str(hopper), "same.hdf5"]) == 0
    out = capsys.readouterr().out
    assert out.startswith("Verdict: good.") and "the run's test data" in out
    assert main(["check", str(hopper), "same.hdf5", "stock.hdf5", "--json"]) == 3
    result = json.loads(capsys.readouterr().out)
    assert [log["verdict"] for log in result["logs"]] == ["good", "poor"]
    assert result["reason"].startswith("stock.hdf5: ")
    held, changed = (log["validation"] for log in result["logs"])
    assert max(held["calibrated_error"], changed["nominal_error"]) < 1e-4
    assert min(held["nominal_error"], changed["calibrated_error"]) > 0.05
    own = calib.load(hopper).validation.calibrated_error
    assert result["run_validation"]["calibrated_error"] == own
    assert {path: path.read_bytes() for path in hopper.iterdir()} == stored


@pytest.mark.parametrize(
    "other", [{"frame_skip": 6}, {"exclude_current_positions_from_observation": False}]
)
def test_a_bodys_log_may_have_another_period_or_layout(hopper, other):
    result = calib.check(calib.load(hopper), record(steps=200, **other))
    assert result.verdict == "good" and result.validation.calibrated_error < 1e-4


def test_actions_are_realigned_as_in_the_fit():
    columns = record("InvertedPendulum-v5")
    late = columns | {"actions": np.roll(columns["actions"], 1, axis=0)}
    assert calib.check(calib.fit(late, threads=1), late).verdict == "good"


def test_a_robots_logs_are_read_as_the_fit_read_them_without_its_file():
    Path("arm.urdf").write_text(URDF)
    reading = {"columns": "time=t,qpos=a{},qvel=w{},ctrl=u{}", "degrees": True, "drive": "torque"}
    calib.fit(arm_log("old.csv", 0.2), "run", model="arm.urdf", params="damping:*", **reading)
    Path("arm.urdf").unlink()
    shutil.move("run", "moved")
    logs = [
        arm_log("same.csv", 0.2, phase=1),
        arm_log("slower.csv", 0.2, period=0.02),
        arm_log("odd-rate.csv", 0.2, period=0.004, timestep=0.002),
        arm_log("undamped.csv", 0.0),
    ]
    checks = calib.check("moved", logs).logs
    assert [log.verdict for log in checks] == ["good", "good", "good", "poor"]
    assert max(log.validation.calibrated_error for log in checks[:3]) < 1e-5
    assert checks[3].validation.nominal_error < 1e-5


def test_the_conventions_that_the_fit_found_are_used_and_no_others_are_sought():
    Path("arm.urdf").write_text(URDF)
    numbered = "time=t,qpos=a{},qvel=w{},ctrl=u{}"
    for name, phase in (("old.csv", 0), ("new.csv", 1)):
        path = Path(arm_log(name, 0.2, phase=phase))
        path.write_text(path.read_text().replace("a1,a2,w1,w2,u1,u2", "a2,a1,w2,w1,u2,u1"))
    options = {"model": "arm.urdf", "drive": "torque", "degrees": True, "params": "damping:*"}
    assert calib.fit("old.csv", "run", columns=numbered, **options).data.conventions["columns"]
    checks = calib.check("run", ["new.csv", arm_log("rewired.csv", 0.2)]).logs
    assert [log.verdict for log in checks] == ["good", "poor"]


@pytest.mark.parametrize(
    ("run", "log"),
    [
        ("body", "tests/released/inputs/hopper.npz"),
        ("grounding", "tests/released/inputs/pendulum.npz"),
        ("robot", "datasets/arm-sample.csv"),
        ("run-1", "datasets/hopper-sample.hdf5"),
    ],
)
def test_a_released_run_scores_its_own_log_as_it_did(run, log):
    result = calib.check(RELEASED / run, ROOT / log)
    now, then = result.validation, result.run_validation
    assert result.verdict == result.run_verdict and now.calibrated_error < 3 * then.calibrated_error
    assert now.nominal_error == pytest.approx(then.nominal_error, rel=0.4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("body", "a log are needed"),
        ("absent pendulum.hdf5", "no result.json"),
        ("body pendulum.hdf5", "the run's Hopper-v5 has 11 and 3"),
        ("body short.hdf5", "a check needs 20"),
        ("body arm.csv", "a robot's log"),
        ("robot pendulum.hdf5", "a dataset of transitions"),
        ("grounding faster.hdf5", "was learned at 0.04 s"),
        ("black-box pendulum.hdf5", "cannot set Pendulum-v1's"),
    ],
)
def test_what_cannot_be_checked_is_refused(arguments, message, capsys):
    for run in ("body", "robot", "grounding"):
        Path(run).symlink_to(RELEASED / run)
    result = shutil.copytree(RELEASED / "body", "black-box") + "/result.json"
    other = {"env": "Pendulum-v1", "simulator": "gymnasium", "parameters": {}, "fixed": {}}
    other |= {"start": {}, "covariance": []}
    Path(result).write_text(json.dumps(json.loads(Path(result).read_text()) | other))
    save_hdf5("pendulum.hdf5", record("InvertedPendulum-v5"))
    save_hdf5("faster.hdf5", record("InvertedPendulum-v5", 200, frame_skip=1))
    save_hdf5("short.hdf5", {key: column[:9] for key, column in record().items()})
    arm_log("arm.csv", 0.2)
    assert main(["check", *arguments.split()]) == 2
    assert message in capsys.readouterr().err
