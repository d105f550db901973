"""The three answers for a scan."""

from collections import Counter
from collections.abc import Iterator, Sequence

from mobilediag.base.phrases import counted
from mobilediag.base.rule_pages import all_rules
from mobilediag.checks import is_about_cost
from mobilediag.checks.faults import all_faults, record
from mobilediag.report import wording
from mobilediag.report.answers import (
    DONT_SHIP,
    NO_FILE,
    WRONG_RESULTS,
    WRONG_SHAPE,
    Answers,
    Effect,
    Step,
    command_for,
    distinct,
    led_by,
    scope_text,
    sometimes,
)
from mobilediag.results import SEVERITIES, Finding, ModelResult, Suggestion
from mobilediag.target import releases

Anchored = tuple[str, Finding]
CHECK_FIRST = "Check it before you ship it."
_LONGEST_NAME = 24  # of a node in a step; its end tells the most
_FAULT_EFFECTS = {
    record.WRONG: WRONG_RESULTS,
    record.WRONG_SHAPE: WRONG_SHAPE,
    record.WRONG_OR_FAILS: "The app gets wrong results, or can't load the model.",
    record.CORRUPTS: "The app gets wrong results, or crashes some time later.",
    record.STRAY: "The results can be right on one run and wrong on the next.",
    record.MAY_CRASH: "The app or the converter can crash.",
    record.FAILS: "The model doesn't convert, or the app can't load it.",
    record.NO_FILE: NO_FILE,
    record.NO_SESSION: "The app can't load the model.",
    record.NO_OUTPUT: "The app finds one of the model's outputs missing.",
}


def anchored(result: ModelResult, prefix: str = "") -> list[Anchored]:
    """Each finding with its anchor on a page."""
    numbers, found = Counter[str](), []
    for finding in result.findings:
        numbers[finding.rule] += 1
        found.append((f"{prefix}{finding.rule}-{numbers[finding.rule]}", finding))
    return found


def scan_answers(result: ModelResult, prefix: str = "") -> Answers:
    level, label = wording.standing(result)
    if result.verdict == "error":
        return Answers(level, label, "This file could not be scanned.", f"The cause: {result.error}.")
    problems = [pair for pair in anchored(result, prefix) if pair[1].severity != "note" or result.fail_on == "note"]
    problems.sort(key=lambda pair: (SEVERITIES.index(pair[1].severity), is_about_cost(pair[1].rule)))
    answers = _about(result, problems)
    answers.effects += _unknown(result, f"{prefix}unanalysed")
    answers.effects += [
        Effect(f"Known and accepted: {effect_text(finding, result)}", "note", f"{prefix}accepted")
        for finding in result.accepted
        if finding.severity == "error"
    ]
    answers.effects = distinct(answers.effects)
    if sizes := wording.assumed(result.free_axes):
        answers.steps.append(
            Step("app", f"The scan assumed {sizes}. If the app uses other sizes, give them with --dim.")
        )
    fixes_doubts = doubts(result) and any(step.command for step in answers.steps)  # and `fix` runs MNN itself
    if level == "pass" and result.format == "onnx" and not fixes_doubts:
        answers.steps.insert(0 if doubts(result) else len(answers.steps), verify_step(result))
    if level == "pass" and doubts(result):
        answers.level = "warning"
    return answers


def blocking_answers(result: ModelResult) -> Answers:
    """Only for what stands in the way of shipping, where a report must stay short."""
    mildest = 0 if result.fail_on == "never" else SEVERITIES.index(result.fail_on)
    return _about(result, [("", each) for each in result.findings if SEVERITIES.index(each.severity) <= mildest])


def _about(result: ModelResult, problems: Sequence[Anchored]) -> Answers:
    effects = distinct(Effect(effect_text(each, result), each.severity, anchor) for anchor, each in problems)
    steps = distinct(_steps(result, problems))
    return Answers(*wording.standing(result), _ship(result), _scope(result), effects, steps)


def verify_step(result: ModelResult) -> Step:
    command = command_for("verify", result.path, result.target, result.inputs, result.free_axes, result.inputs_file)
    return Step("model", "Before a release, check its results in a real run of MNN.", command)


def effect_text(finding: Finding, result: ModelResult) -> str:
    """What the finding comes to in the app, with the releases if the target's own is spared."""
    rule, is_error = all_rules()[finding.rule], finding.severity == "error"
    if finding.kind not in all_faults():
        text = (is_error and rule.effect_of_error) or rule.effect or f"{rule.title}."
    elif plain := _FAULT_EFFECTS.get(finding.cost):
        text = plain if is_error else sometimes(plain)
    else:
        text = f"A step of the model goes wrong. {finding.cost}"
    if wording.other_release(finding, result):
        text += f" Only with MNN {releases.describe(finding.releases)}."
    return text


def _ship(result: ModelResult) -> str:
    counts = Counter(finding.severity for finding in result.findings)
    noun = "new or larger problem" if result.comparison else "problem"
    if counts["error"]:
        return f"{DONT_SHIP[:-1]}: {counted(counts['error'], noun)} to fix."
    if result.verdict == "fail":
        return f"{DONT_SHIP[:-1]}: this project allows no {result.fail_on}s."
    if doubts(result):
        return CHECK_FIRST
    if any(finding.severity == "error" for finding in result.accepted):
        return "Nothing new stands in the way. Known problems remain."
    if counts["warning"]:
        return f"It can ship, with {counted(counts['warning'], noun)} worth a look."
    return "It can ship: no known problem was found."


def doubts(result: ModelResult) -> list[Effect]:
    """Why it may not run right, though nothing shows for certain that it doesn't."""
    warnings = (each for each in result.findings if each.severity == "warning" and not is_about_cost(each.rule))
    return [*(Effect(effect_text(each, result), "warning") for each in warnings), *_unknown(result)]


def _unknown(result: ModelResult, anchor: str = "") -> list[Effect]:
    return [Effect(all_rules()["unanalysed-ops"].effect, "warning", anchor)] if result.totals.unanalysed else []


def _scope(result: ModelResult) -> str:
    older = any(wording.other_release(finding, result) for finding in result.findings)
    return scope_text(result.target, " or older" if older else "")


def _steps(result: ModelResult, problems: Sequence[Anchored]) -> Iterator[Step]:
    """No problem goes without a step, and those for errors come first."""
    errors = [finding for _, finding in problems if finding.severity == "error"]
    upgrades = bool(errors and result.upgrade)
    if upgrades:
        yield Step("app", _upgrade_text(result, errors))
    repaired = [finding for _, finding in problems if result.fix_command and _wholly_fixable(finding)]
    minor = []  # what the model's author may do without, which shares one step
    for anchor, finding in problems:
        instead, step = upgrades and finding.severity == "error", step_for(finding)._replace(anchor=anchor)
        if result.fix_command and _wholly_fixable(finding):
            if finding is repaired[0]:
                text = f"{'Or run' if instead else 'Run'} this, and hand over the repaired copy."
                yield Step("model", text + _share_text(len(repaired), len(problems)), result.fix_command)
        elif finding.severity == "error" or step.owner == "app":
            yield step._replace(text=f"Without that upgrade: {step.text}" if instead else step.text)
        else:
            minor.append(anchor)
        if other := _other_way(finding):
            lead = "Or" if len(problems) == 1 and not minor else f"For {finding.rule},"
            yield Step(other.owner, led_by(lead, other.summary), anchor=anchor)
    if minor:
        text = f"Look at {counted(len(minor), 'finding')} below that no command mends."
        yield Step("model", text, anchor=minor[0])


def _other_way(finding: Finding) -> Suggestion | None:
    """Where the first remedy is the model author's, the best that the app's developer can apply alone."""
    choices = finding.suggestion.choices if finding.suggestion else ()
    return next((each for each in choices if each.owner == "app" and choices[0].owner == "model"), None)


def step_for(finding: Finding) -> Step:
    """What to do by hand. Of several remedies, the first."""
    first = finding.suggestion.choices[0] if finding.suggestion else Suggestion(finding.message)
    owner, text = first.owner, first.summary
    if owner == "app" or not finding.places:
        return Step(owner, text)
    node, *others = finding.nodes
    where = node if len(node) <= _LONGEST_NAME else f"...{node[-_LONGEST_NAME:]}"
    return Step(owner, f"Change the model at {where}{f' and {len(others):,} more' if others else ''}. {text}")


def _wholly_fixable(finding: Finding) -> bool:
    return finding.fixable and all(place.count_after_fix is not None for place in finding.places)


def _share_text(repaired: int, problems: int) -> str:
    if repaired < problems:
        return f" That mends {repaired:,} of the {problems:,} findings."
    return " That mends all of the above." if problems > 1 else ""


def _upgrade_text(result: ModelResult, errors: Sequence[Finding]) -> str:
    cure = f"MNN {result.upgrade}, where this model has no error."
    if result.target.pinned:
        return f"Upgrade to {cure}"
    hit = releases.describe(release for finding in errors for release in finding.releases).replace(" and ", " or ")
    return f"If the app links MNN {hit}, upgrade to {cure}"
