"""Parameters that are known to differ between logs, such as a payload or a servo's gain.

A log's value is scale * the model's value + shift. So `0.535` is (0, 0.535), `x0.5` is (0.5, 0),
and an empty cell is (1, 0).
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import mujoco
import numpy as np

from calib.core.errors import InputError
from calib.models.mujoco.parameters import find_parameters, read_value
from calib.models.parameters import Parameter

FILE = "file"  # the column that names each row's log
_FACTOR_MARKS = ("x", "X", "\N{MULTIPLICATION SIGN}")


@dataclass(frozen=True)
class Conditions:
    """The distinct sets of conditions, one in each row."""

    names: tuple[str, ...]  # of parameters
    scales: np.ndarray  # (sets, names)
    shifts: np.ndarray

    @classmethod
    def parse(
        cls, rows: Sequence[Mapping[str, object]], model: mujoco.MjModel
    ) -> tuple[Conditions, np.ndarray]:
        """From rows with the same keys, which are patterns. Also the set that each row has."""
        columns: dict[str, list[tuple[float, float]]] = {}
        for pattern in (key for key in rows[0] if key != FILE):
            for parameter in find_parameters(model, [pattern]):
                if parameter.name in columns:
                    raise InputError(f"The conditions give {parameter.name} twice. Give it once.")
                columns[parameter.name] = [_parse_cell(row, pattern, parameter) for row in rows]
        cells = np.array(list(columns.values())).reshape(len(columns), len(rows), 2)
        distinct, sets = np.unique(cells.swapaxes(0, 1), axis=0, return_inverse=True)
        return cls(tuple(columns), distinct[..., 0], distinct[..., 1]), sets

    @property
    def known(self) -> set[str]:
        """The parameters that every log states outright, which leaves nothing to fit."""
        return {n for n, scales in zip(self.names, self.scales.T, strict=True) if not scales.any()}

    def values(self, index: int, stock: mujoco.MjModel, model: mujoco.MjModel) -> dict[str, float]:
        """Those of `model` under one set of conditions. `stock` has no parameter changed."""
        own = [read_value(model, parameter) for parameter in find_parameters(stock, self.names)]
        values = self.scales[index] * own + self.shifts[index]
        return dict(zip(self.names, values.tolist(), strict=True))


def _parse_cell(
    row: Mapping[str, object], pattern: str, parameter: Parameter
) -> tuple[float, float]:
    text = str(row[pattern]).strip()
    if not text:
        return 1.0, 0.0
    is_factor = text.startswith(_FACTOR_MARKS)
    try:
        number = float(text[is_factor:])
    except ValueError:
        number = math.nan
    if not math.isfinite(number) or (is_factor and number <= 0):
        where = f" for {row[FILE]}" if FILE in row else ""
        raise InputError(
            f"The conditions give {pattern} the value {text!r}{where}. Use a number such as "
            "0.535, or a positive factor such as x0.5."
        )
    if is_factor:
        return number, 0.0
    parameter.check(number)
    return 0.0, number
