"""ROS bags read as the CSV file of the same motion does."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from test_robots import episodes, files, simulate  # noqa: F401  (the fixture writes the CSV)

import calib
from calib.cli import main
from calib.datasets.robot.bags import clocks
from calib.datasets.robot.bags.messages import CONTROLLER_STATE, IMU, JOINT_STATE, TRAJECTORY

EPOCH = 1_800_000_000 * 10**9
ARRAY, SCALAR = "std_msgs/msg/Float64MultiArray", "std_msgs/msg/Float64"
NAMES, NONE = ["right", "left"], np.zeros(0)  # not the model's order
POINT = "trajectory_msgs/JointTrajectoryPoint"
CONTROLLER = f"std_msgs/Header header\nstring[] joint_names\n{POINT} desired\n{POINT} actual"


class Recorder:
    def __init__(self, is_ros1):
        self.is_ros1, self.messages = is_ros1, []
        self.store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_JAZZY)
        self.store.register(get_types_from_msg(CONTROLLER, CONTROLLER_STATE))

    def make(self, kind, *fields):
        return self.store.types[kind.replace("/", "/msg/") if "/msg/" not in kind else kind](
            *fields
        )

    def time(self, kind, nanoseconds):
        return self.make(f"builtin_interfaces/{kind}", *divmod(nanoseconds, 10**9))

    def point(self, positions, ahead=0.0):
        return self.make(
            POINT, positions, NONE, NONE, NONE, self.time("Duration", round(ahead * 1e9))
        )

    def add(self, topic, kind, seconds, *fields, clock=EPOCH, latency=0.0):
        """With a `clock` of None the message has no header."""
        nanoseconds = round(seconds * 1e9)
        if clock is not None:
            stamp = self.time("Time", clock and clock + nanoseconds)
            fields = self.make("std_msgs/Header", *[0] * self.is_ros1, stamp, ""), *fields
        received = EPOCH + nanoseconds + round(latency * 1e9)
        self.messages.append((received, topic, kind, self.make(kind, *fields)))

    def save(self, path, plugin):
        plugins = rosbag2.StoragePlugin
        writer = (
            rosbag1.Writer(path)
            if self.is_ros1
            else rosbag2.Writer(path, version=9, storage_plugin=plugins[plugin])
        )
        encode = self.store.serialize_ros1 if self.is_ros1 else self.store.serialize_cdr
        with writer:
            topics = {
                topic: writer.add_connection(topic, kind, typestore=self.store)
                for topic, kind in dict.fromkeys(each[1:3] for each in self.messages)
            }
            for received, topic, kind, message in sorted(self.messages, key=lambda each: each[0]):
                writer.write(topics[topic], received, encode(message, kind))
        return path


def bag(commands="state", storage="MCAP", names=NAMES, clock=EPOCH, more=lambda bag: None):
    recorder, rng = Recorder(storage == "ROS1"), np.random.default_rng(0)
    for t, *row in simulate():
        q, dq, target = (pair[::-1].copy() for pair in np.reshape(row, (3, 2)))
        # Only a command with no stamp depends on when the positions arrive.
        latency = 0.0 if commands in ("array", "scalars") else rng.uniform(0, 0.004)
        timing = {"clock": clock, "latency": latency}
        recorder.add("/joint_states", JOINT_STATE, t, names, q, dq, 0 * q, **timing)
        if commands == "state":
            recorder.add("/joint_commands", JOINT_STATE, t, names, target, NONE, NONE, **timing)
        elif commands == "controller":
            points = recorder.point(target), recorder.point(q)
            recorder.add("/arm/controller_state", CONTROLLER_STATE, t, names, *points, **timing)
        elif commands == "trajectory":
            recorder.add("/arm/joint_trajectory", TRAJECTORY, t, names, [recorder.point(target)])
        elif commands == "array":
            layout = recorder.make("std_msgs/MultiArrayLayout", [], 0)
            recorder.add("/arm/commands", ARRAY, t, layout, target[::-1].copy(), clock=None)
        elif commands == "scalars":
            for name, value in zip(names, target, strict=True):
                recorder.add(f"/{name}_position_controller/command", SCALAR, t, value, clock=None)
    more(recorder)
    return recorder.save(Path("log.bag" if storage == "ROS1" else "bag"), storage)


def assert_reads_as_the_csv(path, **options):
    read, clean = episodes(str(path), **options), episodes()
    np.testing.assert_allclose(read.observations, clean.observations, atol=1e-6)
    np.testing.assert_allclose(read.actions, clean.actions, atol=1e-6)


@pytest.mark.parametrize("storage", ["ROS1", "SQLITE3", "MCAP"])
@pytest.mark.parametrize("commands", ["state", "controller", "trajectory", "array", "scalars"])
def test_every_storage_and_kind_of_command(storage, commands):
    assert_reads_as_the_csv(bag(commands, storage))


@pytest.mark.parametrize("clock", [0, 5 * 10**9], ids=["no stamps", "another clock"])
def test_commands_with_no_stamp_follow_the_positions_clock(clock):
    assert_reads_as_the_csv(bag("array", clock=clock))


def test_a_lone_file_with_longer_names():
    (file,) = bag(names=["arms/right_joint", "arms/left_joint"]).glob("*.mcap")
    assert_reads_as_the_csv(shutil.copy(file, "alone.mcap"))


def with_extras(recorder):
    vector, known = recorder.make("geometry_msgs/Vector3", 0.0, 0.0, 1.0), np.zeros(9)
    turn = recorder.make("geometry_msgs/Quaternion", 0.0, 0.0, 0.0, 1.0)
    for t in np.arange(0, 12, 0.1):
        recorder.add("/joint_states", JOINT_STATE, t, ["finger"], np.ones(1), NONE, NONE)
        recorder.add("/imu", IMU, t, turn, known - 1, vector, known, vector, known)
        recorder.add("/battery", SCALAR, t, 12.0, clock=None)


def test_inspect_lists_the_topics_and_the_joints_that_the_model_lacks(capsys):
    path = bag(more=with_extras)
    assert_reads_as_the_csv(path)
    for model in ([], ["--model", "arms.xml"]):
        assert main(["inspect", str(path), *model]) == 0
        text = " ".join(capsys.readouterr().out.split())
        assert "1,320 messages: position_{}, velocity_{}, load_{}" in text
        assert "120 messages: imu_gyro_{}, imu_accelerometer_{}" in text
        assert f"/battery is {SCALAR}, 120 messages: not read" in text
    assert "not in the model; left out: finger" in text


def test_two_topics_with_the_same_joints_need_a_choice():
    def second(recorder):
        recorder.add("/filtered", JOINT_STATE, 0.0, NAMES, np.ones(2), NONE, NONE)

    path = bag(more=second)
    with pytest.raises(calib.InputError, match=r"/filtered and /joint_states|states and /filtered"):
        episodes(str(path))
    assert_reads_as_the_csv(path, topics="/joint_states,joint_commands")
    with pytest.raises(calib.InputError, match=r"no topic /absent\. Its topics are: .*/filtered"):
        episodes(str(path), topics="/absent")
    with pytest.raises(calib.InputError, match="no JointState topic with measured positions"):
        episodes(str(path), topics="/joint_commands")


def test_a_measured_effort_is_a_command_only_when_asked():
    path = str(bag(commands=None))
    with pytest.raises(calib.InputError, match=r"no topic of commands.*/joint_states"):
        episodes(path)
    assert not episodes(path, columns="ctrl=load_{}", find_conventions=False).actions.any()


def test_joints_with_other_names_are_never_taken_in_order():
    path = str(bag(names=["a", "b"]))
    with pytest.raises(calib.InputError, match=r"the model's left\. It names a, b"):
        episodes(path)
    families = {"qpos": "position", "qvel": "velocity", "ctrl": "position_command"}
    assert_reads_as_the_csv(path, columns={role: f"{f}_b+{f}_a" for role, f in families.items()})


@pytest.mark.parametrize("storage", ["ROS1", "SQLITE3", "MCAP"])
def test_a_truncated_bag_is_named(storage):
    path = bag(storage=storage)
    file = path if path.is_file() else max(path.iterdir(), key=lambda file: file.stat().st_size)
    whole = file.read_bytes()
    for share in (0, 0.001, 0.5, 0.9):
        file.write_bytes(whole[: int(share * len(whole))])
        with pytest.raises(calib.InputError, match=f"{path} cannot be read .* truncated"):
            episodes(str(path))


def test_a_bags_own_definitions_are_never_compiled():
    path = bag(storage="ROS1")
    whole = path.read_bytes()
    assert b"float64[] effort" in whole
    path.write_bytes(whole.replace(b"float64[] effort", b"not a definition"))
    assert_reads_as_the_csv(path)


def series(times, values, ahead=0.0):
    times = np.array(times, float)
    return clocks.Series(times, times, ahead + 0 * times, np.array(values, float))


@given(st.dictionaries(st.integers(-5, 60), st.floats(-9, 9), min_size=1, max_size=20))
def test_a_held_command_is_the_mean_of_its_value_at_each_millisecond(sent):
    times, values = zip(*sorted(sent.items()), strict=True)
    fine = [sent.get(max((t for t in times if t <= ms), default=None), np.nan) for ms in range(50)]
    positions, commands = series(np.arange(6) / 100, [0] * 6), series(np.divide(times, 1e3), values)
    held = clocks.held_command(positions, commands)
    np.testing.assert_allclose(held[:-1], np.reshape(fine, (5, 10)).mean(axis=1), atol=1e-9)


def test_a_new_trajectory_takes_over_from_where_the_last_has_got_to():
    sent = series([0, 0, 0, 3, 3], [0, 2, 4, 1, 0], ahead=np.array([1, 3, 5, 1, 3]))
    followed = clocks.followed_trajectory(series(range(8), [0] * 8), sent)
    np.testing.assert_allclose(followed, [np.nan, 0, 1, 2, 1, 0.5, 0, 0])


def test_a_slower_measurement_is_not_interpolated_across_a_silence():
    slow = series([0, 2, 4, 6, 20], [0, 2, 4, 6, 20])
    values = clocks.measurement(series(range(22), [0] * 22), slow)
    np.testing.assert_allclose(values, [*range(7), *[np.nan] * 13, 20, np.nan])
