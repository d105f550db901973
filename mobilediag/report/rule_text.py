"""The pages of the rules and of their faults, and the table of all faults, as Markdown."""

from collections.abc import Collection, Iterable
from inspect import cleandoc

from mobilediag.base.grouping import grouped_by
from mobilediag.base.phrases import listed
from mobilediag.base.rule_pages import all_rules, known_name
from mobilediag.checks.faults import all_faults
from mobilediag.checks.faults.record import Fault
from mobilediag.results import Suggestion
from mobilediag.rewrites.engine.lookup import find_rewrite
from mobilediag.target import BACKENDS, releases

_TABLE_HEAD = """# Faults

Every fault of MNN that a scan knows. `mobilediag explain KIND` shows its example and its cause, and an ignore can name
its kind. The evidence is *run* where a run of MNN has shown the fault, and *source* where it was only read there.
`make docs` writes this page from the records.
"""


def explanation(typed: str) -> str:
    """The page of a rule or, if there is none of that name, of a fault."""
    name = known_name(typed, {*all_rules(), *all_faults()}, "rule or kind")
    if name not in all_rules():
        return _fault_page(all_faults()[name])
    rule = all_rules()[name]
    thresholds = "".join(f"- `{key}` = {value:,}\n" for key, value in rule.thresholds.items())
    return f"# {name}\n\n{rule.summary}\n\n{rule_page(name)}\n" + (
        f"\n## Thresholds\n\n{thresholds}" if thresholds else ""
    )


def rule_page(name: str) -> str:
    rule, faults = all_rules()[name], [fault for fault in all_faults().values() if fault.rule == name]
    if not faults:
        return rule.page
    listing = f"{rule.page}\n\n## Faults\n\n{_table(faults)}"
    if rule.category != "faults":
        return listing
    remedies = [
        f"- {listed([f'`{fault.kind}`' for fault in cured], len(cured))}: {remedy}"
        for remedy, cured in grouped_by(_remedy, faults).items()
    ]
    return f"{listing}\n\n## Example\n\n{_example(faults[0])}\n\n## Remedy\n\n" + "\n".join(remedies)


def page_for(name: str, kinds: Collection[str]) -> str:
    """A rule's page with just these of its faults, for a report that found them."""
    faults = [fault for kind, fault in all_faults().items() if kind in kinds]
    return all_rules()[name].page + "".join(
        f"\n\n## {fault.kind}\n\n{_message(fault)} {fault.effect}\n\n"
        f"- Where: {_where(fault)}\n- Remedy: {_remedy(fault)}"
        for fault in faults
    )


def fault_table() -> str:
    by_rule = sorted(grouped_by(lambda fault: fault.rule, all_faults().values()).items())
    return _TABLE_HEAD + "".join(f"\n## {rule}\n\n{_table(faults)}\n" for rule, faults in by_rule)


def _fault_page(fault: Fault) -> str:
    cause = f"`{fault.source}`" + (f", mended in commit {fault.commit}" if fault.commit else "")
    ran = f"Seen in a run on {_backends(fault.ran_on)}." if fault.ran_on else "Read in the source, and not run."
    changes = listed([f"`{new}` for `{old}`" if new else f"no `{old}`" for old, new in fault.near_miss.items()])
    return (
        f"# {fault.kind}\n\n{_message(fault)} {fault.effect}\n\n"
        f"- Rule: `{fault.rule}`, {fault.severity}\n- Where: {_where(fault)}\n- Cause: {cause}. {ran}\n\n"
        f"## Example\n\n{_example(fault)}\n\nMNN gets it right with {changes}.\n\n## Remedy\n\n{_remedy(fault)}\n"
    )


def _table(faults: Iterable[Fault]) -> str:
    rows = [
        f"| `{fault.kind}` | {_message(fault)} | {_where(fault)} | {fault.severity} "
        f"| {'run' if fault.ran_on else 'source'} | {', '.join(fault.rewrites) or _exception(fault)} |"
        for fault in faults
    ]
    return "\n".join(["| Kind | What goes wrong | Where | Severity | Evidence | Rewrite |", "|---" * 6 + "|", *rows])


def _exception(fault: Fault) -> str:
    if fault.cured_whole:
        return "a change to the whole model"
    return f"None is possible. {fault.why_no_rewrite}" if fault.why_no_rewrite else "none"


def _message(fault: Fault) -> str:
    op = " or ".join(fault.trigger.op_types) or "node"
    message = fault.message.format(
        op=op, backend=_backends(fault.backends) if len(fault.backends) == 1 else "the backend"
    )
    return message[0].upper() + message[1:]


def _backends(names: Iterable[str]) -> str:
    return listed(["ARM" if name == "cpu" else BACKENDS.get(name, name) for name in names])


def _where(fault: Fault) -> str:
    spans = []
    for hit, backends in grouped_by(fault.releases_on, fault.backends or BACKENDS).items():
        span = "every release" if hit == releases.known() else releases.describe(hit)
        spans.append(f"{_backends(backends)}, {span}" if fault.backends else span)
    return "; ".join(spans) + (f"; at precision {listed(fault.precisions)}" if fault.precisions else "")


def _example(fault: Fault) -> str:
    first, *rest = cleandoc(fault.example).splitlines()
    text = "\n".join([f'<ir_version: 9, opset_import: ["" : {fault.opset}]>', first, *(f"  {line}" for line in rest)])
    return f"```onnx\n{text}\n```\n\nAn input whose name starts with a capital stands for constant weights."


def _remedy(fault: Fault) -> str:
    if isinstance(fault.remedy, Suggestion):
        exception = f" No rewrite can cure it. {fault.why_no_rewrite}" if fault.why_no_rewrite else ""
        return fault.remedy.summary + exception
    return " Or: ".join(find_rewrite(name).summary for name in fault.rewrites) + " `mobilediag fix` does this."
