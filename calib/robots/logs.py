"""A robot's log files as episodes, with what is wrong with them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from calib.datasets.audit import Finding
from calib.datasets.columns import check_size
from calib.datasets.tables import Table, open_table
from calib.errors import InputError
from calib.progress import progress_bar
from calib.robots.columns import Layout, find_columns
from calib.robots.config import SECONDS, RobotConfig
from calib.robots.timing import Timing, episodes_in, measure_timing

Stretch = dict[str, np.ndarray]  # for each role that the logs have, (samples, its columns)
_FEWEST_SAMPLES = 10  # in a stretch


@dataclass(frozen=True)
class Logs:
    """Samples as they were logged, with time in seconds and joints in the layout's order."""

    name: str
    rows: int
    columns: dict[str, list[str]]
    stretches: list[Stretch]
    timing: Timing
    findings: list[Finding]

    def joined(self, role: str) -> np.ndarray:
        return np.concatenate([stretch[role] for stretch in self.stretches])


def open_logs(sources: Any) -> list[Table]:
    sources = sources if isinstance(sources, list | tuple) else [sources]
    if not sources or not all(isinstance(source, str | os.PathLike) for source in sources):
        raise InputError("No log was given. With --model, name CSV, TSV or Parquet files.")
    paths = [Path(source).expanduser() for source in sources]
    # A LeRobot dataset is a folder, with its frames under data/.
    found = [sorted(path.glob("data/**/*.parquet")) or [path] for path in paths]
    return [open_table(path) for group in found for path in group]


def read_logs(tables: Sequence[Table], layout: Layout, config: RobotConfig) -> Logs:
    name = tables[0].name + (f" and {len(tables) - 1} more" if len(tables) > 1 else "")
    columns, files, rows = _shared_columns(tables, layout, config, name), [], 0
    roles, names = list(columns), [column for group in columns.values() for column in group]
    with progress_bar("Reading", len(tables), " files") as bar:
        for table in tables:
            values = table.read(names)
            values = values[~np.isnan(values).all(axis=1)]  # blank rows
            if empty := [
                n
                for n, column in zip(names, values.T, strict=True)
                if not np.isfinite(column).any()
            ]:
                raise InputError(f"The column {empty[0]} of {table.name} holds no number.")
            rows += len(values)
            check_size(name, 32 * rows * len(names))
            parts = np.hsplit(values, np.cumsum([len(columns[role]) for role in roles])[:-1])
            file = dict(zip(roles, parts, strict=True))
            counted = np.arange(len(values))[:, None] / (config.rate or 1)
            file["time"] = file["time"] * SECONDS[config.time_unit] if "time" in file else counted
            files.append(
                {role: part[np.isfinite(values).all(axis=1)] for role, part in file.items()}
            )
            bar.update()

    timing, stretches = measure_timing([file["time"][:, 0] for file in files], name), []
    for file in files:
        labels = file.get("episode", 0 * file["time"])[:, 0]
        episodes = episodes_in(file["time"][:, 0], labels, timing.period) if len(labels) else []
        stretches += [
            {r: part[kept] for r, part in file.items()}
            for kept in episodes
            if len(kept) >= _FEWEST_SAMPLES
        ]
    if not stretches:
        raise InputError(f"{name} has no {_FEWEST_SAMPLES} whole rows in a row. Give a longer log.")
    incomplete = rows - sum(len(file["time"]) for file in files)
    findings = [
        Finding("not_finite", incomplete, "rows have an empty or NaN cell; left out"),
        Finding("repeats", timing.repeats, "rows repeat the time before them; left out"),
        Finding(
            "dropouts", timing.dropouts, "samples are missing; the command before each is held"
        ),
        Finding("gaps", timing.gaps, "gaps in time; an episode ends at each"),
        Finding(
            "jitter",
            rows * (timing.jitter > 0.02),
            f"rows are unevenly timed, by {timing.jitter:.0%} of a period; resampled",
        ),
    ]
    return Logs(name, rows, columns, stretches, timing, [f for f in findings if f.rows])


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
