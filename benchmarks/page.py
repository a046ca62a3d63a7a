"""docs/benchmarks.md: its prose is written by hand, and its tables and plots come from records."""

import re

from benchmarks import ROOT, STUDIES, load_study
from benchmarks.records import recorded
from benchmarks.tables import Table, distinct, markdown
from calib.core.files import write_text

PAGE, IMAGES = ROOT / "docs" / "benchmarks.md", ROOT / "docs" / "images"
_SLOT = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def regenerate(full: bool) -> None:
    import matplotlib.pyplot as plt

    write_text(PAGE, filled_page(full))
    for name, (_, rows) in _sources(full).items():
        if rows and hasattr(study := load_study(name), "plots"):
            for title, figure in study.plots(rows).items():
                figure.savefig(IMAGES / f"{title}.png", dpi=100, bbox_inches="tight")
                plt.close(figure)


def filled_page(full: bool) -> str:
    sources = _sources(full)
    tables = _provenance(sources)
    for name, (_, rows) in sources.items():
        tables |= load_study(name).tables(rows)
    return _SLOT.sub(
        lambda slot: f"{slot[1]}\n{markdown(tables[slot[2]])}\n{slot[3]}",
        PAGE.read_text(encoding="utf-8"),
    )


def _sources(full: bool) -> dict[str, tuple[bool, list[dict]]]:
    """Each study's rows, and whether they are the full ones, of which it may have none."""
    are_full = {name: full and bool(recorded(name, True)) for name in STUDIES}
    return {name: (is_full, recorded(name, is_full)) for name, is_full in are_full.items()}


def _provenance(sources: dict[str, tuple[bool, list[dict]]]) -> dict[str, Table]:
    machines = distinct([row for _, rows in sources.values() for row in rows], "machine")
    runs = [["Study", "Shown", "Runs recorded", "Seeds", "Machine", "Runs in full"]]
    for name, (is_full, rows) in sources.items():
        jobs = load_study(name).jobs
        runs.append(
            [
                f"`{name}`",
                "full" if is_full else "reduced",
                f"{len(rows)} of {len(jobs(is_full))}",
                ", ".join(map(str, sorted(distinct(rows, "seed")))),
                ", ".join(str(machines.index(m) + 1) for m in distinct(rows, "machine")),
                f"{len(jobs(True)):,}",
            ]
        )
    listed = [[str(number), machine] for number, machine in enumerate(machines, 1)]
    return {"runs": runs, "machines": [["Machine", "Hardware and versions"], *listed]}
