"""A Split as Slices, for parts that MNN would size differently."""

from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.parts.slices import split_parts


def _write(draft: Draft) -> None:
    for index, part in enumerate(split_parts(draft)):
        if draft.node.outputs[index].name:
            draft.set_output(part, index, here=True)


REWRITE = Rewrite("slice-parts", "Take each part with a Slice.", {"Split"}, _write)
