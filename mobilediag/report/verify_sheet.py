"""What the report of `verify` says."""

from mobilediag.base.phrases import counted, listed, shape_text
from mobilediag.report.sheet import Card, Cell, Sheet, Table, comparison_table, input_facts, mark, ms_text, name, number
from mobilediag.run_results import Problem, TensorRange, VerifyResult

_HEADLINES = {
    "wrong-values": "MNN computes wrong values",
    "wrong-shape": "MNN gives a wrong shape",
    "does-not-convert": "The conversion fails",
    "does-not-run": "MNN can't run the model",
    "crash": "MNN crashes",
    "hang": "MNN hangs",
    "fp16-overflow": "Half precision overflows",
    "fp16-integers": "Half precision loses whole numbers",
    "batch-leak": "The rows of a batch affect each other",
    "padding-leak": "Padding leaks into the result",
}


def sheet(result: VerifyResult) -> Sheet:
    origin = result.mnn_path or "converted for this run"
    facts = [("MNN", f"{result.mnn} on the CPU{f', {result.api} API' if result.api else ''}, {origin}")]
    if result.mnn_ms is not None and result.onnxruntime_ms is not None:
        times = f"onnxruntime {ms_text(result.onnxruntime_ms)} ms, MNN {ms_text(result.mnn_ms)} ms"
        facts.append(("time", f"{times}, one cold run each; `mobilediag profile` measures properly"))
    facts += input_facts(result.inputs, result.free_axes, result.notices)
    page = Sheet("verify", result.verdict, result.path, _headline(result), facts, list(map(_card, result.problems)))
    if result.outputs:
        note = (
            "The largest errors. The relative one is on the scale of each part of an output, less what rounding "
            f"explains; its tolerance is {result.tolerance:g}."
        )
        page.tables.append(comparison_table("onnxruntime against MNN", result.outputs, note))
    if result.consistency:
        page.tables.append(_consistency(result))
    if result.ranges:
        page.tables.append(_ranges(result.ranges))
    return page


def _headline(result: VerifyResult) -> str:
    if problem := next((problem for problem in result.problems if problem.severity == "error"), None):
        return _HEADLINES[problem.kind] + (f" at {problem.place.node}." if problem.place else ".")
    checks = {check.check for check in result.consistency}
    kinds = {problem.kind for problem in result.problems}
    holds = [
        "MNN agrees with onnxruntime" + (" but for its picks among equal values" if "tie" in kinds else ""),
        *(["each row of a batch matches its own run"] if "batch" in checks else []),
        *(["padding changes nothing"] if "padding" in checks else []),
        *(["the values fit half precision"] if result.ranges and "fp16-overflow" not in kinds else []),
    ]
    return f"{listed(holds)}."


def _card(problem: Problem) -> Card:
    facts = []
    if place := problem.place:
        operands = ", ".join(map(shape_text, place.inputs[:3]))
        facts += [("at", place.node), ("op", f"{place.op_type} {operands} -> {shape_text(place.output)}")]
        if place.source:
            facts.append(("source", f"{place.source.file}:{place.source.line}  {place.source.code}"))
    if problem.advice:
        facts.append(("advice", problem.advice))
    if problem.repro:
        facts.append(("repro", f"{problem.repro} ({counted(len(problem.nodes), 'node')}), with its inputs beside it"))
    return Card(problem.severity, problem.kind, f"{problem.message}.", facts)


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
