"""The studies behind docs/benchmarks.md. Run `python -m benchmarks --help` in a clone.

A study is a module with `jobs(full)`, `measure(**job)` and `tables(rows)`, where a row is a job
with its result. It may have `plots(rows)`. One with `TIMED = True` runs alone on this machine.
"""

from importlib import import_module
from pathlib import Path
from types import ModuleType

ROOT = Path(__file__).resolve().parents[1]
STUDIES = (
    "replay_accuracy",
    "replay_peer",
    "noise",
    "intervals",
    "wrong_model",
    "robots",
    "oted_accuracy",
    "clones",
    "pairs",
    "wrong_gravity",
    "selection",
    "transfer",
    "sensitivity",
    "grounding_error",
    "grounding_transfer",
    "minitaur",
    "levels",
    "commands",
    "functions",
    "time_split",
    "learning_speed",
    "environments",
)


def load_study(name: str) -> ModuleType:
    return import_module(f"benchmarks.{name}")
