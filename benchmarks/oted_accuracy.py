"""Design error of the OTED backend from a far start."""

import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
import yaml

import calib
from benchmarks import ROOT
from benchmarks.bodies import (
    D4RL_BODIES,
    FAR_START,
    PUBLIC_DATA,
    STOCK_FRICTION,
    body_of,
    bundled_policy,
    design_error,
    log_of,
    public_truth,
    random_truth,
    seeds,
)
from benchmarks.pairs import PAPER
from benchmarks.tables import Table, grid, middle, pick

OPOLO = [f"opolo/{body}" for body in STOCK_FRICTION]
LARGE_ROWS = 200_000


def first_episodes(path: Path, count: int) -> dict[str, np.ndarray]:
    with h5py.File(path) as file:
        rows = np.flatnonzero(file["terminals"][()] | file["timeouts"][()])[count - 1] + 1
        return {key: column[:rows] for key, column in file.items()}


def measure(preset: str, data: str, seed: int) -> dict:
    options = {"backend": "oted"}
    if preset != "default":
        options = yaml.safe_load((ROOT / "designers" / f"oted-{preset}.yaml").read_text())
    with tempfile.TemporaryDirectory() as folder:
        if data.startswith("fresh"):
            body = body_of(data)
            truth = random_truth(body, np.random.default_rng([seed, *body.encode()]))
            policy = bundled_policy(body)
            source = calib.collect(body, Path(folder) / "log.npz", 10_000, truth, policy, seed=seed)
        elif data.startswith("large"):
            body, rng = body_of(data), np.random.default_rng(seed)
            source, truth = log_of(body, bundled_policy(body), LARGE_ROWS, rng), public_truth(body)
        else:
            source, truth = next(PUBLIC_DATA.glob(f"{data}-*.hdf5")), public_truth(data)
        if preset == "valuedice":
            source = first_episodes(source, 5)
        started = time.perf_counter()
        fit = calib.fit(source, init=FAR_START, seed=seed, threads=1, **options)
    search = fit.details["searches"][fit.details["chosen"]]
    return {
        "error": design_error(fit.values, truth),
        "search_error": design_error(search["values"], truth),
        "searches": [design_error(each["values"], truth) for each in fit.details["searches"]],
        "seconds": round(time.perf_counter() - started),
        "verdict": fit.verdict,
        "covered": sum(
            e.low is not None and e.low <= truth[name] <= e.high
            for name, e in fit.parameters.items()
        ),
        "values": fit.values,
        "truth": truth,
    }


def jobs(full: bool) -> list[dict]:
    several, one = seeds(full), seeds(full, 1)
    return [
        *grid(preset=["default"], data=OPOLO, seed=several),
        *grid(preset=["default"], data=["rime/Hopper050g"], seed=one),
        *grid(preset=["reset"], data=OPOLO, seed=one),
        *grid(preset=["valuedice"], data=["opolo/HalfCheetah"], seed=one),
        *grid(preset=["default"], data=[f"fresh/{body}" for body in STOCK_FRICTION], seed=one),
        *grid(preset=["paper"], data=[f"large/{body}" for body in D4RL_BODIES], seed=several),
    ]


def tables(rows: list[dict]) -> dict[str, Table]:
    lines = [
        ("`opolo`, `--backend oted`", "default", "opolo", "error"),
        ("... before its refinement", "default", "opolo", "search_error"),
        ("`opolo`, `--oted.starts reset`", "reset", "opolo", "error"),
        ("... before its refinement", "reset", "opolo", "search_error"),
        ("200,000 rows, `designers/oted-paper.yaml`", "paper", "large", "error"),
        ("Five `opolo` episodes, `designers/oted-valuedice.yaml`", "valuedice", "opolo", "error"),
        ("`rime` at half gravity", "default", "rime", "error"),
        ("Fresh: 10,000 steps", "default", "fresh", "error"),
    ]
    paper = [str(PAPER.get((body, "expert"), ["not given"])[0]) for body in STOCK_FRICTION]
    table = [["Data and settings", *STOCK_FRICTION], ["The paper's Table 5, expert data", *paper]]
    for label, preset, source, key in lines:
        own = [row for row in pick(rows, preset=preset) if row["data"].startswith(source)]
        cells = ([r[key] for r in own if body_of(r["data"]) == body] for body in STOCK_FRICTION)
        table.append([label, *map(middle, cells)])
    covered = [row["covered"] for row in rows if row["preset"] != "paper"]
    held = f"{sum(covered)} of {3 * len(covered)}"
    return {
        "oted": table,
        "oted_intervals": [["95% intervals of refined fits that hold the truth"], [held]],
    }
