"""How to read a robot's model and logs. These are flags too, so this imports little."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from calib.core.errors import InputError
from calib.core.options import check_range, parse_names, parse_numbers, parse_pairs, parse_values

ROLES = ("time", "qpos", "qvel", "ctrl", "base", "episode")
SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}


@dataclass
class RobotConfig:
    """The robot.

    Args:
        model: Your own MJCF or URDF file. The dataset is then its logs: tables, bags or folders.
        rate: Samples a second, for logs with no time column.
        time_unit: The unit of the time column.
        drive: For a model with no actuators: whether commands are torques or target positions.
        base: Whether the base is held. By default it floats if the model or --columns says so.
        find_conventions: Whether to look for another order, sign, zero, unit or rate in the logs.
        motor_calibration: For a LeRobot dataset, the JSON file that `lerobot-calibrate` wrote.
        conditions: A CSV with a row for each log, and a column for each parameter that differs.
    """

    model: str | None = None
    columns: dict[str, str] = field(default_factory=dict)
    rate: float | None = None
    time_unit: Literal["s", "ms", "us", "ns"] = "s"
    degrees: bool | None = None
    normalised: bool | None = None
    sign: dict[str, float] = field(default_factory=dict)
    scale: dict[str, float] = field(default_factory=dict)
    zero: dict[str, float] = field(default_factory=dict)
    find_conventions: bool = True
    drive: Literal["model", "torque", "position"] = "model"
    kp: list[float] = field(default_factory=list)
    kd: list[float] = field(default_factory=list)
    base: Literal["auto", "fixed", "floating"] = "auto"
    topics: list[str] = field(default_factory=list)
    motor_calibration: str | None = None
    conditions: str | None = None

    def __post_init__(self) -> None:
        self.model, self.motor_calibration, self.conditions = (
            str(Path(path).expanduser().resolve()) if path else None
            for path in (self.model, self.motor_calibration, self.conditions)
        )
        self.topics = parse_names(self.topics)
        self.columns = _parse_columns(self.columns)
        self.kp, self.kd = parse_numbers(self.kp, "--kp"), parse_numbers(self.kd, "--kd")
        if self.rate is not None:
            check_range("rate", self.rate, 1, 100_000)
        self._check_units()
        if (self.drive == "position") != bool(self.kp) or bool(self.kp) != bool(self.kd):
            raise InputError(
                "--drive position, --kp and --kd go together. Give all three, or none."
            )
        if min(self.kp, default=1) <= 0 or min(self.kd, default=0) < 0:
            raise InputError("--kp must be above 0, and --kd 0 or more.")

    def _check_units(self) -> None:
        for name in ("degrees", "normalised", "find_conventions"):
            if (value := getattr(self, name)) not in (None, True, False):
                raise InputError(f"--{name} takes true or false, and not {value!r}.")
        if self.degrees and self.normalised:
            raise InputError("--degrees and --normalised exclude each other. Give one of them.")
        if self.motor_calibration and (self.degrees or self.normalised):
            raise InputError(
                "--motor_calibration finds the unit. Leave --degrees and --normalised out."
            )
        self.sign, self.scale, self.zero = (
            parse_values(parse_pairs(getattr(self, name), f"--{name}", example), f"--{name}")
            for name, example in (("sign", "knee=-1"), ("scale", "tau1=2.5"), ("zero", "knee=1.57"))
        )
        if not set(self.sign.values()) <= {1, -1}:
            raise InputError("--sign takes 1 or -1. Give any other factor with --scale.")
        if min(self.scale.values(), default=1) <= 0:
            raise InputError("--scale must be above 0. Flip a column with --sign NAME=-1.")


def _parse_columns(columns: Mapping[str, object] | str | None) -> dict[str, str]:
    parsed = {}
    for role, names in parse_pairs(columns, "--columns", "qpos=pos{},ctrl=tau{}").items():
        if role.lower() not in ROLES:
            raise InputError(f"--columns names {role!r}. Choose from: {', '.join(ROLES)}.")
        items = map(str, names) if isinstance(names, list) else str(names).split("+")
        parsed[role.lower()] = "+".join(name for item in items for name in _expanded(item))
    return parsed


def _expanded(item: str) -> list[str]:
    """`2-4` is the columns 2, 3 and 4 of a file with no header."""
    if not (ends := re.fullmatch(r"\s*(\d{1,4})-(\d{1,4})\s*", item)) or int(ends[1]) > int(
        ends[2]
    ):
        return [item]
    return [str(number) for number in range(int(ends[1]), int(ends[2]) + 1)]
