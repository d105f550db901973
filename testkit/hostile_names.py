"""Node names that mean something to one format or another."""

from testkit.projects import tiles

NAMES = ["<script>alert(1)</script>", "[red]x[/red]", "a|b", "::error::x\n::error::y", "/编码器/平铺"]
MORE_NAMES = ["`a` *b* [c](d) @e #1", "\x1b[31m\u202e", "100%0A,{0}", '"><img src=x onerror=alert(1)>', "##[error]z"]


def spelled(name):
    """As a report shows it: with control characters written out."""
    return name.replace("\n", "\\n").replace("\x1b", "\\x1b").replace("\u202e", "\\u202e")


def named_model(names, path="m.onnx"):
    return tiles(path, {name: 20 - index for index, name in enumerate(names)})
