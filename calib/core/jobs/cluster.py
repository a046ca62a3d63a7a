"""Jobs on a Ray cluster. Their files travel with them, since no disk is shared."""

import logging
import os
import socket
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from calib.core.errors import InputError
from calib.core.files import cause_of, staged
from calib.core.jobs.job import ATTEMPTS, Job, Outcome, worker_environment

try:
    import ray
except ImportError as missing:
    raise InputError("--cluster needs Ray. Install calib with its [ray] extra.") from missing

type Files = dict[str, bytes]  # by their paths within a job's folder


def run_on_cluster(
    jobs: Sequence[Job], address: str, threads: int, device: str, code: Path | None
) -> Iterator[Outcome]:
    with _connected(address, code):
        needs = {"CPU": threads, "GPU": int(device == "cuda")}
        _check_room(needs)
        task = ray.remote(
            num_cpus=needs["CPU"],
            num_gpus=needs["GPU"],
            max_retries=ATTEMPTS - 1,
            max_calls=1,  # a new process for each job, as on this machine
            runtime_env={"env_vars": worker_environment(threads)},
        )(_work_elsewhere)
        running = {task.remote(job, _pack(job), threads): job for job in jobs}
        try:
            while running:
                (finished,), _ = ray.wait(list(running))
                job = running.pop(finished)
                yield job, _collect(job, finished)
        finally:
            for unfinished in running:
                ray.cancel(unfinished, force=True)


@contextmanager
def _connected(address: str, code: Path | None) -> Iterator[None]:
    """A program that is on Ray already keeps its own connection."""
    if ray.is_initialized():
        yield
        return
    try:
        if address != "auto":  # Ray itself would keep trying for minutes
            parts = urlsplit(address if "://" in address else f"//{address}")
            if not (parts.hostname and parts.port):
                raise ValueError("it is not HOST:PORT, ray://HOST:PORT or auto")
            socket.create_connection((parts.hostname, parts.port), timeout=10).close()
        _connect(address, code)
    except ray.exceptions.AuthenticationError as error:
        raise InputError(f"The cluster {address} {_explain_refusal(str(error))}") from error
    except ConnectionAbortedError as error:
        cause = str(error).strip().rpartition("\n")[2]  # the rest is the head's traceback
        raise InputError(
            f"The cluster {address} failed {ATTEMPTS} times to start a session ({cause})."
        ) from error
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise InputError(f"The cluster {address} cannot be used ({cause_of(error)}).") from error
    try:
        yield
    finally:
        ray.shutdown()


def _connect(address: str, code: Path | None) -> None:
    """A head forks a server for each ray:// client, and a race in gRPC sometimes kills it."""
    connect = partial(
        ray.init,
        address,
        runtime_env={"working_dir": str(code)} if code else {},
        logging_level=logging.ERROR,
        log_to_driver=False,
    )
    for _ in range(ATTEMPTS - 1):
        with suppress(ConnectionAbortedError):
            connect()
            return
    connect()


def _explain_refusal(said: str) -> str:
    """The cause and its remedy. Ray has one text for a missing token and for an unwanted one."""
    source, has_token = _token_source()
    copy = f"Run `ray get-auth-token` on the head, and put what it prints in {source}."
    if os.environ.get("RAY_AUTH_MODE", "").lower() == "disabled":
        return "needs a token, and RAY_AUTH_MODE=disabled withholds it. Unset RAY_AUTH_MODE."
    if not has_token:
        return (
            f"cannot be used without a token, and this machine has none. {copy} "
            "If the cluster was started with RAY_AUTH_MODE=disabled, set that here instead."
        )
    if "has token authentication disabled" in said:
        return "takes no token. Set RAY_AUTH_MODE=disabled here too, or restart it with a token."
    return f"refused this machine's token. {copy}"


def _token_source() -> tuple[str, bool]:
    """Where Ray reads its token, in Ray's order of preference, and whether one is there."""
    if os.environ.get("RAY_AUTH_TOKEN"):
        return "RAY_AUTH_TOKEN", True
    path = Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or Path.home() / ".ray" / "auth_token")
    try:
        return str(path), bool(path.read_bytes().strip())
    except OSError:
        return str(path), False


def _check_room(needs: dict[str, int]) -> None:
    """Ray would wait for ever. A cluster with no cores at all may be about to grow."""
    nodes = [node["Resources"] for node in ray.nodes() if "CPU" in node["Resources"]]
    if nodes and not any(all(node.get(k, 0) >= n for k, n in needs.items()) for node in nodes):
        raise InputError(
            f"No machine of the cluster has the {needs['CPU']} cores and {needs['GPU']} GPUs that "
            "each run needs. Lower --threads, or use --device cpu."
        )


def _work_elsewhere(job: Job, files: Files, threads: int) -> tuple[Any, Files]:
    with tempfile.TemporaryDirectory() as folder:
        job = replace(job, folder=job.folder and Path(folder))
        _unpack(job, files)
        return job.work(job.folder, threads), _pack(job)


def _collect(job: Job, finished: Any) -> Any:
    try:
        result, files = ray.get(finished)
    except ray.exceptions.RayError as error:
        return getattr(error, "cause", error)
    _unpack(job, files)
    return result


def _pack(job: Job) -> Files:
    """The oldest first, so that a file which marks the work as finished is unpacked last."""
    if not (folder := job.folder):
        return {}
    paths = [path for pattern in job.files for path in folder.glob(pattern) if path.is_file()]
    paths.sort(key=lambda path: path.stat().st_mtime_ns)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def _unpack(job: Job, files: Files) -> None:
    for name, content in files.items():
        assert job.folder
        with staged(job.folder / name) as draft:
            draft.write_bytes(content)
