"""A MiniGrid level generator with free and fixed parameters."""

from collections.abc import Iterable
from dataclasses import dataclass

from calib.models.grid.tasks import GridTask
from calib.models.model import Model
from calib.models.parameters import Parameter, select


@dataclass(frozen=True)
class GridModel(Model):
    kind = "minigrid"

    task: GridTask

    def find(self, patterns: Iterable[str]) -> list[Parameter]:
        return select(self.task.parameters, patterns)
