"""Opening a model file, with the mistakes that are common to both file types."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from mobilediag.errors import MobilediagError


@contextmanager
def open_model(path: str, kind: str = "model") -> Iterator[BinaryIO]:
    if os.path.exists(path) and not os.path.isfile(path):
        raise MobilediagError(f"is a folder, not a {kind}" if os.path.isdir(path) else "is not a regular file", path)
    try:
        with open(path, "rb") as file:
            start = file.read(64)
            if not start:
                raise MobilediagError("the file is empty", path)
            if start.startswith(b"version https://git-lfs"):
                raise MobilediagError(f"this is a Git LFS pointer, not the {kind}; run `git lfs pull`", path)
            file.seek(0)
            yield file
    except OSError as error:
        raise MobilediagError(f"cannot read: {error.strerror}", path) from error
