"""The result of a fit."""

from dataclasses import asdict, dataclass
from typing import Any

from calib.datasets.audit import Finding
from calib.estimates import Estimate
from calib.simulators.distribution import ClippedGaussian
from calib.simulators.tasks import Task, find_task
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
    model_xml: str

    @property
    def values(self) -> dict[str, float]:
        """Every parameter that differs from the stock model, fitted or fixed."""
        return {name: estimate.value for name, estimate in self.parameters.items()} | self.fixed

    @property
    def task(self) -> Task:
        return find_task(self.env, self.env_options)

    @property
    def distribution(self) -> ClippedGaussian:
        """The values that the data allow. A parameter with no interval stays at its value."""
        names = list(self.parameters)
        low, high = ([self.bounds[name][end] for name in names] for end in (0, 1))
        mean = [self.parameters[name].value for name in names]
        return ClippedGaussian(names, mean, self.covariance, low, high)

    def world(self, randomise: bool = False, threads: int = 0) -> World:
        """The simulator in model.xml. To randomise it, the fitted parameters are left free."""
        names = list(self.parameters) if randomise else []
        return World.build(
            self.task, self.engine, names, fix=self.fixed, threads=threads, model_xml=self.model_xml
        )

    def to_dict(self) -> dict[str, Any]:
        """The content of result.json."""
        content = {"format": FORMAT, **asdict(self)}
        del content["model_xml"]
        return content

    @classmethod
    def from_dict(cls, content: dict[str, Any], model_xml: str) -> "Calibration":
        data = content["data"]
        content = content | {
            "parameters": {k: Estimate(**v) for k, v in content["parameters"].items()},
            "validation": Validation(**content["validation"]),
            "data": DataSummary(**data | {"findings": [Finding(**f) for f in data["findings"]]}),
        }
        del content["format"]
        return cls(**content, model_xml=model_xml)
