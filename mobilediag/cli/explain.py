"""`mobilediag explain`."""

import sys
from typing import Annotated

import typer

from mobilediag.cli.options import show


def command(
    name: Annotated[str, typer.Argument(metavar="RULE|KIND", help="A rule, or the kind of one of its faults.")],
) -> None:
    """Show what a rule or a fault is about, why it matters, and the remedy."""
    from mobilediag.report.rule_text import explanation

    page = explanation(name)
    if not (sys.stdout and sys.stdout.isatty()):
        show(page)
        return
    from rich.console import Console
    from rich.markdown import Markdown

    Console().print(Markdown(page))
