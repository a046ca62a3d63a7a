"""What a LeRobot dataset's meta/info.json and a robot's calibration file say."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from calib.core.errors import InputError
from calib.core.files import reading
from calib.datasets.robot.names import joint_named
from calib.datasets.tables import Table, normalise

INFO = "meta/info.json"
_STATE = "observation.state[{}]"


class Motor(NamedTuple):
    """The ends of its travel in encoder ticks."""

    low: int
    high: int


def describe(tables: Sequence[Table], info: Path) -> list[Table]:
    """The dataset's tables, with the name of each entry of their list columns."""
    with reading(info, "Download the dataset again."):
        content = json.loads(info.read_bytes())
        labels = {
            f"{normalise(feature)}[{{}}]": {
                name: normalise(f"{feature}[{index}]") for index, name in enumerate(_names(about))
            }
            for feature, about in content["features"].items()
        }
        fact = f"LeRobot {content.get('codebase_version')}, of a {content.get('robot_type')}"
    labels = {_STATE: {}} | labels  # the positions come first
    present = set(tables[0].columns)
    labels = {key: own for key, own in labels.items() if own and present.issuperset(own.values())}
    return [
        replace(
            table,
            format="LeRobot",
            labels=labels if _STATE in labels else {},
            facts=[("Format", fact)],
        )
        for table in tables
    ]


def _names(feature: dict[str, Any]) -> list[str]:
    """Older datasets have {"motors": [...]}. A name may end in what it measures."""
    names = feature.get("names") or []
    if isinstance(names, dict):
        names = [name for group in names.values() if isinstance(group, list) for name in group]
    return [name.removesuffix(".pos") for name in names if isinstance(name, str)]


def read_calibration(path: Path, joints: Sequence[str]) -> list[Motor]:
    """Each joint's motor. They are matched by name, or else in the order of their ids."""
    with reading(path, "Give the JSON file that `lerobot-calibrate` wrote."):
        entries = sorted(json.loads(path.read_bytes()).items(), key=lambda item: item[1]["id"])
        motors = [Motor(int(entry["range_min"]), int(entry["range_max"])) for _, entry in entries]
    owners = [joint_named(name, joints) for name, _ in entries]
    if set(owners) >= set(range(len(joints))):
        motors = [motors[owners.index(joint)] for joint in range(len(joints))]
    if len(motors) != len(joints) or any(motor.low >= motor.high for motor in motors):
        raise InputError(
            f"{path.name} must give a range of travel for each of {', '.join(joints)}, and names "
            f"{', '.join(name for name, _ in entries)}. Give this robot's own file."
        )
    return motors
