"""What test_jobs.py does on a real Ray head and worker, as a script that starts them itself."""

import os
import re
import socket
import subprocess
import sys
import threading
import time
from contextlib import chdir, contextmanager
from functools import partial
from pathlib import Path

import pytest
from ray.cluster_utils import Cluster

import calib
from calib.core.jobs.job import Job
from calib.core.jobs.pool import Pool

NODE = {"node_ip_address": "127.0.0.1", "object_store_memory": 10**8}
CLIENT = """
import sys
from calib import InputError
from calib.core.jobs.job import Job
from calib.core.jobs.pool import Pool

for address in sys.argv[1:]:
    try:
        ((_, answer),) = Pool(cluster=address).run([Job("a", lambda *_: "It ran.")])
    except InputError as error:
        answer = error
    print("Answer:", answer)
"""


def lose_a_machine_and_fail_a_job(cluster, worker):
    from test_jobs import results_of, wait_for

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


def share_the_work():
    from test_jobs import fit_oted  # it imports PyTorch, which the other scenarios can do without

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


@contextmanager
def head(token, kind):
    """Starts a head, and gives a check of what a new process is told at each of its addresses."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    node = NODE | {"num_cpus": 1, "include_dashboard": False}
    if kind == "client":
        node["ray_client_server_port"] = port
    cluster = Cluster(initialize_head=True, head_node_args=node, enable_token_auth=token)
    addresses = [f"ray://127.0.0.1:{port}"] if kind == "client" else [cluster.address, "auto"]
    plain = {k: v for k, v in os.environ.items() if not k.startswith("RAY_AUTH")}
    plain["RAY_ADDRESS"] = cluster.address  # or `auto` may find another cluster on this machine

    def expect(pattern, **settings):
        command = [sys.executable, "-c", CLIENT, *addresses]
        said = subprocess.check_output(command, env=plain | settings, text=True, timeout=180)
        answers = re.findall("^Answer: (.*)", said, re.MULTILINE)
        assert len(answers) == len(addresses) and all(re.search(pattern, a) for a in answers), said

    try:
        yield expect
    except AssertionError:  # a client is told only to look in these
        for log in Path.home().glob("ray/session_latest/logs/ray_client_server*.err"):
            print(log.name, log.read_text(), sep="\n", file=sys.stderr)
        raise
    finally:
        cluster.shutdown()


def with_a_token(kind):
    file = Path.home() / ".ray" / "auth_token"
    with head(token=True, kind=kind) as expect:
        expect("this machine has none.*get-auth-token.*auth_token")
        file.parent.mkdir(exist_ok=True)
        file.write_text("stale")
        expect("refused this machine's token.*get-auth-token.*auth_token")
        file.write_text(os.environ["RAY_AUTH_TOKEN"] + "\n")
        expect("It ran")
        # Each of these overrides the right token in the file, so the remedy must name it.
        expect("refused this machine's token.* in RAY_AUTH_TOKEN", RAY_AUTH_TOKEN="stale")
        expect("this machine has none.* in absent", RAY_AUTH_TOKEN_PATH="absent")
        expect("needs a token.*Unset RAY_AUTH_MODE", RAY_AUTH_MODE="disabled")


def without_a_token(kind):
    with head(token=False, kind=kind) as expect:
        expect("this machine has none.*RAY_AUTH_MODE=disabled")
        expect("takes no token. Set RAY_AUTH_MODE=disabled", RAY_AUTH_TOKEN="unwanted")
        expect("It ran", RAY_AUTH_MODE="disabled")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
