"""The content of every report but a scan's, written once and shown as text, Markdown or HTML."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from mobilediag.base.phrases import listed, printable, shape_text
from mobilediag.ir.sizes import FreeAxis
from mobilediag.report import markup, terminal, wording
from mobilediag.report.answers import Answers
from mobilediag.report.plots import Plot
from mobilediag.results import TensorInfo
from mobilediag.run_results import Comparison, Timing

Facts = list[tuple[str, str]]
_BAR_COLUMNS = 20
_PHONE_COLUMNS = 31


@dataclass(frozen=True)
class Cell:
    text: str
    kind: str = "text"  # or "name", "number", "bar", or the level of a badge: "pass", "warning" or "fail"
    share: float = 0  # of a bar


@dataclass
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""
    most: int = 12  # rows that show without asking
    leads: bool = False  # it is what the reader came for, so a page shows it unfolded

    @property
    def is_wide(self) -> bool:
        """Too wide for the narrowest phone. Only words can wrap."""
        columns = zip(map(Cell, self.header), *self.rows, strict=True)
        widths = [
            max(len(word) for cell in column for word in (cell.text.split(" ") if cell.kind == "text" else [cell.text]))
            for column in columns
        ]
        return sum(widths) + len(widths) > _PHONE_COLUMNS or any(cell.kind == "bar" for cell in self.rows[0])

    @property
    def fails(self) -> bool:
        return any(cell.kind == "fail" for row in self.rows for cell in row)


@dataclass
class Card:
    level: str
    kind: str
    message: str
    facts: Facts
    title: str = ""  # the problem in plain words
    label: str = ""  # in place of the level


@dataclass
class Sheet:
    command: str
    answers: Answers
    subject: str
    headline: str
    facts: Facts
    cards: list[Card] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    code: list[tuple[str, str]] = field(default_factory=list)  # with its title; the text report shows the first
    code_is_a_step: bool = False  # the reader is sent to it, so a page shows it unfolded
    plots: list[Plot] = field(default_factory=list)  # only in HTML


def name(text: str) -> Cell:
    return Cell(text, "name")


def number(value: float | None, form: str = ".3g") -> Cell:
    return Cell("-" if value is None else f"{value:,}" if isinstance(value, int) else format(value, form), "number")


def ms_text(value: float) -> str:
    return f"{value:,.{3 if value < 1 else 2 if value < 10 else 1}f}"


def milliseconds(value: float | None) -> Cell:
    return Cell("-" if value is None else ms_text(value), "number")


def timing_cells(timing: Timing) -> list[Cell]:
    return [milliseconds(timing.median), milliseconds(timing.p10), milliseconds(timing.p90)]


def bar(share: float) -> Cell:
    return Cell(f"{share:.1%}", "bar", share)


def mark(passed: bool) -> Cell:
    return Cell("agrees", "pass") if passed else Cell("differs", "fail")


def input_facts(inputs: Sequence[TensorInfo], free_axes: Sequence[FreeAxis], notices: Sequence[str]) -> Facts:
    facts = [("inputs", listed([f"{t.name} {shape_text(t.shape)} {t.dtype}" for t in inputs]))] if inputs else []
    return facts + wording.assumed_facts(free_axes) + [("notice", notice) for notice in notices]


def comparison_table(title: str, outputs: Sequence[Comparison], note: str = "") -> Table:
    rows = [
        (
            name(output.name), mark(output.passed), Cell(_shapes(output)), number(output.max_abs_error),
            number(output.max_rel_error), number(output.cosine, ".6f"), _counts(output.nans), _counts(output.infs),
        )
        for output in sorted(outputs, key=lambda output: output.passed)
    ]  # fmt: skip
    return Table(title, ("output", "result", "shape", "abs. error", "rel. error", "cosine", "NaN", "Inf"), rows, note)


def _shapes(output: Comparison) -> str:
    if output.actual_shape == output.shape:
        return shape_text(output.shape)
    return f"{shape_text(output.shape)} vs {'none' if output.actual_shape is None else shape_text(output.actual_shape)}"


def _counts(pair: tuple[int, int]) -> Cell:
    return Cell(f"{pair[0]:,} vs {pair[1]:,}" if any(pair) else "0", "number")


def as_html(sheet: Sheet) -> str:
    from mobilediag.report.html_page import anchor_of, render_page

    # A link to a card holds while other cards come and go.
    cards = {
        anchor_of(card.kind, card.title, card.message, *(text for _, text in card.facts)): card for card in sheet.cards
    }
    return render_page("sheet.html.j2", sheet=sheet, cards=cards)


def as_markdown(sheet: Sheet) -> str:
    blocks = [
        f"## mobilediag: {sheet.command} {sheet.answers.label}",
        f"{markup.code(sheet.subject)}: {markup.prose(sheet.headline)}",
        markup.facts([*sheet.answers.facts(), *sheet.facts]),
    ]
    for card in sheet.cards:
        heading = f"#### {(card.label or card.level).capitalize()}: {markup.code(card.kind)}"
        blocks += [heading, markup.prose(card.message), markup.facts(card.facts)]
    for table in sheet.tables:
        rule = ["---:" if cell.kind == "number" else "---" for cell in table.rows[0]]
        rows = ([_markdown_cell(cell) for cell in row] for row in table.rows)
        blocks += [f"### {markup.prose(table.title)}", markup.table(table.header, rule, rows), markup.prose(table.note)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _markdown_cell(cell: Cell) -> str:
    return markup.code(cell.text).replace("|", "\\|") if cell.kind == "name" and cell.text else markup.prose(cell.text)


def as_text(sheet: Sheet) -> str:
    answers = sheet.answers
    lines = [f"{terminal.styled(answers.label.upper(), answers.level)} {terminal.styled(sheet.subject)}"]
    lines += [f"  {terminal.wrapped(sheet.headline, 2)}", *terminal.facts([*answers.facts(), *sheet.facts])]
    for card in sheet.cards:
        lines += ["", f"{terminal.styled(card.label or card.level, card.level)} {terminal.styled(card.kind)}"]
        lines += [f"  {terminal.wrapped(card.message, 2)}", *(terminal.labelled(*fact) for fact in card.facts)]
    for table in sheet.tables:
        lines += ["", terminal.styled(table.title), *_table_lines(table)]
    for title, code in sheet.code[:1]:
        lines += ["", terminal.styled(title), *(f"  {printable(line)}" for line in code.splitlines())]
    return terminal.inert("\n".join(lines) + "\n")


def _table_lines(table: Table) -> Iterator[str]:
    shown = table.rows[: table.most]
    columns = []
    for title, cells in zip(table.header, zip(*shown, strict=True), strict=True):
        texts = [title, *(_cell_text(cell) for cell in cells)]
        width = max(map(len, texts)) if cells[0].kind == "number" else 0
        columns.append([text.rjust(width) for text in texts])
    header, *rows = zip(*columns, strict=True)
    yield from terminal.table(header, rows)
    if len(table.rows) > len(shown):
        yield f"  and {len(table.rows) - len(shown):,} more, in --html and --format json"
    if table.note:
        yield f"  {terminal.wrapped(table.note, 2)}"


def _cell_text(cell: Cell) -> str:
    return f"{cell.text:>6} {'#' * round(cell.share * _BAR_COLUMNS)}" if cell.kind == "bar" else cell.text
