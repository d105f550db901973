"""What every HTML report shares: one self-contained page, in which text from a model stays text."""

import re
from base64 import b64encode
from collections.abc import Collection
from datetime import date
from functools import cache
from hashlib import sha256

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from mobilediag.base.files import TEMPLATES
from mobilediag.base.phrases import counted, printable, shape_text
from mobilediag.base.rule_pages import all_rules
from mobilediag.checks.faults import all_faults
from mobilediag.report import answers, wording
from mobilediag.report.drawing import draw
from mobilediag.report.markup import QUOTED_COMMAND
from mobilediag.report.rule_text import page_for
from mobilediag.target import releases

_HYPHENATED = re.compile(r"((?<!\w)\w*-[-\w>]*)")
_OPTION = re.compile(r"(?<![^\s(])--[a-z][a-zA-Z0-9-]{1,20}\b")
_QUANTITY = re.compile(r"(?<![^\s(])\d[\d.,]{0,12} (?:[kMG]B|ms|[MGT]?FLOP)\b")


def render_page(template: str, **context: object) -> str:
    """Render a template that extends `base.html.j2`.

    Every value is escaped and its control characters are spelled out, line breaks included: show several lines with
    the `code` macro of `parts.html.j2`.
    """
    return _environment().get_template(template).render(context, today=date.today())


def anchor_of(name: str, *rest: str) -> str:
    """An id that depends on nothing but these words."""
    digest = sha256(ascii((name, *rest)).encode()).hexdigest()[:8]
    return f"{re.sub(r'[^a-z0-9]+', '-', name.lower())[-40:].strip('-')}-{digest}"


def _shown(value: object) -> object:
    return printable(value) if type(value) is str else value


def _number(value: int | None) -> str:
    return "none" if value is None else f"{value:,}"


def _sentence(text: str) -> Markup:
    """Prose in which a command is code, and an option or a figure with its unit stays in one piece."""
    html = QUOTED_COMMAND.sub(r"<code>\1</code>", str(escape(printable(text))))
    html = _OPTION.sub(r'<code class="unbroken">\g<0></code>', html)
    return Markup(_QUANTITY.sub(r'<span class="unbroken">\g<0></span>', html))


def _code(text: str) -> Markup:
    """A browser breaks a line after a hyphen, which in code reads as two words."""
    parts, term = _HYPHENATED.split(printable(text)), Markup('<span class="term">{}</span>')
    return Markup().join(term.format(part) if index % 2 else part for index, part in enumerate(parts))


def _path(text: str) -> Markup:
    """A name that may break after a slash or a dot."""
    return Markup("<wbr>").join(re.split(r"(?<=[/\\.])(?!onnx$|mnn$)", printable(text)))


def _rule_page(name: str, kinds: Collection[str]) -> Markup:
    markdown = page_for(name, kinds)
    from markdown_it import MarkdownIt

    html = MarkdownIt("commonmark", {"html": False}).enable("table").render(markdown)
    return Markup(html.replace("<h2>", "<h4>").replace("</h2>", "</h4>"))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        optimized=False,  # each template is rendered once, and optimising it takes longer than that
    )
    environment.filters |= {
        "number": _number,
        "shape": shape_text,
        "counted": counted,
        "releases": releases.describe,
        "sentence": _sentence,
        "code": _code,
        "path": _path,
        "rule_page": _rule_page,
    }
    style, script = ((TEMPLATES / name).read_text(encoding="utf-8") for name in ("style.css", "script.js"))
    digest = b64encode(sha256(script.encode()).digest()).decode()
    environment.globals |= {
        "style": Markup(style),
        "script": Markup(script),
        "policy": f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'; img-src data:; "
        "base-uri 'none'; form-action 'none'",
        "rules": all_rules(),
        "faults": all_faults(),
        "wording": wording,
        "led_by": answers.led_by,
        "draw": draw,
        "owners": answers.OWNERS,
        "most_shown": answers.MOST_SHOWN,
    }
    return environment
