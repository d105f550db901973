"""What the report of `diff` says."""

from collections.abc import Iterator

from mobilediag.base.grouping import grouped_by
from mobilediag.base.phrases import counted, listed
from mobilediag.base.rule_pages import all_rules
from mobilediag.diff_results import DiffResult, FindingChange, TargetDiff, TotalChange
from mobilediag.report import wording
from mobilediag.report.answers.diff import WORSE, diff_answers
from mobilediag.report.sheet import Card, Cell, Facts, Sheet, Table, input_facts, name

_WORTH_A_WORD = 0.05  # the change of a total that the headline names
_WORTH_A_ROW = 0.02  # a module's change, beside the largest
_BY_FIRST_USE = {"session_bytes": "Memory that modules share counts for the first one that needs it."}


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
    worse, better = sum(change in WORSE for change in errors), errors.count("gone")
    left = sum(finding.severity == "error" for each in result.targets for finding in each.after.findings)
    if worse:
        lead = f"{counted(worse, 'error')} came or grew."
    elif result.verdict == "fail":
        lead = "A budget is broken."
    else:
        lead = "No error came or grew" + (f", but a scan still finds {counted(left, 'error')}." if left else ".")
    moves = _moves(result.targets[0]) if len(result.targets) == 1 else ""
    return lead + (f" {counted(better, 'error')} went." if better else "") + moves


def _moves(compared: TargetDiff) -> str:
    """` Up: memory and launches. Down: regions.`"""
    moved = [each for each in compared.totals if abs(each.after - each.before) > _WORTH_A_WORD * each.before]
    ways = grouped_by(lambda total: "Up" if total.after > total.before else "Down", moved)
    return "".join(f" {way}: {listed(list(map(_label, totals)), len(totals))}." for way, totals in ways.items())


def _card(change: FindingChange, target: Facts) -> Card:
    level = change.severity if change.change in WORSE else "pass"
    detail = {"new": "new", "gone": change.detail}.get(change.change, f"{change.change}: {change.detail}")
    facts = [("change", detail)]
    facts += [("at", listed(change.nodes))] if change.nodes else []
    label = "" if change.change in WORSE else change.change
    return Card(level, change.kind, change.message, facts + target, all_rules()[change.rule].title, label)


def _tables(compared: TargetDiff, where: str) -> Iterator[Table]:
    header = ("before", "after", "change")
    totals = [total for total in compared.totals if total.before or total.after]
    if rows := [[Cell(_label(total)), *_figures(total, total.before, total.after)] for total in totals]:
        yield Table(f"Totals{where}", ("", *header), rows, _totals_note(compared), leads=True)
    for total in totals:
        if any(module.name for module in total.modules):
            least = _WORTH_A_ROW * max(abs(each.after - each.before) for each in total.modules)
            rows = [
                [name(each.name or wording.NO_MODULE), *_figures(total, each.before, each.after)]
                for each in total.modules
                if abs(each.after - each.before) >= least
            ]
            note = _BY_FIRST_USE.get(total.name, "")
            yield Table(f"{_label(total).capitalize()} by module{where}", ("module", *header), rows, note)


def _totals_note(compared: TargetDiff) -> str:
    after = compared.after
    unmeasured = ["memory"] if after.memory.evidence == "source" else []
    unmeasured += ["start-up"] if after.startup.programs and after.startup.evidence == "source" else []
    notes = [f"The figures of {listed(unmeasured)} are read from MNN's source."] if unmeasured else []
    for when, result in (("before", compared.before), ("after", after)):
        if count := result.totals.unanalysed:
            notes.append(f"The figures {when} leave out {counted(count, 'op')} that could not be analysed.")
    return " ".join(notes)


def _label(total: TotalChange) -> str:
    return wording.QUANTITIES[total.name].label


def _figures(total: TotalChange, before: int, after: int) -> list[Cell]:
    text = wording.QUANTITIES[total.name].text
    return [Cell(each, "number") for each in (text(before), text(after), _change_text(before, after))]


def _change_text(before: int, after: int) -> str:
    if before == after:
        return "same"
    if not (before and after):
        return "gone" if before else "new"
    ratio = after / before
    return f"{ratio - 1:+.1%}" if ratio < 2 else f"x {ratio:,.{1 if ratio < 10 else 0}f}"
