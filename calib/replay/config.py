"""The replay backend's settings. They are flags too, so this imports little."""

from dataclasses import dataclass

from calib.core.options import check_range


@dataclass
class ReplayConfig:
    """The replay backend.

    Args:
        windows: The most stretches of the log to fit to. Fewer are used if they will do.
        horizon: Control steps in each stretch. Above 1, the logged states are taken as exact.
    """

    windows: int = 4000
    horizon: int = 1

    def __post_init__(self) -> None:
        check_range("replay.windows", self.windows, 10, 100_000)
        check_range("replay.horizon", self.horizon, 1, 1000)
