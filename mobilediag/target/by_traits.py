"""Work that depends on a release's traits, done again only if a trait that it looked at differs."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar, cast

Traits = TypeVar("Traits")
Result = TypeVar("Result")


class _Watched:
    """Stands in for a record, and keeps each field that is read as an attribute of its own."""

    __slots__ = ("__dict__", "_record")

    def __init__(self, record: object) -> None:
        self._record = record

    def __getattr__(self, name: str) -> Any:
        return vars(self).setdefault(name, getattr(self._record, name))


class ByTraits(Generic[Traits, Result]):
    """Most differences between releases concern ops that a given model doesn't have.

    So `work` should read a trait last, once it has found something that the trait decides.
    """

    def __init__(self, work: Callable[[Traits], Result]) -> None:
        self._work = work
        self._runs: list[tuple[dict[str, Any], Result]] = []
        self._results: dict[Traits, Result] = {}

    def __call__(self, traits: Traits) -> Result:
        if traits not in self._results:
            self._results[traits] = self._find(traits)
        return self._results[traits]

    def _find(self, traits: Traits) -> Result:
        for read, result in self._runs:
            if all(getattr(traits, name) == value for name, value in read.items()):
                return result
        watched = _Watched(traits)
        result = self._work(cast(Traits, watched))
        self._runs.append((vars(watched), result))
        return result
