"""A loss with class weights and one output, the form that MNN's converter follows."""

import numpy as np

from mobilediag.rewrites.engine.dims import settled
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import given, optional


def _write(draft: Draft) -> None:
    scores, node, weights = given(draft), draft.node, optional(draft, 2)
    if "ignore_index" in node.attrs and not weights:
        weights = scores.like(np.ones(settled(scores.shape[1:2])))
    scores.op(node.op_type, [given(draft, 1), *filter(None, [weights])], draft.expected(), node.attrs).output()
    if draft.is_used(1):
        scores.swap(1, -1).apply("LogSoftmax", axis=-1).swap(1, -1).output(1)
    draft.exact = False


_SUMMARY = "Give each class a weight of 1 if targets are ignored, and take the log-probabilities from a LogSoftmax."
REWRITE = Rewrite("plain-loss", _SUMMARY, {"SoftmaxCrossEntropyLoss", "NegativeLogLikelihoodLoss"}, _write)
