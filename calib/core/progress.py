"""Progress bars, shown only once work has lasted long enough to need one."""

import sys

from tqdm import tqdm


def progress_bar(description: str, total: int, unit: str, initial: int = 0) -> tqdm:
    # A log file keeps every redraw, so redraw seldom there.
    interval = 0.2 if sys.stderr.isatty() else 10.0
    return tqdm(
        desc=description,
        total=total,
        unit=unit,
        initial=initial,
        delay=2,
        mininterval=interval,
        leave=False,
    )
