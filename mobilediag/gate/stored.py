"""Reading the files that people keep in their repository, with one line for whatever is wrong in them."""

from collections.abc import Callable, Collection
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

from mobilediag.base.phrases import listed
from mobilediag.errors import MobilediagError

T = TypeVar("T")
_KINDS = {str: "a string in quotes", int: "a whole number", list: "a list", dict: "a table"}


def read_stored(path: str, kind: str, parse: Callable[[str], Any], build: Callable[[Any], T]) -> T:
    try:
        document = parse(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise MobilediagError(f"cannot read the {kind}: {error.strerror}", path) from None
    except UnicodeError:
        raise MobilediagError(f"the {kind} is not UTF-8 text", path) from None
    except (ValueError, RecursionError) as error:
        raise MobilediagError(f"not a valid {kind}: {error}", path) from None
    try:
        return build(document)
    except MobilediagError as error:
        raise MobilediagError(error.cause, path) from None


def typed(value: object, kind: type[T], where: str) -> T:
    if not isinstance(value, kind) or isinstance(value, bool):
        raise MobilediagError(f"{where} must be {_KINDS[kind]}")
    return value


def chosen(value: object, choices: Collection[str], what: str, where: str = "") -> str:
    """`value`, if it is one of the choices."""
    if not isinstance(value, str) or value not in choices:
        near = get_close_matches(str(value).lower().replace("_", "-"), choices, n=1, cutoff=0.6)
        known = f"the choices are {listed(list(choices), len(choices))}" if choices else "there are none"
        hint = f"did you mean {near[0]!r}?" if near else known
        raise MobilediagError(f"unknown {what} {value!r}{where and f' in {where}'}; {hint}")
    return value


def keyed(value: object, keys: Collection[str], where: str, required: Collection[str] = ()) -> dict[str, Any]:
    """`value`, if it is a table with only those keys."""
    table = typed(value, dict, where or "the file")
    for key in table:
        chosen(key, keys, "key", where)
    for key in required:
        if key not in table:
            raise MobilediagError(f"{where or 'the file'} needs the key {key!r}")
    return table
