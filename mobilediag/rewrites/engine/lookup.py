"""Find a rewrite by the name that a fault's record or a rule's page gives."""

from importlib import import_module

from mobilediag.checks import rewrites_for
from mobilediag.ir.source import Node
from mobilediag.results import Finding
from mobilediag.rewrites.engine.draft import Rewrite


def find_rewrite(name: str) -> Rewrite:
    """Imported on demand, since a healthy model needs none."""
    rewrite: Rewrite = import_module(f"mobilediag.rewrites.{name.replace('-', '_')}").REWRITE
    return rewrite


def rewrites_taking(node: Node, finding: Finding) -> list[Rewrite]:
    """Of those that may cure the finding."""
    return [each for each in map(find_rewrite, rewrites_for(finding)) if each.takes(node)]
