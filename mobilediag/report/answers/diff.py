"""The three answers for `diff`. They are about the new model, or the new release."""

from mobilediag.diff_results import DiffResult
from mobilediag.report.answers import Answers, Effect, distinct, scope_text
from mobilediag.report.answers.scan import blocking_answers, effect_text, verify_step


def diff_answers(result: DiffResult) -> Answers:
    first = result.targets[0].after
    scope = scope_text(first.target) if len(result.targets) == 1 else "For every configured target."
    answers = Answers("pass", "pass", "The change can ship: no error came or grew.", scope)
    for compared in result.targets:
        blocking = blocking_answers(compared.after)
        worse = {change.kind for change in compared.findings if change.change in ("new", "grew")}
        answers.steps += blocking.steps
        answers.effects += blocking.effects + [
            Effect(effect_text(finding, compared.after), "warning")
            for finding in compared.after.findings
            if finding.severity == "warning" and finding.kind in worse
        ]
    answers.effects, answers.steps = distinct(answers.effects), list(dict.fromkeys(answers.steps))
    if result.verdict == "fail":
        answers.level, answers.label, answers.ship = "fail", "fail", "Don't ship this change yet."
    elif any(compared.after.verdict == "fail" for compared in result.targets):
        answers.level, answers.label, answers.ship = "warning", "no worse", "No worse, but don't ship it yet."
    elif first.format == "onnx":
        answers.steps.append(verify_step(first))
    return answers
