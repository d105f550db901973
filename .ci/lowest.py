"""Print the lowest release that pyproject.toml allows of each dependency and test tool, as requirements for pip."""

import tomllib
from pathlib import Path

TEST_TOOLS = ("hatchling", "pytest", "pytest-xdist", "pyyaml")

project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text(encoding="utf-8"))["project"]
tools = [line for line in project["optional-dependencies"]["dev"] if line.partition(">=")[0] in TEST_TOOLS]
for requirement in (*project["dependencies"], *tools):
    if ">=" not in requirement:
        raise SystemExit(f"{requirement} has no lower bound")
    print(requirement.replace(">=", "==", 1))
