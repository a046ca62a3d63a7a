"""The result of a fit."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

from calib.core.errors import InputError
from calib.datasets.log import Finding
from calib.estimation.assessment import Validation, Verdict
from calib.estimation.estimates import Estimate
from calib.estimation.fit import RANDOMISATION_KEY
from calib.models.catalogue import build_model, open_task, restore_model
from calib.models.distribution import ClippedGaussian
from calib.models.model import ActionRandomisation, Model
from calib.models.mujoco.model import MujocoModel
from calib.models.robot.task import NOMINAL
from calib.models.task import Task
from calib.policies.transformer import ActionTransformer

FORMAT = 1


@dataclass(frozen=True)
class DataSummary:
    name: str
    format: str
    rows_stored: int
    rows_read: int
    rows_left_out: int  # of those read
    findings: list[Finding]
    conventions: dict[str, Any] = field(default_factory=dict)  # see Log


@dataclass(frozen=True)
class Calibration:
    backend: str
    env: str
    env_options: dict[str, Any]  # keyword arguments of the Gymnasium environment
    engine: str
    verdict: Verdict
    reason: str
    parameters: dict[str, Estimate]
    start: dict[str, float]
    fixed: dict[str, float]
    bounds: dict[str, list[float]]  # the search ranges
    covariance: list[list[float]]  # in the order of `parameters`
    validation: Validation
    data: DataSummary
    details: dict[str, Any]  # the backend's own
    model_xml: str | None  # only MuJoCo has one
    simulator: str = "mujoco"  # the kind of Model
    weights: dict[str, list[list[float]]] = field(default_factory=dict)  # of allowed values
    tied: dict[str, list[str]] = field(default_factory=dict)  # each --tie pattern's parameters
    draw_covariance: list[list[float]] | None = None  # where it is narrower than `covariance`
    files: Mapping[str, bytes] = field(default_factory=dict, repr=False)  # see Task.files
    transformer: ActionTransformer | None = field(default=None, compare=False)

    @property
    def values(self) -> dict[str, float]:
        """Every parameter that differs from the stock model, fitted or fixed."""
        return {name: estimate.value for name, estimate in self.parameters.items()} | self.fixed

    @cached_property
    def task(self) -> Task:
        return open_task(self.env, self.env_options, self.files)

    @property
    def distribution(self) -> ClippedGaussian:
        """The values that the data allow. A parameter with no interval stays at its value."""
        names = list(self.parameters)
        low, high = ([self.bounds[name][end] for name in names] for end in (0, 1))
        mean = [self.parameters[name].value for name in names]
        return ClippedGaussian(
            names, mean, self.draw_covariance or self.covariance, low, high, self.weights
        )

    def draws(self, randomise: bool) -> ClippedGaussian | None:
        """What episodes draw their parameters from, if anything."""
        return self.distribution if randomise and self.parameters else None

    def model(self, randomise: bool = False, threads: int = 0) -> Model:
        """The calibrated model. To randomise it, the fitted parameters are left free."""
        distribution = self.draws(randomise)
        # model.xml holds the fitted values, which the user may have edited there.
        fixed = self.fixed if distribution or self.model_xml else self.values
        model = restore_model(self.task, self.engine, self.model_xml, fixed, distribution)
        model = replace(model, threads=threads, transformer=self.transformer)
        if not (randomise and self.transformer):
            return model
        return replace(
            model, action_randomisation=ActionRandomisation(**self.details[RANDOMISATION_KEY])
        )

    def changed(self, values: Mapping[str, float], engine: str | None = None) -> Calibration:
        """With some parameters at other values, or on another engine."""
        model = build_model(self.task, engine or self.engine, fix=self.values | dict(values))
        if isinstance(model, MujocoModel) and self.model_xml and model.engine == self.engine:
            model_xml: str | None = model.edit(self.model_xml, values)
        else:
            model_xml = model.export()
        return replace(
            self, engine=model.engine, parameters={}, fixed=dict(model.fixed), model_xml=model_xml
        )

    def require_reward(self) -> None:
        if not self.task.has_reward:
            raise InputError(
                f"{self.env} has no reward. Give one in Python, as calib.make_env(run, reward=...) "
                "or calib.make_sb3_env(run, n, reward=...)."
            )

    @property
    def identity(self) -> str:
        """Text that differs between any two calibrated simulators."""
        physics = self.model_xml or f"{self.env} {self.env_options} {self.values}"
        return physics + (self.transformer.digest if self.transformer else "")

    def to_dict(self) -> dict[str, Any]:
        """The content of result.json."""
        content = {"format": FORMAT, **asdict(replace(self, transformer=None, files={}))}
        del content["model_xml"], content["transformer"], content["files"]
        assets = sorted(set(self.files) - {NOMINAL}) if self.files else None
        return content | {"grounded": self.transformer is not None, "robot_assets": assets}

    @classmethod
    def from_dict(cls, content: dict[str, Any], **from_other_files: Any) -> Calibration:
        data = content["data"]
        content = content | {
            "parameters": {k: Estimate(**v) for k, v in content["parameters"].items()},
            "validation": Validation(**content["validation"]),
            "data": DataSummary(**data | {"findings": [Finding(**f) for f in data["findings"]]}),
        }
        for key in ("format", "grounded", "robot_assets"):
            content.pop(key, None)
        return cls(**content, **from_other_files)
