"""From the paths that a user names to tables."""

import os
import re
from pathlib import Path
from typing import Any

from calib.core.errors import InputError
from calib.datasets.log_files import is_bag, logs_in
from calib.datasets.robot.lerobot import INFO, describe
from calib.datasets.tables import Table, open_table
from calib.models.robot.config import RobotConfig


def open_logs(sources: Any, config: RobotConfig) -> list[Table]:
    sources = sources if isinstance(sources, list | tuple) else [sources]
    if not sources or not all(isinstance(source, str | os.PathLike) for source in sources):
        raise InputError("No log was given. With --model, name CSV, TSV or Parquet files, or bags.")
    tables = [table for source in sources for table in _open(Path(source).expanduser(), config)]
    if not tables:
        raise InputError("No log was given, but only the table of conditions. Name the logs too.")
    formats = {table.format for table in tables}
    if config.topics and "bag" not in formats:
        raise InputError("--topics would have no effect: no log is a bag. Leave it out.")
    if config.motor_calibration and formats != {"LeRobot"}:
        raise InputError("--motor_calibration is for a LeRobot dataset. Give the dataset's folder.")
    return tables


def _open(path: Path, config: RobotConfig) -> list[Table]:
    if str(path.resolve()) == config.conditions:  # it may lie among the logs
        return []
    if is_bag(path):
        from calib.datasets.robot.bags.reading import open_bag  # rosbags is slow to import

        return [open_bag(path, config.topics)]
    if not path.is_dir():
        numbers = re.split("[+ ]+", "+".join(config.columns.values()))
        return [open_table(path, first_number=int("0" not in numbers))]
    if not (files := logs_in(path)):
        raise InputError(f"The folder {path} holds no CSV, TSV or Parquet file, and no bag.")
    tables = [table for file in files for table in _open(file, config)]
    return describe(tables, path / INFO) if (path / INFO).is_file() else tables
