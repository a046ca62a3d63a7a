"""A robot's log files as episodes, with what is wrong with them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from calib.core.errors import InputError
from calib.core.progress import progress_bar
from calib.datasets.columns import check_size
from calib.datasets.log import Finding
from calib.datasets.robot.columns import Layout, find_columns
from calib.datasets.robot.names import with_joint_names, with_labels
from calib.datasets.robot.timing import REGULAR, Timing, episodes_in, measure_timing
from calib.datasets.tables import Table
from calib.models.robot.config import SECONDS, RobotConfig

type Stretch = dict[str, np.ndarray]  # for each role that the logs have, (samples, its columns)
CONDITION_SET = "conditions"  # a further key of a stretch, if the logs have conditions
FEWEST_SAMPLES = 10  # in a stretch; fewer are mostly its two ends, where velocities are guessed
_BYTES_PER_CELL = 32  # a float, in the four copies that reading holds at once


@dataclass(frozen=True)
class Logs:
    """Samples as they were logged, with time in seconds and joints in the layout's order."""

    name: str
    rows: int
    columns: dict[str, list[str]]
    stretches: list[Stretch]
    timing: Timing
    findings: list[Finding]
    format: str = "table"
    facts: Sequence[tuple[str, str]] = ()  # of the first file

    def joined(self, role: str) -> np.ndarray:
        return np.concatenate([stretch[role] for stretch in self.stretches])


def name_joints(
    table: Table, joints: Sequence[str], config: RobotConfig
) -> tuple[Table, Finding | None]:
    if table.labels and not joints[0].startswith("#"):  # with no model, joints have only numbers
        return with_labels(table, joints, config.columns)
    return with_joint_names(table, joints)


def read_logs(
    tables: Sequence[Table],
    layout: Layout,
    config: RobotConfig,
    condition_sets: np.ndarray | None = None,
) -> Logs:
    """`condition_sets` has an index for each table."""
    name = tables[0].name + (f" and {len(tables) - 1} more" if len(tables) > 1 else "")
    if absent := next((t.absent for t in tables if t.absent and "ctrl" not in config.columns), ""):
        raise InputError(absent)
    named = [name_joints(table, layout.joints, config) for table in tables]
    tables = [table for table, _ in named]
    columns, files, rows = _shared_columns(tables, layout, config, name), [], 0
    with progress_bar("Reading", len(tables), " files") as bar:
        for index, table in enumerate(tables):
            file, count = _read_file(table, columns, config)
            if condition_sets is not None:
                file[CONDITION_SET] = np.full(file["time"].shape, condition_sets[index])
            files.append(file)
            rows += count
            check_size(name, _BYTES_PER_CELL * rows * sum(map(len, columns.values())))
            bar.update()

    timing, stretches, short = measure_timing([file["time"][:, 0] for file in files], name), [], 0
    for file in files:
        for kept in episodes_in(file["time"][:, 0], file.get("episode", 0 * file["time"])[:, 0]):
            if len(kept) < FEWEST_SAMPLES:
                short += len(kept)
            else:
                stretches.append({role: part[kept] for role, part in file.items()})
    if not stretches:
        raise InputError(f"{name} has no {FEWEST_SAMPLES} whole rows in a row. Give a longer log.")
    incomplete = rows - sum(len(file["time"]) for file in files)
    findings = [
        *dict.fromkeys(finding for _, finding in named if finding),
        Finding("not_finite", incomplete, "rows have an empty or NaN cell; left out"),
        Finding("repeats", timing.repeats, "rows repeat the time before them; left out"),
        Finding(
            "dropouts", timing.dropouts, "samples are missing; the command before each is held"
        ),
        Finding("short", short, "rows lie in stretches too short to use; left out"),
        Finding("gaps", timing.gaps, "gaps in time; an episode ends at each"),
        Finding(
            "jitter",
            rows * (timing.jitter > REGULAR),
            f"rows are unevenly timed, by {timing.jitter:.0%} of a period; resampled",
        ),
    ]
    findings = [finding for finding in findings if finding.rows]
    return Logs(name, rows, columns, stretches, timing, findings, tables[0].format, tables[0].facts)


def _read_file(
    table: Table, columns: dict[str, list[str]], config: RobotConfig
) -> tuple[Stretch, int]:
    """Its whole rows, and how many rows it has that are not blank."""
    names = [name for group in columns.values() for name in group]
    values = table.read(names)
    values = values[~np.isnan(values).all(axis=1)]
    finite = np.isfinite(values)
    if not finite.any(axis=0).all():
        empty = names[finite.any(axis=0).argmin()]
        raise InputError(f"The column {empty} of {table.name} holds no number.")
    parts = np.hsplit(values, np.cumsum([len(group) for group in columns.values()])[:-1])
    file = dict(zip(columns, parts, strict=True))
    if config.rate:
        file["time"] = np.arange(len(values))[:, None] / config.rate
    else:
        file["time"] = file["time"] * SECONDS[config.time_unit]
    return {role: part[finite.all(axis=1)] for role, part in file.items()}, len(values)


def _shared_columns(
    tables: Sequence[Table], layout: Layout, config: RobotConfig, name: str
) -> dict[str, list[str]]:
    given = ({"time": "none"} if config.rate else {}) | config.columns
    common = [column for column in tables[0].columns if all(column in t.columns for t in tables)]
    try:
        columns = find_columns(common, layout, given, name)
    except InputError:
        if len(common) < max(len(table.columns) for table in tables):
            # The file with the fewest columns is the likeliest cause, so let it speak first.
            barest = min(tables, key=lambda table: len(table.columns))
            find_columns(barest.columns, layout, given, barest.name)
        raise
    if ("time" in columns) == bool(config.rate):
        cause = "was given both a time column and --rate" if config.rate else "has no time column"
        raise InputError(f"{name} {cause}. Give either --rate HZ or --columns time=NAME.")
    return columns
