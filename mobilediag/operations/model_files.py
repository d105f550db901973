"""The model files that paths stand for."""

import os
from collections.abc import Iterable, Iterator, Sequence

from mobilediag.base.files import PathArg
from mobilediag.gate.config import MODEL_SUFFIXES, ModelPattern

_PACKAGE_FOLDERS = ("site-packages", "node_modules")  # onnx alone installs over a thousand test models


def find_models(paths: Iterable[PathArg]) -> dict[str, str]:
    """Each model once, in the order given, with "" or the reason why that path gives no model."""
    found: dict[str, tuple[str, str]] = {}
    # A pattern gets here unexpanded from the action, and from the shells of Windows.
    for path in (match for given in paths for match in _expanded(os.fspath(given))):
        entries = list(_inside(path)) if os.path.isdir(path) else [(path, "")]
        for entry in entries or [(path, "the folder holds no .onnx or .mnn file")]:
            found.setdefault(os.path.abspath(entry[0]), entry)
    return dict(found.values())


def _expanded(path: str) -> Sequence[str]:
    return ("*" in path and ModelPattern.expand(path, "").matches) or [path]


def _inside(top: str) -> Iterator[tuple[str, str]]:
    errors: list[OSError] = []
    visited = set()
    for folder, folders, files in os.walk(top, onerror=errors.append, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in _PACKAGE_FOLDERS)
        for name in sorted(files):
            if name.lower().endswith(MODEL_SUFFIXES) and not name.startswith("."):
                yield os.path.join(folder, name).removeprefix(f".{os.sep}"), ""
    yield from ((error.filename, f"cannot read: {error.strerror}") for error in errors)
