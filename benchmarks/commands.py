"""Wall time and peak memory of whole commands, on small inputs and on large ones."""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import ROOT
from benchmarks.bodies import seeds
from benchmarks.inputs import large_ant, small_hopper
from benchmarks.tables import Table, column, grid, middle

TIMED = True
_FAR = "--init friction=1.2,gain=0.6,gravity=-6"
_POLICY = "{root}/policies/hopper.npz"
COMMANDS = {
    "`calib --help`": "--help",
    "`calib fit --help`": "fit --help",
    "`calib collect`, 50,000 rows of Hopper": "collect Hopper-v5 --steps 50000 --out log.hdf5",
    "`calib collect`, 500,000 rows of Hopper": "collect Hopper-v5 --steps 500000 --out log.hdf5",
    "`calib fit`, 50,000 rows of Hopper": "fit {small} " + _FAR,
    "`calib fit`, 2,000,000 rows of Ant": "fit {large} " + _FAR,
    "`calib inspect`, 50,000 rows of Hopper": "inspect {small}",
    "`calib inspect`, all 2,000,000 rows of Ant": "inspect {large}",
    "`calib evaluate`, 32 episodes of Hopper": f"evaluate {_POLICY} --env Hopper-v5",
    "`calib evaluate`, 256 episodes": f"evaluate {_POLICY} --env Hopper-v5 --episodes 256",
    "`calib train fit`, 2,000 updates of BC": "train fit --model BehaviourCloning "
    "--data.dataset {small} --trainer.max_epochs 10",
    "`calib learn`, 100,000 steps of Hopper": "learn --env Hopper-v5 --steps 100000 --out agent",
    "`calib learn --seeds 2`, the same": "learn --env Hopper-v5 --steps 100000 --out a --seeds 2",
    "... with `--workers 2`": "learn --env Hopper-v5 --steps 100000 --out a --seeds 2 --workers 2",
    "`calib adapt`, one turn of 100,000 steps": f"adapt {_POLICY} --env Hopper-v5 --out loop "
    "--set mass:torso=6 --turns 1 --steps 100000",
}


def jobs(full: bool) -> list[dict]:
    return [
        job
        for command in COMMANDS.values()
        for job in grid(
            command=[command],
            seed=seeds(full, 3 if command.startswith(("--help", "fit", "inspect {small}")) else 1),
        )
    ]


def measure(command: str, seed: int) -> dict:
    """The seed only numbers the repeats. The memory is that of the largest process."""
    paths = {"root": ROOT, "small": small_hopper(), "large": large_ant()}
    words = shlex.split(command.format(**{k: shlex.quote(str(p)) for k, p in paths.items()}))
    # As in a user's shell, without the limits that a worker has.
    environment = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")}
    with tempfile.TemporaryDirectory() as folder:
        # A child's peak memory starts from its parent's, so a small one stands between.
        subprocess.run(
            [sys.executable, "-c", _TIMER, *words], cwd=folder, env=environment, check=True
        )
        seconds, kilobytes = map(float, Path(folder, "cost").read_text().split())
    return {"seconds": seconds, "megabytes": kilobytes / 1024}


_TIMER = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run([sys.executable, "-m", "calib", *sys.argv[1:]], check=True, capture_output=True)
seconds, usage = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
print(seconds, usage.ru_maxrss, file=open("cost", "w"), flush=True)
"""


def tables(rows: list[dict]) -> dict[str, Table]:
    table = [["Command", "Time", "Peak memory"]]
    for label, command in COMMANDS.items():
        seconds, memory = (column(rows, key, command=command) for key in ("seconds", "megabytes"))
        table.append([label, middle(seconds, " s"), middle(sorted(memory)[-1:], " MB")])
    return {"commands": table}
