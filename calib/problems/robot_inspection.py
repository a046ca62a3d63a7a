"""What a robot's logs hold, for `calib inspect`."""

from typing import Any

import numpy as np

from calib.datasets.log import Finding
from calib.datasets.robot.checks import check_velocities, copied_commands, excitation
from calib.datasets.robot.columns import count_joints
from calib.datasets.robot.files import open_logs
from calib.datasets.robot.frozen import without_frozen
from calib.datasets.robot.joints import Joints, extent
from calib.datasets.robot.logs import read_logs
from calib.datasets.tables import Table
from calib.problems.config import FitConfig
from calib.problems.robot_reading import read_robot


def inspect_logs(sources: Any, config: FitConfig) -> tuple[list[tuple[str, str]], list[Finding]]:
    """With no model, the joints are those that the log names or numbers."""
    if config.model:
        task, data, reading = read_robot(sources, config)
        logs, findings, changes = reading.logs, list(data.findings), task.options["changes"]
    else:
        tables = open_logs(sources, config)
        joints = Joints.unmodelled(_joints_in(tables[0], config))
        logs, changes = without_frozen(read_logs(tables, joints.layout, config), joints), []
        check_velocities(logs)
        findings = [*logs.findings, *copied_commands(logs), *excitation(logs, joints.layout)]
    timing, seconds = logs.timing, sum(np.ptp(stretch["time"]) for stretch in logs.stretches)
    ranges = np.ptp(extent(logs.joined("qpos")), axis=0)
    facts = [
        ("Data", logs.name),
        *logs.facts,
        ("Rows", f"{logs.rows:,}, in {len(logs.stretches):,} stretches of {seconds:,.1f} s in all"),
        ("Timing", f"{1 / timing.period:.4g} Hz, with a jitter of {timing.jitter:.1%}"),
        ("Dropouts", f"{timing.dropouts:,} samples, and {timing.gaps:,} longer gaps"),
        (
            "Excitation",
            f"the joints' ranges of motion are {ranges.min():.3g} to {ranges.max():.3g}",
        ),
        *((role, " to ".join(dict.fromkeys([c[0], c[-1]]))) for role, c in logs.columns.items()),
        *(("Model", change) for change in changes),
    ]
    return facts, findings


def _joints_in(table: Table, config: FitConfig) -> list[str]:
    if table.format != "bag":
        return [f"#{n + 1}" for n in range(count_joints(table.columns, config.columns))]
    # A bag often has joints that nothing commands, such as a gripper's second finger.
    positions, *others = table.labels.items()
    commanded = {label for family, labels in others if "command" in family for label in labels}
    return [label for label in positions[1] if label in commanded] or list(positions[1])
