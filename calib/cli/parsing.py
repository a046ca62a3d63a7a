"""What the subcommands' parsers share."""

import argparse
from typing import Any, NoReturn

from jsonargparse import ArgumentParser

from calib.cli import COMMANDS
from calib.errors import InputError


class _StoreIfGiven(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option: Any = None) -> None:
        if values:
            setattr(namespace, self.dest, values)


class Parser(ArgumentParser):
    """Takes `--config`, and reports bad usage as one message."""

    def __init__(self, command: str) -> None:
        summary = COMMANDS[command].capitalize() + "."
        super().__init__(prog=f"calib {command}", description=summary)
        self.add_argument("--config", action="config", help="A YAML file of these settings.")

    def add_positional(self, name: str, nargs: str, help: str) -> None:
        """A positional argument that the config file may give instead."""
        self.add_argument(name, nargs=nargs, help=help, action=_StoreIfGiven).required = False

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        cause = " ".join(message.split()).rstrip(".")
        raise InputError(f"{cause}. See `{self.prog} --help`.") from ex

    def parse(self, arguments: list[str]) -> dict[str, Any]:
        settings = self.parse_args(arguments).as_dict()
        del settings["config"]
        return settings
