"""report.html: one file, with no script and nothing to fetch."""

import base64
import io
from collections.abc import Sequence
from dataclasses import replace

import jinja2
import numpy as np

from calib.core.figures import Figure
from calib.runs.calibration import Calibration
from calib.runs.report import charts
from calib.runs.report.wording import COLUMNS, facts, labels, notes, parameter_rows


def render_html(calibration: Calibration, figures: Sequence[Figure]) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("calib.runs.report", "."), autoescape=True
    )
    sections: dict[str, list[Figure]] = {}
    for figure in figures:
        sections.setdefault(figure.section, []).append(figure)
    return templates.get_template("report.html.jinja").render(
        calibration=calibration,
        columns=COLUMNS,
        rows=parameter_rows(calibration),
        notes=notes(calibration),
        facts=facts(calibration),
        sections=sections,
        correlations=_correlations(calibration),
        charts=charts,
        png=_png,
    )


def _correlations(calibration: Calibration) -> dict[str, list[float]]:
    """Between the parameters that have an interval."""
    distribution = replace(calibration, draw_covariance=None).distribution
    if len(distribution.names) < 2:
        return {}
    listed = labels(calibration)
    kept = np.flatnonzero((distribution.std > 0) & np.isin(distribution.names, list(listed)))
    matrix = distribution.correlation[np.ix_(kept, kept)].tolist()
    return {listed[distribution.names[index]]: row for index, row in zip(kept, matrix, strict=True)}


def _png(image: np.ndarray) -> str:
    from PIL import Image

    file = io.BytesIO()
    Image.fromarray(image).save(file, "PNG")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
