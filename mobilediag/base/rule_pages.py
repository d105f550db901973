"""The registry of rules. A rule's page under `rules/` is its only description, and holds its thresholds."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from typing import Any

from mobilediag.base.files import RULES
from mobilediag.errors import MobilediagError


@dataclass(frozen=True)
class Rule:
    name: str
    category: str  # the package under `checks/` that holds it
    title: str  # the problem in plain words
    summary: str
    thresholds: Mapping[str, int]
    example: Mapping[str, Any]  # the options under which the page's example fires
    page: str  # Markdown


@cache
def all_rules() -> dict[str, Rule]:
    rules = {}
    for path in sorted(RULES.glob("*.md")):
        _, front_matter, page = path.read_text(encoding="utf-8").split("+++\n", 2)
        facts = tomllib.loads(front_matter)
        thresholds, example = facts.get("thresholds", {}), facts.get("example", {})
        about = facts["category"], facts["title"], facts["summary"]
        rules[path.stem] = Rule(path.stem, *about, thresholds, example, page.strip())
    return rules


def find_rule(typed: str) -> Rule:
    name = typed.strip().lower().replace("_", "-")
    if name not in all_rules():
        near = get_close_matches(name, all_rules(), n=1, cutoff=0.5)
        hint = f"did you mean {near[0]}?" if near else "`mobilediag rules` lists them"
        raise MobilediagError(f"there is no rule {typed!r}; {hint}")
    return all_rules()[name]
