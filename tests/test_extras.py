"""What tox installs: the wheel under test, and the video and benchmarks extras."""

import os
import re
import subprocess
import sys
from ctypes.util import find_library
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT

import calib
from benchmarks import page
from calib.cli import main

FILM = [
    *("evaluate", str(ROOT / "policies" / "hopper.npz")),
    *("--env", "Hopper", "--set", "gain=0.3", "--episodes", "1", "--video", "a.mp4"),
]


@pytest.mark.skipif("TOX_ENV_DIR" not in os.environ, reason="only tox builds a wheel")
def test_the_wheel_is_tested_and_neither_the_checkout_nor_a_shared_copy():
    assert Path(calib.__file__).resolve().is_relative_to(Path(os.environ["TOX_ENV_DIR"]).resolve())


@pytest.mark.skipif(not find_library("OSMesa"), reason="drawing with no screen needs libosmesa6")
def test_an_mp4_shows_the_body_moving_in_real_time():
    ffmpeg = pytest.importorskip("imageio_ffmpeg", reason="an .mp4 needs the video extra")
    environment = os.environ | {"MUJOCO_GL": "osmesa"}
    subprocess.run([sys.executable, "-m", "calib", *FILM], env=environment, check=True)

    header, first, *_, last = ffmpeg.read_frames("a.mp4")
    assert (header["codec"], header["size"], header["fps"]) == ("h264", (480, 368), 25)
    first, last = (np.frombuffer(frame, np.uint8).astype(float) for frame in (first, last))
    assert np.abs(first - last).mean() > 0.5


def test_an_mp4_without_ffmpeg_says_what_to_install(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "imageio_ffmpeg", None)
    assert main(FILM) == 2
    assert "pip install" in capsys.readouterr().err and not list(Path().iterdir())


def test_the_benchmarks_draw_every_published_figure(monkeypatch):
    pytest.importorskip("matplotlib", reason="figures need the benchmarks extra").use("agg")
    published = page.PAGE.read_text(encoding="utf-8")
    Path("page.md").write_text(published, encoding="utf-8")
    monkeypatch.setattr(page, "PAGE", Path("page.md"))
    monkeypatch.setattr(page, "IMAGES", Path())
    page.regenerate(full=False)
    shown = set(re.findall(r"images/([\w-]+\.png)", published))
    assert shown and shown <= {path.name for path in Path().glob("*.png")}
