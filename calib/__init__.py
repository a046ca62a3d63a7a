"""Calibrate a simulator to offline logs, and learn how far to trust it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from calib.calibration import Calibration
    from calib.collecting import collect
    from calib.datasets.episodes import Episodes
    from calib.datasets.sources import load_dataset
    from calib.errors import InputError
    from calib.fitting import fit
    from calib.policies.stored import load_policy
    from calib.runs import load, make_env

__all__ = [
    "Calibration",
    "Episodes",
    "InputError",
    "collect",
    "fit",
    "load",
    "load_dataset",
    "load_policy",
    "make_env",
]

# Imported on first use, so that `calib --help` waits for neither NumPy nor MuJoCo.
_MODULES = {
    "Calibration": "calibration",
    "Episodes": "datasets.episodes",
    "InputError": "errors",
    "collect": "collecting",
    "fit": "fitting",
    "load": "runs",
    "load_dataset": "datasets.sources",
    "load_policy": "policies.stored",
    "make_env": "runs",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'calib' has no attribute {name!r}")
    return getattr(import_module(f"calib.{_MODULES[name]}"), name)
