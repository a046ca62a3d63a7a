"""What test_jobs.py does on a real Ray head and worker, as a script that starts them itself."""

import threading
import time
from contextlib import chdir
from functools import partial
from pathlib import Path

import pytest
from ray.cluster_utils import Cluster
from test_jobs import fit_oted, results_of, wait_for

import calib
from calib.jobs.job import Job
from calib.jobs.pool import Pool

NODE = {"node_ip_address": "127.0.0.1", "object_store_memory": 10**8}


def lose_a_machine_and_fail_a_job(cluster, worker):
    begun = Path("begun").absolute()

    def work(number, folder, threads):
        assert folder.name != str(number) and threads == 1
        if number == 1 and not begun.exists():
            begun.touch()
            time.sleep(600)
        (folder / "out").write_text(str(6 // number) + (folder / "in").read_text())

    def replace_the_worker():
        wait_for(begun.exists)
        cluster.remove_node(worker, allow_graceful=False)
        cluster.add_node(num_cpus=1, wait=False, **NODE)

    jobs = [Job(str(n), partial(work, n), Path(f"jobs/{n}")) for n in (2, 1, 0, 3)]
    for job in jobs:
        job.folder.mkdir(parents=True)
        (job.folder / "in").write_text("!")
    with pytest.raises(calib.InputError, match="the 2 cores"):
        results_of(Pool(cluster=cluster.address, threads=2), jobs)
    # Ray's processes end with the thread that started them, so the jobs wait in another.
    failures = []

    def drive():
        with pytest.raises(calib.JobsFailed) as failure:
            results_of(Pool(cluster=cluster.address), jobs)
        failures.append(str(failure.value))

    driver = threading.Thread(target=drive, daemon=True)
    driver.start()
    replace_the_worker()
    driver.join(120)
    assert "1 of 4 runs failed, 0 with ZeroDivisionError" in failures[0]


def main():
    with chdir(Path.home()):  # so that no relative path of ours means anything to a worker
        head = NODE | {"num_cpus": 0, "include_dashboard": False}
        cluster = Cluster(initialize_head=True, head_node_args=head)
        worker = cluster.add_node(num_cpus=1, **NODE)
    try:
        fit_oted("log.hdf5", "there", cluster=cluster.address)
        calib.learn_seeds("there", "agents", 1, cluster=cluster.address, steps=4096)
        lose_a_machine_and_fail_a_job(cluster, worker)
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    main()
