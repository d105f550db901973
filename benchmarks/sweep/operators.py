"""Exports samples of PyTorch's operator tests.

usage: python -m benchmarks.sweep.operators CORPUS ts|dy [SEED]
"""

import random
import sys
from collections.abc import Callable, Iterator
from itertools import islice
from multiprocessing import get_context
from pathlib import Path

import torch
from torch.onnx.errors import UnsupportedOperatorError
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

from benchmarks.sweep.corpus import half_of, save
from benchmarks.sweep.exporting import agreed_feeds, exported

SAMPLES = {"ts": {torch.float32: 5, torch.int64: 1, torch.bool: 1}, "dy": {torch.float32: 1}}  # for each operator
MOST_VALUES = 100_000
SECONDS = 120
RARE = ("fft.", "linalg.", "special.", "signal.", "jiterator", "sparse", "masked.", "_")  # dynamo is too slow for all


class Call(torch.nn.Module):
    """One sample, with each of its tensors as an input."""

    def __init__(self, op: Callable, sample: object) -> None:
        super().__init__()
        leaves, tree = pytree.tree_flatten(([sample.input, *sample.args], sample.kwargs))
        places = [index for index, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]

        def call(tensors: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor, ...]:
            given = dict(zip(places, tensors, strict=True))
            args, kwargs = pytree.tree_unflatten([given.get(i, leaf) for i, leaf in enumerate(leaves)], tree)
            return tuple(pytree.tree_leaves(op(*args, **kwargs)))

        self.call = call
        self.inputs = lambda: {f"x{n}": leaves[place].detach().contiguous().clone() for n, place in enumerate(places)}

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return self.call(tensors)


def calls(info: object, dtype: torch.dtype, count: int, seed: int) -> Iterator[tuple[int, Call]]:
    """Samples in a seeded order. Those with a scalar or an empty tensor are kept to one in four."""
    torch.manual_seed(seed)
    samples = list(enumerate(islice(info.sample_inputs("cpu", dtype, set_seed=False), 200)))
    order = random.Random(f"{seed} {info.name} {dtype}")
    order.shuffle(samples)
    chosen = ((index, Call(info.op, sample)) for index, sample in samples)

    def is_kept(call: Call) -> bool:
        sizes = [tensor.numel() if tensor.ndim else 0 for tensor in call.inputs().values()]
        return bool(sizes) and max(sizes) <= MOST_VALUES and (sizes[0] > 0 or order.random() < 0.25)

    return islice((each for each in chosen if is_kept(each[1])), count)


def export_operator(info: object, label: str, corpus: Path, exporter: str, seed: int) -> None:
    for dtype, count in SAMPLES[exporter].items():
        seen: set[bytes] = set()
        for index, call in calls(info, dtype, count, seed) if info.supports_dtype(dtype, "cpu") else ():
            name = f"{label.replace('.', '_')}-{str(dtype).removeprefix('torch.')}-{index}_{exporter}"
            try:
                model = exported(call.eval(), call.inputs(), exporter)
                feeds = agreed_feeds(model, call.inputs(), call(*call.inputs().values()))
            except UnsupportedOperatorError:
                return
            except Exception:  # the exporters and onnxruntime have an exception for each way to fail
                continue
            if model not in seen:
                seen.add(model)
                save(corpus / half_of(name, seed) / "operators" / name, model, feeds)


def main(corpus: Path, exporter: str, seed: int) -> None:
    exported(torch.nn.ReLU().eval(), {"x": torch.ones(2)}, exporter)  # the forks inherit what this loads
    for info in random.Random(seed).sample(op_db, len(op_db)):
        label = "_".join(filter(None, (info.name, info.variant_test_name))).replace("nn.functional.", "F_")
        if exporter == "ts" or not label.startswith(RARE):
            # Some samples kill the exporter.
            child = get_context("fork").Process(target=export_operator, args=(info, label, corpus, exporter, seed))
            child.start()
            child.join(SECONDS)
            child.kill()
            print(label, child.exitcode, flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]) if sys.argv[3:] else 0)
