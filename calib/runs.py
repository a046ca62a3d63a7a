"""The run folder. A run is finished exactly when result.json exists, which is written last."""

import itertools
import json
import os
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

import yaml

from calib.calibration import FORMAT, Calibration
from calib.config import FitConfig
from calib.errors import InputError
from calib.figures import Figure
from calib.files import UNREADABLE, reading, staged, write_text, write_yaml
from calib.options import from_options
from calib.policies.transformer import ActionTransformer
from calib.report.html import render_html
from calib.robots.export import list_changes
from calib.simulators.mujoco_world import MujocoWorld
from calib.simulators.robot import ASSETS, RobotTask

CONFIG, RESULT, MODEL, REPORT = "config.yaml", "result.json", "model.xml", "report.html"
RANGES, TRANSFORMER = "ranges.yaml", "transformer.npz"
NOMINAL, CHANGES = "nominal.xml", "changes.txt"
_PARTIAL = f"<!-- This model lacks the correction in {TRANSFORMER}. Use calib.make_env. -->\n"
Run = str | os.PathLike[str]


def _obstacle(folder: Path, settings: dict[str, Any]) -> str | None:
    """Why a run with these settings may not use the folder. It may finish its own earlier try."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        return f"cannot be written, since {nearest} is not a writable folder"
    if (folder / RESULT).exists():
        return "already holds a finished run"
    if (folder / CONFIG).is_file() and _agrees(folder / CONFIG, settings):
        return None
    names = [CONFIG, MODEL, REPORT, RANGES, TRANSFORMER]
    names += [NOMINAL, CHANGES, ASSETS] * bool(settings["model"])
    taken = [name for name in names if (folder / name).exists()]
    return f"already holds a {taken[0]} from another run" if taken else None


def _agrees(path: Path, settings: dict[str, Any]) -> bool:
    """A setting that the file does not name had its default."""
    try:
        stored = yaml.safe_load(path.read_bytes())
        dataset = stored.pop("dataset")
        return {"dataset": dataset, **asdict(from_options(FitConfig, stored))} == settings
    except (yaml.YAMLError, *UNREADABLE):
        return False


def check_folder(folder: Path, settings: dict[str, Any]) -> None:
    if obstacle := _obstacle(folder, settings):
        raise InputError(f"The output folder {folder} {obstacle}. Choose another with --out.")


def default_folder(settings: dict[str, Any]) -> Path:
    """runs/NAME, numbered if another run has that."""
    path = Path(settings["dataset"][0] if settings["dataset"] else "run")
    name = re.sub(r"[^\w.-]", "_", path.stem)[:100]
    check_folder(Path("runs") / ".new", settings)
    folders = (Path("runs") / (f"{name}-{n}" if n > 1 else name) for n in itertools.count(1))
    return next(folder for folder in folders if not _obstacle(folder, settings))


def begin(folder: Path, settings: dict[str, Any]) -> None:
    """Claim the folder."""
    check_folder(folder, settings)
    write_yaml(folder / CONFIG, settings)


def finish(folder: Path, calibration: Calibration, figures: list[Figure]) -> None:
    report, result = render_html(calibration, figures), json.dumps(calibration.to_dict(), indent=2)
    if robot := calibration.robot:
        for name, content in robot.assets.items():
            with staged(folder / name) as draft:
                draft.write_bytes(content)
        write_text(folder / NOMINAL, str(robot.xml))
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
    model_xml = transformer = robot = None
    if (names := content.get("robot_assets")) is not None:
        with reading(folder / ASSETS, remedy):
            assets = {name: (folder / ASSETS / Path(name).name).read_bytes() for name in names}
        with reading(folder / NOMINAL, remedy):
            xml = (folder / NOMINAL).read_text(encoding="utf-8")
            robot = RobotTask.of(content["env"], xml, assets, content["env_options"])
    if content.get("simulator", MujocoWorld.kind) == MujocoWorld.kind:
        with reading(folder / MODEL, remedy):
            model_xml = (folder / MODEL).read_text(encoding="utf-8").removeprefix(_PARTIAL)
    if content.get("grounded"):
        with reading(folder / TRANSFORMER, remedy):
            transformer = ActionTransformer.load(folder / TRANSFORMER)
    with reading(folder / RESULT, remedy):
        calibration = Calibration.from_dict(
            content, model_xml=model_xml, transformer=transformer, robot=robot
        )
        calibration.distribution.check()
        # Any other simulator may need a module that the caller has yet to import.
        world = None if model_xml is None else calibration.world(randomise=True)
    if isinstance(world, MujocoWorld):
        with reading(folder / MODEL, remedy):
            world.model()
        if transformer:
            with reading(folder / TRANSFORMER, remedy):
                transformer.check(world.task)
    return calibration
