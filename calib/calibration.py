"""The result of a fit."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

from calib.datasets.audit import Finding
from calib.errors import InputError
from calib.estimates import Estimate
from calib.policies.transformer import ActionTransformer
from calib.simulators.catalogue import build_world, open_task
from calib.simulators.distribution import ClippedGaussian
from calib.simulators.interface import Task
from calib.simulators.robot import RobotTask
from calib.simulators.transformed import Doubt
from calib.simulators.world import World
from calib.validation import Validation, Verdict

FORMAT = 1


@dataclass(frozen=True)
class DataSummary:
    name: str
    format: str
    rows_stored: int
    rows_read: int
    rows_left_out: int  # of those read
    findings: list[Finding]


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
    simulator: str = "mujoco"  # the kind of World
    weights: dict[str, list[list[float]]] = field(default_factory=dict)  # of allowed values
    robot: RobotTask | None = None  # the user's own model, before the fit
    transformer: ActionTransformer | None = field(default=None, compare=False)

    @property
    def values(self) -> dict[str, float]:
        """Every parameter that differs from the stock model, fitted or fixed."""
        return {name: estimate.value for name, estimate in self.parameters.items()} | self.fixed

    @property
    def task(self) -> Task:
        return self.robot or open_task(self.env, self.env_options)

    @property
    def distribution(self) -> ClippedGaussian:
        """The values that the data allow. A parameter with no interval stays at its value."""
        names = list(self.parameters)
        low, high = ([self.bounds[name][end] for name in names] for end in (0, 1))
        mean = [self.parameters[name].value for name in names]
        return ClippedGaussian(names, mean, self.covariance, low, high, self.weights)

    @property
    def doubt(self) -> Doubt | None:
        return Doubt(**self.details["doubt"]) if self.transformer else None

    def world(self, randomise: bool = False, threads: int = 0) -> World:
        """The calibrated simulator. To randomise it, the fitted parameters are left free."""
        names = list(self.parameters) if randomise else []
        # model.xml holds the fitted values, which the user may have edited there.
        fixed = self.fixed if randomise or self.model_xml else self.values
        world = build_world(
            self.task,
            self.engine,
            params=names,
            fix=fixed,
            threads=threads,
            model_xml=self.model_xml,
        )
        doubt = self.doubt if randomise else None
        return replace(world, transformer=self.transformer, doubt=doubt)

    def require_reward(self) -> None:
        if self.robot:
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
        content = {"format": FORMAT, **asdict(replace(self, transformer=None, robot=None))}
        del content["model_xml"], content["transformer"], content["robot"]
        assets = sorted(self.robot.assets) if self.robot else None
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
