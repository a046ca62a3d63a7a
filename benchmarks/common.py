"""What the benchmarks share: the truth behind public files, and saving results as they come."""

import json
import os
import platform
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor, as_completed
from importlib.metadata import version
from pathlib import Path

import numpy as np

PUBLIC_DATA = Path(
    os.environ.get("CALIB_PUBLIC_DATA", Path(__file__).parents[2] / "shared" / "data")
)
ROOT = Path(__file__).parents[1]
RESULTS = Path(__file__).parent / "results"
WORKERS = int(os.environ.get("CALIB_WORKERS", os.cpu_count() or 1))  # each on one thread
FAR_START = {"friction": 1.2, "gain": 0.6, "gravity": -6.0}
STOCK_FRICTION = {"Hopper": 2.0, "HalfCheetah": 0.4, "Walker2d": 1.9, "Ant": 1.0}


def body_of(name: str) -> str:
    return next(body for body in STOCK_FRICTION if body.lower() in name.lower())


def public_truth(name: str) -> dict[str, float]:
    gravity = -4.91 if "050g" in name else -9.81
    return {"friction": STOCK_FRICTION[body_of(name)], "gain": 1.0, "gravity": gravity}


def random_truth(body: str, rng: np.random.Generator) -> dict[str, float]:
    return {
        "friction": STOCK_FRICTION[body] * rng.uniform(0.5, 1.5),
        "gain": rng.uniform(0.6, 1.4),
        "gravity": rng.uniform(-14, -5),
    }


def stock_run(body: str, folder: Path) -> Path:
    """A run folder whose calibration is the stock physics, to within rounding."""
    import calib

    calib.fit(calib.collect(body, folder / f"{body}.hdf5", 2000), folder / body)
    return folder / body


def design_error(values: dict[str, float], truth: dict[str, float]) -> float:
    return float(np.mean([abs(values[name] - truth[name]) for name in truth]))


def _words(job: dict) -> set[str]:
    return {word for value in job.values() for word in str(value).split("/")}


class Results:
    """A file of JSON lines under results/. The first line describes the machine."""

    def __init__(self, name: str, resume: bool = False) -> None:
        self.path = RESULTS / f"{name}.jsonl"
        if not (resume and self.path.exists()):
            RESULTS.mkdir(exist_ok=True)
            versions = {package: version(package) for package in ("mujoco", "numpy", "torch")}
            machine = {"cores": os.cpu_count(), "python": platform.python_version(), **versions}
            self.path.write_text(json.dumps(machine) + "\n")

    def rows(self) -> list[dict]:
        return [json.loads(line) for line in self.path.read_text().splitlines()[1:]]

    def add(self, **row: object) -> None:
        print(row, flush=True)
        with self.path.open("a") as file:
            file.write(json.dumps(row) + "\n")

    def complete(self, measure: Callable[..., dict], jobs: Iterable[dict], workers: int) -> None:
        """Add `measure(**job)` for each job that has no row yet.

        Words on the command line, such as `reset Hopper 1`, keep only the jobs with them all.
        """
        rows = self.rows()
        wanted = (job for job in jobs if set(sys.argv[1:]) <= _words(job))
        missing = [job for job in wanted if not any(job.items() <= row.items() for row in rows)]
        with ProcessPoolExecutor(workers, max_tasks_per_child=1) as pool:
            running = {pool.submit(measure, **job): job for job in missing}
            for future in as_completed(running):
                self.add(**running[future], **future.result())
