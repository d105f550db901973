"""The registry of rules. A rule's page under `rules/` is its only description, and holds its thresholds."""

import tomllib
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

from mobilediag.base.files import RULES
from mobilediag.errors import MobilediagError


class Rule(NamedTuple):
    """But for the first two, the fields are the keys of the page's front matter."""

    name: str
    page: str  # Markdown
    category: Literal["cost", "support", "precision", "faults"]  # the package under `checks/` that holds it
    title: str  # the problem in plain words
    summary: str
    effect: str = ""  # what the app's developer sees of it; a fault's record says that for itself
    effect_of_error: str = ""  # where an error does worse than a warning
    evidence: Literal["run", "source"] = "source"  # of the findings that come from no fault's record, as the next
    rewrites: Sequence[str] = ()
    thresholds: Mapping[str, int] = MappingProxyType({})
    config_table: str = ""  # a table of the configuration that stands for `thresholds.<name>`
    acceptable: bool = True  # whether an ignore or a baseline can accept its findings
    compares_operands: bool = False  # its places have no count, so a baseline compares their constants and shapes
    example: Mapping[str, Any] = MappingProxyType({})  # the options under which the page's example fires


@cache
def all_rules() -> dict[str, Rule]:
    rules = {}
    for path in sorted(RULES.glob("*.md")):
        _, front_matter, page = path.read_text(encoding="utf-8").split("+++\n", 2)
        rules[path.stem] = Rule(path.stem, page.strip(), **tomllib.loads(front_matter))
    return rules


def find_rule(typed: str) -> Rule:
    return all_rules()[known_name(typed, all_rules(), "rule")]


def known_name(typed: str, names: Collection[str], what: str) -> str:
    name = typed.strip().lower().replace("_", "-")
    if name not in names:
        from difflib import get_close_matches

        near = get_close_matches(name, names, n=1, cutoff=0.5)
        hint = f"did you mean {near[0]}?" if near else "`mobilediag rules` lists them"
        raise MobilediagError(f"there is no {what} {typed!r}; {hint}")
    return name
