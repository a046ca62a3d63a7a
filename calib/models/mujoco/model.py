"""A MuJoCo model with free and fixed parameters. Its state can be set."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import mujoco
import numpy as np

from calib.models.model import Model
from calib.models.mujoco.parameters import find_parameters, read_value, write_model
from calib.models.mujoco.specs import edit_xml, export_xml, load_model, parse_model, stock_model
from calib.models.mujoco.task import MujocoTask
from calib.models.parameters import Parameter, expand_values


@dataclass(frozen=True)
class MujocoModel(Model):
    kind = "mujoco"

    task: MujocoTask

    @property
    def stock(self) -> mujoco.MjModel:
        return stock_model(self.task, self.engine)

    @cached_property
    def held(self) -> list[Parameter]:
        """The fixed parameters."""
        return self.find(self.fixed)

    def find(self, patterns: Iterable[str], strict: bool = True) -> list[Parameter]:
        found = find_parameters(self.stock, patterns, strict)
        return [replace(parameter, prior=self.task.prior) for parameter in found]

    def freeing(self, *names: str) -> Self:
        """This model with more free parameters, the last, which start where they now stand."""
        added, compiled = self.find(names), self.compile()
        values = [
            min(max(self.fixed.get(p.name, read_value(compiled, p)), p.low), p.high) for p in added
        ]
        fixed = {name: value for name, value in self.fixed.items() if name not in names}
        return replace(self, free=(*self.free, *added), point=(*self.point, *values), fixed=fixed)

    def without(self, *names: str) -> Self:
        kept = [index for index, name in enumerate(self.names) if name not in names]
        return replace(self, free=tuple(self.free[i] for i in kept)).at(self.point[i] for i in kept)

    def moved_to(self, other: MujocoModel) -> Self:
        """The same parameters and values, on the other's version of the body and its engine."""
        found = {p.name: p for p in other.find(p.name for p in self.free if not p.tied)}
        pairs = ((p, found.get(p.name, p)) for p in self.free)
        free = tuple(replace(p, nominal=new.nominal, targets=new.targets) for p, new in pairs)
        return replace(self, task=other.task, engine=other.engine, free=free)

    def compile(self) -> mujoco.MjModel:
        """A fresh MjModel, at the present values."""
        if self.model_xml is None:
            compiled = load_model(self.task, self.engine, self.fixed, "delay" in self.names)
        else:
            compiled = parse_model(self.task, self.model_xml)
        if self.free:
            self.write(compiled, np.array(self.point))
        return compiled

    def write(self, compiled: mujoco.MjModel, values: np.ndarray) -> None:
        """Set the free parameters. Fixed ones are written again, in case those overlap them."""
        write_model(compiled, [*self.free, *self.held], [*values, *self.fixed.values()])

    def export(self) -> str:
        return export_xml(self.task, self.engine, self.values)

    def edit(self, xml: str, values: Mapping[str, float]) -> str:
        """An export of this model with these values, and otherwise as it stands."""
        edited = parse_model(self.task, xml)
        # An element's own value wins over a whole-model one, so it is written again.
        own = {p.name: read_value(edited, p) for p in self.held if p.element}
        return edit_xml(self.task, self.engine, xml, own | expand_values(self.find, values))
