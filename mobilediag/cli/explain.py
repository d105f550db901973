"""`mobilediag explain`."""

import sys
from typing import Annotated

import typer

from mobilediag.base.rule_pages import find_rule
from mobilediag.cli.options import show


def command(rule: Annotated[str, typer.Argument(help="A name from `mobilediag rules`.")]) -> None:
    """Show what a rule reports, why it matters, and the remedy."""
    found = find_rule(rule)
    page = f"# {found.name}\n\n{found.summary}\n\n{found.page}\n"
    if found.thresholds:
        page += "\n## Thresholds\n\n" + "".join(f"- `{name}` = {value:,}\n" for name, value in found.thresholds.items())
    if not (sys.stdout and sys.stdout.isatty()):
        show(page)
        return
    from rich.console import Console
    from rich.markdown import Markdown

    Console().print(Markdown(page))
