"""Numbers, shapes and names as messages show them."""

import re
import shlex
import sys
from collections.abc import Iterable, Sequence
from math import prod


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """`1 region`, `532,480 regions`."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def shape_text(shape: Sequence[int | str] | None) -> str:
    return "[?]" if shape is None else f"[{','.join(map(str, shape))}]"


def product_text(factors: Iterable[int]) -> str:
    """`64 x 104 x 80 = 532,480`."""
    shown = [factor for factor in factors if factor != 1]
    total = f"{prod(shown):,}"
    return f"{' x '.join(f'{factor:,}' for factor in shown)} = {total}" if len(shown) > 1 else total


def listed(items: Sequence[str], most: int = 6) -> str:
    """`a, b and c`, or `a, b and 7 more`."""
    shown = [*items[:most], f"{len(items) - most:,} more"] if len(items) > most else list(items)
    return f"{', '.join(shown[:-1])} and {shown[-1]}" if len(shown) > 1 else "".join(shown)


def bytes_text(count: int) -> str:
    for unit, size in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if count >= size:
            return f"{count / size:,.1f} {unit}"
    return counted(count, "byte")


def flops_text(count: int) -> str:
    for unit, size in (("TFLOP", 10**12), ("GFLOP", 10**9), ("MFLOP", 10**6)):
        if count >= size:
            return f"{count / size:,.1f} {unit}"
    return f"{count:,} FLOP"


def printable(text: str) -> str:
    """Spell out control characters, so that text from a model can't start a line or steer a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def command_line(words: Iterable[str]) -> str:
    """A command, or some options of one, quoted so that it can be pasted into the user's shell."""
    return " ".join(map(_windows_word if sys.platform == "win32" else shlex.quote, words))


def _windows_word(word: str) -> str:
    """For cmd and PowerShell alike. `subprocess.list2cmdline` leaves bare what they act on, such as & and a comma."""
    if re.fullmatch(r"[\w./:\\=+-]+", word):
        return word
    return '"' + re.sub(r'(\\*)("|\Z)', lambda found: found[1] * 2 + found[2] * 2, word) + '"'
