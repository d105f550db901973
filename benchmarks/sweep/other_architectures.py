"""Exports every other architecture that transformers knows, shrunk by one recipe, so that nobody picks the sample.

usage: python -m benchmarks.sweep.other_architectures CORPUS ts|dy [SEED]
"""

import random
import sys
from multiprocessing import get_context
from pathlib import Path

import torch
from transformers import AutoConfig, AutoModel
from transformers.models.auto.modeling_auto import MODEL_MAPPING_NAMES

from benchmarks.sweep import architectures, more_architectures
from benchmarks.sweep.architectures import export, noise, padded_text
from benchmarks.sweep.exporting import exported

MOST_WEIGHTS = 6_000_000
SECONDS = 60
# Each value, with the names that configurations have for it.
SMALL = (
    (32, "hidden_size d_model n_embd dim emb_dim embedding_size word_embed_proj_dim pooler_hidden_size"),
    (48, "intermediate_size ffn_dim encoder_ffn_dim decoder_ffn_dim d_ff n_inner hidden_dim moe_intermediate_size"),
    (2, "num_hidden_layers n_layer n_layers num_layers encoder_layers decoder_layers num_decoder_layers"),
    (2, "num_attention_heads n_head n_heads num_heads encoder_attention_heads decoder_attention_heads"),
    (2, "num_key_value_heads num_experts_per_tok bos_token_id decoder_start_token_id"),
    (4, "num_experts num_local_experts n_routed_experts"),
    (16, "head_dim d_kv"),
    (100, "vocab_size"),
    (64, "image_size"),
    (1, "pad_token_id"),
    (3, "eos_token_id"),
    # A layer of 32 then has the gain that 0.02 gives one of 768. With less, a wrong attention moves no output by 1%.
    (0.1, "initializer_range init_std"),
    (0.5, "layer_scale_init_value layer_scale_initial_scale layerscale_value"),  # some start at 1e-6, and hide a block
)
INPUTS = {
    "input_ids": (padded_text, ("batch", "sequence")),
    "pixel_values": (noise("pixel_values", 2, 3, 64, 64), ("batch",)),
    "input_values": (noise("input_values", 2, 1600), ("batch",)),
}


def shrunk(name: str) -> dict:
    stock = AutoConfig.for_model(name).to_dict()
    sizes = {key: value for value, keys in SMALL for key in keys.split() if type(stock.get(key)) is type(value)}
    if "hidden_sizes" in stock or "embed_dims" in stock:  # these keep their widths
        sizes.pop("initializer_range", None)
    if stock.get("layer_types"):
        sizes["layer_types"] = stock["layer_types"][-2:]
    if isinstance(stock.get("depths"), list | tuple):
        sizes["depths"] = [1] * len(stock["depths"])
    return sizes | ({"use_cache": False} if "use_cache" in stock else {})


def export_shrunk(name: str, corpus: Path, exporter: str, seed: int) -> None:
    try:
        sizes = shrunk(name)
        with torch.device("meta"):
            outline = AutoModel.from_config(AutoConfig.for_model(name, **sizes))
    except Exception:  # the recipe doesn't fit this configuration
        return
    if outline.main_input_name in INPUTS and outline.num_parameters() <= MOST_WEIGHTS:
        export(name, sizes, *INPUTS[outline.main_input_name], corpus, exporter, seed)


def main(corpus: Path, exporter: str, seed: int) -> None:
    exported(torch.nn.ReLU().eval(), {"x": torch.ones(2)}, exporter)  # the forks inherit what this loads
    taken = {name for kind in (*architectures.KINDS, *more_architectures.KINDS) for name in kind.models}
    names = sorted(MODEL_MAPPING_NAMES.keys() - taken)
    for name in random.Random(seed).sample(names, len(names)):
        child = get_context("fork").Process(target=export_shrunk, args=(name, corpus, exporter, seed))
        child.start()
        child.join(SECONDS)
        child.kill()


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]) if sys.argv[3:] else 0)
