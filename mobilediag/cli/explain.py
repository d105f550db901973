"""`mobilediag explain`."""

import sys

import click

from mobilediag.cli.options import show


@click.command()
@click.argument("name", metavar="RULE|KIND")
def command(name: str) -> None:
    """Show what a rule or a fault is about, why it matters, and the remedy."""
    from mobilediag.report.rule_text import explanation

    page = explanation(name)
    if not (sys.stdout and sys.stdout.isatty()):
        show(page)
        return
    from rich.console import Console
    from rich.markdown import Markdown

    Console().print(Markdown(page))
