"""Matrix products that MNN pairs up wrongly or can't run."""

from collections.abc import Iterator
from math import prod

from mobilediag.base.phrases import shape_text
from mobilediag.checks.faults.record import FAILS, WRONG_OR_FAILS, Fault, WrongResults, on_nodes
from mobilediag.checks.nodes import Subject, input_shape, operand, output_shape
from mobilediag.ir.source import Node
from mobilediag.results import Suggestion


def _matmul_faults(subject: Subject) -> Iterator[Fault]:
    left, right, result = input_shape(subject), input_shape(subject, 1), output_shape(subject)
    operands = f"{shape_text(left)} @ {shape_text(right)}"
    if 1 < prod(left[:-2]) == prod(right[:-2]) < prod(result[:-2]):
        full = (*result[:-2], *left[-2:])
        yield Fault(
            "crossed-batches",
            "MNN skips the broadcast of a MatMul whose operands hold equally many matrices on different axes.",
            f"{operands} is {prod(result[:-2]):,} products, read from {prod(left[:-2]):,} matrices a side",
            Suggestion(
                "Repeat the left operand to the result's batch axes.",
                f"a = Expand(a, {shape_text(full)})\ny = MatMul(a, b)",
                f"y = a.expand{full} @ b",
            ),
        )
    weight = operand(subject, 1)
    if not isinstance(subject, Node) or len(right) != 1 or weight is None:
        return
    as_column = Suggestion(
        "Make the vector a matrix of one column.",
        f"b = Reshape(b, [{right[0]},1])\ny = Reshape(MatMul(a, b), {shape_text(result)})",
        "y = (a @ b[:, None])[..., 0]",
    )
    if len(left) == 1:
        as_sum = Suggestion("Multiply and sum.", "y = ReduceSum<keepdims=0>(Mul(a, b))", "y = (a * b).sum()")
        yield Fault("dot-product", "MNN crashes on a MatMul of two vectors.", operands, as_sum, FAILS)
    elif weight.constant and len(left) > 2:
        message = "MNN's converter takes a constant vector in a MatMul for a matrix."
        yield Fault("constant-vector", message, operands, as_column, FAILS)


def _gemm_faults(node: Node) -> Iterator[Fault]:
    weight = node.input(1)
    if node.attrs.get("transA") and weight and weight.constant and min(output_shape(node), default=1) > 1:
        yield Fault(
            "transposed-gemm",
            "MNN's converter drops the transA of a Gemm with constant weights.",
            f"{shape_text(input_shape(node))} is not transposed",
            Suggestion("Transpose with a node of its own.", "y = Gemm<transA=0, ...>(Transpose(a), b)"),
        )


_AS_MATMUL = Suggestion("Transpose the operands to [..., rows, depth] and [..., depth, columns], and use MatMul.")
_EINSUMS = {
    "einsum-shortcut": "MNN's converter writes this Einsum as one MatMul, which pairs other axes than the equation.",
    "einsum-unmatched": "MNN's converter expects both operands of an Einsum to have each summed or batch axis in full.",
    "einsum-ellipsis": "MNN's converter follows an Einsum's ellipsis only at the start of each of two operands.",
}

RULE = WrongResults(
    "matmul-operands",
    {"MatMul": _matmul_faults, "BatchMatMul": _matmul_faults, "Gemm": on_nodes(_gemm_faults)},
    slips=[Fault(kind, message, "", _AS_MATMUL, WRONG_OR_FAILS) for kind, message in _EINSUMS.items()],
)
check = RULE.check
