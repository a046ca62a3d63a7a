"""What a robot's logs hold, for `calib inspect`."""

from typing import Any

import numpy as np

from calib.datasets.log import Finding
from calib.datasets.robot.checks import check_velocities, excitation
from calib.datasets.robot.columns import Layout, count_joints
from calib.datasets.robot.logs import open_logs, read_logs
from calib.problems.config import FitConfig
from calib.problems.robot_reading import read_robot


def inspect_logs(sources: Any, config: FitConfig) -> tuple[list[tuple[str, str]], list[Finding]]:
    """With no model, the joints are the numbered columns."""
    if config.model:
        task, data, logs = read_robot(sources, config)
        findings, changes = list(data.findings), task.options["changes"]
    else:
        tables = open_logs(sources)
        joints = [f"#{n + 1}" for n in range(count_joints(tables[0].columns, config.columns))]
        layout = Layout(joints, [(name, number) for number, name in enumerate(joints)])
        logs, changes = read_logs(tables, layout, config), []
        check_velocities(logs)
        findings = [*logs.findings, *excitation(logs, layout)]
    timing, seconds = logs.timing, sum(np.ptp(stretch["time"]) for stretch in logs.stretches)
    ranges = np.ptp(np.quantile(logs.joined("qpos"), [0.01, 0.99], axis=0), axis=0)
    facts = [
        ("Data", logs.name),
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
