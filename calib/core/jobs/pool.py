"""The one way to do many runs."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from calib.core.errors import InputError, JobsFailed
from calib.core.files import cause_of
from calib.core.jobs.job import Job, Outcome
from calib.core.options import Device, check_range
from calib.core.progress import progress_bar


@dataclass(frozen=True)
class Pool:
    workers: int = 1  # processes on this machine; with one, the work stays in this process
    cluster: str | None = None  # a Ray cluster's address
    threads: int = 0  # shared by the workers, or on a cluster for each job; 0 chooses
    device: Device = "cpu"
    isolated: bool = False  # even a single worker gives each job a new process
    code: Path | None = None  # a folder that the jobs import from, which a cluster is sent

    def __post_init__(self) -> None:
        check_range("workers", self.workers, 1, 1024)
        if self.cluster and self.workers > 1:
            raise InputError("Give either --workers or --cluster. A cluster uses all its cores.")

    @property
    def is_this_process(self) -> bool:
        return self.workers == 1 and not (self.cluster or self.isolated)

    def run[Result](self, jobs: Sequence[Job[Result]]) -> Iterator[tuple[Job[Result], Result]]:
        """Each job with its result, as they finish. Failures are raised after all the rest."""
        if not jobs:
            return
        failures = {}
        with closing(self._outcomes(jobs)) as outcomes, progress_bar("Runs", len(jobs), "") as bar:
            for job, outcome in outcomes:
                if isinstance(outcome, Exception):
                    failures[job.name] = outcome
                else:
                    yield job, outcome
                bar.update()
        if failures:
            raise _failure(failures, len(jobs))

    def _outcomes(self, jobs: Sequence[Job]) -> Any:
        if self.is_this_process:
            return (_attempt(job, self.threads) for job in jobs)
        if self.cluster:
            from calib.core.jobs.cluster import run_on_cluster

            return run_on_cluster(jobs, self.cluster, self.threads or 1, self.device, self.code)

        from calib.core.jobs.processes import run_in_processes

        return run_in_processes(jobs, self.workers, self.threads)


def _attempt(job: Job, threads: int) -> Outcome:
    try:
        return job, job.work(job.folder, threads)
    except Exception as error:
        return job, error


def _failure(failures: dict[str, Exception], total: int) -> Exception:
    name, first = next(iter(failures.items()))
    if len(failures) == total and isinstance(first, InputError | OSError):
        return first  # the input is at fault, and no run in particular
    error = JobsFailed(
        f"{len(failures)} of {total} runs failed, {name} with {cause_of(first)}. "
        "The same command repeats only the unfinished ones."
    )
    error.__cause__ = first
    return error
