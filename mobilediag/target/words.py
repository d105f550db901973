"""A target as the options of a command."""

from mobilediag.target import Target


def option_words(target: Target) -> list[str]:
    words = ["--backend", target.backend] if target.backend != Target.backend else []
    words += ["--mnn", target.mnn] if target.pinned else []
    return words + [word for name, text in target.changed_modes.items() for word in (f"--{name}", text)]
