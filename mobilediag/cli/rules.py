"""`mobilediag rules`."""

import click

from mobilediag.base.rule_pages import all_rules
from mobilediag.cli.options import show
from mobilediag.report.terminal import styled, wrapped


@click.command()
def command() -> None:
    """List the rules."""
    width = max(map(len, all_rules())) + 2
    lines = [f"{styled(rule.name.ljust(width))}{wrapped(rule.summary, width)}" for rule in all_rules().values()]
    show("\n".join([*lines, "", "`mobilediag explain RULE` shows a rule's page, with the kinds of its faults.", ""]))
