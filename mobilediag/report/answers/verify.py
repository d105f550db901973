"""The three answers for `verify`."""

from mobilediag.base.phrases import counted, listed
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
    scope_text,
    sometimes,
)
from mobilediag.run_results import HALF_PROBLEMS, Problem, ProblemKind, VerifyResult, VerifyRun

HIGH_PRECISION = Step("app", "Set Precision_High in the app's BackendConfig. That is slower, and takes more memory.")
_TOO_FEW_DIGITS = "The app gets wrong results, since a phone keeps few digits of each number."
_EFFECTS: dict[ProblemKind, str] = {
    "wrong-values": WRONG_RESULTS,
    "wrong-shape": WRONG_SHAPE,
    "does-not-convert": NO_FILE,
    "does-not-run": "The app can't run the model.",
    "crash": "The app crashes.",
    "hang": "The app hangs.",
    "tie": "The app gets other picks among equal scores than the model's author does.",
    "known-fault": "The app meets a known fault of MNN, which this run didn't show.",
    "needs-module": "The app can't run the model, since a Session refuses it.",
    "fp16-overflow": "The app gets wrong results, since some numbers grow too large for a phone.",
    "fp16-integers": _TOO_FEW_DIGITS,
    "fp16-loss": _TOO_FEW_DIGITS,
    "batch-leak": "The result for one input changes with the others in its batch.",
    "padding-leak": "The result changes when the app pads an input.",
}


def verify_answers(result: VerifyResult) -> Answers:
    if result.ran is None:
        return Answers("error", "error", "This file could not be checked.")
    problems = sorted(result.problems, key=lambda problem: problem.severity != "error")
    effects = distinct(
        Effect(_EFFECTS[each.kind] if each.severity == "error" else sometimes(_EFFECTS[each.kind]), each.severity)
        for each in problems
    )
    steps = list(dict.fromkeys(step for problem in problems for step in _steps(result, problem)))
    where = "Checked on a phone." if result.ran.phone else "Checked on a computer, not on a phone."
    ship = DONT_SHIP
    if result.verdict == "pass":
        doubts = f", with {counted(len(problems), 'warning')}" if problems else ""
        ship = f"It can ship as far as its results go{doubts}."
        steps.append(Step("app", "Check its speed and memory too.", _scan_command(result)))
    return Answers(result.verdict, result.verdict, ship, f"{scope_text(result.target)} {where}", effects, steps)


def run_answers(run: VerifyRun) -> Answers:
    """For several models or targets. Each effect names its model."""
    failing = [result for result in run.models if result.verdict != "pass"]
    names = list(dict.fromkeys(result.path for result in failing))
    ship = f"Don't ship {listed(names, 2)} yet." if names else "All can ship as far as their results go."
    answers = Answers(run.verdict, run.verdict, ship)
    for result in failing:
        own = verify_answers(result)
        effects = own.effects or [Effect(f"Unknown: {result.error}.", "error")]
        answers.effects += [effect._replace(text=f"{result.path}: {effect.text}") for effect in effects]
        answers.steps += [step._replace(text=f"For {result.path}: {step.text}") for step in own.steps]
    answers.effects, answers.steps = distinct(answers.effects), list(dict.fromkeys(answers.steps))
    return answers


def _scan_command(result: VerifyResult) -> str:
    return command_for("scan", result.path, result.target, result.inputs, result.free_axes)


def _steps(result: VerifyResult, problem: Problem) -> list[Step]:
    where = f" at {problem.place.node}" if problem.place else ""
    if problem.kind in HALF_PROBLEMS:
        return [HIGH_PRECISION, Step("model", f"Or keep the numbers{where} in a range that a phone can hold.")]
    if problem.kind == "needs-module":
        return [Step("app", problem.advice)]
    if problem.cause == "this file":
        return [Step("app", f"Convert the model again: {result.mnn_path} is wrong, and a fresh conversion is right.")]
    if problem.cause == "installed release":
        return [Step("app", f"Check again with the MNN that the app links. This fault is one of {result.mnn}.")]
    if problem.cause.startswith("--"):
        return [Step("app", f"Convert the model without {problem.cause}.")]
    if problem.rule:
        return [Step("model", "MNN is known to get this wrong. Run this to see the repair.", _scan_command(result))]
    if problem.advice:
        return [Step("model", f"Look into the model{where}, starting from the advice below.")]
    return [Step("model", f"Write the step{where} in another way. --repro cuts out a small case to send to MNN.")]
