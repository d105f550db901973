"""Scan every model of ONNX's own backend tests, and compare each output's shape with the expected tensor.

usage: python benchmarks/onnx_cases.py [-v]
"""

import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.case import model as model_cases
from onnx.backend.test.case import node as node_cases

import mobilediag


def cases(folder: Path):
    """Each model's path, its input shapes, and the expected outputs where they are known."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        generated = [*node_cases.collect_testcases(None), *model_cases.collect_testcases()]
    for case in generated:
        if case.model is not None and case.data_sets:
            onnx.save(case.model, path := folder / f"{case.name}.onnx")
            inputs, outputs = case.data_sets[0]
            given = zip(case.model.graph.input, inputs, strict=False)
            yield (
                path,
                {
                    info.name: np.shape(x)
                    for info, x in given
                    if info.type.HasField("tensor_type") and isinstance(x, np.ndarray)
                },
                outputs,
            )
    for path in sorted((Path(onnx.__file__).parent / "backend" / "test" / "data").rglob("*.onnx")):
        yield path, {}, []


def main() -> None:
    tally, causes = Counter(), Counter()
    with tempfile.TemporaryDirectory() as folder:
        for path, shapes, expected in cases(Path(folder)):
            try:
                result = mobilediag.scan(path, shapes=shapes)
            except mobilediag.MobilediagError as error:
                tally["refused with a message"] += 1
                print("refused:", error)
                continue
            gaps = [finding for finding in result.findings if finding.rule == "unanalysed-ops"]
            tally["some op reported as unanalysed" if result.totals.unanalysed else "fully analysed"] += 1
            causes.update(f"{finding.places[0].op_type}: {finding.places[0].detail}" for finding in gaps)
            for output, tensor in zip(result.outputs, expected, strict=False):
                if isinstance(tensor, np.ndarray) and output.shape not in (None, tensor.shape):
                    tally["wrong shape"] += 1
                    print("wrong shape:", path.stem, output.shape, tensor.shape)
                if isinstance(tensor, np.ndarray) and output.shape is None and not result.findings:
                    tally["unknown shape passed in silence"] += 1
                    print("silent:", path.stem)
    for label, count in [*tally.most_common(), *causes.most_common(None if "-v" in sys.argv else 0)]:
        print(f"{count:6}  {label}")


if __name__ == "__main__":
    main()
