"""Many runs, in this process, in workers and on Ray."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import Mock

import loky
import numpy as np
import pytest
import toys  # noqa: F401  (it registers the pucks)
from recording import TINY_OTED

import calib
from calib.cli import main
from calib.core.jobs.job import Job
from calib.core.jobs.pool import Pool
from calib.designers import evaluation
from calib.estimation.evaluators import surrogate

needs_ray = pytest.mark.skipif(not find_spec("ray"), reason="a cluster needs the ray extra")


def results_of(pool, jobs):
    return {job.name: result for job, result in pool.run(jobs)}


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def fit_oted(sample, out, **pool):
    named = {"env": "Hopper-v5", "engine": "current", "backend": "oted"}
    return calib.fit(sample, out, oted=TINY_OTED, **named, **pool)


def same_policy(first, second):
    first, second = first.to_arrays(), second.to_arrays()
    return all(np.array_equal(first[key], second[key]) for key in first)


@pytest.mark.parametrize("workers", [1, 2])
def test_a_failed_job_loses_no_other(workers):
    jobs = [Job(f"by-{n}", lambda *_, n=n: 6 // n) for n in (1, 0, 2, 3)]
    done = {}
    with pytest.raises(calib.JobsFailed, match="1 of 4 runs failed, by-0 with ZeroDivisionError"):
        for job, result in Pool(workers).run(jobs):
            done[job.name] = result
    assert done == {"by-1": 6, "by-2": 3, "by-3": 2}


def test_a_job_whose_process_dies_is_tried_again_but_not_for_ever(tmp_path):
    def die(times, folder, _):
        folder.mkdir(exist_ok=True)
        if (tries := len(list(folder.iterdir()))) < times:
            (folder / str(tries)).touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return tries

    jobs = [Job(str(n), partial(die, n), tmp_path / str(n)) for n in (99, 1, 0)]
    done = {}
    with pytest.raises(calib.JobsFailed, match="1 of 3 runs failed, 99"):
        for job, tries in Pool(2).run(jobs):
            done[job.name] = tries
    assert done == {"1": 1, "0": 0} and len(list(Path("99").iterdir())) == 3


def test_workers_share_the_cores():
    def threads_seen(_, threads):
        return threads, int(os.environ["OMP_NUM_THREADS"])

    def seen(pool, count):
        return set(results_of(pool, [Job(str(n), threads_seen) for n in range(count)]).values())

    assert seen(Pool(2, threads=7), 2) == {(3, 3)}
    assert seen(Pool(64, threads=2), 3) == {(1, 1)}
    assert seen(Pool(2), 1) == {(loky.cpu_count(),) * 2}


def test_workers_end_with_a_killed_driver():
    script = """
import time
from pathlib import Path
from calib.core.jobs.job import Job
from calib.core.jobs.pool import Pool

def work(*_):
    for _ in range(600):
        Path("alive").touch()
        time.sleep(0.1)

list(Pool(2).run([Job("a", work)]))
"""
    driver = subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.DEVNULL)
    wait_for(Path("alive").exists)
    driver.kill()
    driver.wait()
    time.sleep(2)
    Path("alive").unlink()
    time.sleep(0.5)
    assert not Path("alive").exists()


def test_workers_know_the_users_environment_and_give_the_same_fit(monkeypatch):
    monkeypatch.setattr(evaluation, "_STEPS", 500)
    monkeypatch.setattr(surrogate, "_UPDATES", 10)
    log = calib.collect("TunablePuck-v0", "log.hdf5", 500, {"push": 0.5})
    first, second = (
        calib.fit(log, env="TunablePuck-v0", oted=TINY_OTED, workers=n) for n in (1, 2)
    )
    assert first == second and len(first.details["searches"]) == 2


def test_seeds_of_an_agent_match_single_runs_and_are_not_repeated(capsys):
    command = "learn --env InvertedPendulum --steps 4096 --seed 5 --seeds 2 --workers 2 --out many"
    assert main(command.split()) == 0
    assert "Seed 6" in capsys.readouterr().out
    alone = calib.learn(env="InvertedPendulum", steps=4096, seed=6)
    assert same_policy(alone, calib.load_policy("many/ppo-6"))
    assert not same_policy(alone, calib.load_policy("many/ppo-5"))

    written = {path: path.stat().st_mtime_ns for path in Path("many").glob("*/*")}
    policies = calib.learn_seeds(None, "many", 3, env="InvertedPendulum", steps=4096, seed=5)
    assert list(policies) == [5, 6, 7] and same_policy(alone, policies[6])
    assert written == {path: path.stat().st_mtime_ns for path in written}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--workers 2", "need --seeds"),
        ("--seeds 0", "seeds is 0"),
        ("--seeds 2 --workers 0", "workers is 0"),
        ("--seeds 2 --workers 2 --cluster auto", "either --workers or --cluster"),
        pytest.param("--seeds 2 --cluster 127.0.0.1", "not HOST:PORT", marks=needs_ray),
        pytest.param("--seeds 2 --cluster 127.0.0.1:{port}", "refused", marks=needs_ray),
    ],
)
def test_a_bad_choice_of_workers_is_explained(flags, cause, capsys):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        flags = flags.format(port=deaf.getsockname()[1])
        assert main(f"learn --env Hopper --out many {flags}".split()) == 2
    assert cause in capsys.readouterr().err


def test_a_cluster_without_ray_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.delitem(sys.modules, "calib.core.jobs.cluster", raising=False)
    with pytest.raises(calib.InputError, match=r"\[ray\] extra"):
        results_of(Pool(cluster="auto"), [Job("a", lambda *_: 1)])


@pytest.fixture
def loopback_only():
    """The environment in which Ray talks to no other machine."""
    # Not pytest's folder, whose path is too long for Ray's sockets.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home, socket.socket() as deaf:
        # Without this file, the head asks the clouds' metadata addresses where it is running.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
        deaf.bind(("127.0.0.1", 0))  # the head reports even that its reporting is off
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("RAY_")}
        yield inherited | {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this means loopback
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": f"http://127.0.0.1:{deaf.getsockname()[1]}/",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_health_check_initial_delay_ms": "0",
            "RAY_worker_niceness": "0",  # or the other tests starve them
            "RAY_health_check_period_ms": "500",
        }


def on_ray(environment, *scenario):
    script = Path(__file__).with_name("ray_cluster.py")
    subprocess.run([sys.executable, script, *scenario], env=environment, check=True, timeout=600)


@needs_ray
@pytest.mark.parametrize("kind", ["direct", pytest.param("client", marks=pytest.mark.slow)])
@pytest.mark.parametrize("scenario", ["with_a_token", "without_a_token"])
def test_a_cluster_admits_or_explains_at_each_kind_of_address(scenario, kind, loopback_only):
    on_ray(loopback_only, scenario, kind)


@needs_ray
def test_a_cluster_that_drops_a_new_client_is_tried_again_but_not_for_ever(monkeypatch):
    from calib.core.jobs import cluster

    dropped = ConnectionAbortedError("Traceback:\n  proxier.py\nRuntimeError: It died.\n")
    init = Mock(side_effect=[dropped, dropped, None, dropped, dropped, dropped])
    monkeypatch.setattr(cluster.ray, "init", init)
    with cluster._connected("auto", None):
        assert init.call_count == 3
    with pytest.raises(calib.InputError, match=r"3 times .* \(RuntimeError: It died\.\)"):
        results_of(Pool(cluster="auto"), [Job("a", lambda *_: 1)])


@needs_ray
def test_a_cluster_gives_the_same_results_and_outlives_a_killed_worker(loopback_only, sample):
    shutil.copy(sample, "log.hdf5")
    on_ray(loopback_only, "share_the_work")

    fit = fit_oted("log.hdf5", "here")
    assert calib.load("there") == fit
    assert same_policy(calib.load_policy("agents/ppo-0"), calib.learn(fit, steps=4096))
    there, here = ({p.relative_to(f) for p in Path(f).rglob("*")} for f in ("there", "here"))
    assert there == here
    written = {path.parent.name: path.read_text() for path in Path("jobs").glob("*/out")}
    assert written == {"1": "6!", "2": "3!", "3": "2!"}
