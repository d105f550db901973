"""A Dropout that drops nothing, as a copy and a mask that is true everywhere."""

from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import constant, given
from mobilediag.rewrites.lasting_copy import REWRITE as LASTING_COPY


def _write(draft: Draft) -> None:
    LASTING_COPY.write(draft)
    constant(draft, 1, "int32").expand(*given(draft).shape).output(1)


REWRITE = Rewrite("constant-mask", "Copy the input, and give a mask that keeps every value.", {"Dropout"}, _write)
