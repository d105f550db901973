"""A classification loss as a Gather of each target's log-probability, and a weighted sum of those."""

from mobilediag.rewrites.engine.dims import product
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import arange, given, number, optional


def _write(draft: Draft) -> None:
    scores, targets, weights, attrs = given(draft), given(draft, 1), optional(draft, 2), draft.node.attrs
    (batch, classes, *rest), count = scores.shape, product(targets.shape)
    rows = scores.reshape(batch, classes, product(rest)).swap() if rest else scores
    rows = rows.reshape(count, classes)
    if draft.node.op_type == "SoftmaxCrossEntropyLoss":
        # MNN's own takes the Log of a Softmax, whose small values are lost in half precision and on OpenCL.
        rows -= rows.reduce("Max", 1)
        rows -= rows.apply("Exp").reduce("Sum", 1).apply("Log")
        if draft.is_used(1):
            (rows.reshape(batch, product(rest), classes).swap() if rest else rows).reshape(*scores.shape).output(1)
    chosen = targets.reshape(count).cast("int64")
    counts = ~chosen.apply("Equal", attrs["ignore_index"]) if "ignore_index" in attrs else None
    chosen *= counts and counts.cast("int64")
    shares = weights.take(0, chosen) if weights else None
    losses = rows.reshape(count * classes).take(0, arange(draft, count) * number(draft, classes) + chosen)
    losses = losses.apply("Neg") * shares
    if counts:
        losses, shares = losses.where(counts, 0), counts.cast(scores.dtype) * shares
    if (reduction := attrs.get("reduction", "mean")) == "none":
        losses.reshape(*targets.shape).output()
    else:
        total = losses.reduce("Sum", 0)
        if reduction == "mean":
            total /= shares.reduce("Sum", 0) if shares else number(draft, count).cast(scores.dtype)
        total.reshape().output()
    draft.exact = False


_SUMMARY = "Gather each target's log-probability, and sum those with their weights."
REWRITE = Rewrite("plain-loss", _SUMMARY, {"SoftmaxCrossEntropyLoss", "NegativeLogLikelihoodLoss"}, _write)
