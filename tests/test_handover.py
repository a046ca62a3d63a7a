"""What is handed over is what was fitted. The logs are recorded in plain MuJoCo."""

from pathlib import Path

import mujoco
import numpy as np
import pytest

import calib
from calib.cli import main
from calib.models.catalogue import build_model
from calib.models.robot.friction import with_sticking_friction
from calib.problems.config import FitConfig
from calib.problems.robot_reading import read_robot

ROD = '<geom type="capsule" size=".02" fromto="0 0 0 0 0 -.3" mass="1" contype="0"/>'


def mjcf(bodies, actuators, more=""):
    return f"""<mujoco><compiler angle="radian"/>
    <option timestep="0.005" integrator="implicitfast"/>
    <worldbody>{bodies}</worldbody><actuator>{actuators}</actuator>{more}</mujoco>"""


def sines(phase=0.0, steps=400):
    time = np.arange(steps)[:, None] / 100
    return np.sin([1.9, 5.3, 13.1] * time + phase * np.arange(1, 4)) @ [0.5, 0.3, 0.1]


def record(xml, *commands, step=mujoco.mj_step):
    """Write log.csv at 100 Hz, with a column for each of `commands`."""
    model = mujoco.MjModel.from_xml_string(xml)
    data, rows = mujoco.MjData(model), []
    for number, command in enumerate(np.transpose(commands)):
        data.ctrl = command
        rows.append(np.hstack([number / 100, data.qpos, data.qvel, command]))
        for _ in range(2):
            step(model, data)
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
