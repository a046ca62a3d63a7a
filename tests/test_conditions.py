"""`--conditions`: one servo under several loads and gains, recorded in plain MuJoCo."""

from pathlib import Path

import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import calib
from calib.cli import main
from calib.datasets.robot.conditions import read_conditions
from calib.models.conditions import Conditions

SERVO = """<mujoco><option timestep="0.005" integrator="implicitfast"/><worldbody><body name="arm">
<joint name="hinge" axis="0 1 0" damping="{damping}" armature="{armature}"/>
<inertial pos="0 0 -0.05" mass="0.05" diaginertia="4e-5 4e-5 1e-6"/>
<body name="load" pos="0 0 {z}"><geom size=".02" mass="{mass}"/></body></body></worldbody>
<actuator><position name="servo" joint="hinge" kp="{kp}"/></actuator></mujoco>"""
NOMINAL = {"damping": 0.1, "armature": 0.005, "kp": 3, "mass": 0.5, "z": -0.1}
TRUTH = {"damping": 0.4, "armature": 0.02, "kp": 6}
# The load's mass and place, and the factor on kp.
LOGS = {"a.csv": (0.3, -0.1, 0.5), "b.csv": (1.2, -0.15, 1), "c.csv": (0.7, -0.2, 2)}
LOGS |= {"d.csv": (1.0, -0.1, 1.5), "e.csv": (0.4, -0.15, 0.7)}
TIMES = 0.01 * np.arange(300)
TARGETS = np.sin(3 * TIMES) + 0.3 * np.sin(13 * TIMES)
READING = {"columns": "time=t,qpos=q,qvel=v,ctrl=u", "threads": 1}


def motion(mass, z, factor):
    """The state before each command."""
    values = TRUTH | {"mass": mass, "z": z, "kp": factor * TRUTH["kp"]}
    model = mujoco.MjModel.from_xml_string(SERVO.format(**values))
    data, states = mujoco.MjData(model), []
    for target in TARGETS:
        states.append([*data.qpos, *data.qvel])
        data.ctrl[0] = target
        mujoco.mj_step(model, data, 2)
    return np.array(states)


def write_logs(folder, logs):
    folder.mkdir()
    for name, conditions in logs.items():
        rows = np.column_stack([TIMES, motion(*conditions), TARGETS])
        np.savetxt(folder / name, rows, "%.12g", ",", header="t,q,v,u", comments="")
    lines = [f"{name},{mass},{z},x{factor}" for name, (mass, z, factor) in logs.items()]
    table = folder / "conditions.csv"
    table.write_text("\n".join(["file,mass:load,pos:load:z,kp:servo", *lines]))
    return table


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bench")
    (folder / "servo.xml").write_text(SERVO.format(**NOMINAL))
    table = write_logs(folder / "logs", LOGS)
    calib.fit(
        folder / "logs", folder / "run", model=folder / "servo.xml", conditions=table, **READING
    )
    return folder


def test_known_loads_give_a_servos_absolute_values(bench):
    fit = calib.load(bench / "run")
    assert fit.verdict == "good" and not {"mass:load", "pos:load:z"} & set(fit.values)
    found = [fit.parameters[name] for name in ("damping:hinge", "armature:hinge", "kp:servo")]
    assert [each.value for each in found] == pytest.approx(list(TRUTH.values()), rel=1e-3)
    assert {each.status for each in found} == {"identified"}
    exported = mujoco.MjModel.from_xml_path(str(bench / "run" / "model.xml"))
    assert exported.body("load").mass == pytest.approx([0.5])
    assert exported.actuator_gainprm[0, 0] == pytest.approx(6, rel=1e-3)
    assert fit.details["export_difference"] < 1e-9


def test_the_run_holds_under_unseen_conditions(bench):
    row = {"mass:load": 2, "pos:load:z": -0.12, "kp:servo": "x3"}
    states = calib.simulate(bench / "run", [0, 0], TARGETS[:-1], row)
    np.testing.assert_allclose(states[:, 0], motion(2, -0.12, 3)[1:, 0], atol=1e-3)

    table = write_logs(Path("new"), {"f.csv": (2, -0.12, 3)})
    assert main(["check", str(bench / "run"), "new/f.csv", f"--conditions={table}"]) == 0
    assert calib.check(bench / "run", bench / "logs" / "c.csv").validation.calibrated_error < 1e-3
    with pytest.raises(calib.InputError, match=r"no row for f\.csv"):
        calib.check(bench / "run", "new/f.csv")


def test_a_factor_multiplies_what_another_parameter_has_set(bench):
    options = {"model": bench / "servo.xml", "conditions": bench / "logs" / "conditions.csv"}
    fit = calib.fit(bench / "logs", params="gain,damping:*,armature:*", **options, **READING)
    assert fit.values["gain"] == pytest.approx(TRUTH["kp"] / NOMINAL["kp"], rel=1e-3)


def test_a_misplaced_load_is_fitted_and_exported(bench):
    fixed = {"mass:load": 1.2, "kp:servo": 6, "damping:hinge": 0.4, "armature:hinge": 0.02}
    options = {"model": bench / "servo.xml", "params": "pos:load:z", "fix": fixed}
    exported = calib.fit(bench / "logs" / "b.csv", **options, **READING).model_xml
    place = mujoco.MjModel.from_xml_string(exported).body("load").pos
    assert place == pytest.approx([0, 0, -0.15], abs=1e-4)


@given(
    st.lists(st.tuples(st.booleans(), st.floats(0.01, 20)), min_size=1, max_size=6),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n", "\n\n"]),
)
def test_a_table_reads_alike_however_it_was_saved(tmp_path_factory, cells, delimiter, newline):
    names, point = [f"{n}.csv" for n in range(len(cells))], "." if delimiter == "," else ","
    rows = [
        [f'"logs\\{name}"', f" {'x' * is_factor}{number} ".replace(".", point), ""]
        for name, (is_factor, number) in zip(names, cells, strict=True)
    ]
    lines = map(
        delimiter.join, [["Loads on the bench"], ["File", "mass:load", ""], *reversed(rows)]
    )
    path = tmp_path_factory.mktemp("table") / "table.csv"
    path.write_bytes(newline.join(lines).encode("utf-8-sig"))
    model = mujoco.MjModel.from_xml_string(SERVO.format(**NOMINAL))
    conditions, sets = Conditions.parse(read_conditions(path, names), model)
    masses = [conditions.values(index, model, model)["mass:load"] for index in sets]
    assert masses == pytest.approx([n * 0.5 if is_factor else n for is_factor, n in cells])


@pytest.mark.parametrize(
    ("table", "flags", "message"),
    [
        ("", "", "needs a header with a `file` column"),
        ("file,mass:load\nb.csv,1", "", "no row for a.csv"),
        ("file,mass:load\na.csv,1\na.csv,2", "", "two rows for a.csv"),
        ("file,mass:load\na.csv,1,5", "", "`a.csv,1,5` does not match"),
        ("file,mass:load\na.csv,1 kg", "", "mass:load the value '1 kg' for a.csv"),
        ("file,mass:load\na.csv,-1", "", "mass:load"),
        ("file,mass:lod\na.csv,1", "", "mass:lod"),
        ("file,mass:load,mass:l*\na.csv,1,1", "", "mass:load twice"),
        ("file,delay\na.csv,0.01", "", "delay cannot differ"),
        ("file,mass:load\na.csv,1", "--params mass:load", "so it cannot be fitted"),
        ("file,mass:load\na.csv,1", "--backend oted", "needs --backend replay"),
    ],
)
def test_a_bad_table_gets_one_message(bench, table, flags, message, capsys):
    Path("table.csv").write_text(table)
    command = f"fit {bench}/logs/a.csv --model {bench}/servo.xml --conditions table.csv {flags}"
    assert main([*command.split(), "--columns", READING["columns"]]) == 2
    assert message in capsys.readouterr().err
