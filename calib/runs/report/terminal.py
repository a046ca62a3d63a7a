"""Results and inspections on the terminal."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from calib.core.errors import printable
from calib.datasets.log import Finding
from calib.runs.calibration import Calibration
from calib.runs.report.wording import COLUMNS, facts, notes, parameter_rows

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


def print_facts(lines: Iterable[tuple[str, str]], findings: Sequence[Finding]) -> None:
    audit = [str(finding) for finding in findings] or ["nothing wrong was found"]
    for label, text in (*lines, ("Audit", audit[0]), *(("", text) for text in audit[1:])):
        print(f"{label:<16}{printable(text)}")
