"""Exports small, randomly initialised Hugging Face architectures.

usage: python -m benchmarks.sweep.architectures CORPUS ts|dy [SEED]
"""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from transformers import AutoConfig, AutoModel

from benchmarks.sweep.corpus import half_of, save
from benchmarks.sweep.exporting import agreed_feeds, exported

ENCODER = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 48}
TEXT = ENCODER | {"vocab_size": 100, "max_position_embeddings": 40, "pad_token_id": 1}
DECODER = TEXT | {"num_key_value_heads": 1, "head_dim": 16, "use_cache": False, "bos_token_id": 2, "eos_token_id": 3}
PATCHES = ENCODER | {"image_size": 64, "patch_size": 16}
SPEECH = ENCODER | {"conv_dim": [16, 16], "conv_stride": [5, 2], "conv_kernel": [10, 3]}
SPEECH |= {"num_conv_pos_embeddings": 16, "num_conv_pos_embedding_groups": 2}
STAGES = {"hidden_sizes": [8, 16, 24, 32], "depths": [1, 1, 1, 1]}
WINDOWS = {"image_size": 64, "embed_dim": 16, "depths": [2, 1], "num_heads": [2, 2], "window_size": 4}

TEXT_MODELS = {
    "bert": TEXT,
    "roberta": TEXT,
    "electra": TEXT | {"embedding_size": 16},
    "mpnet": TEXT,
    "deberta-v2": TEXT | {"relative_attention": True, "position_buckets": 8, "pos_att_type": ["p2c", "c2p"]},
    "mobilebert": TEXT | {"embedding_size": 16, "intra_bottleneck_size": 16, "num_feedforward_networks": 2},
    "squeezebert": TEXT | {"embedding_size": 32},
    "llama": DECODER,
    "gemma2": DECODER | {"sliding_window": 8},
    "phi": DECODER,
    "gpt_neox": TEXT | {"use_cache": False},
    "bloom": {"vocab_size": 100, "hidden_size": 32, "n_layer": 2, "n_head": 2, "use_cache": False},
}
IMAGE_MODELS = {
    "vit": PATCHES,
    "dinov2": PATCHES | {"image_size": 96},
    "siglip_vision_model": PATCHES,
    "swin": WINDOWS,
    "swinv2": WINDOWS,
    "convnext": STAGES,
    "regnet": STAGES | {"embedding_size": 8, "groups_width": 8},
    "segformer": STAGES | {"num_attention_heads": [1, 2, 2, 2]},
    "mobilenet_v2": {"depth_multiplier": 0.25, "finegrained_output": False, "initializer_range": 0.3},
    "mobilevit": {"image_size": 64, "hidden_sizes": [16, 16, 16], "neck_hidden_sizes": [8, 8, 8, 16, 16, 16, 32]},
    "efficientnet": {"width_coefficient": 0.2, "depth_coefficient": 0.2, "hidden_dim": 256, "initializer_range": 0.3},
    "levit": {"image_size": 64, "hidden_sizes": [32, 48, 64], "num_attention_heads": [2, 2, 2], "depths": [1, 1, 1]},
}
SPEECH_MODELS = {"data2vec-audio": SPEECH | {"num_conv_pos_embeddings": 2}, "sew": SPEECH}


class FirstOutput(torch.nn.Module):
    def __init__(self, model: torch.nn.Module, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *tensors: torch.Tensor) -> torch.Tensor:
        return self.model(**dict(zip(self.names, tensors, strict=True)))[0]


class Kind(NamedTuple):
    """Architectures that take the same inputs."""

    models: dict[str, dict]
    inputs: Callable[[], dict[str, torch.Tensor]]
    free: tuple[str, ...] = ("batch",)


def padded_text() -> dict[str, torch.Tensor]:
    mask = torch.ones(2, 12, dtype=torch.int64)
    mask[1, 9:] = 0
    return {"input_ids": torch.randint(4, 100, (2, 12)), "attention_mask": mask}


def noise(name: str, *shape: int) -> Callable[[], dict[str, torch.Tensor]]:
    return lambda: {name: torch.randn(shape)}


KINDS = (
    Kind(TEXT_MODELS, padded_text, ("batch", "sequence")),
    Kind(IMAGE_MODELS, noise("pixel_values", 2, 3, 64, 64)),
    Kind(SPEECH_MODELS, noise("input_values", 2, 400)),
)


def export(
    name: str, sizes: dict, make_inputs: Callable, free: Sequence[str], corpus: Path, exporter: str, seed: int
) -> None:
    torch.manual_seed(seed)
    inputs = make_inputs()
    try:
        module = FirstOutput(AutoModel.from_config(AutoConfig.for_model(name, **sizes)), list(inputs)).eval()
        model = exported(module, inputs, exporter, free)
        feeds = agreed_feeds(model, inputs, [module(*inputs.values())])
    except Exception as error:  # the exporter can't follow this architecture
        print(name, type(error).__name__, str(error)[:200], flush=True)
    else:  # both exports of an architecture go into one half
        save(corpus / half_of(name, seed) / "architectures" / f"{name}_{exporter}", model, feeds)


def main(kinds: Sequence[Kind]) -> None:
    corpus, exporter, seed = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]) if sys.argv[3:] else 0
    for kind in kinds:
        for name, sizes in kind.models.items():
            export(name, sizes, kind.inputs, kind.free, corpus, exporter, seed)


if __name__ == "__main__":
    main(KINDS)
