"""Where the boxes and arrows go in the drawing of a place. It flows downwards, so that it fits a phone."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from unicodedata import east_asian_width

from mobilediag.base.phrases import printable, shape_text
from mobilediag.results import Neighbour, Neighbourhood, Place

_WIDTH, _MARGIN, _GUTTER = 360, 4, 8
_BOX_HEIGHT, _WIDEST_BOX, _GAP, _LINE = 38, 190, 40, 13
_LETTER = 6.4  # the width of one character of a name or a shape
_ENDS = ("input", "output", "constant")


@dataclass
class Box:
    x: int  # its middle
    y: int  # its top
    width: int
    title: str
    name: str  # shortened to fit
    full_name: str
    role: str  # "culprit", "node" or "end"
    height: int = _BOX_HEIGHT


@dataclass
class Edge:
    path: str
    tip: tuple[int, int]
    x: int  # the middle of the label
    y: int  # its top
    width: int
    lines: list[str]


@dataclass
class Drawing:
    width: int = _WIDTH
    height: int = 0
    boxes: list[Box] = field(default_factory=list)
    edges: list[Edge] = field(default_factory=list)


def draw(place: Place, around: Neighbourhood) -> Drawing:
    drawing = Drawing()
    above, below = _columns(around.producers), _columns(around.consumers)
    # The edges that touch the culprit bend towards it, which takes room.
    bend_above, bend_below = (18 if len(columns) > 1 else 0 for columns in (above, below))
    far_above, far_below = (
        max((_gap([(n.beyond, x, width)]) + _BOX_HEIGHT for n, x, width in columns if n.beyond), default=0)
        for columns in (above, below)
    )
    producers_top = _MARGIN + far_above
    top = producers_top + (_BOX_HEIGHT + _gap(above) + bend_above if above else 0)
    consumers_top = top + _BOX_HEIGHT + bend_below + _gap(below)
    middle = _WIDTH // 2
    drawing.boxes.append(_box(place.op_type, place.node, middle, top, _WIDEST_BOX, "culprit"))
    for neighbour, x, width in above:
        drawing.boxes.append(_neighbour_box(neighbour, x, producers_top, width))
        start, port = producers_top + _BOX_HEIGHT, middle + (x - middle) // 3
        turn = top - bend_above - 10
        path = f"M{x} {start}V{turn}C{x} {turn + 14} {port} {top - 20} {port} {top - 5}" if port != x else None
        drawing.edges.append(_edge(neighbour, x, width, start, (port, top), path))
        if neighbour.beyond:
            drawing.boxes.append(_neighbour_box(neighbour.beyond, x, _MARGIN, width))
            drawing.edges.append(_edge(neighbour.beyond, x, width, _MARGIN + _BOX_HEIGHT, (x, producers_top)))
    for neighbour, x, width in below:
        drawing.boxes.append(_neighbour_box(neighbour, x, consumers_top, width))
        start, port = top + _BOX_HEIGHT, middle + (x - middle) // 3
        path = f"M{port} {start}C{port} {start + 16} {x} {start + 8} {x} {start + 26}V{consumers_top - 5}"
        drawing.edges.append(_edge(neighbour, x, width, start + bend_below, (x, consumers_top), path))
        if neighbour.beyond:
            drawing.boxes.append(_neighbour_box(neighbour.beyond, x, consumers_top + far_below, width))
            tip = x, consumers_top + far_below
            drawing.edges.append(_edge(neighbour.beyond, x, width, consumers_top + _BOX_HEIGHT, tip))
    drawing.height = max(box.y for box in drawing.boxes) + _BOX_HEIGHT + _MARGIN
    return drawing


def _columns(neighbours: Sequence[Neighbour]) -> list[tuple[Neighbour, int, int]]:
    """Each neighbour with the middle and the width of its column."""
    step = (_WIDTH - 2 * _MARGIN + _GUTTER) // max(len(neighbours), 1)
    width = min(step - _GUTTER, _WIDEST_BOX)
    return [
        (n, _WIDTH // 2 + (2 * index + 1 - len(neighbours)) * step // 2, width) for index, n in enumerate(neighbours)
    ]


def _label(neighbour: Neighbour, width: int) -> list[str]:
    """A shape, broken after commas."""
    words = re.sub(",", ", ", shape_text(neighbour.shape))
    letters = int((width + _GUTTER) / _LETTER)
    whole = words.replace(" ", "")
    return [whole] if len(whole) <= letters else [line.replace(" ", "") for line in textwrap.wrap(words, letters)]


def _gap(columns: Sequence[tuple[Neighbour, int, int]]) -> int:
    return _GAP + _LINE * max((len(_label(neighbour, width)) - 1 for neighbour, _, width in columns), default=0)


def _edge(neighbour: Neighbour, x: int, width: int, start: int, tip: tuple[int, int], path: str | None = None) -> Edge:
    lines = _label(neighbour, width)
    return Edge(path or f"M{x} {start}V{tip[1] - 5}", tip, x, start + 9, int(max(map(len, lines)) * _LETTER), lines)


def _neighbour_box(neighbour: Neighbour, x: int, y: int, width: int) -> Box:
    return _box(neighbour.op_type, neighbour.name, x, y, width, "end" if neighbour.op_type in _ENDS else "node")


def _box(title: str, name: str, x: int, y: int, width: int, role: str) -> Box:
    letters = int((width - 10) / _LETTER)
    return Box(x, y, width, _cut(printable(title), letters * 9 // 10), _tail(name, letters), name, role)


def _cut(text: str, room: int) -> str:
    for kept, char in enumerate(text):
        room -= 2 if east_asian_width(char) in "WF" else 1
        if room < 0:
            return text[: kept - 1] + "…"
    return text


def _tail(name: str, room: int) -> str:
    """The end of a name, which is what tells it from its siblings."""
    return _cut(printable(name)[::-1], room)[::-1]
