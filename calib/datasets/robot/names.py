"""Matching a log's columns to the model's joints, where the log names its joints."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from calib.core.errors import InputError
from calib.datasets.log import Finding
from calib.datasets.tables import Table, normalise

_NUMBERED = re.compile(r"(.*?)(\d+)(\D*)")
_NAMES = re.compile(r"(?<![a-z])(joint)?names?(?![a-z])")


def with_labels(
    table: Table, joints: Sequence[str], given: Mapping[str, str]
) -> tuple[Table, Finding | None]:
    """The table with its labelled columns also under the model's names for their joints.

    `given` is --columns.
    """
    if not table.labels:
        return table, None
    positions = next(iter(table.labels))
    labels, finding = list(table.labels[positions]), None
    owners = [joint_named(label, joints) for label in labels]
    missing = [joint for number, joint in enumerate(joints) if owners.count(number) != 1]
    unknown = [label for label, owner in zip(labels, owners, strict=True) if owner < 0]
    is_in_order = len(labels) == len(joints) and all(o in (n, -1) for n, o in enumerate(owners))
    if table.format == "LeRobot" and is_in_order:  # its columns are numbered, as these are
        message = (
            f"joints have names that the model lacks, so its order is assumed: {', '.join(unknown)}"
        )
        return table, Finding("unknown_names", len(unknown), message) if unknown else None
    if missing and _relies_on_labels(given.get("qpos"), positions):
        raise InputError(
            f"{table.name} has no joint that is clearly the model's {missing[0]}. It names "
            f"{', '.join(labels)}. Use those names in the model, or list the columns in the "
            "model's order, as in --columns 'qpos=a+b'."
        )
    if unknown and not missing:
        message = f"joints of the log are not in the model; left out: {', '.join(unknown)}"
        finding = Finding("unknown_joints", len(unknown), message)
    aliases = {}
    for family, columns in table.labels.items():
        owners = [joint_named(label, joints) for label in columns]
        for owner, column in zip(owners, columns.values(), strict=True):
            if owner >= 0 and owners.count(owner) == 1:
                aliases[family.replace("{}", normalise(joints[owner]))] = column
    # Under both names, `position_arm/{}` would compete with `position_{}`.
    listed = {normalise(name) for names in given.values() for name in names.split("+")}
    hidden = set(aliases.values()) - listed if table.format == "bag" else set()
    return replace(
        table,
        columns=list(dict.fromkeys([*(c for c in table.columns if c not in hidden), *aliases])),
        read=lambda names: table.read([aliases.get(name, name) for name in names]),
    ), finding


def _relies_on_labels(stated: str | None, family: str) -> bool:
    """It does not where --columns lists the positions one by one, or names another family."""
    stem = family.partition("{}")[0][:-1]  # without the `[` or `_` before a label
    return not stated or ("+" not in stated and normalise(stated).startswith(stem))


def with_joint_names(table: Table, joints: Sequence[str]) -> tuple[Table, Finding | None]:
    """The table with `position_elbow` beside `position_0`, and so on, going by each row's names.

    A dump of ROS's JointState has such columns.
    """
    families: dict[tuple[str, str], dict[int, str]] = {}
    for column in table.columns:
        if match := _NUMBERED.fullmatch(column):
            families.setdefault((match[1], match[3]), {})[int(match[2])] = column
    key = next((key for key in families if _NAMES.search("".join(key))), None)
    if key is None or joints[0].startswith("#"):  # with no model, the joints have only numbers
        return table, None
    numbers, labels = zip(*sorted(families.pop(key).items()), strict=True)
    cells = table.read_text(labels)
    texts, codes = np.unique(cells, return_inverse=True)
    owners = np.array([joint_named(text, joints) for text in texts])[codes]  # (rows, labels)
    named = owners[:, None] == np.arange(len(joints))[:, None]  # (rows, joints, labels)
    once, listed = named.sum(axis=2) == 1, f"{labels[0]} to {labels[-1]}"
    if not once.any(axis=0).all():
        if once.any():
            raise InputError(
                f"The columns {listed} of {table.name} name some of the model's joints, but not "
                f"{joints[int(once.any(axis=0).argmin())]}. Use the model's names for all of them."
            )
        message = f"columns hold names that the model lacks, so its order is assumed: {listed}"
        return table, Finding("unknown_names", len(labels), message)

    # For each new column: its joint, and the numbered columns that may hold it.
    added = {
        before + normalise(name) + after: (joint, [family[number] for number in numbers])
        for (before, after), family in families.items()
        if set(family) == set(numbers)
        for joint, name in enumerate(joints)
        if before + normalise(name) + after not in table.columns
    }

    def read(names: Sequence[str]) -> np.ndarray:
        sources = [added[name][1] if name in added else [name] for name in names]
        needed = list(dict.fromkeys(column for group in sources for column in group))
        values, columns = table.read(needed), []
        for name, group in zip(names, sources, strict=True):
            choices = values[:, [needed.index(column) for column in group]]
            if name in added:
                joint = added[name][0]
                chosen = choices[np.arange(len(choices)), named[:, joint].argmax(axis=1)]
                choices = np.where(once[:, joint], chosen, np.nan)
            columns.append(choices)
        return np.column_stack(columns)

    message = f"columns name the joints, and the numbered ones were matched by them: {listed}"
    reordered = (named.argmax(axis=2) != np.arange(len(joints)))[once].any()
    return (
        replace(table, columns=[*table.columns, *added], read=read),
        Finding("joint_names", len(labels), message) if reordered else None,
    )


def joint_named(text: str, joints: Sequence[str]) -> int:
    """The joint's number, or -1. Either name may have more words, as `ur/elbow_joint` has."""
    words, *known = ("_".join(re.findall(r"[^\W_]+", name.lower())) for name in (text, *joints))
    if words in known:
        return known.index(words)
    similar = [f"_{n}_" in f"_{words}_" or f"_{words}_" in f"_{n}_" for n in known]
    return similar.index(True) if sum(similar) == 1 else -1
