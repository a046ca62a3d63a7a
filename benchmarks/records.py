"""Recorded runs: for each study, a file with a line of JSON for each run."""

import json
import os
import platform
import re
from collections.abc import Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path

from benchmarks import load_study
from calib.core.jobs.job import Job
from calib.core.jobs.pool import Pool

RESULTS = Path(__file__).parent / "results"


def path_of(study: str, full: bool) -> Path:
    return (RESULTS / "full" if full else RESULTS) / f"{study}.jsonl"


def recorded(study: str, full: bool) -> list[dict]:
    """The rows of the study's present jobs, in their order."""
    path = path_of(study, full)
    rows = [json.loads(line) for line in path.read_bytes().splitlines()] if path.exists() else []
    found = (_row_of(job, rows) for job in load_study(study).jobs(full))
    return [row for row in found if row]


def complete(study: str, full: bool, words: Sequence[str], pool: Pool) -> None:
    """Do each job that has all the words and no row yet, and save its row as it comes."""
    module, rows, path = load_study(study), recorded(study, full), path_of(study, full)
    if getattr(module, "TIMED", False):
        pool = Pool(isolated=True)
    jobs = [
        Job(" ".join(map(str, job.values())), partial(_measure, study, job))
        for job in module.jobs(full)
        if not _row_of(job, rows)
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    for job, row in pool.run([j for j in jobs if set(words) <= set(re.split("[ /]", j.name))]):
        with path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(row) + "\n")
        print(study, job.name, flush=True)


def _row_of(job: dict, rows: list[dict]) -> dict | None:
    return next((row for row in rows if job.items() <= row.items()), None)


def _measure(study: str, job: dict, *_: object) -> dict:
    return job | load_study(study).measure(**job) | {"machine": _machine()}


def _machine() -> str:
    cpus = Path("/proc/cpuinfo")
    models = re.findall(r"model name\s*: (.*)", cpus.read_text()) if cpus.exists() else []
    packages = {"MuJoCo": "mujoco", "NumPy": "numpy", "PyTorch": "torch"}
    versions = ", ".join(f"{name} {version(package)}" for name, package in packages.items())
    processor = models[0] if models else platform.machine()
    return f"{processor}, {os.cpu_count()} cores; Python {platform.python_version()}, {versions}"
