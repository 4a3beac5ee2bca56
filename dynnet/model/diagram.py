"""A model's block diagram: its layers, delay sets, feedback loops, frozen weights, X and U."""

from dataclasses import dataclass
from itertools import pairwise

import networkx as nx

from dynnet.model.drawing import Drawing, Label, Point, Shape, polyline, rounded_box, text_width
from dynnet.model.equations import delay_set
from dynnet.model.layout import Slot, arrange
from dynnet.model.spec import ModelSpec, WeightSpec
from dynnet.model.structure import Structure

INK, GREY, LOOP = "#1f2933", "#5f6b7a", "#c2571a"
LAYER_FILL, SIGNAL_FILL = "#eaf1fb", "#f1f3f5"
BADGES = {"X": "#1b7f5c", "U": "#6f4bb8"}
NAME_SIZE, DETAIL_SIZE, LINE_HEIGHT = 13, 10.5, 14
LONGEST_TEXT = 28
ARROW = 7.0


@dataclass
class Wire:
    """A connection's way from box to box. One slot on it holds the text, if there is any."""

    slots: list[Slot]
    text: list[str]
    colour: str = GREY
    dashed: bool = False

    @property
    def tag(self) -> Slot:
        return self.slots[(len(self.slots) - 1) // 2]


def to_svg(spec: ModelSpec) -> str:
    return diagram(spec).to_svg()


def diagram(spec: ModelSpec) -> Drawing:
    structure = Structure(spec)
    ranks = _ranks(spec, structure)
    texts = {name: _box_text(spec, name) for name in ranks}
    # Boxes take the even columns, which leaves one between them for each connection's text.
    boxes = {name: _box(2 * rank, texts[name]) for name, rank in ranks.items()}
    loop_of = {name: index for index, loop in enumerate(structure.loops) for name in loop}
    wires = [
        _wire(weight, boxes, loop_of.get(weight.source, -1) == loop_of.get(weight.target))
        for weight in spec.weights
    ]
    ends = {}
    for name in spec.outputs:
        text = [_shortened(", ".join(spec.columns(name)))]
        ends[name] = _box(boxes[name].column + 1, text), text
        wires.append(Wire([boxes[name], ends[name][0]], []))

    drawing = Drawing(
        f"Block diagram of {spec.name or 'a network'}",
        *arrange(list(boxes.values()), [wire.slots for wire in wires]),
    )
    for wire, (start, end) in zip(wires, _ports(wires), strict=True):
        _draw_wire(drawing, wire, start, end)
    for wire in wires:
        if wire.text:
            _draw_tag(drawing, wire)
    for slot, text in [*((boxes[name], texts[name]) for name in spec.inputs), *ends.values()]:
        _draw_box(drawing, slot, text, SIGNAL_FILL, radius=15)
    for name in spec.layers:
        _draw_box(drawing, boxes[name], texts[name], LAYER_FILL, radius=5)
        _draw_badges(drawing, boxes[name], name, structure)
    _draw_legend(drawing, wires)
    return drawing


def _ranks(spec: ModelSpec, structure: Structure) -> dict[str, int]:
    """Each signal's place from left to right. Only what closes a loop goes back."""
    forward = nx.DiGraph()
    forward.add_nodes_from([*spec.inputs, *structure.simulation_order])
    reached = nx.bfs_layers(structure.graph, [*spec.inputs] or [structure.simulation_order[0]])
    distance = {name: steps for steps, names in enumerate(reached) for name in names}
    for weight in sorted(spec.weights, key=lambda w: (w.delays[0] > 0, distance.get(w.source, 0))):
        if weight.delays[0] == 0 or not nx.has_path(forward, weight.target, weight.source):
            forward.add_edge(weight.source, weight.target)
    generations = nx.topological_generations(forward)
    return {name: rank for rank, names in enumerate(generations) for name in names}


def _box_text(spec: ModelSpec, name: str) -> list[str]:
    if name in spec.inputs:
        size, columns = spec.inputs[name].size, spec.inputs[name].columns
        lines = [name, ", ".join(columns) if columns and columns != (name,) else f"input of {size}"]
    else:
        layer = spec.layers[name]
        notes = {
            "product": layer.combine == "product",
            f"leak {layer.leak:.3g}": layer.leak < 1,
            "frozen bias": layer.bias is not None and not layer.bias.trainable,
        }
        shown = ", ".join(note for note, holds in notes.items() if holds)
        lines = [name, f"{layer.size} {layer.transfer}", shown]
    return [_shortened(line) for line in lines if line]


def _shortened(text: str) -> str:
    half = LONGEST_TEXT // 2
    return text if len(text) <= LONGEST_TEXT else f"{text[:half]}…{text[1 - half :]}"


def _box(column: int, text: list[str]) -> Slot:
    widths = [text_width(text[0], NAME_SIZE, bold=True)]
    widths += [text_width(line, DETAIL_SIZE) for line in text[1:]]
    return Slot(column, max(widths) + 22, LINE_HEIGHT * len(text) + 18)


def _wire(weight: WeightSpec, boxes: dict[str, Slot], in_loop: bool) -> Wire:
    source, target = boxes[weight.source], boxes[weight.target]
    if source.column < target.column:
        columns = range(source.column + 1, target.column)
    else:
        columns = range(source.column, target.column - 1, -1)
    text = []
    if weight.delays != (0,):
        text.append(_shortened(f"d = {delay_set(weight.delays, ', ')}"))
    if weight.pattern != "dense":
        text.append(weight.pattern)
    slots = [source, *map(Slot, columns), target]
    wire = Wire(slots, text, LOOP if in_loop else GREY, dashed=not weight.trainable)
    if text:
        wire.tag.width = max(text_width(line, DETAIL_SIZE) for line in text) + 12
        wire.tag.height = LINE_HEIGHT * len(text) + 4
    return wire


def _ports(wires: list[Wire]) -> list[tuple[float, float]]:
    """The heights at which each wire leaves and arrives, spread along the sides of the boxes."""
    heights: list[list[float]] = [[] for _ in wires]
    for end, beside in ((0, 1), (-1, -2)):
        sides: dict[Slot, list[tuple[float, int]]] = {}
        for index, wire in enumerate(wires):
            box, other = wire.slots[end], wire.slots[beside]
            # Wires that turn back take the outer ports, the tightest turn outermost.
            order = 1e9 / (other.y - box.y) if other.column == box.column else other.y - box.y
            sides.setdefault(box, []).append((order, index))
        for box, side in sides.items():
            for place, (_, index) in enumerate(sorted(side)):
                heights[index].append(box.y + (box.height - 6) * ((place + 0.5) / len(side) - 0.5))
    return [(start, end) for start, end in heights]


def _draw_wire(drawing: Drawing, wire: Wire, start: float, end: float) -> None:
    source, *between, target = wire.slots
    backward = source.column >= target.column
    tip = target.x - target.width / 2
    # The wire runs level across each column, and curves in the gaps.
    stretches = [
        (source.x + source.width / 2, source.right, start),
        *((s.right, s.left, s.y) if backward else (s.left, s.right, s.y) for s in between),
        (target.left - ARROW, tip - ARROW, end),
    ]
    points: list[Point] = polyline((stretches[0][0], start), (source.right, start))
    for index, ((_, x0, y0), (x1, x2, y1)) in enumerate(pairwise(stretches)):
        pulls = [(x0 + x1) / 2] * 2
        if backward and index in (0, len(between)):
            reach = min(30.0, 14 + abs(y1 - y0) / 6)
            pulls = [x0 + reach if index == 0 else x1 - reach] * 2
        points += [(pulls[0], y0), (pulls[1], y1), *polyline((x1, y1), (x2, y1))]
    head = polyline((tip, end), (tip - ARROW, end - 3), (tip - ARROW, end + 3), (tip, end))
    drawing.shapes.append(Shape(points, wire.colour, dashed=wire.dashed))
    drawing.shapes.append(Shape(head, wire.colour, wire.colour, width=0.6))


def _draw_tag(drawing: Drawing, wire: Wire) -> None:
    slot = wire.tag
    outline = rounded_box(slot.x, slot.y, slot.width, slot.height, 3)
    drawing.shapes.append(Shape(outline, wire.colour, "white", width=0.8))
    for line, y in _lines(slot, wire.text):
        drawing.labels.append(Label(line, slot.x, y, DETAIL_SIZE, INK))


def _draw_box(drawing: Drawing, slot: Slot, text: list[str], fill: str, radius: float) -> None:
    outline = rounded_box(slot.x, slot.y, slot.width, slot.height, radius)
    drawing.shapes.append(Shape(outline, INK, fill))
    (name, y), *details = _lines(slot, text)
    drawing.labels.append(Label(name, slot.x, y, NAME_SIZE, INK, bold=True))
    drawing.labels += [Label(line, slot.x, y + 1, DETAIL_SIZE, GREY) for line, y in details]


def _lines(slot: Slot, text: list[str]) -> list[tuple[str, float]]:
    first = slot.y - LINE_HEIGHT * (len(text) - 1) / 2 + 4
    return [(line, first + LINE_HEIGHT * index) for index, line in enumerate(text)]


def _draw_badges(drawing: Drawing, slot: Slot, layer: str, structure: Structure) -> None:
    """X at the top left of a layer's box, and U at the top right."""
    reach, top = slot.width / 2 - 12, slot.y - slot.height / 2
    if layer in structure.input_layers:
        _draw_badge(drawing, "X", slot.x - reach, top)
    if layer in structure.output_layers:
        _draw_badge(drawing, "U", slot.x + reach, top)


def _draw_badge(drawing: Drawing, letter: str, x: float, y: float) -> None:
    drawing.shapes.append(Shape(rounded_box(x, y, 14, 14, 7), "white", BADGES[letter], width=1))
    drawing.labels.append(Label(letter, x, y + 3.3, 9, "white", bold=True))


def _draw_legend(drawing: Drawing, wires: list[Wire]) -> None:
    x, y = 0.0, drawing.height + 30
    entries = {"X": "input layer", "U": "output layer"}
    if any(wire.colour == LOOP for wire in wires):
        entries["loop"] = "feedback loop"
    if any(wire.dashed for wire in wires):
        entries["frozen"] = "frozen"
    entries["delays"] = "d: delays, 0 unless shown"
    for key, text in entries.items():
        if key in BADGES:
            _draw_badge(drawing, key, x + 7, y)
            x += 19
        elif key != "delays":
            line, frozen = polyline((x, y), (x + 22, y)), key == "frozen"
            drawing.shapes.append(Shape(line, GREY if frozen else LOOP, dashed=frozen))
            x += 28
        drawing.labels.append(Label(text, x, y + 3.5, DETAIL_SIZE, GREY, centred=False))
        x += text_width(text, DETAIL_SIZE) + 14
    drawing.width, drawing.height = max(drawing.width, x - 14), y + 7
