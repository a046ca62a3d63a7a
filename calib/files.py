"""Writing files so that an interruption never leaves half of one."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

CHECKPOINT_SECONDS = 15.0  # the most work that a kill can lose, but for the round in progress


@contextmanager
def staged(destination: Path) -> Iterator[Path]:
    """Yield a path at which to build a file or folder, then move it to `destination` whole."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=destination.parent) as folder:
        draft = Path(folder).absolute() / destination.name
        yield draft
        draft.replace(destination)


def write_text(destination: Path, text: str) -> None:
    with staged(destination) as draft:
        draft.write_text(text, encoding="utf-8")


def as_yaml(content: dict[str, Any]) -> str:
    return yaml.safe_dump(content, sort_keys=False)


def write_yaml(destination: Path, content: dict[str, Any]) -> None:
    write_text(destination, as_yaml(content))
