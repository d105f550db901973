"""What --transformerFuse replaces. The converter matches op types along each path, and checks few of the constants."""

from mobilediag.convert.build import reshape
from mobilediag.convert.net import Net, NetOp, NetTensor
from mobilediag.convert.passes.rules import Rule

_TRANSPOSES = ("Transpose", "Permute")
_SLICES = ("Slice", "StridedSlice", "SliceTf")


def _through(tensor: NetTensor | None, *path: str | tuple[str, ...]) -> NetTensor | None:
    """The first input of the last of these ops, each of which must have made the first input of the one before."""
    for kinds in path:
        op = tensor.made_by(*((kinds,) if isinstance(kinds, str) else kinds)) if tensor else None
        tensor = op.inputs[0] if op else None
    return tensor


def _past(tensor: NetTensor, *optional: str | tuple[str, ...]) -> NetTensor:
    for kinds in optional:
        tensor = _through(tensor, kinds) or tensor
    return tensor


def _attention(net: Net, op: NetOp, inputs: list[NetTensor], keeps_past: bool = False) -> NetTensor:
    return net.add("Attention", inputs, [op.outputs[0].shape], {"kv_cache": keeps_past})[0]


def _ungrouped(tensor: NetTensor) -> NetTensor:
    """Keys or values before their heads are repeated for grouped queries."""
    return _through(tensor, "Reshape", "BroadcastTo", "Unsqueeze") or tensor


def _masked_attention(net: Net, op: NetOp) -> NetTensor | None:
    mixed = _through(op.inputs[0], _TRANSPOSES)
    if not (mixing := mixed and mixed.made_by("MatMul")):
        return None
    masked = _through(_past(mixing.inputs[0], _SLICES, "Cast"), "Softmax")
    if not (masking := masked and masked.made_by("ADD", "Select")):
        return None
    scaled, mask = masking.inputs[1::-1] if masking.type == "Select" else masking.inputs
    scaling = _past(scaled, "Cast").producer
    if not (scoring := scaling and scaling.type == "BinaryOp" and scaling.inputs[0].made_by("MatMul")):
        return None
    query = _through(scoring.inputs[0], _TRANSPOSES)
    key, value = (_through(_ungrouped(each.inputs[1]), _TRANSPOSES) for each in (scoring, mixing))
    if not (query and key and value):
        return None
    if joined_values := value.made_by("Concat"):  # the op keeps the past itself, and takes only what is new
        if not (joined_keys := key.made_by("Concat")):
            return None
        key, value = joined_keys.inputs[1], joined_values.inputs[1]
    return _attention(net, op, [query, key, value, mask], bool(joined_values))


def _projection(tensor: NetTensor) -> tuple[NetTensor, int] | None:
    """The product that was split into heads, and their number as the model writes it, which may be -1."""
    heads = _through(_past(tensor, "Reshape"), _TRANSPOSES)
    heads = _through(heads, "Reshape", _TRANSPOSES) or heads
    if not (splitting := heads and heads.made_by("Reshape")) or len(splitting.inputs) < 2:
        return None
    sizes = splitting.inputs[1]
    joining = sizes.source.producer if sizes.source and not sizes.folded else None
    if not joining or joining.op_type != "Concat" or len(joining.inputs) < 4:
        return None
    written = joining.inputs[-2]
    count = written.data if written else None
    product = _past(splitting.inputs[0], "MUL")
    weighting = product.made_by("MatMul")
    return (product, int(count.flat[0])) if count is not None and weighting and weighting.inputs[1].folded else None


def _self_attention(net: Net, op: NetOp) -> NetTensor | None:
    """Without a mask, on sizes that are computed at run time."""
    mixed = _through(op.inputs[0], _TRANSPOSES)
    if not (mixing := mixed and _past(mixed, "Reshape").made_by("MatMul")):
        return None
    scaled = _through(_past(mixing.inputs[0], "Cast"), "Softmax")
    if not (scoring := scaled and _past(scaled, "MUL").made_by("MatMul")):
        return None
    operands = _past(scoring.inputs[0], "MUL", _SLICES), _past(scoring.inputs[1], "MUL"), mixing.inputs[1]
    found = [each for each in map(_projection, operands) if each]
    if len(found) < len(operands) or len({(_through(each, "MatMul"), each.shape, n) for each, n in found}) > 1:
        return None
    heads = found[0][1]
    if heads < 1:
        net.note_fault("fused-head-count", f"{heads} heads")
        return None
    inputs = [reshape(net, each, (*each.dims[:2], heads, each.dims[-1] // heads)) for each, _ in found]
    return _attention(net, op, inputs)


_RULES = {"attention": Rule(("Reshape",), _masked_attention), "self-attention": Rule(("Reshape",), _self_attention)}


def rules(net: Net) -> list[Rule]:
    return [_RULES[name] for name in net.traits.attention_fusions]
