"""The table that `--conditions` names: a row for each log, and a column for each parameter."""

import csv
import io
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path, PureWindowsPath

from calib.core.errors import InputError
from calib.core.files import reading
from calib.models.conditions import FILE

_DELIMITERS = ",;\t"


def read_conditions(path: Path, logs: Sequence[str]) -> list[dict[str, str]]:
    """The row of each log, going by its file name. Rows of other logs are ignored."""
    if twice := _repeated(logs):
        raise InputError(f"Two logs are named {twice}, so {path.name} cannot tell them apart.")
    rows = _read_rows(path)
    # A path may have either kind of slash, and PureWindowsPath takes both.
    names = [PureWindowsPath(row[FILE]).name for row in rows]
    if twice := _repeated([name for name in names if name in logs]):
        raise InputError(f"{path.name} has two rows for {twice}. Remove one.")
    by_name = dict(zip(names, rows, strict=True))
    if missing := [log for log in logs if log not in by_name]:
        more = f" and {len(missing) - 1} more" if missing[1:] else ""
        raise InputError(
            f"{path.name} has no row for {missing[0]}{more}. "
            "Give --conditions a table with a row for each log."
        )
    return [by_name[log] for log in logs]


def _repeated(names: Sequence[str]) -> str | None:
    return next((name for name, count in Counter(names).items() if count > 1), None)


def _read_rows(path: Path) -> list[dict[str, str]]:
    """Blank lines and unnamed, empty columns are left out."""
    with reading(path, "Give --conditions a CSV file in UTF-8."):
        text = path.read_text(encoding="utf-8-sig").replace("\N{MINUS SIGN}", "-")
    try:
        delimiter, header, lines = _find_header(text, path.name)
    except csv.Error as error:
        raise InputError(f"{path} cannot be read as a table ({error}).") from error
    if twice := _repeated([name for name in header if name]):
        raise InputError(f"{path.name} has two columns named {twice}. Remove one.")
    rows = []
    for line in lines:
        cells = list(zip_longest(header, line))
        if any(cell is None if name else cell for name, cell in cells):
            raise InputError(
                f"In {path.name}, the row `{delimiter.join(line)}` does not match the header's "
                "columns."
            )
        point = "," if delimiter == "," else "."  # beside another delimiter, a comma is a point
        rows.append({n: c if n == FILE else c.replace(",", point) for n, c in cells if n})
    return rows


def _find_header(text: str, name: str) -> tuple[str, list[str], list[list[str]]]:
    """The delimiter, the header and the rows below it. A title may stand above."""
    for delimiter in _DELIMITERS:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        lines = [[cell.strip() for cell in line] for line in reader]
        for number, line in enumerate(lines):
            header = [FILE if cell.lower() == FILE else cell for cell in line]
            if FILE in header and set(header) - {FILE, ""}:
                return delimiter, header, [row for row in lines[number + 1 :] if any(row)]
    raise InputError(
        f"{name} needs a header with a `{FILE}` column and a column for each parameter, such as "
        f"{FILE},mass:load."
    )
