"""What makes many small Rasters: hand-written normalisation, split grouped convolutions and layout changes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from mobilediag.analysis import Analysis
from mobilediag.checks.counting import severity_of
from mobilediag.ir.graph import Op, Tensor
from mobilediag.ir.plan import Raster
from mobilediag.phrases import counted, shape_text
from mobilediag.results import Finding, Severity, Suggestion

RULE = "raster-heavy"
Readers = Mapping[Tensor, Sequence[Op]]
_NORMALISING = ("Reduction", "BinaryOp", "UnaryOp", "Eltwise", "ConvertTensor")
_MOST_NORMALISING_OPS = 24


class Cause(NamedTuple):
    op: Op  # the one to blame
    ops: Sequence[Op]
    detail: str
    suggestion: Suggestion


def check(analysis: Analysis) -> Iterator[Finding]:
    ops, thresholds = list(analysis.graph.walk()), analysis.thresholds(RULE)
    readers: dict[Tensor, list[Op]] = {}
    for op in ops:
        for tensor in op.inputs:
            readers.setdefault(tensor, []).append(op)
    rasters = analysis.plan.rasters
    for message, causes in (
        ("A normalisation written out by hand needs Rasters around each of its steps.", _normalisations(ops, readers)),
        ("A grouped convolution is split into one convolution per group, each with its Raster.", _splits(ops, readers)),
    ):
        owner = {op: index for index, cause in enumerate(causes) for op in cause.ops}
        owned: dict[int, list[Raster]] = {}
        for raster in rasters:
            if (index := owner.get(raster.op, owner.get(raster.trigger))) is not None:
                owned.setdefault(index, []).append(raster)
        rasters = [raster for raster in rasters if raster.op not in owner and raster.trigger not in owner]
        heavy = [(causes[index], made) for index, made in owned.items() if len(made) >= thresholds["per_place"]]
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
        cost=f"{len(rasters):,} of the model's {counted(len(analysis.plan.rasters), 'Raster')}, and {launches:,} of "
        f"{counted(sum(cost.launches for cost in analysis.costs.values()), 'launch', 'launches')} "
        f"on {analysis.target.label}.",
        releases=(analysis.target.mnn,),
        suggestion=heavy[0][0].suggestion,
    )


def _normalisations(ops: list[Op], readers: Readers) -> list[Cause]:
    causes, claimed = [], set[Op]()
    for op in ops:
        if op.type == "Reduction" and op.params.get("operation") == "MEAN" and op not in claimed:
            members = _through_division(op, readers)
            shape, reduced = op.inputs[0].shape or (), op.outputs[0].shape or ()
            if members and len(shape) == len(reduced):
                claimed.update(members)
                axes = [axis for axis, size in enumerate(shape) if size != reduced[axis]]
                causes.append(Cause(op, members, f"over axes {shape_text(axes)}", _as_layer_norm(len(shape), axes)))
    return causes


def _through_division(mean: Op, readers: Readers) -> list[Op]:
    """The ops from a mean, by way of a root, to the division by it. Empty where no such ops follow closely."""
    members, rooted = [mean], set[Op]()
    for op in members:  # grows, breadth first
        if op.params.get("opType") in ("SQRT", "RSQRT"):
            rooted.add(op)
        elif op in rooted and op.params.get("opType") in ("REALDIV", "DIV", "MUL"):
            return members
        following = [each for each in readers.get(op.outputs[0], ()) if each.type in _NORMALISING]
        if op in rooted:
            rooted.update(following)
        members += [each for each in dict.fromkeys(following) if each not in members]
        if len(members) > _MOST_NORMALISING_OPS:
            break
    return []


def _as_layer_norm(rank: int, axes: list[int]) -> Suggestion:
    order = [axis for axis in range(rank) if axis not in axes] + axes
    back = [order.index(axis) for axis in range(rank)]
    norm = f"LayerNormalization<axis={-len(axes)}>"
    call = f"F.layer_norm({{0}}, {{0}}.shape[{-len(axes)}:], weight, bias, eps)"
    if order == back == sorted(order):
        return Suggestion("Use one LayerNormalization.", f"y = {norm}(x, scale, bias)", f"y = {call.format('x')}")
    return Suggestion(
        "Move those axes last, and use one LayerNormalization.",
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
            suggestion = Suggestion(
                "Use fewer groups, with zeros in the weights between the old ones, or a depthwise convolution.",
                f"y = Conv<group={max(len(parts) // 16, 1)}, ...>(x, block_diagonal_weights)",
                f"nn.Conv2d(..., groups={max(len(parts) // 16, 1)})",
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
