"""What the report of `chain` says."""

from mobilediag.base.phrases import bytes_text, counted, shape_text
from mobilediag.report.answers.timing import chain_answers
from mobilediag.report.ran import ran_facts
from mobilediag.report.sheet import (
    Card,
    Cell,
    Sheet,
    Table,
    comparison_table,
    input_facts,
    milliseconds,
    name,
    timing_cells,
)
from mobilediag.results import TensorInfo
from mobilediag.run_results import ChainResult

_WAYS = {"host-copy": "host copy", "shared-runtime": "variables on a shared runtime"}


def sheet(result: ChainResult) -> Sheet:
    facts = ran_facts(result.ran)
    if result.merged:
        exact = not any(output.max_abs_error for output in result.merged_outputs)
        facts.append(("merged", f"{result.merged}, {'identical' if exact else 'equal within rounding'} on onnxruntime"))
    facts += input_facts([], result.free_axes, result.notices)
    page = Sheet("chain", chain_answers(result), f"{result.first} -> {result.second}", _headline(result), facts)
    page.cards = [
        Card("error", f"{mismatch.kind}-mismatch", f"{mismatch.message}.", [], f"The {mismatch.kind}s differ")
        for link in result.links
        for mismatch in link.mismatches
    ]
    rows = [
        (
            name(_tensor(link.output)), name(_tensor(link.input)),
            Cell("mismatch", "fail") if link.mismatches else Cell("fits", "pass"),
            Cell(bytes_text(link.bytes), "number"), Cell(link.paired_by),
        )
        for link in result.links
    ]  # fmt: skip
    page.tables.append(Table("Links, as converted", ("output", "input", "result", "size", "paired by"), rows))
    if result.hand_overs:
        page.tables += [_times(result), comparison_table("Host copy against shared runtime", result.outputs)]
    if result.cpp:
        page.code = [("The copy-free hand-over in C++", result.cpp), ("The same in Python", result.python)]
        page.code_is_a_step = True
    if result.merged_outputs and not result.merged:
        page.tables.append(comparison_table("The two models against the merged one", result.merged_outputs))
    return page


def _tensor(info: TensorInfo) -> str:
    shape = shape_text(["?" if size < 0 else size for size in info.shape or ()])
    return f"{info.name} {shape} {info.dtype} {info.layout}"


def _headline(result: ChainResult) -> str:
    for link in result.links:
        if link.mismatches:
            return f"The second model can't take {link.output.name} as it comes: the {link.mismatches[0].kind} differs."
    if not all(output.passed for output in result.outputs):
        return "The two hand-overs give different results."
    if result.verdict == "fail":
        return "The merged model gives different results."
    return f"The models fit: each run hands over {bytes_text(result.bytes)} in {counted(len(result.links), 'link')}."


def _times(result: ChainResult) -> Table:
    rows = [
        [Cell(_WAYS[way.name]), milliseconds(way.hand_over.median), *timing_cells(way.total)]
        for way in result.hand_overs
    ]
    note = (
        "On the CPU a host copy is cheap. On a GPU it also waits for the first model."
        if result.backend == "cpu"
        else ""
    )
    return Table("Time, in ms", ("way", "hand-over", "both models", "p10", "p90"), rows, note)
