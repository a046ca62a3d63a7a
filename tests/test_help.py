"""`calib fit --help` is short, and nothing that it leaves out is lost."""

import re
from pathlib import Path

import pytest
import yaml
from conftest import ROOT

from calib.cli import main


@pytest.fixture
def printed(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")

    def printed(command):
        with pytest.raises(SystemExit) as stop:
            main(command.split())
        assert stop.value.code == 0
        return capsys.readouterr().out

    return printed


def flags_in(text):
    return set(re.findall(r"^  (--[\w.-]+)", text, re.MULTILINE))


def flags_of(settings, prefix="--"):
    for name, value in settings.items():
        yield prefix + name
        if isinstance(value, dict):
            yield from flags_of(value, f"{prefix}{name}.")


def test_the_short_help_shows_a_dozen_flags_and_names_the_full_one(printed):
    text = printed("fit --help")
    assert {"--out", "--model", "--params", "--backend", "--help-all"} <= flags_in(text)
    assert len(flags_in(text)) <= 15 and len(text.splitlines()) <= 60
    assert "{auto,replay,oted,garat,gat}" in text and printed("fit log.hdf5 -h") == text


def test_the_full_help_lists_every_setting(printed):
    settings = yaml.safe_load(printed("fit --print_config"))
    assert settings["oted"]["search"]["designer"]["kl_weight"] == 0.5
    assert set(flags_of(settings)) - flags_in(printed("fit --help-all")) == {"--dataset"}


def test_the_examples_are_valid(printed):
    Path("arm").mkdir()
    Path("arm/config.yaml").write_text("dataset: [datasets/arm-sample.csv]")
    text = printed("fit --help").replace("\\\n", "")
    examples = re.findall(r"^    calib (fit .*)", text, re.MULTILINE)
    assert len(examples) == 4
    for example in examples:
        settings = yaml.safe_load(printed(f"{example} --print_config"))
        files = filter(None, [*settings["dataset"], settings["model"]])
        assert settings["dataset"] and all((ROOT / name).is_file() for name in files)


def test_flags_outside_the_short_help_work_with_a_config(printed):
    Path("fit.yaml").write_text("max_rows: 2000\ngarat:\n  rounds: 3\n")
    settings = yaml.safe_load(printed("fit --config fit.yaml --garat.lr 0.5 --print_config"))
    garat = settings["garat"]
    assert (settings["max_rows"], garat["rounds"], garat["lr"]) == (2000, 3, 0.5)


@pytest.mark.parametrize(("command", "flag"), [("fit", "--gat.steps"), ("learn", "--steps")])
def test_an_error_leads_to_the_help_that_lists_the_flag(printed, command, flag, capsys):
    assert main([command, flag, "many"]) == 2
    advice = re.search(r"See `calib (.*)`", capsys.readouterr().err)[1]
    assert flag in flags_in(printed(advice))


@pytest.mark.parametrize("command", ["fit", "inspect"])
@pytest.mark.parametrize(
    ("flag", "value"), [("", None), ("--degrees", True), ("--degrees false", False)]
)
def test_a_switch_needs_no_value(printed, command, flag, value):
    assert yaml.safe_load(printed(f"{command} {flag} --print_config"))["degrees"] is value
