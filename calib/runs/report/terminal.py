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
_WIDTH = 400  # columns; a table takes what it needs, and no name is cut short


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # rich would exit with 1, which here means that some runs failed


def print_verdict(verdict: str, reason: str) -> None:
    label = (f"Verdict: {verdict}. ", f"bold {_COLOURS[verdict]}")
    _Console().print(Text.assemble(label, printable(reason)), soft_wrap=True)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*columns, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    _Console(width=_WIDTH).print(table if table.rows else "")


def print_calibration(calibration: Calibration) -> None:
    print_verdict(calibration.verdict, calibration.reason)
    print_table(COLUMNS, parameter_rows(calibration))
    print_facts(
        [*(("Note", note) for note in notes(calibration)), *facts(calibration)],
        calibration.data.findings,
    )


def print_facts(lines: Iterable[tuple[str, str]], findings: Sequence[Finding | str]) -> None:
    audit = [str(finding) for finding in findings] or ["nothing wrong was found"]
    for label, text in (*lines, ("Audit", audit[0]), *(("", text) for text in audit[1:])):
        print(f"{label:<16}{printable(text)}")
