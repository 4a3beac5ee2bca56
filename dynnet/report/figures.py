"""What every plot shares. matplotlib is optional, so it is imported here, and only when used."""

import io
import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from dynnet.errors import DynnetError, needs
from dynnet.model.atomic import atomic_write
from dynnet.model.diagram import diagram
from dynnet.model.drawing import MARGIN, Drawing
from dynnet.network.network import Network

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MEASURED, MODEL, ERROR, BASELINE = "#1f2933", "#1462c4", "#c2571a", "#8a94a3"
BENEATH = "#b4bcc8"  # A wide line that stays visible when the model lies right on it.
# Without these, matplotlib would read a name such as "cost in $ per $" as mathematics.
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
LARGEST_PLOTTED = 1e100  # A run that blows up would overflow an axis.
MOST_POINTS = 4000
MOST_PIXELS = 16_000


def require_matplotlib() -> None:
    """Raise now what plotting would raise later, after the work that it was to show."""
    needs("matplotlib.figure", "plot")


def new_figure(width: float, height: float) -> "Figure":
    """A figure that pyplot doesn't know of, so it opens no window and needs no closing."""
    figure = needs("matplotlib.figure", "plot").Figure((width, height), layout="constrained")
    figure._repr_png_ = lambda: rendered(figure, "png")
    return figure


def panels(rows: int, columns: int = 1, height: float = 2.6) -> tuple["Figure", np.ndarray]:
    figure = new_figure(9, 0.5 + height * rows)
    grid = figure.subplots(rows, columns, squeeze=False)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    return figure, grid


def legend(figure: "Figure") -> None:
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    figure.legend(
        [*entries.values()], [*entries], loc="outside upper right", ncols=4, frameon=False
    )


def logarithmic(axes: "Axes") -> None:
    """A logarithmic y axis with plain numbers, which also mark 2 and 5 if decades are few."""
    axes.set_yscale("log")
    low, high = axes.get_ylim()
    marked_digits = "123456789" if high < 4 * low else "125" if high < 300 * low else ""

    def minor_label(value: float, _position: float) -> str:
        return f"{value:g}" if f"{value:e}"[0] in marked_digits else ""

    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter(minor_label)


def trace(
    axes: "Axes", time: np.ndarray, values: np.ndarray, colour: str, label: str, width: float = 1.0
) -> None:
    """Plot a series. A long one keeps each stretch's extremes, spikes included."""
    values = np.where(np.abs(values) < LARGEST_PLOTTED, values, np.nan)
    if len(values) > MOST_POINTS:
        starts = np.linspace(0, len(values), MOST_POINTS // 2, endpoint=False).astype(int)
        extremes = [extreme.reduceat(values, starts) for extreme in (np.fmin, np.fmax)]
        time, values = np.repeat(time[starts], 2), np.column_stack(extremes).ravel()
    axes.plot(time, values, color=colour, linewidth=width, label=label)
    known = np.pad(~np.isnan(values), 1)
    if (alone := known[1:-1] & ~known[:-2] & ~known[2:]).any():
        axes.plot(time[alone], values[alone], ".", color=colour, markersize=3)


def rendered(figure: "Figure", kind: str, dpi: float = 120) -> bytes:
    """The bytes of a file, which are the same every time."""
    file = io.BytesIO()
    settings = {"svg.fonttype": "none", "svg.hashsalt": "dynnet"}
    with needs("matplotlib", "plot").rc_context(settings), warnings.catch_warnings():
        if kind == "svg":  # The viewer's fonts draw the text.
            warnings.filterwarnings("ignore", "Glyph .* missing")
        undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(kind)
        figure.savefig(file, format=kind, dpi=dpi, metadata=undated)
    return file.getvalue()


def draw(network: Network, path: str | os.PathLike[str]) -> None:
    """Write the block diagram as .svg or, with matplotlib installed, as .png or .pdf."""
    kind = Path(path).suffix.lower().lstrip(".")
    if kind not in ("svg", "png", "pdf"):
        raise DynnetError(f"{path}: can't tell what to draw. End the name in .svg, .png or .pdf.")
    drawing = diagram(network.spec)
    if kind == "svg":
        content = drawing.to_svg().encode()
    else:
        figure = _as_figure(drawing)
        content = rendered(figure, kind, min(144, MOST_PIXELS / max(figure.get_size_inches())))
    with atomic_write(path) as temporary:
        temporary.write_bytes(content)


def _as_figure(drawing: Drawing) -> "Figure":
    # At 72 pixels to the inch, the drawing's pixels are matplotlib's points.
    figure = new_figure((drawing.width + 2 * MARGIN) / 72, (drawing.height + 2 * MARGIN) / 72)
    from matplotlib.patches import PathPatch
    from matplotlib.path import Path as Curve

    figure.set_layout_engine("none")
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set(xlim=(-MARGIN, drawing.width + MARGIN), ylim=(drawing.height + MARGIN, -MARGIN))
    axes.set_axis_off()
    for shape in drawing.shapes:
        curve = Curve(shape.points, [Curve.MOVETO] + [Curve.CURVE4] * (len(shape.points) - 1))
        dashes = (0, (4, 2.5)) if shape.dashed else "solid"
        axes.add_artist(
            PathPatch(curve, ec=shape.stroke, fc=shape.fill, lw=shape.width, linestyle=dashes)
        )
    for label in drawing.labels:
        axes.text(
            label.x,
            label.y,
            label.text,
            size=label.size,
            color=label.colour,
            weight="bold" if label.bold else "normal",
            ha="center" if label.centred else "left",
            **AS_TEXT,
        )
    return figure
