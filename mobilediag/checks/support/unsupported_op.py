"""Ops that MNN's converter refuses or its runtime lacks."""

from collections.abc import Iterator
from functools import partial

from mobilediag.analysis import Analysis
from mobilediag.checks.faults.record import UNQUANTISED
from mobilediag.checks.nodes import input_shape, output_shape, subjects
from mobilediag.checks.upgrades import limit, reach
from mobilediag.ir.graph import Op
from mobilediag.ir.source import Node, SourceModel
from mobilediag.results import Finding, Place, Suggestion

RULE = "unsupported-op"
_NO_FILE = "MNNConvert stops, and writes no .mnn file."
_NO_SESSION = "The model converts, but no session can be created for it."
_REPLACEMENTS = {
    "Hardmax": Suggestion("Write it with ArgMax and OneHot.", "y = OneHot(ArgMax<keepdims=0>(x), depth, [0,1])"),
    "IsNaN": Suggestion(
        "Compare the value with itself. PyTorch's attention exports one; eager attention doesn't.",
        "y = Not(Equal(x, x))",
        "y = x != x",
    ),
    "IsInf": Suggestion("Compare with the largest number.", "y = Greater(Abs(x), 3.4e38)", "y = x.abs() > 3.4e38"),
    "Mish": Suggestion("Write it out.", "y = Mul(x, Tanh(Softplus(x)))", "y = x * F.softplus(x).tanh()"),
    "Swish": Suggestion("Write it out.", "y = Mul(x, Sigmoid(x))", "y = x * x.sigmoid()"),
    "CastLike": Suggestion("Name the type.", "y = Cast<to=...>(x)"),
    "Scan": Suggestion("Use a Loop, or unroll it."),
    **dict.fromkeys(
        ("GroupNormalization", "RMSNormalization", "Attention", "RotaryEmbedding", "AffineGrid", "Col2Im"),
        Suggestion(
            "Export with opset 17, which spells it out in older ops.",
            pytorch="torch.onnx.export(..., opset_version=17)",
        ),
    ),
    **dict.fromkeys(("ConvInteger", "MatMulInteger", "MatMulNBits", "QLinearConv", "QLinearMatMul"), UNQUANTISED),
}
_STANDARD_OPS = Suggestion("Export without graph optimisers or custom ops, or compute this step outside the model.")


def check(analysis: Analysis) -> Iterator[Finding]:
    if analysis.source:
        yield from _local_functions(analysis, analysis.source)
    left_over = {node for op in analysis.graph.walk() if op.unknown for node in op.nodes}
    for subject in subjects(analysis):
        if isinstance(subject, Op):
            yield from _op_findings(analysis, subject)
        elif subject.op_type != "MatMulInteger" or subject.name in left_over:  # else fused with its quantisation
            yield from _node_findings(analysis, subject)


def _is_refused(op_type: str, release: str) -> bool:
    return op_type not in limit("onnx_ops", release)


def _local_functions(analysis: Analysis, source: SourceModel) -> Iterator[Finding]:
    for name, op_type in source.function_calls.items():
        if _is_refused(op_type, analysis.target.mnn):
            yield Finding(
                RULE,
                "error",
                "MNN's converter doesn't expand the model's local functions.",
                [Place(name, op_type)],
                cost=_NO_FILE,
                releases=analysis.target.judged_releases,
                suggestion=Suggestion("Inline them.", pytorch="model = onnx.inliner.inline_local_functions(model)"),
            )


def _node_findings(analysis: Analysis, node: Node) -> Iterator[Finding]:
    target = analysis.target
    if _is_refused(node.op_type, target.mnn):
        hit, upgrade = reach(target, partial(_is_refused, node.op_type))
        what, cost, suggestion = node.op_type, _NO_FILE, _REPLACEMENTS.get(node.op_type, _STANDARD_OPS)
    elif form := _unsupported_form(node):
        hit, upgrade = target.judged_releases, ""
        what, cost, suggestion = form
    else:
        return
    places = [analysis.place(node, detail=f"from the domain {node.domain}" if node.domain else "")]
    message = f"MNN doesn't support {what}."
    yield Finding(RULE, "error", message, places, cost=cost, releases=hit, suggestion=suggestion, upgrade=upgrade)


def _unsupported_form(node: Node) -> tuple[str, str, Suggestion] | None:
    """For an op type that MNN has: the form that it lacks, what happens, and the way round."""
    match node.op_type:
        case "Pad" if node.attrs.get("mode") == "wrap":
            joined = Suggestion("Join slices of the far ends.", "y = Concat(Slice(x, ...), x, Slice(x, ...))")
            return "Pad in wrap mode", _NO_FILE, joined
        case "Max" | "Min" | "Sum" | "Mean" if len(node.inputs) == 1:
            return f"{node.op_type} of one input", "MNN crashes.", Suggestion("Remove the node, which does nothing.")
        case "LSTM" if node.input(7):
            return "an LSTM with peepholes", _NO_FILE, Suggestion("Write the cell out in a Loop.")
        case "Pow" if _mixes_types(node):
            return "a Pow of a float and an integer", _NO_SESSION, Suggestion("Cast the exponent to the base's type.")
        case "Einsum":
            return _unsupported_einsum(node)
        case "Mean" if len(node.inputs) == 2:
            return "Mean of two inputs", _NO_SESSION, Suggestion("Sum and divide.", "y = Div(Add(a, b), 2)")
        case "Conv" | "ConvTranspose" if len(input_shape(node)) == 5 and (w := node.input(1)) and not w.constant:
            return f"a 3-D {node.op_type} with computed weights", _NO_FILE, Suggestion("Sum 2-D ones over the depth.")
        case "Resize" | "Upsample" if node.attrs.get("mode", "nearest") != "nearest":
            sizes = zip(input_shape(node), output_shape(node), strict=False)
            if sum(before != after for before, after in sizes) > 2 and len(input_shape(node)) == 5:
                in_turn = Suggestion("Resize the planes, with the depth folded into the batch, and then the depth.")
                return f"a 3-D {node.op_type} in any mode but nearest", _NO_SESSION, in_turn
    return None


def _mixes_types(power: Node) -> bool:
    """Except in a square, which becomes an op of one input."""
    base, exponent = power.input(0), power.input(1)
    if not (base and exponent and base.dtype and exponent.dtype) or ("int" in base.dtype) == ("int" in exponent.dtype):
        return False
    return not (exponent.shape == () and exponent.data is not None and exponent.data == 2)


def _unsupported_einsum(node: Node) -> tuple[str, str, Suggestion] | None:
    equation = node.attrs.get("equation", "").replace("...", "").replace(" ", "")
    terms = equation.partition("->")[0].split(",")
    if "->" not in equation:
        return "an Einsum without an arrow", _NO_FILE, Suggestion("Spell out the result's letters after ->.")
    if len(terms) > 2:
        return "an Einsum of more than two operands", _NO_FILE, Suggestion("Multiply two operands at a time.")
    if any(len(set(term)) < len(term) for term in terms):
        diagonal = Suggestion("Flatten the two axes, and take the diagonal with a stepped Slice.")
        return "an Einsum that takes a diagonal", "The result has the wrong shape.", diagonal
    return None


def _op_findings(analysis: Analysis, op: Op) -> Iterator[Finding]:
    target = analysis.target
    if op.type in limit("missing_ops", target.mnn) or (op.type == "Extra" and not op.params.get("info")):
        hit, upgrade = reach(target, lambda release: op.type == "Extra" or op.type in limit("missing_ops", release))
        yield Finding(
            RULE,
            "error",
            f"MNN {target.mnn} has no op {op.params.get('type') if op.type == 'Extra' else op.type}.",
            [analysis.place(op)],
            cost="No session can be created for the model.",
            releases=hit,
            suggestion=Suggestion("Convert the model again, with the release that the app links."),
            upgrade=upgrade,
        )
    elif option := limit("optional_ops", target.mnn).get(op.type):
        yield Finding(
            RULE,
            "warning",
            f"A default build of MNN leaves out {op.type}.",
            [analysis.place(op)],
            cost="Without it, no session can be created for the model.",
            releases=reach(target, lambda release: op.type in limit("optional_ops", release))[0],
            suggestion=Suggestion(f"Build MNN with -D{option}=ON."),
        )
