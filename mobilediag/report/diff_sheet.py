"""What the report of `diff` says."""

from collections.abc import Iterator

from mobilediag.base.phrases import counted, listed
from mobilediag.base.rule_pages import all_rules
from mobilediag.diff_results import DiffResult, FindingChange, TargetDiff, TotalChange
from mobilediag.report import wording
from mobilediag.report.answers.diff import diff_answers
from mobilediag.report.sheet import Card, Cell, Facts, Sheet, Table, input_facts, name

_WORSE = ("new", "grew")


def sheet(result: DiffResult) -> Sheet:
    first, several = result.targets[0], len(result.targets) > 1
    subject = result.new if result.old == result.new else f"{result.old} -> {result.new}"
    facts = [("target", _targets_text(compared)) for compared in result.targets]
    notices = dict.fromkeys(notice for each in result.targets for notice in (*each.before.notices, *each.after.notices))
    facts += input_facts(first.after.inputs, first.after.free_axes, list(notices))
    if [tensor.shape for tensor in first.before.inputs] != [tensor.shape for tensor in first.after.inputs]:
        facts += [("before", text) for _, text in input_facts(first.before.inputs, [], [])]
    page = Sheet("diff", diff_answers(result), subject, _headline(result), facts)
    for compared in result.targets:
        target: Facts = [("target", _targets_text(compared))] if several else []
        page.cards += [_card(change, target) for change in compared.findings]
        page.cards += [
            Card("error", finding.rule, finding.message, target, wording.title(finding))
            for finding in compared.after.findings
            if not all_rules()[finding.rule].acceptable
        ]
        page.tables += _tables(compared, f" on {wording.short_target(compared.after.target)}" if several else "")
    return page


def _targets_text(compared: TargetDiff) -> str:
    before, after = compared.before.target, compared.after.target
    return wording.target_text(before) + (f" -> MNN {after.mnn}" if after != before else "")


def _headline(result: DiffResult) -> str:
    errors = [change.change for each in result.targets for change in each.findings if change.severity == "error"]
    worse, better = sum(change in _WORSE for change in errors), errors.count("gone")
    left = sum(finding.severity == "error" for each in result.targets for finding in each.after.findings)
    if worse:
        lead = f"{counted(worse, 'error')} came or grew."
    elif result.verdict == "fail":
        lead = "A budget is broken."
    else:
        lead = "No error came or grew" + (f", but a scan still finds {counted(left, 'error')}." if left else ".")
    return lead + (f" {counted(better, 'error')} went." if better else "")


def _card(change: FindingChange, target: Facts) -> Card:
    level = change.severity if change.change in _WORSE else "pass"
    facts = [("change", "new" if change.change == "new" else f"{change.change}: {change.detail}")]
    facts += [("at", listed(change.nodes))] if change.nodes else []
    label = "" if change.change in _WORSE else change.change
    return Card(level, change.kind, change.message, facts + target, all_rules()[change.rule].title, label)


def _tables(compared: TargetDiff, where: str) -> Iterator[Table]:
    header = ("", "before", "after", "change")
    if rows := [_row(total, total.before, total.after) for total in compared.totals if total.before or total.after]:
        yield Table(f"Totals{where}", header, rows)
    named = [total for total in compared.totals if any(module.name for module in total.modules)]
    if rows := [
        [*_row(total, m.before, m.after), name(m.name or "(outside every module)")]
        for total in named
        for m in total.modules
    ]:
        yield Table(f"The modules behind it{where}", (*header, "module"), rows, most=len(rows))


def _row(total: TotalChange, before: int, after: int) -> list[Cell]:
    label, text = wording.QUANTITIES[total.name]
    return [Cell(label), *(Cell(each, "number") for each in (text(before), text(after), _change_text(before, after)))]


def _change_text(before: int, after: int) -> str:
    if before == after or not before:
        return "same" if before == after else "new"
    return f"{after / before - 1:+.1%}" if after < 10 * before else f"x {after / before:,.0f}"
