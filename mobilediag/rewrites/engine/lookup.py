"""Find a rewrite by the name that a fault's record or a rule's page gives."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mobilediag.rewrites.engine.draft import Rewrite


def find_rewrite(name: str) -> "Rewrite":
    """Imported on demand, since a healthy model needs none."""
    rewrite: Rewrite = import_module(f"mobilediag.rewrites.{name.replace('-', '_')}").REWRITE
    return rewrite
