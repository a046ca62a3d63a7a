"""From a bag's topics to a table with a row for each sample of the joints' positions."""

import struct
from array import array
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import apsw
import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.serde import SerdeError

from calib.core.errors import InputError
from calib.core.files import UNREADABLE, cause_of
from calib.core.progress import progress_bar
from calib.datasets.robot.bags import clocks, messages
from calib.datasets.robot.bags.clocks import Series
from calib.datasets.robot.bags.messages import COMMANDED, POSITION, UNNAMED
from calib.datasets.tables import MOST_ROWS, Table, normalise

type Topics = dict[str, dict[tuple[str, str], Series]]  # by topic, then by family and label
_DAMAGED = (
    *UNREADABLE,
    rosbag1.ReaderError,
    rosbag2.ReaderError,
    SerdeError,
    struct.error,
    apsw.Error,
)
_TIMES = len(Series._fields) - 1  # columns before a message's values


def open_bag(path: Path, chosen: Sequence[str]) -> Table:
    """With topics `chosen`, no other is read."""
    is_ros1 = path.suffix == ".bag"
    try:
        with rosbag1.Reader(path) if is_ros1 else rosbag2.Reader(path) as bag:
            kinds = {name: str(topic.msgtype) for name, topic in bag.topics.items()}
            counts = {name: topic.msgcount for name, topic in bag.topics.items()}
            topics = _read_topics(bag, _wanted(kinds, counts, chosen, path), is_ros1)
    except InputError:
        raise
    except _DAMAGED as error:
        remedy = "`rosbag reindex`" if is_ros1 else "`ros2 bag reindex` or `mcap recover`"
        raise InputError(
            f"{path} cannot be read as a bag; it may be truncated or damaged ({cause_of(error)}). "
            f"Copy it again, or repair it with {remedy}."
        ) from error

    sources = _sources(topics, kinds, path)
    joints = [topics[topic][key] for key, topic in sources.items() if key[0] == POSITION]
    has_commands = any(family in (*COMMANDED, UNNAMED) for family, _ in sources)
    if not joints:
        raise InputError(
            f"{path.name} has no JointState topic with measured positions, such as /joint_states. "
            f"Record one. {_listing(kinds)}"
        )
    positions = max(joints, key=lambda series: len(series.values))
    columns, labels = {"time": clocks.sample_times(positions)}, defaultdict[str, dict](dict)
    for (family, label), topic in sources.items():
        align = clocks.held_command if family in (*COMMANDED, UNNAMED) else clocks.measurement
        if kinds[topic] == messages.TRAJECTORY:
            align = clocks.followed_trajectory
        name = family.replace("{}", normalise(label))
        columns[name] = align(positions, topics[topic][family, label])
        if kinds[topic] not in (messages.IMU, *messages.ARRAYS):
            labels[family][label] = name

    def taken(topic: str) -> str:
        families = dict.fromkeys(family for (family, _), own in sources.items() if own == topic)
        return f"{kinds[topic]}, {counts[topic]:,} messages: {', '.join(families) or 'not read'}"

    return Table(
        path.name,
        list(columns),
        lambda names: np.column_stack([columns[name] for name in names]),
        lambda names: np.column_stack([columns[name].astype(str) for name in names]),
        format="bag",
        labels={POSITION: labels[POSITION]} | labels,
        facts=[("Topic", f"{topic} is {taken(topic)}") for topic in kinds],
        absent=""
        if has_commands
        else f"{path.name} has no topic of commands. Record the controller's state or its command "
        f"topic, or take the measured effort with --columns 'ctrl=load_{{}}'. {_listing(kinds)}",
    )


def _listing(kinds: dict[str, str]) -> str:
    return f"Its topics are: {', '.join(kinds) or 'none'}."


def _wanted(
    kinds: dict[str, str], counts: dict[str, int], chosen: Sequence[str], path: Path
) -> set[str]:
    usable = {topic for topic, kind in kinds.items() if messages.is_wanted(topic, kind)}
    by_name = {topic.lstrip("/"): topic for topic in kinds}
    for name in chosen:
        if (topic := by_name.get(name.lstrip("/"))) is None:
            raise InputError(f"{path.name} has no topic {name}. {_listing(kinds)}")
        if kinds[topic] not in messages.KINDS:
            raise InputError(f"{name} holds {kinds[topic]}, which calib cannot read. Leave it out.")
    wanted = {by_name[name.lstrip("/")] for name in chosen} or usable
    if sum(counts[topic] for topic in wanted) > MOST_ROWS:
        raise InputError(f"{path} is over the limit of {MOST_ROWS:,} messages. Give a part of it.")
    return wanted


def _read_topics(bag: Any, wanted: set[str], is_ros1: bool) -> Topics:
    connections = [each for each in bag.connections if each.topic in wanted and each.msgcount]
    # Publishers of one topic may each name other joints, so rows are kept apart by their labels.
    blocks = defaultdict[tuple[str, str, tuple[str, ...]], array](lambda: array("d"))
    origin = bag.start_time  # ns since 1970 are too many digits for a float
    with progress_bar("Reading", sum(each.msgcount for each in connections), " messages") as bar:
        for connection, received, raw in bag.messages(connections) if connections else ():
            topic, kind = connection.topic, connection.msgtype
            message = messages.decoder(kind, is_ros1)(raw)
            stamp = messages.stamp_of(message)
            times = (received - origin) / 1e9, (stamp - origin) / 1e9 if stamp else np.nan
            for family, labels, values, ahead in messages.samples_in(message, topic, kind):
                blocks[topic, family, labels].extend((*times, ahead / 1e9, *values))
            bar.update()
    parts = defaultdict[tuple[str, str, str], list](list)
    for (topic, family, labels), block in blocks.items():
        rows = np.frombuffer(block).reshape(-1, _TIMES + len(labels))
        for column, label in enumerate(labels, _TIMES):
            parts[topic, family, label].append(rows[:, [*range(_TIMES), column]])
    topics: Topics = defaultdict(dict)
    for (topic, family, label), pieces in parts.items():
        rows = np.concatenate(pieces)
        topics[topic][family, label] = Series(*rows[np.argsort(rows[:, 0], kind="stable")].T)
    return topics


def _sources(topics: Topics, kinds: dict[str, str], path: Path) -> dict[tuple[str, str], str]:
    """The topic of each column. A controller's own set points are better than those sent to it."""
    sources: dict[tuple[str, str], str] = {}
    for topic in sorted(topics, key=lambda topic: kinds[topic] == messages.TRAJECTORY):
        for key, series in topics[topic].items():
            if np.isnan(series.values).all():  # how ros2_control fills what it does not measure
                continue
            rival = sources.setdefault(key, topic)
            pair = kinds[rival], kinds[topic]
            if rival != topic and pair != (messages.CONTROLLER_STATE, messages.TRAJECTORY):
                column = key[0].replace("{}", key[1])
                raise InputError(
                    f"In {path.name}, both {rival} and {topic} give {column}. "
                    "List the topics to read with --topics."
                )
    return sources
