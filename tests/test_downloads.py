import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from recording import record, save_hdf5, save_minari

from calib import InputError, load_dataset
from calib.datasets.downloads import d4rl_remote_path

COMMIT = "c0ffee" * 6 + "0000"


@pytest.fixture
def server():
    """Serves `server.files` on loopback. Paths in `server.cut` stop half way."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            path = unquote(urlsplit(self.path).path)
            body = httpd.files.get(path)
            self.send_response(404 if body is None else 200)
            body = body or b""
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", hashlib.sha1(body).hexdigest())
            self.send_header("X-Repo-Commit", COMMIT)
            self.end_headers()
            return body[: len(body) // 2] if path in httpd.cut else body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.files, httpd.cut = {}, set()
        httpd.url = f"http://127.0.0.1:{httpd.server_port}"
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield httpd
        httpd.shutdown()


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("hopper-medium-replay-v2", "gym_mujoco_v2/hopper_medium_replay-v2.hdf5"),
        ("ant-expert-v1", "gym_mujoco_v1/ant_expert-v1.hdf5"),
        ("hopper-medium-v0", "gym_mujoco/hopper_medium.hdf5"),
        ("walker2d-medium-replay-v0", "gym_mujoco/walker_mixed.hdf5"),
        ("hopper-best-v2", None),
    ],
)
def test_d4rl_file_names(name, path):
    assert d4rl_remote_path(name) == path


def test_d4rl_download_is_whole_or_absent_and_then_cached(server, monkeypatch, capsys):
    monkeypatch.setenv("CALIB_D4RL_URL", server.url)
    remote = "/gym_mujoco_v2/hopper_medium-v2.hdf5"
    server.files[remote] = Path(save_hdf5("source.hdf5", record())).read_bytes()
    server.cut.add(remote)
    for name in ("hopper-medium-v2", "hopper-expert-v2"):
        with pytest.raises(InputError, match=f"Could not download {name}"):
            load_dataset(name)
    assert not list(Path("d4rl-cache").iterdir())

    server.cut.clear()
    assert len(load_dataset("hopper-medium-v2")) == 600
    assert "100%" in capsys.readouterr().err
    server.files.clear()
    assert len(load_dataset("hopper-medium-v2")) == 600
    assert Path("d4rl-cache/hopper_medium-v2.hdf5").is_file()


def test_minari_download(server, tmp_path):
    folder = save_minari("mujoco/hopper/medium-v0", record())
    files = {f"hopper/medium-v0/data/{p.name}": p.read_bytes() for p in (folder / "data").iterdir()}
    repository = "datasets/farama-minari/mujoco"
    siblings = [{"rfilename": name} for name in files]
    tree = [{"type": "file", "path": k, "size": len(v), "oid": COMMIT} for k, v in files.items()]
    server.files = {f"/{repository}/resolve/{COMMIT}/{k}": v for k, v in files.items()} | {
        f"/api/{repository}/revision/main": json.dumps(
            {"id": "x", "sha": COMMIT, "siblings": siblings}
        ).encode(),
        f"/api/{repository}/tree/{COMMIT}": json.dumps(tree).encode(),
    }
    # The hub's client reads its address on import, so it needs a process of its own.
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("HF_", "MINARI_"))} | {
        "HF_ENDPOINT": server.url,
        "HF_HOME": str(tmp_path / "hub"),
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "MINARI_DATASETS_PATH": "fresh",
    }

    def inspect(name):
        command = [sys.executable, "-m", "calib", "inspect", name]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    missing = inspect("mujoco/hopper/expert-v0")
    assert missing.returncode == 2 and "no such dataset" in missing.stderr
    assert (
        "Hopper-v5, engine current (replays exactly)" in inspect("mujoco/hopper/medium-v0").stdout
    )
    assert [path.name for path in Path("fresh/mujoco/hopper").iterdir()] == ["medium-v0"]
