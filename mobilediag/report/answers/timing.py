"""The three answers for `profile` and `chain`, which time a model and so must say on whose machine."""

from mobilediag.report.answers import WRONG_RESULTS, Answers, Effect, Step, command_for
from mobilediag.run_results import ChainResult, ProfileResult, Ran
from mobilediag.target import ALL_BACKENDS, Target

_WORTH_NAMING = 0.1  # a node's share of the time


def timed_on(ran: Ran) -> str:
    backend = "the CPU" if ran.backend == "cpu" else ALL_BACKENDS[ran.backend].label
    if ran.phone:
        return f"Timed on a phone, {ran.machine}, with {backend}."
    return f"Timed on the computer that made this report, a {ran.machine.removeprefix('this ')}, with {backend}."


def profile_answers(result: ProfileResult, run_time: str) -> Answers:
    phone = result.ran.phone
    ship = f"One run takes {run_time} on {'this phone' if phone else 'a computer'}."
    answers = Answers("note", "profile", ship, f"{timed_on(result.ran)} Timing doesn't tell whether it can ship.")
    if not phone:
        answers.effects.append(Effect("Unknown: a phone can be several times slower or faster.", "note"))
        answers.steps.append(Step("app", "For a phone's times, connect one and add --tools and --device."))
    if result.by_node and (top := result.by_node[0]).share >= _WORTH_NAMING:
        answers.steps.append(Step("model", f"To make it faster, start at {top.name}: {top.share:.0%} of the time."))
    ran = result.ran
    target = Target(ran.backend, pinned=False, precision=ran.precision, memory=ran.memory)
    # The CPU is only the default for timing, which says nothing of the app's backend.
    timed = Target(pinned=False) if ran.backend == "cpu" and not ran.phone else target
    command = command_for("scan", result.path, timed, result.inputs, result.free_axes)
    answers.steps.append(Step("app", "See whether it can ship.", command))
    return answers


def chain_answers(result: ChainResult) -> Answers:
    scope = timed_on(result.ran) if result.hand_overs else ""
    if result.verdict == "pass":
        steps = [Step("app", "Pass the result on with the code below, which saves a copy.")] if result.cpp else []
        if result.merged:
            steps.append(
                Step("app", f"{'Or convert' if steps else 'Convert'} and ship {result.merged}, which holds both.")
            )
        return Answers("pass", "pass", "The two models work together.", scope, steps=steps)
    kinds = {mismatch.kind for link in result.links for mismatch in link.mismatches}
    answers = Answers("fail", "fail", "Don't connect them as they are.", scope)
    if kinds - {"layout"}:
        answers.effects.append(Effect("The second model can't take what the first one gives.", "error"))
        answers.steps.append(Step("model", "Export them again, so that the shapes and types below agree."))
    if "layout" in kinds:
        answers.effects.append(Effect("The second model reads scrambled values, with no error.", "error"))
        answers.steps.append(Step("app", "Convert the layout between the two, as the code below does."))
    if not all(output.passed for output in result.outputs):
        answers.effects.append(Effect(f"On a shared runtime: {WRONG_RESULTS}", "error"))
        answers.steps.append(Step("app", "Copy the first model's result to the host, and feed the copy to the second."))
    if not all(output.passed for output in result.merged_outputs):
        answers.effects.append(Effect("Merged into one, they give other results.", "error"))
        answers.steps.append(Step("app", "Ship them as two models."))
    return answers
