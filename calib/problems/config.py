"""The settings of a fit. They are also its flags and its YAML file, so this imports little."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from calib.core.errors import InputError
from calib.core.options import (
    Device,
    check_choices,
    check_range,
    parse_allowed,
    parse_bounds,
    parse_names,
    parse_values,
)
from calib.designers.config import OtedConfig
from calib.grounding.config import GaratConfig, GatConfig
from calib.models.robot.config import RobotConfig
from calib.replay.config import ReplayConfig

BackendName = Literal["auto", "replay", "oted", "garat", "gat"]
Engine = Literal["auto", "2.0", "3.2", "current"]


@dataclass
class FitConfig(RobotConfig):
    """The fit.

    Args:
        env: The Gymnasium environment that the data belong to. Found from the data by default.
        backend: How to calibrate.
        seed: Seeds every random choice.
        threads: 0 uses every core. A replay's result does not depend on it.
        device: Where networks are trained.
        policy: The policy that recorded the data, for oted, garat and gat. Where one is needed,
            the default is the one in the dataset's file, or else one learned from the data.
        max_rows: Of a larger dataset, read this many rows, spread over the whole of it.
    """

    env: str | None = None
    backend: BackendName = "auto"
    params: list[str] | None = None
    init: dict[str, float] = field(default_factory=dict)
    fix: dict[str, float] = field(default_factory=dict)
    bounds: dict[str, list[float]] = field(default_factory=dict)
    allowed: dict[str, list[float]] = field(default_factory=dict)
    tie: list[str] = field(default_factory=list)
    engine: Engine = "auto"
    seed: int = 0
    threads: int = 0
    device: Device = "cpu"
    policy: str | None = None
    max_rows: int = 100_000
    replay: ReplayConfig = field(default_factory=ReplayConfig)
    oted: OtedConfig = field(default_factory=OtedConfig)
    garat: GaratConfig = field(default_factory=GaratConfig)
    gat: GatConfig = field(default_factory=GatConfig)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.tie = parse_names(self.tie)
        self.params = None if self.params is None else parse_names(self.params)
        self.init, self.fix = parse_values(self.init, "--init"), parse_values(self.fix, "--fix")
        self.bounds, self.allowed = parse_bounds(self.bounds), parse_allowed(self.allowed)
        self.engine = str(self.engine)  # type: ignore[assignment]  # YAML reads 2.0 as a number
        self.policy = self.policy and str(Path(self.policy).expanduser().resolve())
        check_choices(self)
        if self.tie and not self.model:
            raise InputError(
                "--tie is for your own robot. Give --model, or fit a whole-model factor."
            )
        check_range("seed", self.seed, 0, 2**32 - 1)
        check_range("threads", self.threads, 0, 1024)
        check_range("max_rows", self.max_rows, 1000, 100_000_000)

    @property
    def chooses_parameters(self) -> bool:
        """Whether the choice of what to fit is left to the fit."""
        return self.params in (None, ["auto"])

    def names(self, default: Sequence[str]) -> list[str]:
        """The parameters to fit."""
        return list(default if self.chooses_parameters else self.params or ())
