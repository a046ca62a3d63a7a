"""What the subcommands' parsers share."""

import argparse
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, get_type_hints

from jsonargparse import ArgumentParser

from calib.cli import COMMANDS
from calib.core.errors import InputError
from calib.core.files import naming_config, reading

ROBOT_FLAGS = {
    "columns": "What the logs' columns hold, as in time=t,qpos=pos{},qvel=vel{},ctrl=tau{}.",
    "topics": "The only topics of a bag to read, as in /joint_states,/arm_controller/commands.",
    "degrees": "The logs' angles are in degrees. `--degrees false` says that they are radians.",
    "normalised": "Positions are LeRobot's -100 to 100 of a joint's range (a gripper: 0 to 100).",
    "sign": "Joints or columns that count the other way than the model, as in elbow=-1.",
    "scale": "The SI value of one logged unit, for joints or columns, as in current1=2.5.",
    "zero": "What joints or columns read at the model's zero, as in elbow=1.571.",
    "kp": "For --drive position: the stiffness, for all joints or for each.",
    "kd": "For --drive position: the damping, for all joints or for each.",
}


class _StoreIfGiven(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option: Any = None) -> None:
        if values:
            setattr(namespace, self.dest, values)


class ShortHelp(NamedTuple):
    """What `--help` shows of a command with too many flags to read. `--help-all` shows them all."""

    flags: tuple[str, ...]
    epilog: str


class _PrintShortHelp(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option: Any = None) -> None:
        parser.shortened().print_help()
        parser.exit()


class Parser(ArgumentParser):
    """Takes `--config`, and reports bad usage as one message."""

    def __init__(self, command: str, short_help: ShortHelp | None = None) -> None:
        summary = COMMANDS[command].capitalize() + "."
        super().__init__(prog=f"calib {command}", description=summary, add_help=not short_help)
        self.short_help = short_help
        if short_help:
            self.add_argument(
                "-h",
                "--help",
                action=_PrintShortHelp,
                nargs=0,
                default=argparse.SUPPRESS,
                help="Show the common options, with examples.",
            )
            self.add_argument("--help-all", action="help", help="Show every option.")
        self.add_argument("--config", action="config", help="A YAML file of these settings.")
        self.add_argument(
            "--import", type=str | None, help="A module that registers your Gymnasium environment."
        )

    def shortened(self) -> argparse.ArgumentParser:
        """A parser that only prints the short help. It borrows each flag's description."""
        assert self.short_help
        short = argparse.ArgumentParser(
            prog=self.prog,
            description=self.description,
            epilog=self.short_help.epilog,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            add_help=False,
        )
        for action in self._get_positional_actions():
            short.add_argument(action.dest, nargs=action.nargs or 1, help=action.help)
        for flag in self.short_help.flags:
            action = self._option_string_actions[flag]
            short.add_argument(flag, metavar=action.metavar, help=action.help)
        short.add_argument("--help-all", action="help", help="Show every option.")
        return short

    def add_positional(self, name: str, nargs: str, help: str) -> None:
        """A positional argument that the config file may give instead."""
        self.add_argument(name, nargs=nargs, help=help, action=_StoreIfGiven).required = False

    def add_pool(self, runs: str) -> None:
        self.add_argument("--workers", type=int, default=1, help=f"Processes for {runs}.")
        self.add_argument(
            "--cluster", type=str | None, help=f"A Ray cluster's address, for {runs}."
        )

    def add_settings(self, settings: type, untyped: dict[str, str]) -> None:
        """A flag for each field. The `untyped` ones also take text, which the dataclass parses."""
        types = get_type_hints(settings)
        for name, text in untyped.items():
            options: dict[str, Any] = {"default": getattr(settings(), name), "help": text}
            if types[name] == bool | None:  # a switch: given with no value, it means true
                options |= {"nargs": "?", "const": True, "type": types[name]}
            self.add_argument(f"--{name}", **options)
        self.add_class_arguments(settings, skip=set(untyped))

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        cause = " ".join(message.split()).rstrip(".")
        listing = "--help-all" if self.short_help else "--help"
        raise InputError(f"{cause}. See `{self.prog} {listing}`.") from ex

    def parse_path(self, path: Any, *arguments: Any, **options: Any) -> Any:
        # The library would decode by the machine's locale.
        with reading(Path(path), "Save it as UTF-8 text."):
            text = Path(path).expanduser().read_text(encoding="utf-8-sig")
        if not text.strip():
            self.error(f"The config file {path} is empty")
        with naming_config(path):
            settings = self.parse_string(text, str(path), *arguments, **options)
            try:  # the library would find an unknown key only once it is mixed with the flags
                self.validate(settings, skip_required=True)
            except (KeyError, TypeError) as error:
                self.error(str(error), error)
        return settings

    def parse(self, arguments: list[str]) -> dict[str, Any]:
        settings = self.parse_args(arguments).as_dict()
        del settings["config"]
        if module := settings.pop("import"):
            from calib.models.catalogue import import_environments

            import_environments(module)
        return settings
