"""Giving each simulation of a batch the conditions of the log that it replays."""

from collections.abc import Callable, Sequence

import mujoco
import numpy as np

from calib.models.mujoco.model import MujocoModel
from calib.models.mujoco.parameters import find_parameters, model_field, read_values, write_values
from calib.models.parameters import Parameter


class ConditionWriter:
    def __init__(
        self, model: MujocoModel, compiled: mujoco.MjModel, field_of: Callable[[str], np.ndarray]
    ) -> None:
        self._compiled, self._field_of = compiled, field_of
        # A mass keeps the inertia in its present proportions, which may have been fitted.
        self._conditions = [
            find_parameters(compiled if name.startswith("mass:") else model.stock, [name])[0]
            for name in model.task.conditions
        ]
        self._fields = {target.field for each in self._conditions for target in each.targets}

    def write(
        self,
        parameters: Sequence[Parameter],
        values: np.ndarray,
        cells: np.ndarray,
        rows: np.ndarray,
    ) -> None:
        """`values` are the rows' own. `cells` are each condition's scale, and then each shift."""
        for field in self._fields:  # earlier conditions must not compound
            self._field_of(field)[rows] = model_field(self._compiled, field)
        write_values(parameters, values, self._field_of, rows)
        own = np.column_stack([read_values(p, self._field_of, rows) for p in self._conditions])
        scales, shifts = np.hsplit(cells, 2)
        # The others are written again, since an inertia follows its body's mass.
        both = np.hstack([values, scales * own + shifts])
        write_values([*parameters, *self._conditions], both, self._field_of, rows)
