"""Which files and folders are a robot's logs, going by their names."""

from pathlib import Path

_TABLES, _BAGS = (".csv", ".tsv", ".parquet", ".pq"), (".bag", ".mcap", ".db3")
_TEXT = ".txt"  # beside other logs, such a file is a note


def is_bag(path: Path) -> bool:
    """A ROS 2 bag is also a folder."""
    return (path.is_file() and path.suffix in _BAGS) or (path / "metadata.yaml").is_file()


def is_log(path: Path) -> bool:
    return is_bag(path) or (path.is_file() and path.suffix.lower() in (*_TABLES, _TEXT))


def logs_in(folder: Path) -> list[Path]:
    """A LeRobot dataset has its frames under data/. Other folders are not searched deeper."""
    found = sorted(folder.glob("data/**/*.parquet")) or sorted(filter(is_log, folder.iterdir()))
    found = [path for path in found if not path.name.startswith(".")]  # macOS leaves ._ copies
    return [path for path in found if path.suffix.lower() != _TEXT] or found
