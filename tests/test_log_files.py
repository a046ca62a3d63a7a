"""LeRobot datasets, folders, and tables with no header."""

import json
import resource
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_robots import TRUTH, URDF, as_text, episodes, files, simulate  # noqa: F401  (a fixture)

import calib
from calib.cli import main
from calib.datasets.robot.files import open_logs
from calib.datasets.robot.units import conversions
from calib.models.robot.loading import load_robot
from calib.problems.config import FitConfig
from calib.problems.conventions.encoders import encoder_step
from calib.problems.robot_reading import read_robot

TICK, MIDDLES, TRAVELS = 2 * np.pi / 4096, np.array([2048, 2048]), np.array([2400, 3000])
NUMBERS = "time=1,qpos=2-3,qvel=4+5,ctrl=6-7"
# As LeRobot's motor bus scales a reading, given its distance from the middle of the travel.
UNITS = {
    "radians": lambda ticks: ticks * TICK,
    "ticks": lambda ticks: ticks + MIDDLES,
    "degrees": lambda ticks: ticks * 360 / 4095,
    "normalised": lambda ticks: ticks * 200 / TRAVELS,
}


def lerobot(unit="radians", names=("right.pos", "left.pos"), parts=1, actions=None):
    rows, order = simulate(), np.s_[:, :: -1 if names[0].startswith("right") else 1]
    states, targets = (UNITS[unit](np.round(rows[:, at] / TICK))[order] for at in ([1, 2], [5, 6]))
    columns = {"observation.state": states, "action": actions(states) if actions else targets}
    table = pa.table(
        {"timestamp": rows[:, 0]} | {k: list(np.float32(v)) for k, v in columns.items()}
    )
    Path("set/data/chunk-000").mkdir(parents=True)
    for part in range(parts):
        pyarrow.parquet.write_table(table, f"set/data/chunk-000/episode_{part:06}.parquet")
    Path("set/meta").mkdir()
    features = {name: {"names": {"motors": names}} for name in columns}
    Path("set/meta/info.json").write_text(json.dumps({"features": features}))
    return "set"


def assert_is_the_log(read, atol):
    clean = episodes()
    np.testing.assert_allclose(read.observations[:, :2], clean.observations[:, :2], atol=atol)
    np.testing.assert_allclose(read.actions, clean.actions, atol=atol)


@pytest.mark.parametrize("unit", UNITS)
def test_a_lerobot_dataset_in_any_unit_is_matched_by_name(unit):
    assert_is_the_log(episodes(lerobot(unit)), atol=TICK)


def test_a_calibration_file_gives_the_middle_of_each_travel(monkeypatch):
    middles = np.array([1700, 2300])
    monkeypatch.setitem(UNITS, "ticks", lambda ticks: ticks + middles)
    motors = {
        name: {"id": 2 - n, "range_min": int(middle - 900), "range_max": int(middle + 900)}
        for n, (name, middle) in enumerate(zip(("left", "right"), middles, strict=True))
    }
    Path("arm.json").write_text(json.dumps(motors))
    assert_is_the_log(episodes(lerobot("ticks"), motor_calibration="arm.json"), atol=TICK)
    Path("arm.json").write_text(json.dumps({"left": motors["left"]}))
    with pytest.raises(calib.InputError, match=r"arm\.json must give .* left, right"):
        episodes("set", motor_calibration="arm.json")


def test_a_run_reads_further_datasets_in_the_unit_that_it_found():
    calib.fit(lerobot("normalised"), "run", model="arms.xml", params=list(TRUTH))
    assert main(["check", "run", "set"]) == 0


def test_names_that_the_model_lacks_keep_their_order_unless_one_contradicts_it():
    _, log, _ = read_robot(lerobot(names=("j1", "j2")), FitConfig(model="arms.xml"))
    assert_is_the_log(log.episodes, atol=TICK)
    assert "its order is assumed: j1, j2" in str(log.findings[0])
    shutil.rmtree("set")
    with pytest.raises(calib.InputError, match=r"the model's left\. It names right, j2"):
        episodes(lerobot(names=("right", "j2")))
    with pytest.raises(calib.InputError, match="the model's left"):
        episodes("set", columns="qpos=observation.state")
    listed = {"qpos": "observation.state[1]+observation.state[0]", "ctrl": "action[1]+action[0]"}
    assert_is_the_log(episodes("set", columns=listed), atol=TICK)


@pytest.mark.parametrize(("shift", "which"), [(-1, "next"), (0, "same")])
def test_actions_that_only_copy_the_state_are_refused(shift, which):
    with pytest.raises(calib.InputError, match=f"only the {which} row's position"):
        episodes(lerobot(actions=lambda states: np.roll(states, shift, axis=0)))


def test_many_files_are_not_held_open():
    folder, limits = lerobot(parts=150), resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (128, limits[1]))
    try:
        tables = open_logs(folder, FitConfig())
        assert sum(len(table.read(["timestamp"])) for table in tables) == 150 * len(simulate())
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@given(st.floats(0.03, 1), st.floats(-100, 100), st.integers(0, 2**32))
def test_the_encoders_step_is_found_in_32_bit_readings(step, zero, seed):
    ticks = np.random.default_rng(seed).integers(-3, 4, 500).cumsum()
    readings = np.float32(zero + step * ticks).astype(float)
    assert encoder_step(readings) == pytest.approx(step, rel=1e-4)
    assert np.isnan(encoder_step(np.random.default_rng(seed).normal(readings, step)))


def test_the_so101_has_the_units_that_its_notes_give(shared):
    folder = shared / "so101-lerobot"
    _, _, reading = read_robot(folder / "v3.0", FitConfig(model=str(folder / "so101.xml")))
    found = conversions(reading.raw, reading.joints, reading.config)["qpos"]
    scales = [0.01955, 0.01766, 0.01691, 0.01754, 0.02941, 0.02276]
    assert found.scale == pytest.approx(scales, abs=1e-5)
    assert -found.zero[-1] * found.scale[-1] == pytest.approx(-0.1745, abs=1e-4)


@pytest.mark.parametrize(
    ("saved", "columns"),
    [
        (lambda text: text, NUMBERS),
        (lambda text: "A title,,,,,,\n,,,,,,\n" + text, NUMBERS),
        (lambda text: text, "time=0,qpos=1-2,qvel=3-4,ctrl=5-6"),
        (lambda text: "Left and right arms\n" + text.replace(",", ";").replace(".", ","), NUMBERS),
        (lambda text: "# t q1 q2 dq1 dq2 u1 u2\n" + text.replace(",", " "), NUMBERS),
    ],
)
def test_a_table_with_no_header_is_read_by_number(saved, columns):
    Path("bare.csv").write_text(saved(Path("log.csv").read_text().partition("\n")[2]))
    assert_is_the_log(episodes("bare.csv", columns=columns), atol=0)
    with pytest.raises(calib.InputError, match="no header, so give its 7 columns by number"):
        episodes("bare.csv")


def test_a_folder_is_its_logs():
    Path("logs").mkdir()
    with pytest.raises(calib.InputError, match="folder logs holds no"):
        episodes("logs")
    for name in ("a.csv", "b.CSV"):
        shutil.copy("log.csv", f"logs/{name}")
    for name in ("notes.txt", "._a.csv"):
        Path("logs", name).write_text("not a log")
    assert list(episodes("logs").lengths) == [len(episodes())] * 2


def test_a_joint_with_two_origins_keeps_the_first():
    origins = '<origin xyz="0 0 1"/><origin xyz="0 0 2"/><parent link="base"/><child link="a"/>'
    Path("two.urdf").write_text(URDF.replace('<parent link="base"/><child link="a"/>', origins))
    robot = load_robot(FitConfig(model="two.urdf", drive="torque"))
    assert robot.compile().body("a").pos.tolist() == [0, 0, 1]
