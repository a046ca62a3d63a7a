"""Calibrate a simulator to offline logs, and learn how far to trust it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from calib.adapting import adapt
    from calib.calibration import Calibration
    from calib.collecting import collect
    from calib.datasets.episodes import Episodes
    from calib.datasets.sources import load_dataset
    from calib.environments import make_env, make_sb3_env, make_vec_env
    from calib.errors import InputError, JobsFailed
    from calib.evaluating import evaluate
    from calib.fitting import fit
    from calib.policies.stored import load_policy
    from calib.runs import load
    from calib.simulators.black_box import register_parameters
    from calib.teaching import learn, learn_seeds

__all__ = [
    "Calibration",
    "Episodes",
    "InputError",
    "JobsFailed",
    "adapt",
    "collect",
    "evaluate",
    "fit",
    "learn",
    "learn_seeds",
    "load",
    "load_dataset",
    "load_policy",
    "make_env",
    "make_sb3_env",
    "make_vec_env",
    "register_parameters",
]

# Imported on first use, so that `calib --help` waits for neither NumPy nor MuJoCo.
_MODULES = {
    "Calibration": "calibration",
    "Episodes": "datasets.episodes",
    "InputError": "errors",
    "JobsFailed": "errors",
    "adapt": "adapting",
    "collect": "collecting",
    "evaluate": "evaluating",
    "fit": "fitting",
    "learn": "teaching",
    "learn_seeds": "teaching",
    "load": "runs",
    "load_dataset": "datasets.sources",
    "load_policy": "policies.stored",
    "make_env": "environments",
    "make_sb3_env": "environments",
    "make_vec_env": "environments",
    "register_parameters": "simulators.black_box",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'calib' has no attribute {name!r}")
    return getattr(import_module(f"calib.{_MODULES[name]}"), name)
