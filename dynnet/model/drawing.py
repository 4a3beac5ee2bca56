"""A picture as plain shapes and labels, so that SVG and matplotlib draw the same thing."""

import unicodedata
from dataclasses import dataclass, field
from html import escape

Point = tuple[float, float]
FONT = "DejaVu Sans, Verdana, Helvetica, Arial, sans-serif"
MARGIN = 32.0


@dataclass(frozen=True)
class Shape:
    """A path of cubic Bézier segments: the first point, then three for each segment."""

    points: list[Point]
    stroke: str
    fill: str = "none"
    width: float = 1.3
    dashed: bool = False


@dataclass(frozen=True)
class Label:
    """One line of text. `x` is its middle, or its start; `y` is its baseline."""

    text: str
    x: float
    y: float
    size: float
    colour: str
    bold: bool = False
    centred: bool = True


@dataclass
class Drawing:
    """In pixels, with y downward. Labels lie over shapes, and `MARGIN` lies around them all."""

    title: str
    width: float
    height: float
    shapes: list[Shape] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)

    def to_svg(self) -> str:
        width, height = self.width + 2 * MARGIN, self.height + 2 * MARGIN
        size = f'width="{width:.0f}" height="{height:.0f}"'
        elements = [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} role="img" font-family="{FONT}" '
            f'viewBox="{-MARGIN:.0f} {-MARGIN:.0f} {width:.0f} {height:.0f}">',
            f"<title>{_as_xml(self.title)}</title>",
            f'<rect x="{-MARGIN:.0f}" y="{-MARGIN:.0f}" {size} fill="white"/>',
        ]
        for shape in self.shapes:
            start, *rest = (f"{x:.1f},{y:.1f}" for x, y in shape.points)
            dashes = ' stroke-dasharray="5 3"' if shape.dashed else ""
            elements.append(
                f'<path d="M{start} C{" ".join(rest)}" fill="{shape.fill}" stroke="{shape.stroke}" '
                f'stroke-width="{shape.width}" stroke-linecap="round"{dashes}/>'
            )
        for label in self.labels:
            weight = ' font-weight="bold"' if label.bold else ""
            anchor = ' text-anchor="middle"' if label.centred else ""
            elements.append(
                f'<text x="{label.x:.1f}" y="{label.y:.1f}" font-size="{label.size}" '
                f'fill="{label.colour}"{weight}{anchor}>{_as_xml(label.text)}</text>'
            )
        return "\n".join([*elements, "</svg>\n"])


def _as_xml(text: str) -> str:
    """A name may hold two code points that XML has no way to write."""
    return escape(text).replace("\ufffe", "\ufffd").replace("\uffff", "\ufffd")


def polyline(*corners: Point) -> list[Point]:
    points = [corners[0]]
    for corner in corners[1:]:
        points += [points[-1], corner, corner]
    return points


def rounded_box(x: float, y: float, width: float, height: float, radius: float) -> list[Point]:
    """The outline of a box centred on (x, y)."""
    points: list[Point] = []
    for right, down in ((1, -1), (1, 1), (-1, 1), (-1, -1)):
        corner_x, corner_y = x + right * width / 2, y + down * height / 2
        # Control points 0.45 of the radius from the corner make a quarter circle.
        level = [(corner_x - right * radius * share, corner_y) for share in (1, 0.45)]
        upright = [(corner_x, corner_y - down * radius * share) for share in (0.45, 1)]
        arc = (level + upright)[:: -right * down]
        points += [points[-1], arc[0], *arc] if points else arc
    return [*points, points[-1], points[0], points[0]]


def text_width(text: str, size: float, bold: bool = False) -> float:
    """An estimate that errs on the wide side, since the viewer chooses the font."""
    return sum(map(_ems, text)) * size * (1.13 if bold else 1.0)


def _ems(letter: str) -> float:
    if letter in "mwMW@%" or unicodedata.east_asian_width(letter) in "WF":
        return 1.0
    if letter in " .,:;'fijlrt":
        return 0.36
    return 0.75 if letter.isupper() else 0.63
