"""The settings of a fit. They are also its flags and its YAML file, so this imports little."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, Literal, get_args, get_origin

from calib.errors import InputError

Backend = Literal["auto", "replay"]
Engine = Literal["auto", "2.0", "3.2", "current"]


@dataclass
class ReplayConfig:
    """The replay backend.

    Args:
        windows: The most stretches of the log to fit to.
        horizon: Control steps in each stretch.
    """

    windows: int = 1000
    horizon: int = 1

    def __post_init__(self) -> None:
        check_range("replay.windows", self.windows, 10, 100_000)
        check_range("replay.horizon", self.horizon, 1, 1000)


@dataclass
class FitConfig:
    """The fit.

    Args:
        env: The Gymnasium environment that the data belong to. Found from the data by default.
        backend: How to calibrate.
        seed: Seeds every random choice.
        threads: Physics threads; 0 uses every core. The result does not depend on it.
        max_rows: Of a larger dataset, read this many rows, spread over the whole of it.
    """

    env: str | None = None
    backend: Backend = "auto"
    params: list[str] = field(default_factory=lambda: ["friction", "gain", "gravity"])
    init: dict[str, float] = field(default_factory=dict)
    fix: dict[str, float] = field(default_factory=dict)
    bounds: dict[str, list[float]] = field(default_factory=dict)
    engine: Engine = "auto"
    seed: int = 0
    threads: int = 0
    max_rows: int = 100_000
    replay: ReplayConfig = field(default_factory=ReplayConfig)

    def __post_init__(self) -> None:
        self.params = parse_names(self.params)
        self.init, self.fix = parse_values(self.init, "--init"), parse_values(self.fix, "--fix")
        self.bounds = parse_bounds(self.bounds)
        self.engine = str(self.engine)  # type: ignore[assignment]  # YAML reads 2.0 as a number
        check_choices(self)
        check_range("seed", self.seed, 0, 2**32 - 1)
        check_range("threads", self.threads, 0, 1024)
        check_range("max_rows", self.max_rows, 1000, 100_000_000)


def from_options(cls: Any, options: Mapping[str, Any]) -> Any:
    """Build a settings dataclass from keyword options, with dicts for its nested groups."""
    types = {item.name: item.type for item in fields(cls)}
    values = {}
    for name, value in options.items():
        if name not in types:
            raise InputError(f"Unknown setting {name!r}. Choose from: {', '.join(types)}.")
        nested = is_dataclass(types[name]) and isinstance(value, Mapping)
        values[name] = from_options(types[name], value) if nested else value
    return cls(**values)


def check_choices(settings: Any) -> None:
    for item in fields(settings):
        value, choices = getattr(settings, item.name), get_args(item.type)
        if get_origin(item.type) is Literal and value not in choices:
            raise InputError(f"Unknown {item.name} {value!r}. Choose from: {', '.join(choices)}.")


def check_range(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise InputError(f"--{name} is {value}. Use a value from {low:,} to {high:,}.")


def parse_names(names: Any) -> list[str]:
    """`a,b` or a list, as a list."""
    names = names.split(",") if isinstance(names, str) else names
    return [name for item in names if (name := str(item).strip())]


def parse_values(values: Any, flag: str) -> dict[str, float]:
    """`a=1,b=2` or a mapping, as a dict."""
    return {name: _number(value, name, flag) for name, value in _pairs(values, flag).items()}


def parse_bounds(bounds: Any) -> dict[str, list[float]]:
    """`a=1:2` or a mapping to pairs, as a dict of pairs."""
    parsed = {}
    for name, pair in _pairs(bounds, "--bounds").items():
        ends = pair if isinstance(pair, list | tuple) else str(pair).split(":")
        parsed[name] = [_number(end, name, "--bounds") for end in ends]
        if len(ends) != 2 or parsed[name][0] >= parsed[name][1]:
            raise InputError(f"--bounds gives {name} the range {pair}. Write {name}=LOW:HIGH.")
    return parsed


def _pairs(values: Any, flag: str) -> dict[str, Any]:
    if values is None or isinstance(values, Mapping):
        return {str(name): value for name, value in (values or {}).items()}
    pairs = {}
    for item in parse_names(values if isinstance(values, list) else str(values)):
        name, equals, value = (part.strip() for part in item.partition("="))
        if not equals or name in pairs:
            raise InputError(
                f"{flag} cannot use {item!r}. Give each name once, with a decimal point in "
                "numbers, as in friction=1.2,gain=0.6."
            )
        pairs[name] = value
    return pairs


def _number(value: Any, name: str, flag: str) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{flag} gives {name} the value {value!r}. Use a finite number.")
    return number
