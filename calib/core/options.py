"""Checking and parsing options, whether they come from flags, YAML or Python."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import fields, is_dataclass
from typing import Any, Literal, get_args, get_origin

from calib.core.errors import InputError

Device = Literal["cpu", "cuda", "mps"]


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


def changed_flags(settings: Any, prefix: str = "") -> list[str]:
    """The flags of the settings that differ from their defaults, those of nested groups too.

    A stored config.yaml names every setting, so only a changed value shows that one was meant.
    """
    flags, defaults = [], type(settings)()
    for item in fields(settings):
        value, name = getattr(settings, item.name), prefix + item.name
        if is_dataclass(value):
            flags += changed_flags(value, f"{name}.")
        elif (list(value) if isinstance(value, tuple) else value) != getattr(defaults, item.name):
            flags.append(f"--{name}")
    return flags


def refuse_flags(given: Iterable[str], idle: Collection[str], reason: str) -> None:
    """Refuse the given flags that are named in `idle`, or that belong to a group named there."""
    if flags := [flag for flag in given if {flag[2:], flag[2:].partition(".")[0]} & {*idle}]:
        them = "it" if len(flags) == 1 else "them"
        raise InputError(f"{', '.join(flags)} would have no effect: {reason}, or leave {them} out.")


def check_choices(settings: Any) -> None:
    for item in fields(settings):
        value, choices = getattr(settings, item.name), get_args(item.type)
        if get_origin(item.type) is Literal and value not in choices:
            raise InputError(f"Unknown {item.name} {value!r}. Choose from: {', '.join(choices)}.")


def check_range(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise InputError(f"The setting {name} is {value}. Use a value from {low:,} to {high:,}.")


def check_ranges(settings: Any, **ranges: tuple[float, float]) -> None:
    """Check the named fields, or every entry of those that are lists."""
    for name, (low, high) in ranges.items():
        value = getattr(settings, name)
        for entry in value if isinstance(value, list | tuple) else [value]:
            check_range(name, entry, low, high)


def parse_names(names: Any) -> list[str]:
    """`a,b` or a list, as a list."""
    names = names.split(",") if isinstance(names, str) else names
    return [name for item in names if (name := str(item).strip())]


def parse_values(values: Any, flag: str) -> dict[str, float]:
    """`a=1,b=2` or a mapping, as a dict."""
    return {name: _number(value, name, flag) for name, value in parse_pairs(values, flag).items()}


def parse_bounds(bounds: Any) -> dict[str, list[float]]:
    """`a=1:2` or a mapping to pairs, as a dict of pairs."""
    parsed = _number_lists(bounds, "--bounds")
    for name, ends in parsed.items():
        if len(ends) != 2 or ends[0] >= ends[1]:
            raise InputError(f"--bounds gives {name} the range {ends}. Write {name}=LOW:HIGH.")
    return parsed


def parse_allowed(allowed: Any) -> dict[str, list[float]]:
    """`a=1:2:3` or a mapping to lists, as a dict of sorted lists."""
    parsed = {name: sorted(set(row)) for name, row in _number_lists(allowed, "--allowed").items()}
    for name, values in parsed.items():
        if len(values) < 2:
            raise InputError(f"--allowed needs two or more values, as in {name}=0.1:0.2:0.3.")
    return parsed


def _number_lists(lists: Any, flag: str) -> dict[str, list[float]]:
    parsed = {}
    for name, row in parse_pairs(lists, flag).items():
        items = row if isinstance(row, list | tuple) else str(row).split(":")
        parsed[name] = [_number(item, name, flag) for item in items]
    return parsed


def parse_numbers(numbers: Any, flag: str) -> list[float]:
    """A number, `1,2` or a list, as a list."""
    items = numbers if isinstance(numbers, list | tuple) else str(numbers or "").split(",")
    return (
        [0.0] if numbers == 0 else [_number(item, "an entry", flag) for item in parse_names(items)]
    )


def parse_pairs(values: Any, flag: str, example: str = "friction=1.2,gain=0.6") -> dict[str, Any]:
    if values is None or isinstance(values, Mapping):
        return {str(name): value for name, value in (values or {}).items()}
    pairs = {}
    for item in parse_names(values if isinstance(values, list) else str(values)):
        name, equals, value = (part.strip() for part in item.partition("="))
        if not equals or name in pairs:
            raise InputError(
                f"{flag} cannot use {item!r}. Give each name once, with a decimal point in "
                f"numbers, as in {example}."
            )
        pairs[name] = value
    return pairs


def _number(value: Any, name: str, flag: str) -> float:
    try:
        number = float(value)
    except TypeError, ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{flag} gives {name} the value {value!r}. Use a finite number.")
    return number
