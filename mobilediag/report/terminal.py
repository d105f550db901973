"""Lines for a terminal. Styles are plain escape codes, which `click.echo` strips when the output is no terminal."""

import re
import shutil
import textwrap
from collections.abc import Sequence

from click import style

from mobilediag.base.phrases import printable

COLOURS = {"error": "red", "warning": "yellow", "note": "cyan", "fail": "red", "pass": "green"}
_LABEL = 9


def inert(report: str) -> str:
    """The report with nothing that a CI runner would take for a command to itself, as GitHub takes `::error::`."""
    return re.sub(r"(?m)^(?: |\x1b\[\d+m)*(?=::)", r"\g<0>> ", report).replace("##[", "##\\[")


def styled(text: str, level: str = "") -> str:
    """Bold, in the colour of a severity or verdict."""
    return style(printable(text), fg=COLOURS.get(level), bold=True)


def dim(text: str) -> str:
    return style(printable(text), dim=True)


def wrapped(text: str, indent: int) -> str:
    """Wrapped for a place `indent` columns in."""
    width = min(shutil.get_terminal_size((120, 24)).columns, 140)
    lines = textwrap.wrap(printable(text), max(width - indent, 40), break_long_words=False, break_on_hyphens=False)
    return f"\n{' ' * indent}".join(lines)


def labelled(label: str, text: str) -> str:
    return f"  {dim(label.ljust(_LABEL))}{wrapped(text, _LABEL + 2)}"


def facts(pairs: Sequence[tuple[str, str]]) -> list[str]:
    """The label `run` marks a command, which gets a line to itself and must not wrap."""
    return [labelled_lines("", [text])[0] if label == "run" else labelled(label, text) for label, text in pairs]


def labelled_lines(label: str, lines: Sequence[str]) -> list[str]:
    """Lines that must not wrap, such as code and names."""
    return [f"  {dim((label if row == 0 else '').ljust(_LABEL))}{printable(line)}" for row, line in enumerate(lines)]


def table(header: Sequence[str], rows: Sequence[Sequence[str | int]]) -> list[str]:
    """Numbers to the right, text to the left."""
    cells = [list(header), *([f"{c:,}" if isinstance(c, int) else printable(c) for c in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    numeric = [any(isinstance(row[column], int) for row in rows) for column in range(len(header))]
    lines = [
        "  ".join(
            c.rjust(w) if right else c.ljust(w) for c, w, right in zip(row, widths, numeric, strict=True)
        ).rstrip()
        for row in cells
    ]
    return [f"  {dim(lines[0])}", *(f"  {line}" for line in lines[1:])]
