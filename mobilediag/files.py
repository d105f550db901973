"""Where the shipped data lives, and how outputs are written."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mobilediag.errors import MobilediagError

_PACKAGE = Path(__file__).parent
# A wheel carries both folders inside the package; a checkout keeps them beside it.
_DATA = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parent
RULES = _DATA / "rules"
TEMPLATES = _DATA / "templates"

PathArg = str | os.PathLike[str]


@contextmanager
def replacing(path: PathArg) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` only if the block completes."""
    final = Path(os.path.realpath(path))
    if final.exists() and not final.is_file():
        raise MobilediagError("cannot write: not a regular file", path)
    scratch = final.with_name(f".{final.name}.{os.getpid()}.part")
    try:
        final.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            scratch.replace(final)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise MobilediagError(f"cannot write: {error.strerror}", path) from error


def write_text(path: PathArg, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace", newline="\n")
