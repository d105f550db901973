"""Where the shipped data lives, and the one writer of outputs. `operations/outputs.py` says what it may replace."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mobilediag.errors import MobilediagError

_PACKAGE = Path(__file__).parent.parent
# A wheel carries both folders inside the package; a checkout keeps them beside it.
_DATA = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parent
RULES = _DATA / "rules"
TEMPLATES = _DATA / "templates"

PathArg = str | os.PathLike[str]
# The producer of an ONNX file, or the comment of a .npz file, that a later run may replace without being told to.
OWN_MARK = "mobilediag"


def destination(path: PathArg, name: str) -> str:
    """`path`, or the file `name` in it if it is a folder or ends in a slash, as `cp` has it."""
    path = os.fspath(path)
    if not path:
        raise MobilediagError("the name of an output is empty")
    is_folder = os.path.isdir(path) or os.path.basename(path) in ("", os.curdir, os.pardir)
    return os.path.join(path, name) if is_folder else path


def data_path(model: PathArg) -> Path:
    """Where the external weights of a model that we write go."""
    return Path(f"{os.path.realpath(model)}.data")


def check_writable(path: PathArg) -> None:
    if os.path.exists(path) and not os.path.isfile(path):
        raise MobilediagError(
            f"cannot write: {'it is a folder' if os.path.isdir(path) else 'not a regular file'}", path
        )
    with _failure_reported(path):
        final = Path(os.path.realpath(path))
        with suppress(FileNotFoundError):
            final.stat()  # raises for a loop of links, a name that is too long, or a file in a folder's place
        if final.exists() and not os.access(final, os.W_OK):
            raise MobilediagError("cannot write: the file is read-only", path)
        if not os.access(_nearest_folder(final), os.W_OK):
            raise MobilediagError("cannot write: its folder is read-only", path)


@contextmanager
def staging(path: PathArg) -> Iterator[Path]:
    """A path of the output's name, in a private folder on the output's disk, which goes when the block ends."""
    import tempfile  # slow to import, and most scans write nothing

    check_writable(path)
    final = Path(os.path.realpath(path))
    with (
        _failure_reported(path),
        tempfile.TemporaryDirectory(prefix=".mobilediag-", dir=_nearest_folder(final)) as folder,
    ):
        yield Path(folder, final.name)


def publish(staged: Path, path: PathArg) -> None:
    """Put a file from `staging` in its place, with all that was written beside it, such as its weights.

    A link stays a link, and a replaced file keeps its mode and, where we may set it, its owner.
    """
    folder = Path(os.path.realpath(path)).parent
    # The model comes last, so that it never names data that isn't there.
    files = [*(file for file in staged.parent.iterdir() if file != staged), staged]
    with _failure_reported(path):
        for file in files:
            check_writable(folder / file.name)
            _take_access(folder / file.name, file)
        folder.mkdir(parents=True, exist_ok=True)
        try:
            for file in files:
                file.replace(folder / file.name)
        except KeyboardInterrupt:  # stopping here could leave the old model with the new weights
            for file in filter(Path.exists, files):
                file.replace(folder / file.name)
            raise


@contextmanager
def replacing(path: PathArg) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` only if the block completes."""
    with staging(path) as staged:
        yield staged
        publish(staged, path)


def write_text(path: PathArg, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace", newline="\n")


@contextmanager
def locked(path: PathArg) -> Iterator[None]:
    """Keep other processes waiting while this one reads `path`, changes it and writes it back. Don't nest it."""
    final = Path(os.path.realpath(path))
    with _failure_reported(path):
        final.parent.mkdir(parents=True, exist_ok=True)
        if sys.platform == "win32":
            from filelock import FileLock

            with FileLock(final.with_name(f".{final.name}.lock")):
                yield
        else:
            import fcntl

            # The file itself is about to be replaced, and a lock file would stay behind in the user's repository.
            folder = os.open(final.parent, os.O_RDONLY)
            try:
                fcntl.flock(folder, fcntl.LOCK_EX)
                yield
            finally:
                os.close(folder)


def _take_access(old: Path, new: Path) -> None:
    if not old.exists():
        return
    import shutil  # as slow to import as tempfile

    with suppress(PermissionError):  # only root gives a file away, and FAT has no modes
        shutil.copymode(old, new)
        if sys.platform != "win32":
            os.chown(new, -1, old.stat().st_gid)
            os.chown(new, old.stat().st_uid, -1)


def _nearest_folder(file: Path) -> Path:
    return next((folder for folder in file.parents if folder.exists()), file.parent)


@contextmanager
def _failure_reported(path: PathArg) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise MobilediagError(f"cannot write: {error.strerror or error}", path) from error
