"""The three answers for `fix`. They are about the file that the reader now has: the result, or else the original."""

from dataclasses import replace

from mobilediag.fix_results import FixResult
from mobilediag.report.answers import DONT_SHIP, Answers, Effect, Step, distinct, scope_text
from mobilediag.report.answers.scan import effect_text, step_for, verify_step
from mobilediag.results import ModelResult


def fix_answers(result: FixResult) -> Answers:
    before = [result.before, *(other.before for other in result.other_targets)]
    after = [result.after, *(other.after for other in result.other_targets)]
    scope = "For every configured target." if result.other_targets else scope_text(result.before.target)
    if result.outcome == "disproved":
        step = Step("model", "Change the model's code by hand, as shown below, and export it again.")
        return Answers("fail", "fail", "The repair failed.", scope, _effects(before), [step])
    by_hand = _by_hand(result)
    if result.outcome == "planned":
        step = Step("model", "Run the same command with -o and without --dry-run, to write the repaired copy.")
        level = "warning" if result.verdict == "pass" else "fail"
        return Answers(level, "dry run", "Nothing is repaired yet.", scope, _effects(before), [step, *by_hand])
    if result.verdict == "fail":
        return Answers("fail", "fail", DONT_SHIP, scope, _effects(after), by_hand)
    answers = Answers("pass", "pass", "It can ship as it is.", scope, _effects(after), by_hand)
    if result.outcome == "fixed":
        answers.ship = "Ship this repaired copy."
        answers.steps = [Step("app", f"Convert and ship {result.output} in place of {result.path}."), *by_hand]
        if result.rewrites and not result.proof:
            step = Step("model", "Run the same command without --no-proof, to check that the results stay the same.")
            return replace(answers, level="warning", label="unproved", ship=DONT_SHIP, steps=[step, *by_hand])
        remaining = {effect.text for effect in answers.effects}
        answers.effects += [Effect(f"Cured: {e.text}", "pass") for e in _effects(before) if e.text not in remaining]
    answers.steps.append(verify_step(result.after))
    return answers


def _effects(scans: list[ModelResult]) -> list[Effect]:
    return distinct(
        Effect(effect_text(finding, scan), finding.severity)
        for scan in scans
        for finding in scan.findings
        if finding.severity != "note"
    )


def _by_hand(result: FixResult) -> list[Step]:
    """A step for each error that no rewrite cures."""
    scans = (result.after, *(other.after for other in result.other_targets))
    errors = [finding for scan in scans for finding in scan.findings if finding.severity == "error"]
    return list(dict.fromkeys(map(step_for, errors)))
