"""Arithmetic with a constant, in a form that MNN's converter doesn't fuse or misplace."""

from mobilediag.rewrites.engine.dims import ONE, DeclinedError
from mobilediag.rewrites.engine.draft import Draft, Rewrite, View, literal


def _plus(draft: Draft, x: View, constant: View) -> View:
    negated = draft.add("Neg", [constant], constant.shape)
    return draft.add("Sub", [x, negated], draft.expected())


def _gemm(draft: Draft) -> str:
    left, right, bias = map(draft.operand, range(3))
    attrs = dict(draft.node.attrs)
    if (beta := attrs.pop("beta", 1)) != 1:
        bias = draft.add("Mul", [bias, literal(beta, draft.node.outputs[0].dtype)], bias.shape)
    if draft.node.opset < 11:
        raise DeclinedError(f"opset {draft.node.opset} has no Gemm without a bias")
    draft.set_output(_plus(draft, draft.add("Gemm", [left, right], draft.expected(), attrs), bias))
    draft.exact = False
    return "Take the bias out, and subtract its negation."


def _arithmetic(draft: Draft) -> str:
    operands, constant = draft.operands(), [bool(value and value.constant) for value in draft.node.inputs]
    if len(operands) != 2 or not any(constant):
        raise DeclinedError("it has no constant operand")
    if constant[0] and set(operands[0].shape) == {ONE} and len(operands[0].shape) <= len(operands[1].shape):
        draft.set_output(draft.same_op([operands[0].reshaped(()), operands[1]], draft.expected()))
        return "Give the single value no axes."
    if draft.node.op_type != "Add":
        raise DeclinedError("the converter doesn't take its constant for a bias")
    draft.set_output(_plus(draft, *operands[:: 1 if constant[1] else -1]))
    return "Subtract the negated constant, which the converter leaves alone."


def _write(draft: Draft) -> None:
    draft.summary = _gemm(draft) if draft.node.op_type == "Gemm" else _arithmetic(draft)


REWRITE = Rewrite(
    "unfused-constant",
    "Subtract the negated constant, or give a single value no axes: the converter leaves those alone.",
    frozenset({"Gemm", "Add", "Sub", "Mul", "Div", "Max", "Min", "Pow"}),
    _write,
)
