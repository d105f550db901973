"""What the report of `verify` says."""

from collections import Counter
from dataclasses import replace

from mobilediag.base.phrases import counted, listed
from mobilediag.report import plots, wording
from mobilediag.report.answers.verify import run_answers, verify_answers
from mobilediag.report.half_sheet import half_claim, half_facts, half_table
from mobilediag.report.ran import ran_facts
from mobilediag.report.sheet import (
    Card,
    Cell,
    Facts,
    Sheet,
    Table,
    comparison_table,
    input_facts,
    mark,
    ms_text,
    name,
    number,
)
from mobilediag.run_results import Problem, Ran, TensorRange, VerifyResult, VerifyRun

_HEADLINES = {
    "wrong-values": "MNN computes wrong values",
    "wrong-shape": "MNN gives a wrong shape",
    "does-not-convert": "The conversion fails",
    "does-not-run": "MNN can't run the model",
    "crash": "MNN crashes",
    "hang": "MNN hangs",
    "tie": "MNN picks other ones among equal values",
    "known-fault": "The target has a known fault",
    "needs-module": "Only the Module API runs the model",
    "fp16-overflow": "Half precision overflows",
    "fp16-integers": "Half precision loses whole numbers",
    "fp16-loss": "Half precision loses the values",
    "batch-leak": "The rows of a batch affect each other",
    "padding-leak": "Padding leaks into the result",
}
_VERDICTS = {"pass": "passed", "fail": "failed", "error": "could not be verified"}


def run_sheet(run: VerifyRun) -> Sheet:
    """One page for all: that of a single result, or else the summary with every result's problems and tables."""
    if len(run.models) == 1:
        page = sheet(run.models[0])
        page.facts += [("notice", notice) for notice in run.notices]
        return page
    page = summary_sheet(run)
    for result in run.models:
        own, target = sheet(result), wording.exact_target(result.target)
        subject = f"{_files(result)} on {target}"
        page.cards.append(Card(own.answers.level, target, own.headline, own.facts, _files(result)))
        page.cards += [replace(card, facts=[("model", subject), *card.facts]) for card in own.cards]
        page.plots += [replace(plot, title=f"{subject}: {plot.title}") for plot in own.plots]
        page.tables += [replace(table, title=f"{subject}: {table.title}") for table in own.tables]
    return page


def summary_sheet(run: VerifyRun) -> Sheet:
    verdicts: Counter[str] = Counter(result.verdict for result in run.models)
    counts = [f"{verdicts[verdict]:,} {words}" for verdict, words in _VERDICTS.items() if verdicts[verdict]]
    rows = [
        (
            name(_files(result)), Cell(result.verdict, "pass" if result.verdict == "pass" else "fail"),
            Cell(wording.exact_target(result.target)),
            Cell("-" if result.error else "ran there" if result.on_target else "emulated"),
        )
        for result in run.models
    ]  # fmt: skip
    table = Table("Every model and target", ("model", "result", "target", "how"), rows, most=len(rows))
    subject = counted(len({result.path for result in run.models}), "model")
    facts = [("notice", notice) for notice in run.notices]
    return Sheet("verify", run_answers(run), subject, f"{listed(counts)}.", facts, tables=[table])


def sheet(result: VerifyResult) -> Sheet:
    if result.ran is None:
        return Sheet("verify", verify_answers(result), result.path, f"Not verified: {result.error}.", [])
    facts = [("target", wording.exact_target(result.target)), *_where(result, result.ran)]
    if result.unchecked:
        facts.append(("caveat", f"Not checked: {'; '.join(result.unchecked)}."))
    if result.emulation:
        facts += half_facts(result.emulation)
    if result.mnn_path:
        facts.append(("file", result.mnn_path))
    if result.config:
        facts.append(("config", result.config))
    if result.mnn_ms is not None and result.onnxruntime_ms is not None:
        times = f"onnxruntime {ms_text(result.onnxruntime_ms)} ms, MNN {ms_text(result.mnn_ms)} ms"
        facts.append(("time", f"{times}, one run each; `mobilediag profile` measures properly"))
    facts += input_facts(result.inputs, result.free_axes, result.notices)
    page = Sheet(
        "verify",
        verify_answers(result),
        result.path,
        _headline(result),
        facts,
        list(map(problem_card, result.problems)),
    )
    growth = result.growth or (result.emulation.growth if result.emulation else [])
    if result.problems and len(growth) > 1:
        page.plots.append(plots.error_growth(growth, [each.place.node for each in result.problems if each.place]))
    if result.outputs:
        note = (
            "The largest errors. The relative one is on the scale of each part of an output, less what rounding "
            f"explains; its tolerance is {result.tolerance:g}."
        )
        if result.ran.half:
            note += " In half precision an output also passes if it drifts no further than its depth explains."
        page.tables.append(comparison_table("onnxruntime against MNN", result.outputs, note))
    if result.emulation and result.emulation.outputs:
        page.tables.append(half_table(result.emulation))
    if result.consistency:
        page.tables.append(_consistency(result))
    if result.ranges:
        page.tables.append(_ranges(result.ranges))
    return page


def _files(result: VerifyResult) -> str:
    return result.path + (f" with {result.mnn_path}" if result.mnn_path else "")


def _where(result: VerifyResult, ran: Ran) -> Facts:
    facts = dict(ran_facts(replace(ran, unchecked=[]), result.api))
    if not result.on_target:
        target = result.target
        emulated = result.emulation and result.emulation.outputs
        half = f", and then with {target.label}'s half precision emulated" if emulated else ""
        facts["mode"] = (
            f"floats{half}" if target.stores_half else f"floats, as on the target at precision {target.precision}"
        )
    return list(facts.items())


def _headline(result: VerifyResult) -> str:
    if problem := next((problem for problem in result.problems if problem.severity == "error"), None):
        return _HEADLINES[problem.kind] + (f" at {problem.place.node}." if problem.place else ".")
    checks = {check.check for check in result.consistency}
    kinds = {problem.kind for problem in result.problems}
    holds = [
        "MNN agrees with onnxruntime" + (" but for its picks among equal values" if "tie" in kinds else ""),
        *(["each row of a batch matches its own run"] if "batch" in checks else []),
        *(["padding changes nothing"] if "padding" in checks else []),
        *([half_claim(result.emulation)] if result.emulation else []),
    ]
    warnings = f", with {counted(len(result.problems), 'warning')}" if kinds - {"tie"} else ""
    return f"{listed(holds)}{warnings}."


def problem_card(problem: Problem) -> Card:
    facts = []
    if place := problem.place:
        facts += [("at", place.node), ("op", f"{place.op_type} {wording.signature(place)}")]
        if place.source:
            facts.append(("source", wording.source_text(place.source)))
            facts += [("caller", wording.source_text(place.source.caller))] if place.source.caller else []
    if problem.advice:
        facts.append(("advice", problem.advice))
    if problem.repro:
        facts.append(("repro", f"{problem.repro}, with its inputs beside it if it has any"))
    return Card(problem.severity, problem.kind, f"{problem.message}.", facts, _HEADLINES[problem.kind])


def _consistency(result: VerifyResult) -> Table:
    rows = []
    for check in sorted(result.consistency, key=lambda check: all(output.passed for output in check.outputs)):
        worst = max(check.outputs, key=lambda output: (not output.passed, output.max_rel_error or 0))
        errors = number(worst.max_abs_error), number(worst.max_rel_error)
        rows.append((Cell(check.case), mark(worst.passed), Cell(check.runtime), name(worst.name), *errors))
    header = "run", "result", "runtime", "worst output", "abs. error", "rel. error"
    return Table("Against the plain run", header, rows)


def _ranges(ranges: list[TensorRange]) -> Table:
    def status(span: TensorRange) -> Cell:
        if span.overflows or span.loses_integers:
            return Cell("overflows" if span.overflows else "loses integers", "fail")
        return Cell("fits", "pass") if span.min is not None else Cell("no finite value", "warning")

    widest = sorted(ranges, key=lambda span: -max(-(span.min or 0), span.max or 0))
    rows = [(name(span.name), status(span), number(span.min, ".5g"), number(span.max, ".5g")) for span in widest]
    return Table("Ranges on these inputs, widest first", ("tensor", "in fp16", "min", "max"), rows, most=8)
