"""One way to read a robot's logs, and the corrections that lead to another."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import mujoco
import numpy as np

from calib.datasets.episodes import Episodes
from calib.datasets.log import MIN_ROWS, UNDECIDED, Finding, Log, split
from calib.datasets.robot.episodes import to_episodes
from calib.datasets.robot.joints import Joints
from calib.datasets.robot.logs import Logs
from calib.datasets.robot.timing import grid_period
from calib.datasets.robot.units import Conversion, conversions, convert, stated
from calib.datasets.robot.wrapping import unwrap
from calib.models.mujoco.parameters import find_parameters
from calib.problems.config import FitConfig
from calib.problems.conventions.motion import Motion, sample_motion
from calib.problems.conventions.regression import Regression, Residuals, has_inverse_dynamics

_OPTIONS = ("columns", "degrees", "normalised", *Conversion._fields)


@dataclass(frozen=True)
class Reading:
    raw: Logs  # as they were logged, but with their columns in this reading's order
    joints: Joints
    model: mujoco.MjModel
    timestep: float | None  # the model's, unless it is a URDF's
    given: FitConfig  # what the user stated
    config: FitConfig  # the same, with what was found
    findings: tuple[Finding, ...] = ()
    # A zero or a motor constant is a parameter of the model, so the log keeps it. These are rough
    # values of such parameters, by name, for the fit to start from.
    starts: Mapping[str, float] = field(default_factory=dict)
    condition_set: int | None = None  # which of the logs' conditions the model has

    @cached_property
    def logs(self) -> Logs:
        return unwrap(convert(self.raw, self.joints, self.config), self.joints)

    @property
    def period(self) -> float:
        return grid_period(self.logs.timing, self.timestep)

    @cached_property
    def log(self) -> Log:
        episodes = to_episodes(
            self.logs, self.model, self.joints.ids, self.period, self.config.max_rows
        )
        return Log(episodes, episodes.observations, np.ones(len(episodes), bool), (), len(episodes))

    @property
    def offsets(self) -> np.ndarray:
        """(joints,) what each encoder reads at the model's zero."""
        return np.array([self.starts.get(f"offset:{name}", 0.0) for name in self.joints.names])

    @property
    def conventions(self) -> dict[str, Any]:
        """The options that were found. They also end the search, so another log is read alike."""
        options = {name: getattr(self.config, name) for name in _OPTIONS}
        found = {name: v for name, v in options.items() if v != getattr(self.given, name)}
        return found | {"find_conventions": False}

    @cached_property
    def regression(self) -> Regression:
        return Regression(self.model, self.joints)

    @cached_property
    def seen(self) -> Episodes:
        """All but the test data, which must steer no choice, and logs under other conditions.

        A log too short to fit has no test data.
        """
        if len(self.log.episodes) < MIN_ROWS:
            return self.log.episodes
        episodes = split(self.log, np.random.default_rng(self.config.seed))[0].episodes
        alike = np.asarray(episodes.condition_sets == self.condition_set)
        return episodes.keep(alike) if alike.any() else episodes

    @cached_property
    def motion(self) -> Motion | None:
        """Samples from outside the test data, if the model's inverse dynamics can judge them."""
        if not has_inverse_dynamics(self.model, self.joints) or len(self.log.episodes) < MIN_ROWS:
            return None
        addresses = self.model.jnt_qposadr[self.joints.ids]
        motion = sample_motion(self.seen, addresses, self.joints.driven, self.period)
        return motion and motion.shifted(-self.offsets, self.regression.servos)

    @cached_property
    def residuals(self) -> Residuals | None:
        return self.regression.residuals(self.motion) if self.motion else None

    def with_options(self, **options: Any) -> Self:
        return replace(self, config=replace(self.config, **options))

    def reordered(self, role: str, order: np.ndarray) -> Self:
        """With column `order[i]` of the role in place i."""
        if role not in self.raw.columns or (order == np.arange(len(order))).all():
            return self
        names = [self.raw.columns[role][index] for index in order]
        raw = replace(
            self.raw,
            columns=self.raw.columns | {role: names},
            stretches=[stretch | {role: stretch[role][:, order]} for stretch in self.raw.stretches],
        )
        columns = self.config.columns | {role: "+".join(names)}
        return replace(self, raw=raw).with_options(columns=columns)

    def rescaled(self, role: str, factors: Any, shifts: Any = 0.0) -> Self:
        """With each of the role's values, as now read, turned into factor * (value - shift)."""
        if role not in self.raw.columns:
            return self
        old = conversions(self.raw, self.joints, self.config)[role]
        new = Conversion(
            old.sign * np.sign(factors),
            old.scale * np.abs(factors),
            old.zero + shifts / (old.sign * old.scale),
        )
        options = {}
        for option, before, after in zip(Conversion._fields, old, new, strict=True):
            changes = {
                self.raw.columns[role][i]: float(after[i]) for i in np.flatnonzero(before != after)
            }
            options[option] = getattr(self.config, option) | changes
        return self.with_options(**options)

    def corrected(self, other: Self, check: str, count: int, mistake: str, action: str) -> Self:
        """The other reading with a finding, unless it overrules what the user stated."""
        if option := self._overruled_by(other):
            return self.undecided(count, f"{mistake}, by the data; check your --{option}")
        finding = Finding(check, count, f"{mistake}; {action}")
        return other._with_finding(finding)

    def undecided(self, count: int, message: str) -> Self:
        return self._with_finding(Finding(UNDECIDED, count, message))

    def _with_finding(self, finding: Finding) -> Self:
        return replace(self, findings=(*self.findings, finding))

    def _overruled_by(self, other: Self) -> str | None:
        for role, names in self.given.columns.items():
            if "+" in names and other.config.columns[role] != names:
                return "columns"
        added = set(other.starts) - set(self.starts)
        if added and added & {p.name for p in find_parameters(self.model, self.given.fix)}:
            return "fix"
        for pattern, (low, high) in self.given.bounds.items():
            bounded = added & {p.name for p in find_parameters(self.model, [pattern])}
            if any(not low <= other.starts[name] <= high for name in bounded):
                return "bounds"
        for option in Conversion._fields:
            given, found = (
                stated(option, self.raw, self.joints, c) for c in (self.given, other.config)
            )
            if any(found.get(column) != value for column, value in given.items()):
                return option
        return None
