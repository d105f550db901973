"""How a long operation tells its caller what it is doing."""

from collections.abc import Callable

Progress = Callable[[str], None]


def silent(_: str) -> None:
    """Reports to nobody."""
