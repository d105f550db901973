"""Markdown in which text from a model stays text."""

import re
from collections.abc import Iterable, Sequence

from mobilediag.base.phrases import printable

# As messages quote one of mobilediag's own. It stands alone, so that it can't join the code around a name.
QUOTED_COMMAND = re.compile(r"(?<!\S)`((?:mobilediag|verify) [a-z -]*[a-z])`(?=[.,;:]?(?:\s|$))")


def prose(text: str) -> str:
    """Prose that may hold text from a model. A word that GitHub would turn into a link or a mention becomes code."""
    parts = QUOTED_COMMAND.split(printable(text))
    return "".join(code(part) if index % 2 else _escaped(part) for index, part in enumerate(parts))


def _escaped(text: str) -> str:
    words = re.split(r"(\S*(?:@|://|www\.|#\d|:\w+:)\S*)", text)
    return "".join(
        code(word) if index % 2 else re.sub(r"[\\`*_\[\]<>&|~$#]", r"\\\g<0>", word) for index, word in enumerate(words)
    )


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def code(text: str) -> str:
    text = printable(text)
    padding = " " if text[:1] in "` " or text[-1:] in "` " else ""
    return f"{_fence(text, 1)}{padding}{text}{padding}{_fence(text, 1)}"


def code_block(text: str, language: str) -> str:
    return "\n".join([_fence(text, 3) + language, *map(printable, text.split("\n")), _fence(text, 3)])


def table(header: Sequence[str], rule: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))


def facts(pairs: Iterable[tuple[str, str]]) -> str:
    """A list of labelled lines. The label `run` marks a command."""
    return "\n".join(f"- **{label}:** {code(text) if label == 'run' else prose(text)}" for label, text in pairs)
