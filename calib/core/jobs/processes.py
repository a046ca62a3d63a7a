"""Jobs in worker processes on this machine."""

import os
import threading
import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait

import loky

from calib.core.jobs.job import ATTEMPTS, Job, Outcome, worker_environment


def run_in_processes(jobs: Sequence[Job], workers: int, threads: int) -> Iterator[Outcome]:
    """Each job has a process of its own: in a shared pool, one crash would end them all."""
    cores = threads or loky.cpu_count()
    workers = min(workers, len(jobs), cores)
    share, waiting, attempts = cores // workers, deque(jobs), Counter[str]()
    running: dict[Future, tuple[Job, loky.ProcessPoolExecutor]] = {}
    try:
        while waiting or running:
            while waiting and len(running) < workers:
                job = waiting.popleft()
                attempts[job.name] += 1
                process = loky.ProcessPoolExecutor(
                    1, initializer=_end_with, initargs=(os.getpid(),), env=worker_environment(share)
                )
                running[process.submit(job.work, job.folder, share)] = job, process
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                job, process = running.pop(future)
                process.shutdown()
                error = future.exception()
                if isinstance(error, BrokenExecutor) and attempts[job.name] < ATTEMPTS:
                    waiting.appendleft(job)
                else:
                    yield job, error if isinstance(error, Exception) else future.result()
    finally:
        for _, process in running.values():
            process.shutdown(kill_workers=True)


def _end_with(driver: int) -> None:
    """A worker that outlived a killed driver would write into the folder of the next one."""

    def watch() -> None:
        while os.getppid() == driver:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
