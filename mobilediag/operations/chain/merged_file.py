"""Write the two models as one, if that computes what they do in turn."""

import os
from pathlib import Path

import numpy as np

from mobilediag.base.files import PathArg, data_path, publish
from mobilediag.base.phrases import listed
from mobilediag.errors import MobilediagError
from mobilediag.formats.onnx.core import pb
from mobilediag.formats.onnx.writer import save_joined
from mobilediag.operations.chain.merging import merge
from mobilediag.operations.chain.sides import link_sources
from mobilediag.operations.outputs import guard_outputs
from mobilediag.operations.prepared import PreparedModel
from mobilediag.run_results import ChainResult
from mobilediag.runtime.compare import compare_all

_PROOF = 1e-5  # leaves room only for an op that a newer opset computes another way


def write_merged(head: PreparedModel, tail: PreparedModel, draft: Path, output: PathArg, result: ChainResult) -> None:
    for prepared in (head, tail):
        if prepared.file != prepared.path:
            raise MobilediagError("its data file is missing, so it can't be merged", prepared.path)
    engine, sources = head.engine, link_sources(result)
    shared = [
        n for n, a in tail.feeds.items() if n in head.feeds and n not in sources and np.array_equal(a, head.feeds[n])
    ]
    renamed: dict[str, str] = {}

    def join(first: "pb.ModelProto", second: "pb.ModelProto") -> "pb.ModelProto":
        merged, names = merge(first, second, sources, shared)
        renamed.update(names)
        return merged

    save_joined([(head.source.proto, head.path), (tail.source.proto, tail.path)], join, draft)
    between = engine.run_onnx(head.file, head.feeds, optimise=False).outputs
    handed = {name: between[source].astype(tail.feeds[name].dtype) for name, source in sources.items()}
    final = engine.run_onnx(tail.file, tail.feeds | handed, optimise=False).outputs
    expected = {renamed.get(name, name): array for name, array in final.items()}
    expected |= {name: array for name, array in between.items() if name not in sources.values()}
    own = {renamed.get(name, name): array for name, array in tail.feeds.items() if name not in sources}
    actual = engine.run_onnx(draft, own | head.feeds, optimise=False).outputs
    result.merged_outputs = compare_all(expected, actual, _PROOF)
    if all(compared.passed for compared in result.merged_outputs):
        guard_outputs(models=[head.path, tail.path], model=output, with_data=data_path(draft).exists())
        publish(draft, output)
        result.merged = os.fspath(output)
    else:
        result.verdict = "fail"
    if clashes := [
        f"{name} to {renamed[name]}" for name in (*tail.feeds, *final) if renamed.get(name, "").startswith("second/")
    ]:
        result.notices.append(f"Both models use some names, so the merged one renames {listed(clashes)}.")
