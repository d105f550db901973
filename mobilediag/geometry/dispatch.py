"""Walk a graph and hand each op to its lowering."""

from collections.abc import Callable

from mobilediag.geometry import arithmetic, images, indexing, movement, norms, padding, recurrent, sequences
from mobilediag.geometry.lowering import Lowering, UnloweredError
from mobilediag.geometry.traits import GeometryTraits
from mobilediag.ir.graph import Graph, Op
from mobilediag.ir.ops import OpClass, mnn_ops
from mobilediag.ir.plan import LoopKind, Plan, Skipped

_BY_TYPES: dict[str, Callable[[Lowering, Op], None]] = {
    "Reshape Squeeze Unsqueeze ExpandDims Flatten QuantizedReshape": movement.reshape,
    "Identity": movement.identity,
    "ConvertTensor": movement.convert_tensor,
    "Transpose Permute": movement.transpose,
    "Tile": movement.tile,
    "BroadcastTo": movement.broadcast_to,
    "Concat QuantizedConcat Pack": movement.concat,
    "Slice Unpack": movement.split,
    "SliceTf": movement.box_slice,
    "StridedSlice": movement.strided_slice,
    "DepthToSpace SpaceToDepth": movement.depth_to_space,
    "Fill": movement.fill,
    "Reverse": movement.reverse,
    "ReverseSequence": movement.reverse_sequence,
    "Raster": movement.stored_raster,
    "Padding": padding.pad,
    "Crop": padding.crop,
    "BinaryOp": arithmetic.binary,
    "Select": arithmetic.select,
    "TanH Sigmoid": arithmetic.named_unary,
    "CastLike": arithmetic.cast_like,
    "ELU Selu": arithmetic.exponential_unit,
    "Threshold": arithmetic.threshold,
    "Reduction": arithmetic.reduction,
    "MatMul BatchMatMul": arithmetic.matmul,
    "InnerProduct": arithmetic.inner_product,
    "CumSum CumProd": arithmetic.cumulative,
    "Det": arithmetic.determinant,
    "TopKV2": arithmetic.top_k,
    "LayerNorm": norms.layer_norm,
    "Normalize": norms.normalize,
    "LRN": norms.local_response,
    "Gather GatherV2": indexing.gather,
    "GatherND GatherElements": indexing.gather_nd,
    "ScatterNd ScatterElements": indexing.scatter,
    "LSTM RNN": recurrent.recurrent,
    "TensorArraySplit": sequences.split,
    "TensorArrayConcat": sequences.concat,
    "TensorArrayRead TensorArrayGather": sequences.read,
    "TensorArrayWrite TensorArrayInsert": sequences.write,
    "TensorArrayScatter": sequences.scatter,
    "TensorArrayErase": sequences.erase,
    "EyeLike": movement.eye_like,
    "Convolution": images.convolution,
    "ConvolutionDepthwise Deconvolution DeconvolutionDepthwise Pooling": images.packed_kernel,
    "ConvInt8 DepthwiseConvInt8 Int8ToFloat FloatToInt8": images.packed_kernel,
    "Interp Interp3D Resize": images.interp,
    "Im2Col": images.image_to_columns,
    "Col2Im": images.columns_to_image,
    "Convolution3D": images.convolution_3d,
    "ConvTranspose3D": images.transposed_convolution_3d,
    "Pooling3D": images.pooling_3d,
    "SpaceToBatchND BatchToSpaceND": images.space_to_batch,
}
_LOWERINGS = {name: lowering for names, lowering in _BY_TYPES.items() for name in names.split()}
# MNN makes regions for these too. They come only from training graphs and from Caffe.
_NOT_MODELLED = frozenset(
    {"Conv2DBackPropFilter", "PoolGrad", "CosineSimilarity", "Dilation2D", "SpatialProduct", "LSTMBlockCell"}
)
_READ_ONLY_SHAPES = mnn_ops(OpClass.SHAPE) | {"ZerosLike", "PriorBox", "Const", "TensorArray", "TensorArraySize"}
# What these stand for is unknown, or has copies around it that depend on its result.
_MAY_HIDE_REGIONS = frozenset({"Extra", "Plugin", "While", "NonMaxSuppressionV2"})
# These only wrap a kernel, whatever the shapes are.
_NEVER_REGIONS = frozenset({"TanH", "Sigmoid", "CastLike", "ELU", "Selu", "Threshold"})


def lower(graph: Graph, traits: GeometryTraits) -> Plan:
    return lower_with(Lowering(traits), graph)


def lower_with(state: Lowering, graph: Graph) -> Plan:
    # MNN treats whatever nothing reads as an output too.
    inner = {tensor for op in graph.walk() for tensor in op.inputs} - set(graph.outputs)
    for op in graph.ops:
        if op.outputs and op.outputs[0].constant and not op.bodies:
            continue
        state.begin(op)
        try:
            _lower_op(state, op, graph.static)
        except UnloweredError as error:
            _skip(state, op, str(error))
        except (IndexError, KeyError, ValueError, TypeError, ZeroDivisionError, OverflowError):
            # A damaged file can hold any parameters. Such an op is reported, never passed.
            _skip(state, op, "its parameters don't fit its shapes")
        for output in op.outputs:
            if graph.static or output not in inner:
                state.materialise_output(output)
    return state.plan


def _lower_op(state: Lowering, op: Op, static: bool) -> None:
    if op.bodies:
        _lower_bodies(state, op)
    if op.unknown:
        raise UnloweredError(op.unknown)
    if op.bodies or op.type in _READ_ONLY_SHAPES:
        return
    for tensor in op.inputs + op.outputs:
        if tensor.shape is None:
            raise UnloweredError("")
    for tensor in op.outputs:
        if 0 in (tensor.shape or ()):
            return
    lowering = _LOWERINGS.get(op.type)
    if "loopNumber" in op.params or "commands" in op.params:
        _stored_loop(state, op)
    elif lowering and (not static or op.type == "Raster"):
        lowering(state, op)
    elif op.type in _NOT_MODELLED:
        raise UnloweredError(f"how MNN lowers {op.type} is not modelled")
    else:
        state.kernel(op.inputs, op.outputs)


def _skip(state: Lowering, op: Op, reason: str) -> None:
    state.materialise(op.inputs)
    with_scalar = op.type == "BinaryOp" and any(x.shape is not None and x.size == 1 for x in op.inputs)
    moves = op.type in _LOWERINGS or op.type in _NOT_MODELLED or op.type in _MAY_HIDE_REGIONS
    could_make_regions = moves and not with_scalar and op.type not in _NEVER_REGIONS
    state.plan.skipped.append(Skipped(op, reason or "its input's shape is unknown", could_make_regions, bool(reason)))


def _lower_bodies(state: Lowering, op: Op) -> None:
    """A body runs as a graph of its own. Of two branches, the one with the larger Raster counts."""
    state.materialise([*op.inputs, *(tensor for body in op.bodies for inner in body.walk() for tensor in inner.inputs)])
    plans = [lower(body, state.traits) for body in op.bodies]
    state.plan.commands += max(plans, key=_weight).commands
    state.plan.skipped += [skipped for plan in plans for skipped in plan.skipped]


def _weight(plan: Plan) -> tuple[int, int]:
    counts = [raster.regions for raster in plan.rasters] + [max(loop.iterations, loop.commands) for loop in plan.loops]
    return max(counts, default=0), len(plan.commands)


def _stored_loop(state: Lowering, op: Op) -> None:
    """A Loop that a static model spells out."""
    commands, iterations = op.params.get("commands", ()), op.params.get("loopNumber", 0)
    types = {command["op"]["type"] for command in commands}
    parallel, init = op.params.get("parallel", True), bool(op.params.get("initCommand"))
    kind: LoopKind = "recurrent"
    if init:
        kind = "scatter"
    elif types == {"BinaryOp"}:
        kind = "broadcast" if parallel else "cumulative"
    elif len(commands) == 1:
        kind = "matmul" if types == {"MatMul"} else "copy"
    first = commands[0]
    operation = (first["op"].get("main") or {}).get("opType", "ADD") if types == {"BinaryOp"} else ""
    if init and first.get("fuse", -1) != -1:
        operation = "ADD"
    details = {"size": tuple(first["size"]), "parallel": parallel, "init": init, "operation": operation}
    state.loop(kind, iterations, len(commands), op.inputs, op.outputs[0], **details)
