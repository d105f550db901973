"""What every report starts with: may the model ship, what goes wrong in the app, and who does what."""

from collections.abc import Iterable, Sequence
from dataclasses import field
from typing import NamedTuple, TypeVar

from mobilediag.base.grouping import grouped_by
from mobilediag.base.phrases import command_line, counted, listed
from mobilediag.base.records import record
from mobilediag.ir.sizes import FreeAxis
from mobilediag.results import Owner, TensorInfo
from mobilediag.target import ALL_BACKENDS, Target, modes_text
from mobilediag.target.words import input_words, option_words, path_word

OWNERS: dict[Owner, str] = {"app": "App developer", "model": "Model author"}
MOST_SHOWN = 3  # effects, and steps; a page folds the rest
DONT_SHIP = "Don't ship it yet."
WRONG_RESULTS = "The app gets wrong results, with no error."
WRONG_SHAPE = "The app gets a result in another shape than it expects."
NO_FILE = "The model doesn't convert, so the app has no file to load."


class Effect(NamedTuple):
    """Something that happens in the app."""

    text: str
    level: str
    anchor: str = ""  # of the finding behind it


class Step(NamedTuple):
    owner: Owner
    text: str
    command: str = ""
    anchor: str = ""


Line = TypeVar("Line", Effect, Step)


@record()
class Answers:
    """May it ship, what happens in the app, and who does what."""

    level: str  # the colour: a verdict, "warning" or "note"
    label: str  # it stands beside a file's name, and so must be true of that file
    ship: str
    scope: str = ""  # what that answer holds for
    effects: list[Effect] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)

    def facts(self) -> list[tuple[str, str]]:
        """The effects and the steps as labelled lines, for text and Markdown. The label of a command is `run`."""
        lines = [("in app", " ".join(effect.text for effect in self.effects[:MOST_SHOWN]))] if self.effects else []
        for step in self.steps[:MOST_SHOWN]:
            lines.append(("next", f"{OWNERS[step.owner]}: {step.text}"))
            lines += [("run", step.command)] if step.command else []
        if rest := self.steps[MOST_SHOWN:]:
            lines.append(("next", f"{counted(len(rest), 'more step')}, for the problems below."))
        return lines


def distinct(lines: Iterable[Line]) -> list[Line]:
    """Several problems often come to the same in the app, or take the same step. The first of them stands for all."""
    return [first for first, *_ in grouped_by(lambda line: line.text, lines).values()]


def led_by(words: str, effect: str) -> str:
    return f"{words} {effect[0].lower()}{effect[1:]}"


def sometimes(effect: str) -> str:
    return led_by("In some cases", effect)


def scope_text(target: Target, other_releases: str = "") -> str:
    """`For Metal on iOS, with MNN 2.8.2.` The words on other releases follow that one."""
    platforms = ALL_BACKENDS[target.backend].platforms
    where = target.label + (f" on {listed(platforms)}" if platforms else "")
    return f"For {where}, with MNN {target.mnn}{other_releases}{modes_text(target.changed_modes)}."


def command_for(
    verb: str, path: str, target: Target, inputs: Sequence[TensorInfo], axes: Sequence[FreeAxis], inputs_file: str = ""
) -> str:
    """`scan` or `verify`, at the target, the sizes and the inputs of an earlier run."""
    words = ["mobilediag", verb, path_word(path), *option_words(target)]
    words += ["--emulate"] if verb == "verify" and "--backend" in words else []
    given = {name for axis in axes if not axis.assumed for name, _ in axis.places}
    shapes = {tensor.name: tensor.shape for tensor in inputs if tensor.name in given and tensor.shape}
    return command_line(words + input_words(inputs_file, shapes))
