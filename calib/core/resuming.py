"""The guard against continuing a folder's unfinished work with other inputs."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from calib.core.errors import InputError
from calib.core.files import reading

_REMEDY = "Choose another folder with --out."


def check_resumable(
    folder: Path,
    record: str,
    read: Callable[[Path], Mapping[str, Any]],
    inputs: Mapping[str, Any],
    outputs: Iterable[str] = (),
) -> None:
    """Refuse the folder unless it is unused, or was begun with these inputs.

    `read` gives the inputs that the file `record` holds. Without that file, none of the files
    named in `outputs` may exist, since they would be overwritten.
    """
    if (folder / record).is_file():
        with reading(folder / record, _REMEDY):
            stored = read(folder / record)
            changed = [name for name in (*inputs, *stored) if stored.get(name) != inputs.get(name)]
        if changed:
            raise refusal(folder, f"was begun with another {changed[0]}")
    elif taken := [name for name in (record, *outputs) if (folder / name).exists()]:
        raise refusal(folder, f"already holds a {taken[0]} from another run")


def refusal(folder: Path, cause: str) -> InputError:
    return InputError(f"The output folder {folder} {cause}. {_REMEDY}")
