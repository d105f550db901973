"""A model, a target and inputs as the words of a command."""

from collections.abc import Mapping, Sequence

from mobilediag.target import Target


def option_words(target: Target) -> list[str]:
    words = ["--backend", target.backend] if target.backend != Target.backend else []
    words += ["--mnn", target.mnn] if target.pinned else []
    return words + [word for name, text in target.changed_modes.items() for word in (f"--{name}", text)]


def path_word(path: str) -> str:
    """So that it isn't taken for an option."""
    return f"./{path}" if path.startswith("-") else path


def input_words(inputs_file: str, shapes: Mapping[str, Sequence[int]]) -> list[str]:
    words = ["--inputs", inputs_file] if inputs_file else []
    for name, shape in shapes.items():
        words += ["--shape", f"{name}:{'x'.join(map(str, shape)) or '[]'}"]
    return words
