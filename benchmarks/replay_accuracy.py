"""Design error of the replay backend from a far start, on public files and on fresh physics."""

import itertools
import tempfile
import time
from pathlib import Path

import numpy as np
from common import (
    FAR_START,
    PUBLIC_DATA,
    STOCK_FRICTION,
    Results,
    design_error,
    public_truth,
    random_truth,
)

import calib

FORMATS = ("d4rl", "npz", "minari", "minari-arrow", "minari-parquet")


def measure(results: Results, name: str, path: Path, truth: dict[str, float]) -> None:
    started = time.perf_counter()
    fit = calib.fit(path, init=FAR_START)
    seconds, error = time.perf_counter() - started, design_error(fit.values, truth)
    results.add(
        data=name, env=fit.env, engine=fit.engine, verdict=fit.verdict, error=error, seconds=seconds
    )


def main() -> None:
    results, rng = Results("replay_accuracy"), np.random.default_rng(2027)
    for path in sorted(PUBLIC_DATA.glob("*/*.hdf5")):
        if not path.stem.endswith("m-v2"):  # in those the mass was changed too
            measure(results, f"{path.parent.name}/{path.stem}", path, public_truth(path.stem))
    for seed, (body, kind) in enumerate(itertools.product(STOCK_FRICTION, FORMATS * 2)):
        truth = random_truth(body, rng)
        policy = PUBLIC_DATA / "policies" / "cs285" / f"{body}.npz"
        actor = policy if seed % 2 and policy.exists() else None
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / ("log.npz" if kind == "npz" else "log")
            calib.collect(body, path, 3000, truth, actor, format=kind, seed=seed)
            measure(results, f"fresh/{body}/{kind}", path, truth)


if __name__ == "__main__":
    main()
