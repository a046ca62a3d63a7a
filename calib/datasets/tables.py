"""CSV, TSV and Parquet files as named columns of numbers."""

import csv
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from calib.core.errors import InputError

MOST_BYTES, MOST_ROWS = 4 * 2**30, 20_000_000  # of a file
_HEAD_LINES = 200  # searched for the header; a logger's preamble is shorter
_LONGEST_LINE = 100_000  # characters; a binary file may have no line ends at all
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)
_MISSING = pa.array(["", "na", "n/a", "#n/a", "null", "none"])


@dataclass(frozen=True)
class Table:
    name: str
    columns: list[str]  # in lower case; entry i of a list column is `NAME[i]`
    read: Callable[[Sequence[str]], np.ndarray]  # (rows, those columns), NaN where empty
    read_text: Callable[[Sequence[str]], np.ndarray]  # the same as strings, "" where empty
    format: Literal["table", "LeRobot", "bag"] = "table"
    # Where the file says which joint a column is of: by family, as `position_{}`, and then by that
    # name, the column. The positions' family is the first.
    labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    facts: Sequence[tuple[str, str]] = ()  # for `calib inspect`
    absent: str = ""  # why it has no commands, where its format can tell


def open_table(path: Path, first_number: int = 1) -> Table:
    """With no header, the columns are named by their numbers."""
    if not path.is_file():
        raise InputError(f"{path} is not a file. With --model, give CSV, TSV or Parquet logs.")
    if path.stat().st_size > MOST_BYTES:
        raise _too_large(path)
    try:
        return (
            _open_parquet(path)
            if path.suffix.lower() in (".parquet", ".pq")
            else _open_text(path, first_number)
        )
    except (pa.ArrowException, csv.Error) as error:
        raise InputError(f"{path} cannot be read as a table ({error}). Export it again.") from error


def normalise(name: str) -> str:
    """`Joint Pos-1` and `joint_pos_1` are one name."""
    return re.sub(r"[\s_-]+", "_", name.strip().lower())


def _too_large(path: Path) -> InputError:
    return InputError(
        f"{path} is over the limit of 4 GiB or {MOST_ROWS:,} rows. Give a part of it."
    )


def _open_parquet(path: Path) -> Table:
    places = dict[str, tuple[str, int | None]]()
    with pyarrow.parquet.ParquetFile(path) as file:  # a dataset may have thousands of files
        if file.metadata.num_rows > MOST_ROWS:
            raise _too_large(path)
        first = next(file.iter_batches(1), pa.table({})).to_pylist()
    for row in first:
        for name, value in row.items():
            entries = range(len(value)) if isinstance(value, list) else [None]
            places |= {normalise(name if i is None else f"{name}[{i}]"): (name, i) for i in entries}

    def cells(names: Sequence[str], kind: pa.DataType) -> list[pa.ChunkedArray]:
        wanted, columns = [places[name] for name in names], []
        try:
            with pyarrow.parquet.ParquetFile(path) as file:
                table = file.read(list({name for name, _ in wanted}))
            for name, entry in wanted:
                column = table[name] if entry is None else pc.list_element(table[name], entry)
                columns.append(column.cast(kind, safe=False))
        except pa.ArrowException as error:
            raise InputError(f"{path.name} does not hold plain numbers there ({error}).") from error
        return columns

    return Table(
        path.name,
        list(places),
        lambda names: np.column_stack([c.to_numpy() for c in cells(names, pa.float64())]),
        lambda names: _texts(cells(names, pa.string())),
    )


def _open_text(path: Path, first_number: int) -> Table:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = [file.readline(_LONGEST_LINE) for _ in range(_HEAD_LINES)]
    layouts = [found for delimiter in "\t;, " if (found := _find_header(lines, delimiter))]
    if not layouts:
        raise InputError(
            f"{path} has no rows of numbers. Save it as UTF-8 text, with commas, semicolons or "
            "tabs between the columns."
        )
    delimiter, header, first_row = min(layouts, key=lambda layout: not any(layout[1]))
    if not any(header):
        header = [str(number) for number, _ in enumerate(header, first_number)]

    def cells(names: Sequence[str]) -> list[pa.ChunkedArray]:
        if twice := [name for name in names if header.count(name) > 1]:
            raise InputError(f"{path.name} has two columns named {twice[0]!r}. Rename one.")
        places = [str(header.index(name)) for name in names]
        table = _read_cells(path, delimiter, len(header), first_row, set(places))
        return [table[place] for place in places]

    def read(names: Sequence[str]) -> np.ndarray:
        columns = zip(cells(names), names, strict=True)
        return np.column_stack([_numbers(c, f"{path.name}'s {name}") for c, name in columns])

    return Table(path.name, header, read, lambda names: _texts(cells(names)))


def _texts(columns: list[pa.ChunkedArray]) -> np.ndarray:
    return np.column_stack([column.fill_null("").to_numpy().astype(str) for column in columns])


def _find_header(lines: list[str], delimiter: str) -> tuple[str, list[str], int] | None:
    """The names are above the first full row of numbers, perhaps with a line of units between.

    They are empty where there are none. Spaces are read only as `numpy.savetxt` writes them.
    """
    rows = [
        [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter), [])]
        for line in lines
    ]
    widest = max(sum(bool(_NUMBER.fullmatch(cell)) for cell in row) for row in rows)
    for number, row in enumerate(rows):
        # A title may hold a number or a date, but not half as many as a row of samples does.
        if sum(bool(_NUMBER.fullmatch(cell)) for cell in row) > max(widest / 2, 1):
            above = [  # a trailing delimiter may add one cell to either line
                other
                for other in rows[:number]  # a spreadsheet pads a title with empty cells
                if sum(map(bool, other)) > 1 and abs(len(other) - len(row)) < 2
            ]
            if delimiter == " " and not all(map(_NUMBER.fullmatch, row)):
                continue
            if not above or delimiter == " ":
                return delimiter, [""] * len(row), number
            header = max(reversed(above), key=lambda names: len(set(names) - {""}))
            names = [normalise(name.removeprefix("#")) for name in header]
            return delimiter, [*names, ""][: len(row)], number
    return None


def _read_cells(path: Path, delimiter: str, width: int, skipped: int, wanted: set[str]) -> pa.Table:
    ragged: list[Any] = []
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _LONGEST_LINE, 0))
        tail = file.read().rstrip()

    def note(row: Any) -> str:
        if row.text.strip(f"{delimiter} \t") and not row.text.startswith("#"):
            ragged.append(row)
            # A logger that was stopped may have cut its last line short.
            return "skip" if tail.endswith(b"\n" + row.text.encode().rstrip()) else "error"
        return "skip"

    try:
        table = pyarrow.csv.read_csv(
            pa.OSFile(str(path)),
            pyarrow.csv.ReadOptions(
                use_threads=False, skip_rows=skipped, column_names=list(map(str, range(width)))
            ),
            pyarrow.csv.ParseOptions(delimiter=delimiter, invalid_row_handler=note),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(wanted, pa.string()), include_columns=list(wanted)
            ),
        )
    except (pa.ArrowException, UnicodeError) as error:
        cause = (
            f"line {ragged[0].number} has {ragged[0].actual_columns} of {width} columns"
            if ragged
            else error
        )
        raise InputError(
            f"{path.name} cannot be read: {cause}. Give every row the header's columns."
        ) from error
    if len(table) > MOST_ROWS:
        raise _too_large(path)
    return table


def _numbers(cells: pa.ChunkedArray, where: str) -> np.ndarray:
    cells = pc.utf8_lower(pc.utf8_trim_whitespace(cells))
    cells = pc.replace_substring(cells, "\N{MINUS SIGN}", "-")  # as some locales write it
    if all(pc.any(pc.match_substring(cells, mark)).as_py() for mark in ",."):
        raise InputError(
            f"{where} column has both commas and points. Save it with no thousands mark."
        )
    cells = pc.if_else(pc.is_in(cells, _MISSING), None, pc.replace_substring(cells, ",", "."))
    try:
        return cells.cast(pa.float64()).to_numpy()
    except pa.ArrowException as error:
        raise InputError(
            f"{where} column holds something that is not a number ({error})."
        ) from error
