"""All that is known about one fault of MNN. Findings, `explain`, the tests and docs/faults.md come from this."""

from collections.abc import Mapping
from dataclasses import field

from mobilediag.base.records import record
from mobilediag.checks.faults.triggers import Trigger
from mobilediag.results import Evidence, Severity, Suggestion
from mobilediag.target import Target, releases

# What a fault does to the app.
WRONG = "Wrong values, with no error from MNN."
WRONG_SHAPE = "The right values in another shape."
WRONG_OR_FAILS = "Wrong values, or the session fails on shapes that no longer fit."
CORRUPTS = "MNN writes outside the tensor: wrong values, or a crash some time later."
STRAY = "MNN reads stray memory, so the values may be right on one run and wrong on the next."
MAY_CRASH = "The converter or the session crashes, though not on every run."
FAILS = "The converter or the session fails."
NO_FILE = "MNNConvert stops, and writes no .mnn file."
NO_SESSION = "The model converts, but no session can be created for it."
NO_OUTPUT = "The converter reports success, but the file lacks that output, and may hold no ops at all."

# Folders of MNN's source.
IMPORTER = "tools/converter/source/onnx/"
ONNX_PASS = "tools/converter/source/optimizer/onnxextra/"
MERGE_PASS = "tools/converter/source/optimizer/merge/"
LATE_PASS = "tools/converter/source/optimizer/postconvert/"
GEOMETRY = "source/geometry/"
SHAPES = "source/shape/"
BACKEND = "source/backend/"

ON_ARM = ("cpu",)
ON_X86 = ("x86-64",)  # enough only for a fault that the source places before any backend

UNQUANTISED = Suggestion("Convert the floating-point model, and quantise with MNN's --weightQuantBits.")

Release = str | Mapping[str, str]  # one for all backends, or one for each that has any


@record(frozen=True, kw_only=True, eq=False)
class Fault:
    """One way in which MNN goes wrong."""

    kind: str
    rule: str
    message: str  # true of every place; `{op}` stands for the op type there, and `{backend}` for the target's
    trigger: Trigger
    effect: str = WRONG
    severity: Severity = "error"
    # The names of the rewrites that cure it, which also word the advice; or, only if there is none, what to do.
    remedy: str | tuple[str, ...] | Suggestion
    workarounds: Mapping[str, Suggestion] = field(default_factory=dict)  # by op type, for where `fix` leaves a node
    why_no_rewrite: str = ""  # only where no ONNX graph can avoid it; not for a rewrite that is merely unwritten
    cured_whole: bool = False  # `fix` makes the suggested change, to the whole model; see operations/fix/whole_model.py

    backends: tuple[str, ...] = ()  # empty for all, as the precisions
    precisions: tuple[str, ...] = ()
    converter: tuple[str, ...] = ()  # options without which the converter notes no such fault
    since: Release = ""  # the first release that has it
    fixed_in: Release = ""  # the first that is rid of it

    source: str  # the file of MNN that holds the cause
    commit: str = ""  # MNN's fix
    ran_on: tuple[str, ...] = ()  # the backends on which a run has shown it

    # In ONNX's text syntax. An input whose name starts with a capital stands for constant weights.
    example: str
    near_miss: Mapping[str, str]  # the replacements in the example's text that make it right
    opset: int = 17

    @property
    def rewrites(self) -> tuple[str, ...]:
        if isinstance(self.remedy, Suggestion):
            return ()
        return (self.remedy,) if isinstance(self.remedy, str) else self.remedy

    @property
    def near_miss_text(self) -> str:
        text = self.example
        for old, new in self.near_miss.items():
            text = text.replace(old, new)
        return text

    def releases_on(self, backend: str) -> tuple[str, ...]:
        if self.backends and backend not in self.backends:
            return ()
        bounds = (bound if isinstance(bound, str) else bound.get(backend, "") for bound in (self.since, self.fixed_in))
        return releases.between(*bounds)

    def affects(self, target: Target) -> bool:
        at_this_precision = not self.precisions or target.precision in self.precisions
        if self.converter and not target.converter:
            return False
        return at_this_precision and target.mnn in self.releases_on(target.backend)

    def evidence_on(self, backend: str) -> Evidence:
        return "run" if backend in self.ran_on or (self.ran_on and not self.backends) else "source"
