"""Calibrate a simulator to offline logs, and learn how far to trust it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from calib.api.adapt import adapt
    from calib.api.check import check
    from calib.api.collect import collect
    from calib.api.environments import make_env, make_sb3_env, make_vec_env
    from calib.api.evaluate import evaluate
    from calib.api.fit import fit
    from calib.api.learn import learn, learn_seeds
    from calib.api.simulate import simulate
    from calib.core.errors import InputError, JobsFailed
    from calib.datasets.episodes import Episodes
    from calib.datasets.sources import load_dataset
    from calib.models.black_box import register_parameters
    from calib.policies.stored import load_policy
    from calib.runs.calibration import Calibration
    from calib.runs.folder import load

__all__ = [
    "Calibration",
    "Episodes",
    "InputError",
    "JobsFailed",
    "adapt",
    "check",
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
    "simulate",
]

# Imported on first use, so that `calib --help` waits for neither NumPy nor MuJoCo.
_MODULES = {
    "Calibration": "runs.calibration",
    "Episodes": "datasets.episodes",
    "InputError": "core.errors",
    "JobsFailed": "core.errors",
    "adapt": "api.adapt",
    "check": "api.check",
    "collect": "api.collect",
    "evaluate": "api.evaluate",
    "fit": "api.fit",
    "learn": "api.learn",
    "learn_seeds": "api.learn",
    "load": "runs.folder",
    "load_dataset": "datasets.sources",
    "load_policy": "policies.stored",
    "make_env": "api.environments",
    "make_sb3_env": "api.environments",
    "make_vec_env": "api.environments",
    "register_parameters": "models.black_box",
    "simulate": "api.simulate",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'calib' has no attribute {name!r}")
    return getattr(import_module(f"calib.{_MODULES[name]}"), name)
