"""What else would run a model in less memory, each worked out as the model itself is."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from mobilediag.analysis import Analysis
from mobilediag.backends import backend_traits
from mobilediag.base.phrases import bytes_text
from mobilediag.checks.faults import fault_kinds
from mobilediag.results import Owner, Suggestion
from mobilediag.target import ALL_BACKENDS, releases

_MOST_REMEDIES = 3
_MOST_AXES = 4  # each costs one more reading of the model
_WORTH_NAMING = 0.1  # of the session


class Remedy(NamedTuple):
    after: int  # the bytes of the session
    action: str
    owner: Owner = "app"


def remedy(analysis: Analysis) -> Suggestion:
    """The settings that save the most, and then the best change of size."""
    now = analysis.memory.session_bytes
    settings, sizes = (
        [each for each in sorted(remedies) if now - each.after >= _WORTH_NAMING * now]
        for remedies in ([*_settings(analysis), *_best_backend(analysis)], _smaller_inputs(analysis))
    )
    chosen = settings[:_MOST_REMEDIES] + sizes[:1]
    if not chosen:
        return Suggestion("No setting saves much. Use a smaller model, or cut it into parts that run in turn.")
    suggestions = (
        Suggestion(f"{action}: {bytes_text(now - after)} less, {bytes_text(after)} in all.", owner=owner)
        for after, action, owner in chosen
    )
    return reduce(Suggestion.or_else, suggestions)


def _settings(analysis: Analysis) -> Iterator[Remedy]:
    target, traits = analysis.target, backend_traits(analysis.target)

    def after(**changes: object) -> int:
        return analysis.on(replace(target, **changes)).memory.session_bytes  # type: ignore[arg-type]

    if not target.stores_half:
        precision = "normal" if traits.is_gpu else "low"
        yield Remedy(after(precision=precision), f"Set Precision_{precision.title()}, which stores half precision")
    if traits.winograd_hint:
        direct = analysis.footprint(winograd=False)
        yield Remedy(direct.session_bytes, "Set the hint WINOGRAD_MEMORY_LEVEL to 0")
    if analysis.source and not target.conversion.weight_bits:
        options = (*(word for word in target.converter if word != "--fp16"), "--weightQuantBits", "8")
        yield Remedy(after(memory="low", converter=options), "Convert with --weightQuantBits 8 and set Memory_Low")
    elif target.memory != "low":
        yield Remedy(after(memory="low"), "Set Memory_Low, which keeps the weights quantised")
    if target.mnn != releases.newest():
        yield Remedy(after(mnn=releases.newest()), f"Upgrade to MNN {releases.newest()}")


def _best_backend(analysis: Analysis) -> Iterator[Remedy]:
    """Of those on the same phones that bring no fault of their own. A GPU goes before the CPU."""
    target, now = analysis.target, analysis.memory.session_bytes
    platforms, faults = set(ALL_BACKENDS[target.backend].platforms), fault_kinds(analysis)
    others = [analysis.on_backend(name) for name, each in ALL_BACKENDS.items() if platforms & set(each.platforms)]
    for other in sorted(others, key=lambda each: (each.target.backend == "cpu", each.memory.session_bytes)):
        if other.memory.session_bytes <= (1 - _WORTH_NAMING) * now and fault_kinds(other) <= faults:
            phones = f" on {ALL_BACKENDS[other.target.backend].platforms[0]}" if len(platforms) > 1 else ""
            action = f"Use {other.target.label}{phones} (--backend {other.target.backend})"
            yield Remedy(other.memory.session_bytes, action)
            return


def _smaller_inputs(analysis: Analysis) -> Iterator[Remedy]:
    axes = [axis for axis in analysis.model.free_axes if axis.size > 1][:_MOST_AXES]
    for changed in [[axis] for axis in axes] + ([axes] if len(axes) > 1 else []):
        halves = {axis: axis.size // 2 for axis in changed}
        if (smaller := analysis.with_sizes(halves)) and len(smaller.plan.skipped) <= len(analysis.plan.skipped):
            sizes = " and ".join(f"{axis.name}={size}" for axis, size in halves.items())
            yield Remedy(smaller.memory.session_bytes, f"Run it at {sizes}")
    images = [shape for shape in analysis.input_shapes.values() if len(shape) == 4 and min(shape[2:]) >= 64]
    if images and not axes:  # a fixed size can't be analysed at another, so this one is in proportion
        held, (height, width) = analysis.memory, images[0][2:]
        after = held.weights + (held.session_bytes - held.weights) // 4
        yield Remedy(after, f"Export it for tiles of {height // 2} x {width // 2} (an estimate)", "model")
