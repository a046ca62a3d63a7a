"""Which of a log's columns hold what."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from calib.core.errors import InputError
from calib.datasets.tables import normalise

_POSITION = {"q", "qpos", "pos", "position", "positions", "jpos", "angle", "theta", "state"}
_VELOCITY = {"dq", "qd", "qdot", "qvel", "vel", "velocity", "velocities", "jvel", "omega", "speed"}
_TORQUE = {"tau", "torque", "trq", "effort", "force"}
_COMMAND = {"u", "ctrl", "control", "action", "actions", "cmd", "command", "target"}
_DESIRED = {"des", "desired", "ref", "goal", "setpoint", "cmd", "command", "target"}
_DERIVED = {"filt", "filtered", "fric", "friction", "err", "error", "acc", "ff"}
_SINGLE = {
    "time": r"(t|time|timestamp|stamp|time_?stamp|time_sec|seconds)([ _]?[\[(]?[mun]?s[\])]?)?",
    "episode": r"episode(_index|_id)?",
}
_BASE = ("x", "y", "z", "qw", "qx", "qy", "qz")
_MOST_LISTED = 40  # columns in a message, which must fit a screen


class Layout(NamedTuple):
    """What a log must hold."""

    joints: Sequence[str]
    driven: Sequence[tuple[str, int | None]]  # each actuator's name, and its joint's number
    by_position: bool | None = None  # whether commands are target positions, if that is known
    floating: bool = False


def find_columns(
    header: Sequence[str], layout: Layout, given: Mapping[str, str], where: str
) -> dict[str, list[str]]:
    """The columns for each role that the log has."""
    found = {}
    for role in ("time", "episode", "qpos", "qvel", "ctrl", *["base"] * layout.floating):
        if role not in given:
            found[role] = _recognise(role, header, layout, where)
        elif given[role].lower() != "none":
            found[role] = _named(role, normalise(given[role]), header, layout, where)
    for role, meaning in (("qpos", "joint positions"), ("ctrl", "commands")):
        if not found.get(role):
            raise InputError(
                f"No columns of {where} look like {meaning} for {len(layout.joints)} joints. Name "
                f"them, as in --columns '{role}=NAME{{}}'. {_listing(header)}"
            )
    if layout.floating and not found.get("base"):
        raise InputError(
            f"The model's base floats, but {where} has no pose for it. Name its columns with "
            "--columns 'base=x+y+z+qw+qx+qy+qz', or if it was held, give --base fixed."
        )
    return {role: names for role, names in found.items() if names}


@cache
def is_about_commands(name: str) -> bool:
    words = {word.removesuffix("s") for word in re.findall("[a-z]+", name.lower())}
    return bool(words & {word.removesuffix("s") for word in _DESIRED | _COMMAND} - {"control"})


def count_joints(header: Sequence[str], given: Mapping[str, str]) -> int:
    """With no model to ask: the size of the numbered family that holds positions."""
    families = Counter(re.sub(r"\d+(?=\D*$)", "{}", name) for name in header)
    if named := normalise(given.get("qpos", "")):
        return families[named] or families[named + "[{}]"] or named.count("+") + 1
    sizes = [
        size for p, size in families.items() if "{}" in p and _suits(p, "qpos", Layout([], []))
    ]
    if not sizes:
        raise InputError(
            f"No numbered columns look like positions. Give --model. {_listing(header)}"
        )
    return sizes[0]


def _listing(header: Sequence[str]) -> str:
    if all(name.isdigit() for name in header):
        return (
            f"It has no header, so give its {len(header)} columns by number, as in --columns "
            "time=1,qpos=2-4,ctrl=5+6+7."
        )
    patterns = dict.fromkeys(re.sub(r"\d+", "{}", name) for name in header if name)
    return f"It has: {', '.join(list(patterns)[:_MOST_LISTED])}."


def _fillings(role: str, layout: Layout) -> list[list[str]]:
    """The ways to fill in `{}`, the likeliest first."""
    if role == "base":
        return [list(_BASE), list(map(str, range(len(_BASE))))]
    names, numbers = list(layout.joints), [list(range(len(layout.joints)))]
    others = []
    if role == "ctrl":
        others, joints = [[name for name, _ in layout.driven]], [j for _, j in layout.driven]
        numbers, names = [list(range(len(joints)))], others[0]
        if known := [joint for joint in joints if joint is not None] * (None not in joints):
            numbers, names = [known, *numbers], [layout.joints[joint] for joint in known]
    counted = [
        [f"{n + first:0{digits}}" for n in row]
        for row in numbers
        for first in (0, 1)
        for digits in (1, 2)
    ]
    return [list(map(normalise, row)) for row in (names, *others, *counted)]


def _expand(pattern: str, role: str, header: Sequence[str], layout: Layout) -> list[str]:
    """Empty unless the pattern names a whole family, and no more."""
    before, _, after = pattern.partition("{}")
    members = [
        re.fullmatch(rf"{re.escape(before)}(\d+){re.escape(after)}", name) for name in header
    ]
    numbers = {int(member[1]) for member in members if member}
    for filling in _fillings(role, layout):
        names = [before + item + after for item in filling]
        if set(names) <= set(header):
            if not filling[0].isdigit():
                return names
            # With columns 0 to n for n joints, counting from 0 or from 1 would be a guess.
            too_many = len(numbers) > max(len(layout.joints), len(names))
            if not too_many and not _miscounts(filling, numbers, role, layout):
                return names
    return []


def _miscounts(filling: list[str], numbers: set[int], role: str, layout: Layout) -> bool:
    """Whether a filling counts from 0 where the columns count from 1, or the reverse."""
    if role != "ctrl" or len(numbers) == len(filling):
        return False
    joints = [joint for _, joint in layout.driven]
    return joints != [int(item) - min(numbers) for item in filling]


def _named(role: str, pattern: str, header: Sequence[str], layout: Layout, where: str) -> list[str]:
    count = 1 if role in _SINGLE else len(_fillings(role, layout)[0])
    listed = [name.strip("_") for name in pattern.split("+")]
    if set(listed) <= set(header) and len(listed) == count:
        return listed
    if role not in _SINGLE:
        # A bare name may be a list column.
        names = _expand(pattern if "{}" in pattern else pattern + "[{}]", role, header, layout)
        if names:
            return names
    raise InputError(
        f"--columns {role}={pattern} must name exactly {count} of the columns of {where}. {{}} "
        f"stands for a joint's name or number, and + joins a list. {_listing(header)}"
    )


def _recognise(role: str, header: Sequence[str], layout: Layout, where: str) -> list[str]:
    if role in _SINGLE:
        families = {name: [name] for name in header if re.fullmatch(_SINGLE[role], name)}
    else:
        firsts = {filling[0] for filling in _fillings(role, layout)}
        patterns = dict.fromkeys(
            name[: match.start()] + "{}" + name[match.end() :]
            for name in header
            for first in sorted(firsts)
            for match in re.finditer(re.escape(first), name)
        )
        suited = (pattern for pattern in patterns if _suits(pattern, role, layout))
        families = {p: names for p in suited if (names := _expand(p, role, header, layout))}
    distinct = {tuple(names): pattern for pattern, names in reversed(families.items())}
    if len(distinct) > 1:
        raise InputError(
            f"In {where}, {role} could be {' or '.join(sorted(distinct.values()))}. Choose with "
            f"--columns '{role}={max(distinct.values())}'."
        )
    return list(next(iter(distinct), ()))


def _suits(pattern: str, role: str, layout: Layout) -> bool:
    words = set(re.findall("[a-z]+", pattern))
    if role == "base":
        return bool(words & {"base", "root"}) and not words & (_VELOCITY | _DESIRED | _DERIVED)
    moving, torque = bool(words & _VELOCITY), bool(words & _TORQUE)
    placed = bool(words & _POSITION) and not (moving or torque)
    wanted = bool(words & (_DESIRED | _COMMAND))
    if words & _DERIVED:
        return False
    if role == "ctrl":
        plain = bool(words & _COMMAND) and not (placed or moving or torque)
        as_position = placed and wanted and layout.by_position is not False
        return plain or as_position or (torque and not layout.by_position)
    return not wanted and (placed if role == "qpos" else moving)


def find_further_input(header: Sequence[str], command: str, kind: str) -> str | None:
    """The target velocity (`vel`) or feedforward torque (`ff`) that goes with a command column."""
    feedforward = {"ff", "feedforward"}
    asked = _DESIRED | _COMMAND | feedforward
    quantity = {"vel": _VELOCITY, "ff": _TORQUE | feedforward}.get(kind, {kind})

    def words(name: str) -> set[str]:
        return set(re.findall(r"[a-z]+|\d+", name))

    subject = words(command) - asked - _POSITION - _VELOCITY  # such as the joint's name or number
    for name in header:
        said = words(name)
        if said & quantity and said & asked and said - asked - quantity == subject:
            return name
    return None
