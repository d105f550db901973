"""The three answers for `fix`. They are about the file that the reader now has: the result, or else the original."""

from itertools import chain, repeat

from mobilediag.base.rule_pages import all_rules
from mobilediag.checks import is_about_cost
from mobilediag.checks.support.unanalysed_ops import RULE as UNANALYSED
from mobilediag.fix_results import FixResult
from mobilediag.report.answers import DONT_SHIP, Answers, Effect, Step, distinct, led_by, scope_text
from mobilediag.report.answers.scan import effect_text, step_for, verify_step
from mobilediag.report.answers.verify import HIGH_PRECISION, verify_answers
from mobilediag.results import ModelResult


def fix_answers(result: FixResult) -> Answers:
    before = _effects([result.before, *(other.before for other in result.other_targets)])
    scans = [result.after, *(other.after for other in result.other_targets)]
    scope = "For every configured target." if result.other_targets else scope_text(result.before.target)
    errors = [finding for scan in scans for finding in scan.findings if finding.severity == "error"]
    by_hand = [HIGH_PRECISION] if any(finding.rule == "fp16-range" for finding in errors) else []
    by_hand += dict.fromkeys(map(step_for, errors))
    if result.outcome == "disproved":
        step = Step("model", "Change the model's code by hand, and export it again. A scan names the places.")
        return Answers("fail", "fail", "The repair failed. Don't ship it yet.", scope, before, [step])
    if result.outcome == "planned":
        step = Step("model", "Run the same command with -o and without --dry-run, to write the repaired copy.")
        level = "warning" if result.verdict == "pass" else "fail"
        return Answers(level, "dry run", "Nothing is repaired yet.", scope, before, [step, *by_hand])
    after = _effects(scans)
    if result.verdict == "fail":
        runs = [verify_answers(run) for run in result.on_mnn if run.verdict == "fail"]
        effects = distinct([*(effect for run in runs for effect in run.effects), *after])
        steps = dict.fromkeys([*by_hand, *(step for run in runs for step in run.steps)])
        return Answers("fail", "fail", DONT_SHIP, scope, effects, list(steps))
    if result.verdict == "error" or (result.output and not result.on_mnn):
        unknown = Effect("Unknown: this file has not run on MNN.", "warning")
        return Answers("warning", "unproved", DONT_SHIP, scope, [unknown, *after], [verify_step(result.after)])
    doubts = (each for scan in scans for each in scan.findings if each.severity == "warning")
    remedies = distinct(step_for(each) for each in doubts if not is_about_cost(each.rule))
    in_app = [step for step in remedies if step.owner == "app"]  # such as the Module that a new Loop needs
    if result.outcome == "unchanged":
        steps_to_ship = _converting(result, "Convert it, and ship the result.") or [verify_step(result.after)]
        return Answers("pass", "pass", "It can ship as it is.", scope, after, steps_to_ship + in_app)
    proved = " It gave the same results as the old file." if result.proof else ""
    not_cured = {all_rules()[UNANALYSED].effect, *(effect.text for effect in after)}
    gone = [each.text for each in before if each.text not in not_cured]
    leads = chain(["Cured: with the old file"], repeat("Also cured:"))
    cured = [Effect(led_by(lead, text), "pass") for lead, text in zip(leads, gone, strict=False)]
    converting = _converting(result, f"Convert and ship {result.output} in place of {result.path}.")
    return Answers("pass", "pass", "Ship this repaired copy.", scope + proved, [*after, *cured], converting + in_app)


def _converting(result: FixResult, text: str) -> list[Step]:
    return [
        Step("app", "And for the targets with other converter options:" if number else text, command)
        for number, command in enumerate(result.commands)
    ]


def _effects(scans: list[ModelResult]) -> list[Effect]:
    return distinct(
        Effect(effect_text(finding, scan), finding.severity)
        for scan in scans
        for finding in scan.findings
        if finding.severity != "note"
    )
