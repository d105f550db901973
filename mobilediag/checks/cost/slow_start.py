"""A model that makes the backend compile or tune far more than ordinary ones do."""

from collections import Counter
from collections.abc import Iterator

from mobilediag.analysis import Analysis
from mobilediag.backends.startup import facts_of
from mobilediag.base.phrases import counted
from mobilediag.results import Finding, Place, Suggestion

RULE = "slow-start"
_MOST_PLACES = 5
_CACHE = (
    "Name a cache file: Interpreter::setCacheFile before createSession and updateCacheFile after it, or "
    "RuntimeManager::setCache and updateCache. Only the first start then pays."
)
_NO_TUNING = " To spare that one its trials too, set MNN_GPU_TUNING_NONE in ScheduleConfig::mode."
_NO_CACHE = "Create the session once, off the main thread, and keep it: no cache file holds these programs."


def check(analysis: Analysis) -> Iterator[Finding]:
    target, total, limits = analysis.target, analysis.preparation.total, analysis.thresholds(RULE)
    facts = facts_of(target.backend, target.mnn)
    if total.trials >= limits["trials"]:
        yield Finding(
            RULE,
            "warning",
            "Tuning this model takes far more trial launches than an ordinary one needs.",
            _places(analysis, "trials"),
            unit="trials",
            cost=f"{target.label} tunes {counted(total.tuned_kernels, 'kernel')} in {counted(total.trials, 'trial')} "
            "and waits for them, at every start without a cache file and again for each new input shape.",
            releases=(target.mnn,),
            suggestion=Suggestion(_CACHE + _NO_TUNING, owner="app"),
            evidence=facts.evidence,
        )
    if total.programs >= limits["programs"]:
        yield Finding(
            RULE,
            "warning",
            "This model needs far more programs compiled than an ordinary one.",
            _places(analysis, "programs"),
            unit="programs",
            cost=f"{target.label} compiles {counted(total.programs, 'program')} while the session is created.",
            releases=(target.mnn,),
            suggestion=Suggestion(_CACHE if facts.caches_programs else _NO_CACHE, owner="app"),
            evidence=facts.evidence,
        )


def _places(analysis: Analysis, quantity: str) -> list[Place]:
    """The op types that cause most, each at its first node, since the cost is spread over very many."""
    first: dict[str, Place] = {}
    amounts: Counter[str] = Counter()
    for command, work in analysis.preparation.by_command.items():
        node = analysis.node_of(command.op)
        op_type = node.op_type if node else command.op.type
        if amount := getattr(work, quantity):
            amounts[op_type] += amount
            if op_type not in first:
                first[op_type] = analysis.place(command.op, detail=f"with every other {op_type} of the model")
    for op_type, amount in amounts.items():
        first[op_type].count = amount
    return [first[op_type] for op_type, _ in amounts.most_common(_MOST_PLACES)]
