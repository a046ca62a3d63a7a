"""report.html: one file, with no script and nothing to fetch."""

import jinja2

from calib.calibration import Calibration
from calib.report.wording import COLUMNS, facts, parameter_rows


def render_html(calibration: Calibration) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("calib.report", "."), autoescape=True
    )
    return templates.get_template("report.html.jinja").render(
        calibration=calibration,
        columns=COLUMNS,
        rows=parameter_rows(calibration),
        facts=facts(calibration),
    )
