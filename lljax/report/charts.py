"""A figure together with the numbers that it shows, for a page or for files."""

import contextlib
import io
import math
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib.style
from etils import epath
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lljax.errors import require
from lljax.report.files import csv_text, write_bytes

_STYLE = {
    "axes.grid": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9,
    "grid.alpha": 0.3,
    "lines.markersize": 4,
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
    "svg.fonttype": "none",
    "svg.hashsalt": "lljax",  # The same run gives the same bytes.
    "text.parse_math": False,
}
_MARKERS = "os^Dv"
_LONGEST_LABEL = 60
_WIDTH, _PANEL_HEIGHT = 10.0, 2.7  # Inches.


@contextlib.contextmanager
def styled() -> Iterator[None]:
    """Applies the reports' Matplotlib style, whatever the user's own settings are."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # The browser draws the text, in fonts of its own.
        warnings.filterwarnings("ignore", message="Glyph .* missing from")
        yield


class Chart:
    """A figure of panels, which records each point that is drawn so that it can be saved as CSV.

    Set a panel's title before drawing in it, since the points are recorded under that title.
    """

    def __init__(self, panels: int, height: float = 1):
        columns = panels if panels <= 4 else 3
        rows = math.ceil(panels / columns)
        size = _WIDTH if columns > 1 else _WIDTH / 2, height * _PANEL_HEIGHT * rows
        self.figure = Figure(figsize=size, layout="constrained")
        self.panels = [self.figure.add_subplot(rows, columns, n + 1) for n in range(panels)]
        self.points: list[tuple[object, ...]] = []
        self._legend: dict[str, Artist] = {}

    def line(
        self,
        axes: Axes,
        name: str,
        x: Any,
        y: Any,
        look: dict[str, Any],
        ticks: Sequence[str] = (),
        std: Any = None,
    ) -> None:
        """Draws a line and records its points.

        Args:
            axes: The panel to draw in.
            name: The line's name in the legend.
            x: The horizontal position of each point.
            y: The value of each point, or NaN where there is none.
            look: Matplotlib's keyword arguments for the line, which include its "color".
            ticks: If given, `x` holds indices into these names, which the CSV shows in their place.
            std: The standard deviation of each value, which is drawn as a band around the line.
        """
        (self._legend[name],) = axes.plot(x, y, **look)
        if std is not None and len(x) == 1:  # A band around a single point would be invisible.
            axes.errorbar(x, y, std, color=look["color"], alpha=0.4)
        elif std is not None:
            axes.fill_between(x, y - std, y + std, color=look["color"], alpha=0.15, lw=0)
        for place, *values in zip(x, y, [math.nan] * len(x) if std is None else std, strict=True):
            known = (None if math.isnan(value) else float(value) for value in values)
            self.points.append((axes.get_title(), name, ticks[place] if ticks else place, *known))

    def curve(self, axes: Axes, name: str, x: Any, y: Any, look: dict[str, Any]) -> None:
        """Draws a line of many points, with a marker on about ten of them."""
        self.line(axes, name, x, y, look | {"markevery": math.ceil(len(x) / 10)})

    def finished(self) -> "Chart":
        """Adds the legend, and returns the chart."""
        if labels := [label(name) for name in self._legend]:
            figure = self.figure
            # About 13 characters fit in an inch, and a line's sample takes the room of 8.
            fit = int(13 * figure.get_figwidth()) // (max(map(len, labels)) + 8)
            columns = max(1, min(len(labels), fit))
            figure.set_figheight(figure.get_figheight() + 0.2 * math.ceil(len(labels) / columns))
            place: Any = "outside lower center"
            figure.legend(self._legend.values(), labels, loc=place, ncols=columns, frameon=False)
        return self

    @styled()
    def headed(self, heading: str) -> "Chart":
        """Puts a heading above the panels unless it is empty, and returns the chart."""
        if heading:
            self.figure.suptitle(label(heading))
        return self

    @styled()
    def svg(self) -> str:
        """Returns the figure as an SVG element to put in a page."""
        no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        self.figure.savefig(output := io.StringIO(), format="svg", metadata=no_metadata)
        document = output.getvalue()
        return document[document.index("<svg") :]

    def csv(self) -> str:
        return csv_text(["panel", "series", "x", "y", "std"], self.points)


def check_format(path: epath.PathLike) -> str:
    kind = epath.Path(path).suffix[1:].lower()
    require(kind in ("png", "svg", "pdf"), f"{path} must end in .png, .svg or .pdf.")
    return kind


@styled()
def save(figure: Figure, path: epath.PathLike) -> None:
    figure.savefig(output := io.BytesIO(), format=check_format(path), dpi=130)
    write_bytes(path, output.getvalue())


def look_of(index: int) -> dict[str, Any]:
    """Returns the colour and marker of the line `index`. The first fifty pairs all differ."""
    return {"color": f"C{index % 10}", "marker": _MARKERS[(index + index // 10) % len(_MARKERS)]}


def label(text: str, limit: int = _LONGEST_LABEL) -> str:
    """Shortens a name in the middle, since folders that differ tend to differ at the end."""
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[1 - limit // 2 :]}"
