"""Find the project's configuration. A run without one doesn't pay for importing its reader."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from mobilediag.base.checkout import project_folders
from mobilediag.base.files import PathArg
from mobilediag.errors import MobilediagError
from mobilediag.gate.config import Config, resembles_our_name


def load_config(config: PathArg | bool) -> Config:
    """The named file, the nearest one if True, or none if False."""
    paths = [os.fspath(config)] if not isinstance(config, bool) else _candidates() if config else []
    for path in paths:
        from mobilediag.gate.config_file import read_config

        if found := read_config(path):
            return found
        if config is not True:
            raise MobilediagError("has no [tool.mobilediag] table", path)
    return Config()


def _candidates() -> Iterator[str]:
    for folder in project_folders():
        own, shared = (os.path.relpath(folder / name) for name in ("mobilediag.toml", "pyproject.toml"))
        if os.path.lexists(own):
            yield own
        # Another tool's settings are not ours to find fault with.
        elif os.path.isfile(shared) and os.access(shared, os.R_OK) and _mentions_us(shared):
            yield shared


def _mentions_us(path: str) -> bool:
    words = re.findall(r"\bm[\w-]{7,12}", Path(path).read_text(encoding="utf-8", errors="replace"), re.IGNORECASE)
    return any(map(resembles_our_name, set(words)))
