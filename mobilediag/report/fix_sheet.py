"""The report of `fix`."""

import re
from collections.abc import Iterator

from mobilediag.base.grouping import grouped_by
from mobilediag.base.phrases import bytes_text, counted, listed, printable, shape_text
from mobilediag.base.rule_pages import all_rules
from mobilediag.fix_results import Check, FixResult, OtherTarget, ProofRun, Rewritten
from mobilediag.report import wording
from mobilediag.report.answers.fix import fix_answers
from mobilediag.report.half_sheet import half_claim
from mobilediag.report.sheet import Card, Cell, Facts, Sheet, Table, name, number
from mobilediag.report.verify_sheet import problem_card
from mobilediag.run_results import HALF_PROBLEMS, VerifyResult
from mobilediag.target import BACKENDS, modes_text

_MOST_SHOWN = 6  # distinct rewrites whose steps are spelled out
_SCANNED = ("known-fault", "needs-module")  # as warnings, these are among the findings that are left
_NOISY = 0.01  # only an original that is quantised, or amplifies rounding, gets a wider limit


def sheet(result: FixResult) -> Sheet:
    subject = result.output if result.output and result.outcome == "fixed" else result.path
    page = Sheet("fix", fix_answers(result), subject, _headline(result), list(_facts(result)))
    for left in result.left:
        facts: Facts = [("at", listed(left.nodes, 4))] if left.nodes else []
        if result.other_targets:
            facts.append(("on", listed([f"{on.label} {on.mnn}{modes_text(on.changed_modes)}" for on in left.targets])))
        facts.append(("left", f"because {left.reason}"))
        page.cards.append(Card(left.severity, left.rule, left.message, facts, all_rules()[left.rule].title))
    if result.rewrites:
        page.tables += [_rewrites(result), _costs(result)]
        page.code += _steps(result.rewrites)
    page.cards += _mnn_cards(result)
    if result.outcome == "disproved":
        page.tables.insert(0, _checks(_decisive(result)))
    return page


def _headline(result: FixResult) -> str:
    scans = (result.after, *(other.after for other in result.other_targets))
    remaining = {(f.rule, *f.nodes, f.message) for scan in scans for f in scan.findings if f.severity == "error"}
    errors = counted(len(remaining), "error")
    remain = f" {errors} would remain." if remaining else ""
    nodes = len({item.node for item in result.rewrites})
    what = counted(nodes, "node") if nodes else "the model as a whole"  # a notice says how
    if result.outcome == "disproved":
        return "The rewritten model does not give the original's results, so nothing was written."
    if result.outcome == "planned":
        return f"Would rewrite {what}.{remain} This was a dry run: nothing was proved or written."
    if result.outcome == "fixed":
        still = f" The result still has {errors}." if remain else ""
        return f"Rewrote {what} and wrote {result.output}.{still}{_mnn_sentence(result)}"
    if sentence := _mnn_sentence(result):
        return f"Nothing was rewritten, and {result.output} is an unchanged copy.{sentence}"
    state = "No rewrite applies to what was found." if result.left else "The model is healthy: nothing to rewrite."
    return f"{state} {result.output} is an unchanged copy." if result.output else state


def _mnn_sentence(result: FixResult) -> str:
    """Empty unless the run on MNN is why the result doesn't pass."""
    kinds = {problem.kind for run in result.on_mnn for problem in run.problems if problem.severity == "error"}
    if kinds:
        return " It needs precision High." if kinds <= HALF_PROBLEMS else " It fails on MNN."
    return " It could not be checked on MNN." if any(run.error for run in result.on_mnn) else ""


def _mnn_cards(result: FixResult) -> list[Card]:
    """Errors of half precision are among those left, with the reason."""
    problems = (p for run in result.on_mnn for p in run.problems if p.kind not in _SCANNED or p.severity == "error")
    shown = (each for each in problems if each.kind not in HALF_PROBLEMS or each.severity != "error")
    return list(map(problem_card, {repr(each): each for each in shown}.values()))


def _mnn_text(run: VerifyResult) -> str:
    target = f"{run.target.label}{modes_text(run.target.changed_modes)}"
    if run.error:
        return f"none on MNN for {target}: {run.error}"
    if run.verdict == "fail":
        return f"fails on MNN {run.mnn} for {target}"
    half = f"; {half_claim(run.emulation)}" if run.emulation else ""
    return f"MNN {run.mnn} converts it and agrees on this machine's CPU, in place of {target}{half}"


def _facts(result: FixResult) -> Iterator[tuple[str, str]]:
    for scans in (OtherTarget(result.before, result.after), *result.other_targets):
        yield "target", wording.target_text(scans.before.target)
        if result.rewrites:
            yield "before", wording.tally(scans.before)
            yield "after", wording.tally(scans.after)
    yield from wording.assumed_facts(result.before.free_axes)
    yield from (("proof", _proof_text(run)) for run in result.proof)
    if failed := [check.tensor for check in result.large_values if not check.passed]:
        yield "proof", f"{listed(failed, 3)} came out differently on large values"
    elif result.large_values:
        yield "proof", f"the new arithmetic of {counted(len(result.large_values), 'tensor')} holds on large values too"
    yield from (("proof", _mnn_text(run)) for run in result.on_mnn)
    if unchecked := dict.fromkeys(part for run in result.on_mnn for part in run.unchecked):
        yield "caveat", f"Not checked: {'; '.join(unchecked)}."
    if result.output and not (result.proof or result.on_mnn) and (result.rewrites or result.verdict == "pass"):
        yield "proof", "none, as --no-proof asked: the result is unchecked"
    notices = dict.fromkeys((*result.notices, *(notice for run in result.on_mnn for notice in run.notices)))
    yield from (("notice", notice) for notice in notices)


def _proof_text(run: ProofRun) -> str:
    shapes = listed([f"{name} {shape_text(shape)}" for name, shape in run.shapes.items()], 4) or "no input"
    where = f"in onnxruntime, on {'seeded' if run.seeded else 'given'} {shapes}"
    if failed := [check.tensor for check in run.checks if not check.passed]:
        return f"{listed(failed, 3)} came out differently {where}"
    if not (rounded := [check for check in run.checks if check.tolerance and check.error]):
        return f"equal{'' if any(check.tolerance for check in run.checks) else ' bit for bit'} {where}"
    worst = max(rounded, key=lambda check: check.error or 0)
    if worst.tolerance > _NOISY:
        return f"equal but for the original's own rounding noise {where}"
    return f"equal to within {worst.error:.1e} of the largest value (the limit is {worst.tolerance:.0e}) {where}"


def _rewrites(result: FixResult) -> Table:
    before = result.before
    release = {
        (each.rule, node): wording.other_release(each, before) for each in before.findings for node in each.nodes
    }
    rows = [
        [name(item.node), Cell(item.rule), Cell(item.rewrite)]
        + [number(count if item.unit else None) for count in (item.before, item.after)]
        + [Cell(item.unit and item.unit + release.get((item.rule, item.node), ""))]
        for item in result.rewrites
    ]
    header = ("node", "rule", "rewrite", "before", "after", "of")
    shown = slice(None if any(item.unit for item in result.rewrites) else header.index("before"))
    return Table("Rewrites", header[shown], [row[shown] for row in rows])


def _costs(result: FixResult) -> Table:
    rows = [
        [
            Cell(f"{cost.mnn}, {BACKENDS[cost.backend]}" if result.other_targets else cost.mnn),
            Cell(when),
            *(number(pair[side]) for pair in (cost.regions, cost.launches, cost.buffers, cost.on_cpu)),
            Cell(bytes_text(cost.session_bytes[side]), "number"),
        ]
        for cost in result.costs
        for side, when in enumerate(("before", "after"))
    ]
    header = ("MNN", "when", "regions", "launches", "buffers", "on CPU", "memory")
    where = "each target" if result.other_targets else result.before.target.label
    note = "The first figures leave out the ops that could not be analysed." if result.before.totals.unanalysed else ""
    return Table(f"The whole model on {where}", header, rows, note)


def _decisive(result: FixResult) -> list[Check]:
    last = result.proof[-1].checks
    return result.large_values if all(check.passed for check in last) else last


def _checks(checks: list[Check]) -> Table:
    def row(check: Check) -> list[Cell]:
        limit = Cell(f"{check.tolerance:.0e}" if check.tolerance else "bit for bit")
        verdict = Cell("equal", "pass") if check.passed else Cell("differs", "fail")
        return [name(check.tensor), number(check.error), limit, verdict]

    rows = [row(check) for check in sorted(checks, key=lambda check: check.passed)]
    note = "An error is a share of the tensor's largest value; - means another shape, or NaN in other places."
    return Table("Proof", ("tensor", "error", "limit", "result"), rows, note)


def _steps(rewrites: list[Rewritten]) -> Iterator[tuple[str, str]]:
    """Repeated layers get the same steps, which are shown once."""

    def wording_of(item: Rewritten) -> object:
        """The steps, with numbers for the tensors that their comments name."""
        names = re.findall(r"^# (\w+) is ", item.steps.onnx, re.MULTILINE)
        code = (line for line in f"{item.steps.onnx}\n{item.steps.pytorch}".splitlines() if not line.startswith("#"))
        words = re.split(r"\b", "\n".join(code))
        return item.steps.summary, *(names.index(word) if word in names else word for word in words)

    groups = list(grouped_by(wording_of, rewrites).values())
    more = [f"# and {len(groups) - _MOST_SHOWN:,} more, in --format json"] if len(groups) > _MOST_SHOWN else []
    onnx, pytorch = [], []
    for first, *others in groups[:_MOST_SHOWN]:
        title = f"# {printable(first.node)}{f' and {len(others):,} like it' if others else ''}"
        onnx.append(f"{title}: {first.steps.summary}\n{first.steps.onnx}")
        if first.steps.pytorch:
            line = f", from {printable(first.source.file)}:{first.source.line}" if first.source else ""
            pytorch.append(f"{title}{line}\n{first.steps.pytorch}")
    yield "The new nodes", "\n\n".join(onnx + more)
    if pytorch:
        yield "The same in PyTorch, for the next export", "\n\n".join(pytorch + more)
