"""Normalisations written out by hand that the converter recognises as LayerNorm."""

from mobilediag.convert.build import same_shape
from mobilediag.convert.net import Net, NetOp, NetTensor
from mobilediag.convert.passes.rules import Rule, beside_constant, either_way, operand


def _mean(tensor: NetTensor | None, computed_axes: bool = False) -> tuple[NetTensor | None, list[int]]:
    """What a tensor is the mean of, and over which axes."""
    op = tensor.made_by("Reduction") if tensor else None
    if op is None or op.params["operation"] != "MEAN":
        return None, []
    if len(op.inputs) == 1:
        return op.inputs[0], op.params["dim"]
    axes = op.inputs[1]
    data = axes.contents() if axes.folded or (computed_axes and axes.readable) else None
    return (None, []) if data is None else (op.inputs[0], data.ravel().tolist())


def _spread(root_of: NetTensor | None, computed_axes: bool = False) -> tuple[NetTensor | None, list[int]]:
    """The squares and the axes in `mean(squares) + epsilon`."""
    return _mean(beside_constant(root_of, "ADD", either_side=False), computed_axes)


def _layer_norm(net: Net, source: NetTensor, axes: list[int], **params: object) -> NetTensor:
    return same_shape(net, "LayerNorm", source, {"axis": axes, **params})


def _standardised(tensor: NetTensor | None) -> tuple[NetTensor, list[int]] | None:
    """The x and the axes in `(x - mean(x)) * rsqrt(mean((x - mean(x)) ** 2) + epsilon)`."""
    product = tensor.made_by("MUL") if tensor else None
    difference = product.inputs[0].made_by("SUB") if product else None
    if product is None or difference is None:
        return None
    squares, axes = _spread(operand(product.inputs[1], "RSQRT"))
    source, mean = difference.inputs
    matches = axes and operand(squares, "SQUARE") is product.inputs[0] and _mean(mean) == (source, axes)
    return (source, axes) if matches else None


def _with_gamma_and_beta(net: Net, op: NetOp) -> NetTensor | None:
    if not _standardised(beside_constant(beside_constant(op.outputs[0], "ADD"), "MUL")):
        return None
    commutes = net.traits.commutes_layer_norm
    scaled = beside_constant(op.outputs[0], "ADD", commutes)
    found = _standardised(beside_constant(scaled, "MUL", commutes))
    if found is None or scaled is None or scaled.producer is None:
        return None
    gamma, beta = (next(tensor for tensor in each.inputs if tensor.folded) for each in (scaled.producer, op))
    return _layer_norm(net, *found, affine=True, gamma_shape=gamma.shape) if gamma.size == beta.size else None


def _plain(net: Net, op: NetOp) -> NetTensor | None:
    found = _standardised(op.outputs[0])
    return _layer_norm(net, *found) if found else None


def _holds_only(tensor: NetTensor, number: float) -> bool:
    data = tensor.contents()
    return data is not None and bool((data == number).all())


def _root_mean_square(net: Net, op: NetOp) -> NetTensor | None:
    source, inverse = op.inputs
    quotient = inverse.made_by("REALDIV")
    root_of = operand(quotient.inputs[1], "SQRT") if quotient else operand(inverse, "RSQRT")
    if root_of is None:
        return None
    squares, axes = _spread(root_of)
    matches = axes and operand(squares, net.traits.rms_square) is source
    if not matches:
        return None
    if quotient and not _holds_only(quotient.inputs[0], 1):
        net.note_fault("false-rms-norm", "the numerator is not 1")
    if squares and (power := squares.made_by("POW")) and not _holds_only(power.inputs[1], 2):
        net.note_fault("false-rms-norm", "the exponent is not 2")
    return _layer_norm(net, source, axes, useRMSNorm=True)


def _gamma(net: Net, op: NetOp) -> NetTensor | None:
    for normalised, gamma in either_way(op):
        norm = normalised.made_by("LayerNorm") if gamma.folded else None
        if norm and norm.params and not norm.params.get("affine") and net.traits.fuses_gamma:
            net.nodes = norm.nodes
            params = {**norm.params, "affine": True, "gamma_shape": gamma.shape}
            return same_shape(net, "LayerNorm", norm.inputs[0], params)
    return None


def _keras(net: Net, op: NetOp) -> NetTensor | None:
    """`x * k + (beta - mean * k)` or `x * k + -mean * k`, where k is the inverse deviation, perhaps times gamma."""
    scaled, shift = op.inputs[0].made_by("MUL"), op.inputs[1].made_by("SUB", "MUL")
    if scaled is None or shift is None:
        return None
    source, factor = scaled.inputs
    before_gamma = beside_constant(factor, "MUL", either_side=False)
    squares, axes = _spread(operand(before_gamma or factor, "RSQRT"), computed_axes=True)
    deviation = squares.made_by("SquaredDifference") if squares else None
    if deviation is None or deviation.inputs[0] is not source:
        return None
    mean = deviation.inputs[1]
    if shift.kind == "SUB":
        term = shift.inputs[1].made_by("MUL")
        shifts = bool(before_gamma and shift.inputs[0].folded and term and term.inputs == [mean, factor])
    else:
        shifts = operand(shift.inputs[0], "NEG") is mean and shift.inputs[1] is factor
    matches = shifts and _mean(mean, computed_axes=True) == (source, axes)
    gamma_shape = factor.producer.inputs[1].shape if before_gamma and factor.producer else None
    return _layer_norm(net, source, axes, affine=bool(before_gamma), gamma_shape=gamma_shape) if matches else None


RULES = (
    Rule(("ADD",), _with_gamma_and_beta),
    Rule(("MUL",), _root_mean_square),
    Rule(("MUL",), _gamma),
    Rule(("ADD",), _keras),
    Rule(("MUL",), _plain),
)
