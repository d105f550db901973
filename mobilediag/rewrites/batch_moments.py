"""A BatchNormalization written out: with the mean and variance of the batch in training mode, else with its own."""

from mobilediag.rewrites.engine.dims import ONE, DeclinedError, product
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor, given


def _inference(x: Tensor) -> None:
    scale, bias, mean, variance = (given(x.draft, index).cast(x.dtype) for index in range(1, 5))
    factor = scale / (variance + x.draft.node.attrs.get("epsilon", 1e-5)).apply("Sqrt")
    column = (*scale.shape, *[ONE] * (x.rank - 2))
    (x * factor.reshape(*column) + (bias - mean * factor).reshape(*column)).output()
    x.draft.summary = "Work out a factor and an offset for each channel, and use a Mul and an Add."


def _training(x: Tensor) -> None:
    draft, attrs = x.draft, x.draft.node.attrs
    batch, channels, area = *x.shape[:2], product(x.shape[2:])
    rows = x.reshape(batch, channels, area).swap(0, 1).reshape(channels, batch * area)
    mean = rows.reduce("Mean", 1)
    centred = rows - mean
    variance = (centred * centred).reduce("Mean", 1)
    scale, bias = (given(draft, index).cast(x.dtype).reshape(channels, 1) for index in (1, 2))
    # Dividing the scale keeps the converter from taking this for a LayerNorm with a scale along the rows.
    y = centred * (scale / (variance + attrs.get("epsilon", 1e-5)).apply("Sqrt")) + bias
    y.reshape(channels, batch, area).swap(0, 1).reshape(*x.shape).output()
    momentum = attrs.get("momentum", 0.9)
    for index, moment in enumerate((mean, variance), 1):
        if draft.is_used(index):
            running = given(draft, index + 2)
            (running * momentum + moment.reshape(channels).cast(running.dtype) * (1 - momentum)).output(index)


def _write(draft: Draft) -> None:
    x, draft.exact = given(draft), False
    if x.rank < 2 or given(draft, 1).rank != 1:
        raise DeclinedError("it is not over channels")
    (_training if draft.node.attrs.get("training_mode") else _inference)(x)


_SUMMARY = "Write out the batch's mean and variance. If the stored ones were meant, export after model.eval()."
REWRITE = Rewrite("batch-moments", _SUMMARY, {"BatchNormalization"}, _write)
