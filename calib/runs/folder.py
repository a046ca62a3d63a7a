"""The run folder. A run is finished exactly when result.json exists, which is written last."""

import itertools
import json
import os
import re
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from calib.core.errors import InputError
from calib.core.figures import Figure
from calib.core.files import read_yaml, reading, staged, write_text, write_yaml
from calib.core.options import from_options
from calib.core.resuming import check_resumable, refusal
from calib.models.mujoco.model import MujocoModel
from calib.models.robot.task import ASSETS, NOMINAL
from calib.policies.transformer import ActionTransformer
from calib.problems.config import FitConfig
from calib.runs.calibration import FORMAT, Calibration
from calib.runs.export import list_changes
from calib.runs.report.html import render_html

CONFIG, RESULT, MODEL, REPORT = "config.yaml", "result.json", "model.xml", "report.html"
RANGES, TRANSFORMER = "ranges.yaml", "transformer.npz"
CHANGES = "changes.txt"
_PARTIAL = f"<!-- This model lacks the correction in {TRANSFORMER}. Use calib.make_env. -->\n"
type Run = str | os.PathLike[str]


def check_folder(folder: Path, settings: dict[str, Any]) -> None:
    """Refuse a folder that a run with these settings may not use. It may finish its own try."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise refusal(folder, f"cannot be written, since {nearest} is not a writable folder")
    if (folder / RESULT).exists():
        raise refusal(folder, "already holds a finished run")
    outputs = [
        MODEL,
        REPORT,
        RANGES,
        TRANSFORMER,
        *[NOMINAL, CHANGES, ASSETS] * bool(settings["model"]),
    ]
    device = {"device": settings["device"]}  # checkpoints load on any
    check_resumable(folder, CONFIG, lambda path: _stored_settings(path) | device, settings, outputs)


def _stored_settings(path: Path) -> dict[str, Any]:
    """A setting that the file does not name had its default."""
    stored = read_yaml(path)
    return {"dataset": stored.pop("dataset"), **asdict(from_options(FitConfig, stored))}


def stored_config(calibration: Calibration, folder: Path | None) -> FitConfig:
    """A run's settings, with the conventions that it found. Only a robot cannot do without."""
    settings: dict[str, Any] = {}
    if folder and (calibration.files or (folder / CONFIG).exists()):
        with reading(folder / CONFIG, "Restore it, since it says how the logs are read."):
            settings = _stored_settings(folder / CONFIG)
            del settings["dataset"]
    config: FitConfig = from_options(FitConfig, settings | calibration.data.conventions)
    return config


def default_folder(settings: dict[str, Any]) -> Path:
    """runs/NAME, numbered if another run has that."""
    path = Path(settings["dataset"][0] if settings["dataset"] else "run")
    name = re.sub(r"[^\w.-]", "_", path.stem)[:100]
    check_folder(Path("runs") / ".new", settings)
    folder = Path("runs") / name
    for number in itertools.count(2):
        with suppress(InputError):
            check_folder(folder, settings)
            break
        folder = Path("runs") / f"{name}-{number}"
    return folder


def begin(folder: Path, settings: dict[str, Any]) -> None:
    """Claim the folder."""
    check_folder(folder, settings)
    write_yaml(folder / CONFIG, settings)


def finish(folder: Path, calibration: Calibration, figures: list[Figure]) -> None:
    report, result = render_html(calibration, figures), json.dumps(calibration.to_dict(), indent=2)
    for name, content in calibration.files.items():
        with staged(folder / name) as draft:
            draft.write_bytes(content)
    if calibration.files:
        write_text(folder / CHANGES, list_changes(calibration))
    if calibration.transformer:
        calibration.transformer.save(folder / TRANSFORMER)
    if calibration.model_xml:
        write_text(folder / MODEL, _PARTIAL * bool(calibration.transformer) + calibration.model_xml)
    write_yaml(folder / RANGES, calibration.distribution.to_ranges())
    write_text(folder / REPORT, report)
    write_text(folder / RESULT, result + "\n")


def load(run: Run | Calibration) -> Calibration:
    """The calibration in a run folder."""
    if isinstance(run, Calibration):
        return run
    folder = Path(run).expanduser()
    if not (folder / RESULT).is_file():
        raise InputError(f"{folder} has no {RESULT}. Give the folder of a finished `calib fit`.")
    remedy = f"Repeat the run from its {CONFIG}."
    with reading(folder / RESULT, remedy):
        content = json.loads((folder / RESULT).read_bytes())
        version = content["format"]
    if version != FORMAT:
        raise InputError(
            f"{folder} has format {version!r}, and this release reads format {FORMAT}. "
            "Upgrade calib."
        )
    model_xml, transformer, files = None, None, {}
    if (names := content.get("robot_assets")) is not None:
        with reading(folder / ASSETS, remedy):
            files = {name: (folder / ASSETS / Path(name).name).read_bytes() for name in names}
        with reading(folder / NOMINAL, remedy):
            files[NOMINAL] = (folder / NOMINAL).read_bytes()
    if content.get("simulator", MujocoModel.kind) == MujocoModel.kind:
        with reading(folder / MODEL, remedy):
            model_xml = (folder / MODEL).read_text(encoding="utf-8").removeprefix(_PARTIAL)
    if content.get("grounded"):
        with reading(folder / TRANSFORMER, remedy):
            transformer = ActionTransformer.load(folder / TRANSFORMER)
    with reading(folder / RESULT, remedy):
        calibration = Calibration.from_dict(
            content, model_xml=model_xml, transformer=transformer, files=files
        )
        calibration.distribution.check()
    # Any other simulator may need a module that the caller has yet to import.
    if model_xml is None:
        return calibration
    with reading(folder / (NOMINAL if files else RESULT), remedy):
        task = calibration.task
    with reading(folder / RESULT, remedy):
        model = calibration.model(randomise=True)
    if isinstance(model, MujocoModel):
        with reading(folder / MODEL, remedy):
            model.compile()
        if transformer:
            with reading(folder / TRANSFORMER, remedy):
                transformer.check(task)
    return calibration
