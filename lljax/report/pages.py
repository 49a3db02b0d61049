"""Reports as HTML pages that need no other file and no network."""

from collections.abc import Iterable
from typing import Any

import jinja2
from etils import epath

from lljax.report import tables
from lljax.report.comparisons import Comparison, compare
from lljax.report.files import write_text
from lljax.report.runs import Run, load_curves, load_run
from lljax.report.text import display_name, format_score


def write_html(run_dir: epath.PathLike) -> epath.Path:
    """Writes a run's page to report.html in its folder.

    Args:
        run_dir: The run's MODEL_DIR.

    Returns:
        The path of the page.

    Example:
        >>> from lljax.report import write_html
        >>> print(write_html("runs/example"))
        runs/example/report.html
    """
    path = epath.Path(run_dir) / "report.html"
    write_text(path, run_page(load_run(run_dir)))
    return path


def run_page(run: Run) -> str:
    """Renders one run's tables, curves, score matrices and example queries as a page.

    Args:
        run: The run that `load_run` returned.

    Returns:
        The HTML of a page that needs no other file.

    Example:
        >>> from lljax.report import load_run, run_page
        >>> "Final scores (%)" in run_page(load_run("runs/example"))
        True
    """
    (comparison,) = compare([run])
    return _render("run.html", run=run, comparison=comparison, curves=load_curves(run.folder))


def comparison_page(comparisons: Iterable[Comparison]) -> str:
    """Renders a table of methods and their curves for each metric as a page.

    Args:
        comparisons: The comparisons that `compare` returned.

    Returns:
        The HTML of a page that needs no other file.

    Example:
        >>> from lljax.report import compare, comparison_page, load_run
        >>> "Accuracy (%)" in comparison_page(compare([load_run("runs/example")]))
        True
    """
    return _render("comparison.html", comparisons=list(comparisons))


def _render(template: str, **values: Any) -> str:
    # Matplotlib takes most of a second to load, and only pages need it.
    from lljax.report import figures

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("lljax.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(display_name=display_name, score=format_score)
    environment.tests["best"] = lambda cell: isinstance(cell, tables.Best)
    return environment.get_template(template).render(figures=figures, tables=tables, **values)
