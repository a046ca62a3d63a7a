"""Design error of the OTED backend from a far start. It skips the fits that it has recorded."""

import itertools
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
import yaml
from common import (
    FAR_START,
    PUBLIC_DATA,
    ROOT,
    STOCK_FRICTION,
    WORKERS,
    Results,
    body_of,
    design_error,
    public_truth,
    random_truth,
)

import calib

SEEDS = (1, 2, 3)  # the defaults were tuned with seed 0
OPOLO = [f"opolo/{body}" for body in STOCK_FRICTION]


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
            policy = ROOT / "policies" / f"{body.lower()}.npz"
            source = calib.collect(body, Path(folder) / "log.npz", 10_000, truth, policy, seed=seed)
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
        "seconds": round(time.perf_counter() - started),
        "verdict": fit.verdict,
        "covered": sum(
            e.low is not None and e.low <= truth[name] <= e.high
            for name, e in fit.parameters.items()
        ),
        "values": fit.values,
        "truth": truth,
    }


def main() -> None:
    fresh = [f"fresh/{body}" for body in STOCK_FRICTION]
    grids = [
        (["default"], [*OPOLO, "rime/Hopper050g"], SEEDS),
        (["reset"], OPOLO, SEEDS),
        (["valuedice"], ["opolo/HalfCheetah"], SEEDS[:1]),
        (["default"], fresh, SEEDS),
        (["paper"], OPOLO, SEEDS[:1]),
    ]
    jobs = [
        {"preset": preset, "data": data, "seed": seed}
        for presets, sources, seeds in grids
        for seed, preset, data in itertools.product(seeds, presets, sources)
    ]
    Results("oted_accuracy", resume=True).complete(measure, jobs, WORKERS)


if __name__ == "__main__":
    main()
