"""The table that `--conditions` names: a row for each log, and a column for each parameter."""

import csv
import io
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from calib.core.errors import InputError
from calib.core.files import reading
from calib.models.conditions import FILE

_DELIMITERS = ",;\t"


def read_conditions(path: Path, logs: Sequence[str]) -> list[dict[str, str]]:
    """The row of each log, going by its file name. Rows of other logs are ignored."""
    if twice := _repeated(logs):
        raise InputError(f"Two logs are named {twice}, so {path.name} cannot tell them apart.")
    header, *lines = _read_cells(path)
    rows = [dict(zip(header, line, strict=True)) for line in lines]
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


def _read_cells(path: Path) -> list[list[str]]:
    """The header and the rows, all equally long, without blank lines and columns."""
    with reading(path, "Give --conditions a CSV file in UTF-8."):
        text = path.read_text(encoding="utf-8-sig")
    delimiter = max(_DELIMITERS, key=text.lstrip().partition("\n")[0].count)
    cells = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    header, *lines = [row for row in ([c.strip() for c in row] for row in cells) if any(row)] or [
        []
    ]
    header = [FILE if name.lower() == FILE else name for name in header]
    named = [index for index, name in enumerate(header) if name]
    if FILE not in header or len(named) < 2:
        raise InputError(
            f"{path.name} needs a header with a `{FILE}` column and a column for each parameter, "
            f"such as {FILE},mass:load."
        )
    if twice := _repeated([header[index] for index in named]):
        raise InputError(f"{path.name} has two columns named {twice}. Remove one.")
    table = [[header[index] for index in named]]
    for line in lines:
        if len(line) <= named[-1] or any(c for i, c in enumerate(line) if i not in named):
            raise InputError(
                f"In {path.name}, the row `{delimiter.join(line)}` does not match the header's "
                f"{len(named)} columns."
            )
        if delimiter != ",":  # such a spreadsheet writes decimal commas
            line = [
                c if header[i : i + 1] == [FILE] else c.replace(",", ".")
                for i, c in enumerate(line)
            ]
        table.append([line[index] for index in named])
    return table
