"""The report of `fix`."""

from collections.abc import Iterator

from mobilediag.fix_results import Check, FixResult, ProofRun, Rewritten
from mobilediag.phrases import counted, listed, printable, shape_text
from mobilediag.report import wording
from mobilediag.report.sheet import Card, Cell, Facts, Sheet, Table, name, number

_MOST_SHOWN = 6  # distinct rewrites whose steps are spelled out


def sheet(result: FixResult) -> Sheet:
    page = Sheet("fix", result.verdict, result.path, _headline(result), list(_facts(result)))
    for left in result.left:
        facts: Facts = [("at", listed(left.nodes, 4))] * bool(left.nodes)
        page.cards.append(Card(left.severity, left.rule, left.message, [*facts, ("left", f"because {left.reason}")]))
    if result.rewrites:
        page.tables += [_rewrites(result.rewrites), _costs(result)]
        page.code += _steps(result.rewrites)
    if result.outcome == "disproved":
        page.tables.insert(0, _checks(result.proof[-1]))
    return page


def _headline(result: FixResult) -> str:
    errors = counted(sum(finding.severity == "error" for finding in result.after.findings), "error")
    remain = "" if result.after.verdict == "pass" else f" {errors} would remain."
    places = counted(len({item.node for item in result.rewrites}), "node")
    if result.outcome == "disproved":
        return "The rewritten model does not give the original's results, so nothing was written."
    if result.outcome == "planned":
        return f"Would rewrite {places}.{remain} This was a dry run: nothing was proved or written."
    if result.outcome == "fixed":
        still = f" The result still has {errors}." if remain else ""
        return f"Rewrote {places} and wrote {result.output}.{still}"
    state = "No rewrite applies to what was found." if result.left else "The model is healthy: nothing to rewrite."
    return f"{state} {result.output} is an unchanged copy." if result.output else state


def _facts(result: FixResult) -> Iterator[tuple[str, str]]:
    yield "target", wording.target_text(result.before.target)
    if assumed := wording.assumed(result.before):
        yield "assumed", f"{assumed}; set with --dim or --shape"
    if result.rewrites:
        yield "before", wording.tally(result.before)
        yield "after", wording.tally(result.after)
    yield from (("proof", _proof_text(run)) for run in result.proof)
    if result.outcome == "fixed" and not result.proof:
        yield "proof", "none, as --no-proof asked: the result is unchecked"
    yield from (("notice", notice) for notice in result.notices)


def _proof_text(run: ProofRun) -> str:
    shapes = listed([f"{name} {shape_text(shape)}" for name, shape in run.shapes.items()], 4) or "no input"
    where = f"in onnxruntime, on {'seeded' if run.seeded else 'given'} {shapes}"
    if failed := [check.tensor for check in run.checks if not check.passed]:
        return f"{listed(failed, 3)} came out differently {where}"
    if not (rounded := [check for check in run.checks if check.tolerance and check.error]):
        return f"equal{'' if any(check.tolerance for check in run.checks) else ' bit for bit'} {where}"
    worst = max(rounded, key=lambda check: check.error or 0)
    return f"equal to within {worst.error:.1e} of the largest value (the limit is {worst.tolerance:.0e}) {where}"


def _rewrites(rewrites: list[Rewritten]) -> Table:
    rows = [
        [name(item.node), Cell(item.rule), Cell(item.rewrite)]
        + [number(count if item.unit else None) for count in (item.before, item.after)]
        + [Cell(item.unit)]
        for item in rewrites
    ]
    return Table("Rewrites", ("node", "rule", "rewrite", "before", "after", "of"), rows)


def _costs(result: FixResult) -> Table:
    rows = [
        [
            Cell(cost.mnn),
            Cell(when),
            *(number(pair[side]) for pair in (cost.regions, cost.launches, cost.buffers, cost.on_cpu)),
        ]
        for cost in result.costs
        for side, when in enumerate(("before", "after"))
    ]
    header = ("MNN", "when", "regions", "launches", "buffers", "on CPU")
    return Table(f"The whole model on {result.before.target.label}", header, rows)


def _checks(run: ProofRun) -> Table:
    def row(check: Check) -> list[Cell]:
        limit = Cell(f"{check.tolerance:.0e}" if check.tolerance else "bit for bit")
        verdict = Cell("equal", "pass") if check.passed else Cell("differs", "fail")
        return [name(check.tensor), number(check.error), limit, verdict]

    rows = [row(check) for check in sorted(run.checks, key=lambda check: check.passed)]
    note = "An error is a share of the tensor's largest value; - means another shape, or NaN in other places."
    return Table("Proof", ("tensor", "error", "limit", "result"), rows, note)


def _steps(rewrites: list[Rewritten]) -> Iterator[tuple[str, str]]:
    """Repeated layers get the same steps, which are shown once."""
    alike: dict[object, list[Rewritten]] = {}
    for item in rewrites:
        alike.setdefault((item.steps.summary, item.steps.pytorch), []).append(item)
    groups = list(alike.values())
    more = [f"# and {len(groups) - _MOST_SHOWN:,} more, in --format json"] * (len(groups) > _MOST_SHOWN)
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
