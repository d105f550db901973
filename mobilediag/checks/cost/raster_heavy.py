"""What makes many small Rasters: hand-written normalisation, split grouped convolutions and layout changes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from mobilediag.analysis import Analysis
from mobilediag.backends import backend_traits
from mobilediag.base.phrases import counted, shape_text
from mobilediag.checks.cost.counting import severity_of
from mobilediag.ir.graph import Op, Tensor
from mobilediag.ir.nodes import inner_norm_axes
from mobilediag.ir.plan import Raster
from mobilediag.results import Finding, Severity, Suggestion

RULE = "raster-heavy"
Readers = Mapping[Tensor, Sequence[Op]]
_NORMALISING = ("Reduction", "BinaryOp", "UnaryOp", "Eltwise", "ConvertTensor", "LayerNorm")
_FEW_GROUPS = 6
_MOST_OPS = 24  # in one normalisation


class Cause(NamedTuple):
    op: Op  # the one to blame
    ops: Sequence[Op]
    detail: str
    suggestion: Suggestion


def check(analysis: Analysis) -> Iterator[Finding]:
    if not backend_traits(analysis.target).is_gpu:  # a Raster costs the CPU no launch
        return
    ops, thresholds = list(analysis.graph.walk()), analysis.thresholds(RULE)
    readers: dict[Tensor, list[Op]] = {}
    for op in ops:
        for tensor in op.inputs:
            readers.setdefault(tensor, []).append(op)
    rasters = analysis.plan.rasters
    for least, message, causes in (
        (
            "per_normalisation",
            "A normalisation written out by hand needs Rasters around its steps.",
            _normalisations(ops, readers),
        ),
        (
            "per_convolution",
            "A grouped convolution is split into one convolution per group, each with its Raster.",
            _splits(ops, readers),
        ),
    ):
        owner = {op: index for index, cause in enumerate(causes) for op in cause.ops}
        owned: dict[int, list[Raster]] = {}
        for raster in rasters:
            if (index := owner.get(raster.op, owner.get(raster.trigger))) is not None:
                owned.setdefault(index, []).append(raster)
        rasters = [raster for raster in rasters if raster.op not in owner and raster.trigger not in owner]
        heavy = [(causes[index], made) for index, made in owned.items() if len(made) >= thresholds[least]]
        if severity := severity_of(sum(len(made) for _, made in heavy), thresholds):
            yield _finding(analysis, severity, message, heavy)
    yield from _layout_changes(analysis, rasters)


def _finding(analysis: Analysis, severity: Severity, message: str, heavy: list[tuple[Cause, list[Raster]]]) -> Finding:
    heavy = sorted(heavy, key=lambda pair: -len(pair[1]))
    rasters = [raster for _, made in heavy for raster in made]
    launches = sum(analysis.costs[raster].launches for raster in rasters)
    return Finding(
        RULE,
        severity,
        message,
        [analysis.place(cause.op, count=len(made), detail=cause.detail) for cause, made in heavy],
        unit="Rasters",
        cost=f"{len(rasters):,} of the model's {counted(analysis.totals.rasters, 'Raster')}, and {launches:,} of "
        f"{counted(analysis.totals.launches, 'launch', 'launches')} "
        f"on {analysis.target.label}.",
        releases=(analysis.target.mnn,),
        suggestion=heavy[0][0].suggestion,
    )


def _normalisations(ops: list[Op], readers: Readers) -> list[Cause]:
    causes, claimed = [], set[Op]()
    conversions = {op.outputs[0]: op for op in ops if op.type == "ConvertTensor"}
    for op in ops:
        axes = [] if op in claimed else _normalised_axes(op)
        members = _through_division(op, readers) if axes else []
        if members:
            claimed.update(members)
            around = [conversions[tensor] for tensor in op.inputs if tensor in conversions]
            around += _way_back(members[-1], readers)
            suggestion = _as_layer_norm(len(op.inputs[0].shape or ()), axes)
            causes.append(Cause(op, members + around, f"over axes {shape_text(axes)}", suggestion))
    return causes


def _normalised_axes(op: Op) -> list[int]:
    """Of a mean that keeps its axes, or of a LayerNorm that the converter made from one over inner axes."""
    if op.type not in ("Reduction", "LayerNorm"):
        return []
    shape, result = op.inputs[0].shape or (), op.outputs[0].shape or ()
    if op.type == "LayerNorm":
        return inner_norm_axes(op)
    keeps = op.params.get("operation") == "MEAN" and len(shape) == len(result)
    return [axis for axis, size in enumerate(shape) if size != result[axis]] if keeps else []


def _through_division(first: Op, readers: Readers) -> list[Op]:
    """The ops from a mean, by way of a root, to the division by it, which comes last. Empty if there is none nearby."""
    members, rooted = [first], set[Op]()
    for op in members:  # grows, breadth first
        following = [each for each in readers.get(op.outputs[0], ())[:_MOST_OPS] if each.type in _NORMALISING]
        if op in rooted or op.params.get("opType") in ("SQRT", "RSQRT"):
            rooted.update(following)
        for last in (op, *following):
            if last.type == "LayerNorm" or (last in rooted and last.params.get("opType") in ("REALDIV", "DIV", "MUL")):
                return [*members, last]
        members += [each for each in dict.fromkeys(following) if each not in members]
        if len(members) > _MOST_OPS:
            break
    return []


def _way_back(op: Op, readers: Readers) -> list[Op]:
    """The layout change before the next convolution, past any scale, shift and activation."""
    for _ in range(4):
        following = readers.get(op.outputs[0], ())
        if len(following) != 1 or following[0].type not in ("BinaryOp", "UnaryOp", "ReLU", "ReLU6", "ConvertTensor"):
            break
        op = following[0]
        if op.type == "ConvertTensor":
            return [op]
    return []


def _as_layer_norm(rank: int, axes: list[int]) -> Suggestion:
    order = [axis for axis in range(rank) if axis not in axes] + axes
    back = [order.index(axis) for axis in range(rank)]
    norm = f"LayerNormalization<axis={-len(axes)}>"
    call = f"F.layer_norm({{0}}, {{0}}.shape[{-len(axes)}:], weight, bias, eps)"
    if order == back == sorted(order):
        return Suggestion("Use one LayerNormalization.", f"y = {norm}(x, scale, bias)", f"y = {call.format('x')}")
    return Suggestion(
        "Use BatchNorm, which folds into the convolution, or one LayerNormalization with those axes moved last.",
        f"x = Transpose<perm={shape_text(order)}>(x)\ny = Transpose<perm={shape_text(back)}>({norm}(x, scale, bias))",
        f"x = x.permute{tuple(order)}\ny = {call.format('x')}.permute{tuple(back)}",
    )


def _splits(ops: list[Op], readers: Readers) -> list[Cause]:
    causes = []
    for op in ops:
        parts = [each for output in op.outputs for each in readers.get(output, ())] if op.type == "Slice" else []
        if len(parts) > 1 and all(part.type in ("Convolution", "Deconvolution") for part in parts):
            joins = {each for part in parts for each in readers.get(part.outputs[0], ()) if each.type == "Concat"}
            channels = (op.outputs[0].shape or (0, 0))[1:2]
            fewer = max(count for count in range(1, _FEW_GROUPS + 1) if len(parts) % count == 0 and count < len(parts))
            suggestion = Suggestion(
                "Use fewer groups, with zeros in the weights between the old ones, or a depthwise convolution.",
                f"y = Conv<group={fewer}, ...>(x, block_diagonal_weights)",
                f"nn.Conv2d(..., groups={fewer})",
            )
            detail = f"{len(parts):,} groups of {counted(sum(channels), 'channel')}"
            if len(joins) == 1:
                causes.append(Cause(op, [op, *parts, *joins], detail, suggestion))
    return causes


def _layout_changes(analysis: Analysis, rasters: list[Raster]) -> Iterator[Finding]:
    """Rasters that take a convolution's result out of NC4HW4, or bring its input into it."""
    by_op: dict[Op, list[Raster]] = {}
    for raster in rasters:
        if any((source.layout == "NC4HW4") != (raster.output.layout == "NC4HW4") for source in raster.inputs):
            by_op.setdefault(raster.trigger, []).append(raster)
    if sum(map(len, by_op.values())) < analysis.thresholds(RULE)["layout_changes"]:
        return
    suggestion = Suggestion(
        "Keep runs of convolutions, pools and element-wise ops together, with no Reshape or Transpose between them."
    )
    heavy = [(Cause(op, (), f"into {made[0].output.layout}", suggestion), made) for op, made in by_op.items()]
    message = "Tensors change layout many times, since convolutions and MatMuls by a constant work in NC4HW4."
    yield _finding(analysis, "note", message, heavy)
