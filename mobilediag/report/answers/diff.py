"""The three answers for `diff`. They are about the new model, or the new release."""

from mobilediag.base.phrases import counted
from mobilediag.diff_results import DiffResult, TargetDiff
from mobilediag.report.answers import Answers, Effect, distinct, scope_text
from mobilediag.report.answers.scan import CHECK_FIRST, blocking_answers, doubts, effect_text, verify_step

WORSE = ("new", "grew")


def diff_answers(result: DiffResult) -> Answers:
    first = result.targets[0].after
    answers = Answers("pass", "pass", "The change can ship: no error came or grew.", _scope(result))
    for compared in result.targets:
        blocking = blocking_answers(compared.after)
        answers.steps += blocking.steps
        answers.effects += blocking.effects + _new_warnings(compared) + doubts(compared.after)
    answers.effects, answers.steps = distinct(answers.effects), list(dict.fromkeys(answers.steps))
    if result.verdict == "fail":
        answers.level, answers.label, answers.ship = "fail", "fail", "Don't ship this change yet."
        return answers
    if any(compared.after.verdict == "fail" for compared in result.targets):
        answers.level, answers.label, answers.ship = "warning", "no worse", "No worse, but don't ship it yet."
        return answers
    if any(doubts(compared.after) for compared in result.targets):
        answers.level, answers.ship = "warning", f"No error came or grew. {CHECK_FIRST}"
    elif answers.effects:
        answers.ship = f"The change can ship, with {counted(len(answers.effects), 'new problem')} worth a look."
    answers.steps += [verify_step(first)] if first.format == "onnx" else []
    return answers


def _scope(result: DiffResult) -> str:
    if len(result.targets) > 1:
        return "For every configured target."
    before, after = result.targets[0].before.target, result.targets[0].after.target
    return scope_text(after, f" in place of {before.mnn}" if before.mnn != after.mnn else "")


def _new_warnings(compared: TargetDiff) -> list[Effect]:
    worse = {change.kind for change in compared.findings if change.change in WORSE}
    return [
        Effect(effect_text(finding, compared.after), "warning")
        for finding in compared.after.findings
        if finding.severity == "warning" and finding.kind in worse
    ]
