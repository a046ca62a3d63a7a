"""Results and inspections on the terminal."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from calib.calibration import Calibration
from calib.datasets.audit import Finding
from calib.errors import printable
from calib.report.wording import COLUMNS, facts, notes, parameter_rows

if TYPE_CHECKING:  # `fit` and `inspect` print too, and need none of evaluation's imports
    from calib.evaluating import Evaluation

_COLOURS = {"good": "green", "approximate": "yellow", "poor": "red"}


def print_calibration(calibration: Calibration) -> None:
    console = Console(width=400)  # the table takes what it needs, and no name is cut short
    verdict = (f"Verdict: {calibration.verdict}. ", f"bold {_COLOURS[calibration.verdict]}")
    console.print(Text.assemble(verdict, calibration.reason), soft_wrap=True)
    table = Table(*COLUMNS, box=box.SIMPLE_HEAD)
    for row in parameter_rows(calibration):
        table.add_row(*(Text(printable(cell)) for cell in row))
    console.print(table if table.rows else "")
    print_facts(
        [*(("Note", note) for note in notes(calibration)), *facts(calibration)],
        calibration.data.findings,
    )


def print_evaluation(result: Evaluation) -> None:
    episodes, length = len(result.returns), np.mean(result.lengths)
    print(f"{'Environment':<16}{result.env}")
    print(f"{'Return':<16}{result.mean:,.1f} +- {result.std:,.1f} between episodes")
    print(f"{'Episodes':<16}{episodes:,}, of {length:,.0f} steps on average")
    if result.d4rl_score is not None:
        print(f"{'D4RL score':<16}{result.d4rl_score:.1f}")


def print_seeds(results: dict[int, Evaluation]) -> None:
    means = [result.mean for result in results.values()]
    for seed, mean in zip(results, means, strict=True):
        print(f"{f'Seed {seed}':<16}{mean:,.1f}")
    print(f"{'Return':<16}{np.mean(means):,.1f} +- {np.std(means):,.1f} between seeds")


def print_facts(lines: Iterable[tuple[str, str]], findings: Sequence[Finding]) -> None:
    audit = [str(finding) for finding in findings] or ["nothing wrong was found"]
    for label, text in (*lines, ("Audit", audit[0]), *(("", text) for text in audit[1:])):
        print(f"{label:<16}{printable(text)}")
