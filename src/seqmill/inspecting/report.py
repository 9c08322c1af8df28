"""Renders an overview as one HTML page that loads nothing and runs no script."""

import importlib.resources

import jinja2
from markupsafe import Markup

from seqmill.inspecting import wording
from seqmill.inspecting.charts import histogram_of
from seqmill.inspecting.overview import Overview

_MOST_OPEN = 12  # with more tasks than this, each is folded to one line


def render_report(overview: Overview, title: str) -> str:
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_as_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "amount": wording.amount,
        "file_size": wording.file_size,
        "percent": wording.percent,
        "shortened": wording.shortened,
    }
    template = importlib.resources.files(__package__).joinpath("report.html").read_text("utf-8")
    return environment.from_string(template).render(
        title=title,
        overview=overview,
        splits=[split for task in overview.tasks.values() for split in task.splits.values()],
        is_open=len(overview.tasks) <= _MOST_OPEN,
        histogram_of=histogram_of,
        wording=wording,
    )


def _as_shown(value: object) -> object:
    if isinstance(value, Markup):
        return value
    return f"{value:,}" if type(value) is int else wording.printable(str(value))
