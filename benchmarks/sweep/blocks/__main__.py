"""Exports each block at a few seeded sizes.

usage: python -m benchmarks.sweep.blocks FOLDER ts|dy COUNT [SEED]
"""

import sys
from pathlib import Path

import torch

from benchmarks.sweep.blocks import backbones, heads, sequences  # noqa: F401  (they fill MAKERS)
from benchmarks.sweep.blocks.block import MAKERS, Block, Sizes
from benchmarks.sweep.corpus import save
from benchmarks.sweep.exporting import agreed_feeds, exported


def trained(module: Block) -> Block:
    """New norms have weights of 1 and biases of 0, which exporters drop or share."""
    for name, tensor in module.state_dict().items():
        if tensor.is_floating_point() and tensor.ndim == 1:
            noise = torch.rand_like(tensor)
            tensor += noise if name.endswith("running_var") else (noise - 0.5) / 4
    return module.eval()


def main(folder: Path, exporter: str, count: int, seed: int) -> None:
    torch.backends.mha.set_fastpath_enabled(False)  # the TorchScript exporter has no form for it
    for kind, maker in MAKERS.items():
        for name in (f"{kind}-{seed}-{index}_{exporter}" for index in range(count)):
            sizes = Sizes(name)
            torch.manual_seed(sizes.getrandbits(32))
            module = trained(maker(sizes))
            free = ("batch",) if sizes.batch > 1 and sizes.one(True, False) else ()
            try:
                model = exported(module, module.inputs, exporter, free)
                feeds = agreed_feeds(model, module.inputs, module(*module.inputs.values()))
            except Exception as error:  # the exporter can't follow this block
                print(name, type(error).__name__, str(error)[:200], flush=True)
            else:
                save(folder / name, model, feeds)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]), int(sys.argv[4]) if sys.argv[4:] else 0)
