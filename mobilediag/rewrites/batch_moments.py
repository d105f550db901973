"""A BatchNormalization in training mode, with the mean and variance of the batch written out."""

from mobilediag.rewrites.engine.dims import DeclinedError, product
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import given


def _write(draft: Draft) -> None:
    x, attrs = given(draft), draft.node.attrs
    if not attrs.get("training_mode") or x.rank < 2:
        raise DeclinedError("it uses stored statistics")
    batch, channels, area = *x.shape[:2], product(x.shape[2:])
    rows = x.reshape(batch, channels, area).swap(0, 1).reshape(channels, batch * area)
    mean = rows.reduce("Mean", 1)
    centred = rows - mean
    variance = (centred * centred).reduce("Mean", 1)
    scale, bias = (given(draft, index).cast(x.dtype).reshape(channels, 1) for index in (1, 2))
    # Dividing the scale keeps the converter from taking this for a LayerNorm with a scale along the rows.
    y = centred * (scale / (variance + attrs.get("epsilon", 1e-5)).apply("Sqrt")) + bias
    y.reshape(channels, batch, area).swap(0, 1).reshape(*x.shape).output()
    momentum, draft.exact = attrs.get("momentum", 0.9), False
    for index, moment in enumerate((mean, variance), 1):
        if draft.is_used(index):
            running = given(draft, index + 2)
            (running * momentum + moment.reshape(channels).cast(running.dtype) * (1 - momentum)).output(index)


_SUMMARY = "Write out the batch's mean and variance. If the stored ones were meant, export after model.eval()."
REWRITE = Rewrite("batch-moments", _SUMMARY, {"BatchNormalization"}, _write)
