"""report.html, as a real browser shows it."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import calib
from calib.core.figures import Chart
from calib.runs.report import charts

NAME = "<img src=x onerror=document.title=1>.hdf5"


@given(st.lists(st.tuples(st.floats(-1e9, 1e9), st.floats(width=32)), max_size=20))
def test_any_line_stays_inside_its_chart(line):
    points = charts.lay_out(Chart("", "", {"line": line})).lines["line"]
    x, y = np.array(re.findall(r"[\d.]+", points), float).reshape(-1, 2).T
    assert len(x) == np.isfinite(np.reshape(line, (-1, 2))).all(axis=1).sum()
    assert (
        (x >= charts.LEFT) & (x <= charts.RIGHT) & (y >= charts.TOP) & (y <= charts.BOTTOM)
    ).all()


def test_the_page_holds_everything_and_fetches_nothing(sample):
    calib.fit(shutil.copy(sample, NAME), "run")
    page = Path("run/report.html").read_text()
    sections = [
        "Verdict: good",
        "Parameters",
        "Test trajectories",
        "Error against horizon",
        "Correlations",
        "Audit",
    ]
    assert sorted(sections, key=page.index) == sections
    assert not re.search(r'<script|<img|(src|href)="(?!data:)', page)


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_a_browser_draws_the_verdict_and_the_lines(sample):
    calib.fit(shutil.copy(sample, NAME), "run")
    browser = [
        "chromium",
        "--headless",
        "--no-sandbox",
        "--disable-background-networking",
        "--user-data-dir=profile",
    ]
    browser += ["--window-size=900,2000", Path("run/report.html").resolve().as_uri()]
    shown = subprocess.run(
        [*browser, "--dump-dom"], capture_output=True, text=True, timeout=90
    ).stdout
    assert "<title>Calibration of Hopper-v5" in shown and "&lt;img src=x" in shown
    subprocess.run([*browser, "--screenshot=page.png"], capture_output=True, timeout=90)
    pixels = np.array(Image.open("page.png").convert("RGB"))
    for colour in (
        (0xE8, 0xF5, 0xE9),
        (0xD5, 0x5E, 0x00),
        (0x00, 0x72, 0xB2),
    ):  # good, nominal, calibrated
        assert (pixels == colour).all(axis=-1).sum() > 100
