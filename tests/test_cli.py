import json
import os
import re
import subprocess
import sys
from pathlib import Path

import minari
import numpy as np
import pytest
from conftest import ROOT
from recording import TRUTH, design_error, record, save_hdf5, without

import calib
from calib.cli import main

RUN_FILES = {"config.yaml", "model.xml", "ranges.yaml", "report.html", "result.json"}


def run(command):
    return main(command.split())


def snapshot():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_the_readmes_fit(sample, capfd):
    command = re.search(r"\.venv/bin/calib (fit \S+)", (ROOT / "README.md").read_text())[1]
    assert main(["fit", str(ROOT / command.split()[1])]) == 0
    out, err = capfd.readouterr()
    assert out.startswith("Verdict: good.") and not err
    assert set(snapshot()) == {Path("runs/hopper-sample") / name for name in RUN_FILES}
    result = json.loads(Path("runs/hopper-sample/result.json").read_text())
    assert [result[key] for key in ("format", "backend", "env", "engine")] == [
        1,
        "replay",
        "Hopper-v5",
        "current",
    ]
    values = {name: estimate["value"] for name, estimate in result["parameters"].items()}
    assert values == pytest.approx({"friction": 1.3, "gain": 0.8, "gravity": -7.5}, abs=1e-4)
    assert result["validation"]["calibrated_error"] < 1e-4 < result["validation"]["nominal_error"]


def test_config_repeats_the_run():
    save_hdf5("log.hdf5", record(action_noise=0.02))
    assert run("fit --seed 4 log.hdf5 --init gain=0.6 --fix mass:torso=4 --engine 3.2") == 0
    assert run("fit --config runs/log/config.yaml") == 0
    assert calib.load("runs/log") == calib.load("runs/log-2")
    assert calib.load("runs/log").fixed == {"mass:torso": 4}


def test_a_config_is_utf8_in_any_locale():
    Path("fit.yaml").write_text("# Prüfstand\nseed: 7\n", encoding="utf-8")
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "calib", "fit", "--config", "fit.yaml", "--print_config"]
    assert b"seed: 7" in subprocess.check_output(command, env=ascii_only)


def test_a_typed_config(sample):
    text = f"dataset: {sample}\nparams: gain, gravity\nfix:\n  friction: 1\nengine: 2.0\nout: run\n"
    Path("fit.yaml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert run("fit --config fit.yaml") == 0
    calibration = calib.load("run")
    assert (calibration.engine, list(calibration.parameters)) == ("2.0", ["gain", "gravity"])


def test_a_poor_fit_exits_with_3_and_is_saved():
    columns = record()
    save_hdf5("log.hdf5", columns | {"actions": columns["actions"][::-1]})
    assert run("fit log.hdf5 --out run") == 3
    assert calib.load("run").verdict == "poor"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit", "No dataset"),
        ("fit absent.hdf5", "does not exist"),
        ("fit empty.hdf5", "is empty"),
        ("fit cut.hdf5", "truncated"),
        ("fit text.hdf5", "not an HDF5 file"),
        ("fit earlier", "not an HDF5 file"),
        ("fit keyless.hdf5", "no 'actions' array"),
        ("fit unequal.hdf5", "600 observations but 599 actions"),
        ("fit nan.hdf5", "all of column 4 of its observations"),
        ("fit short.hdf5", "a fit needs 20"),
        ("fit narrow.hdf5", "No supported environment"),
        ("fit good.hdf5 --env Ant-v5", "suit Hopper-v5"),
        ("fit good.hdf5 --env Frog-v1", "Unknown environment"),
        ("fit walker.hdf5 --env HalfCheetah-v5", "better as Walker2d-v5"),
        ("fit good.hdf5 --params frction", "Unknown parameter 'frction'. Choose from: friction"),
        ("fit good.hdf5 --init mass=2", "not being fitted"),
        ("fit good.hdf5 --init gravity=9.81", "outside the search range"),
        ("fit good.hdf5 --init gain=0,6", "decimal point"),
        ("fit good.hdf5 --fix gain=nan", "finite number"),
        ("fit good.hdf5 --fix mass=0", "not physical"),
        ("fit good.hdf5 --params gain --fix gain=1", "Nothing is left to fit"),
        ("fit good.hdf5 --bounds gain=2:1", "LOW:HIGH"),
        ("fit good.hdf5 --engine 1.5", "Choose from: auto, 2.0"),
        ("fit good.hdf5 --seed -1", "seed is -1"),
        ("fit good.hdf5 --sed 1", "--sed"),
        ("fit good.hdf5 --config text.hdf5", "config"),
        ("fit good.hdf5 --out earlier", "already holds a finished run"),
        ("fit good.hdf5 --out mine", "already holds a model.xml"),
        ("fit good.hdf5 --out good.hdf5/run", "not a writable folder"),
        ("collect Hopper-v5", "--out"),
        ("collect Hopper-v5 --out good.hdf5", "already exists"),
        ("collect Hopper-v5 --out a.csv", "No format suits"),
        ("collect Hopper-v5 --out a.npz --steps 0", "steps is 0"),
        ("collect Hopper-v5 --out a.npz --set wind=1", "Unknown parameter"),
        ("collect Hopper-v5 --out a.npz --policy good.hdf5", "no usable policy"),
    ],
)
def test_bad_input_gets_one_message_and_damages_nothing(command, message, capfd):
    columns = record()
    Path("cut.hdf5").write_bytes(Path(save_hdf5("good.hdf5", columns)).read_bytes()[:9000])
    Path("empty.hdf5").touch()
    Path("text.hdf5").write_text("<html>Not found</html>")
    save_hdf5("keyless.hdf5", without(columns, "actions"))
    save_hdf5("unequal.hdf5", columns | {"actions": columns["actions"][1:]})
    save_hdf5("narrow.hdf5", columns | {"actions": columns["actions"][:, :1]})
    save_hdf5("short.hdf5", {key: column[:9] for key, column in columns.items()})
    save_hdf5("walker.hdf5", record("Walker2d-v5"))
    columns["observations"][:, 4] = np.nan
    save_hdf5("nan.hdf5", columns)
    for path in (Path("earlier/result.json"), Path("mine/model.xml")):
        path.parent.mkdir()
        path.write_text("precious")
    before = snapshot()

    assert run(command) == 2
    out, err = capfd.readouterr()
    assert message in err and err.count("\n") == 1 and not out
    assert snapshot() == before


@pytest.mark.parametrize("fatal", ["config.yaml", "model.xml", "result.json"])
def test_a_run_killed_while_saving_leaves_no_result_and_can_be_repeated(sample, fatal):
    script = f"""
import os, pathlib, calib
write = pathlib.Path.write_text
def die(path, text, **options):
    write(path, text[:40] if path.name == {fatal!r} else text, **options)
    if path.name == {fatal!r}: os._exit(9)
pathlib.Path.write_text = die
calib.fit({str(sample)!r}, "run")
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert not Path("run", fatal).exists() and not Path("run/result.json").exists()
    assert calib.fit(sample, "run") == calib.load("run")


def test_damaged_runs(sample):
    calib.fit(sample, "run")
    for content, message in (
        ('{"format": 2}', "Upgrade"),
        ('{"format": 1}', "damaged"),
        ("{", "damaged"),
    ):
        Path("run/result.json").write_text(content)
        with pytest.raises(calib.InputError, match=message):
            calib.load("run")


def test_names_stay_text(capsys):
    name = "<img src=x>[bold]\x1b[2J.hdf5"
    assert main(["fit", save_hdf5(name, record()), "--out", "run"]) == 0
    assert "<img src=x>[bold] [2J.hdf5" in capsys.readouterr().out
    assert "&lt;img src=x&gt;" in Path("run/report.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "unwanted"), [(["fit", "--help"], "numpy"), (["fit", "log.hdf5"], "torch")]
)
def test_heavy_libraries_stay_unloaded(arguments, unwanted):
    save_hdf5("log.hdf5", record())
    command = [sys.executable, "-X", "importtime", "-m", "calib", *arguments]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "jsonargparse" in imports and not re.search(rf"\| +{unwanted}$", imports, re.MULTILINE)


def test_inspect(capsys):
    columns = record()
    columns["actions"][:4] = np.nan
    assert run(f"inspect {save_hdf5('log.hdf5', columns)}") == 0
    out = capsys.readouterr().out
    assert "Hopper-v5, engine current (replays exactly)" in out and "4 rows hold NaN" in out

    assert (
        run(f"inspect {save_hdf5('odd.hdf5', columns | {'actions': columns['actions'][:, :1]})}")
        == 0
    )
    out = capsys.readouterr().out
    assert "not found" in out and "4 rows hold NaN" in out


@pytest.mark.parametrize("kind", ["d4rl", "npz", "minari", "minari-arrow", "minari-parquet"])
def test_collect_then_fit(kind):
    out = {"d4rl": "log.hdf5", "npz": "log.npz"}.get(kind, "minari-cache/log-v0")
    physics = ",".join(f"{name}={value}" for name, value in TRUTH.items())
    assert (
        run(f"collect HalfCheetah-v4 --set {physics} --steps 2101 --format {kind} --out {out}") == 0
    )
    assert list(calib.load_dataset(out).lengths) == [701, 701, 699]
    assert design_error(calib.fit(out)) < 1e-4
    if kind.startswith("minari"):
        assert sum(len(episode) for episode in minari.load_dataset("log-v0")) == 2101


def test_the_sample_is_what_its_config_records(sample):
    assert run(f"collect --config {sample.with_suffix('.yaml')} --out again.hdf5") == 0
    np.testing.assert_allclose(
        calib.load_dataset("again.hdf5").observations[:100],
        calib.load_dataset(sample).observations[:100],
        atol=1e-4,
    )
