"""One independent run, and what every kind of worker needs to know to do it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

ATTEMPTS = 3  # of a job whose worker dies; one that raises would only raise again


@dataclass(frozen=True)
class Job[Result]:
    """`work(folder, threads)` must carry its inputs with it: a worker may not see our disk."""

    name: str
    work: Callable[[Path | None, int], Result]
    folder: Path | None = None
    files: tuple[str, ...] = ("*",)  # patterns of what it reads and writes in the folder


type Outcome[Result] = tuple[Job[Result], Result | Exception]


def worker_environment(threads: int) -> dict[str, str]:
    """Numerical libraries read these once, as they load. The driver alone shows progress."""
    limits = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
    return dict.fromkeys(limits, str(threads)) | {"TQDM_DISABLE": "1"}
