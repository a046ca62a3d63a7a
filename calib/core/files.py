"""Writing files so that an interruption never leaves half of one."""

import os
import pickle
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from calib.core.errors import InputError

# What reading a damaged file, or one of another kind, can raise.
UNREADABLE = (
    OSError,
    EOFError,
    LookupError,
    TypeError,
    ValueError,
    AttributeError,
    RuntimeError,
    pickle.UnpicklingError,
    zipfile.BadZipFile,
    zlib.error,
    yaml.YAMLError,
)
CHECKPOINT_SECONDS = 15.0  # the most work that a kill can lose, but for the round in progress
_DRAFTS = ".partial-"  # begins the name of a folder that holds a draft


@contextmanager
def staged(destination: Path) -> Iterator[Path]:
    """Yield a path at which to build a file or folder, then move it to `destination` whole."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(prefix=_DRAFTS, dir=destination.parent) as folder:
            draft = Path(folder).absolute() / destination.name
            yield draft
            draft.replace(destination)
    except OSError as error:
        # A full disk names no file, and the name of a draft would mean nothing to the user.
        if error.errno and (not error.filename or _DRAFTS in str(error.filename)):
            raise OSError(error.errno, os.strerror(error.errno), str(destination)) from error
        raise


def write_text(destination: Path, text: str) -> None:
    with staged(destination) as draft:
        draft.write_text(text, encoding="utf-8")


def read_yaml(path: Path) -> Any:
    return yaml.safe_load(path.read_bytes())


def write_yaml(destination: Path, content: dict[str, Any]) -> None:
    write_text(destination, yaml.safe_dump(content, sort_keys=False))


@contextmanager
def reading(path: Path, remedy: str) -> Iterator[None]:
    """Turn any failure to make sense of the file into one message."""
    try:
        yield
    except FileNotFoundError as error:
        raise InputError(f"{path} is missing. {remedy}") from error
    except (PermissionError, IsADirectoryError) as error:
        raise InputError(f"{path} cannot be read ({error.strerror}).") from error
    except UNREADABLE as error:
        raise InputError(f"{path} is damaged ({cause_of(error)}). {remedy}") from error


@contextmanager
def naming_config(path: object) -> Iterator[None]:
    """The argument parser says what is wrong with a config file, but not which file it is."""
    try:
        yield
    except InputError as error:
        cause = str(error).replace('in "<unicode string>", ', "at ")
        raise InputError(f"In the config file {path}: {cause}") from error


def cause_of(error: Exception) -> str:
    sentence = " ".join(str(error).split()).partition(". ")[0]
    return sentence if isinstance(error, InputError) else f"{type(error).__name__}: {sentence}"
