"""Exports less usual architectures, many with a free image size or length, which are harder to repair.

usage: python -m benchmarks.sweep.more_architectures CORPUS ts|dy [SEED]
"""

import torch

from benchmarks.sweep.architectures import (
    DECODER,
    ENCODER,
    PATCHES,
    SPEECH,
    STAGES,
    TEXT,
    WINDOWS,
    Kind,
    main,
    noise,
    padded_text,
)

PAIRED = {"vocab_size": 100, "d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "use_cache": False}
PAIRED |= {"encoder_attention_heads": 2, "decoder_attention_heads": 2, "encoder_ffn_dim": 48, "decoder_ffn_dim": 48}
PYRAMID = STAGES | {"num_attention_heads": [1, 2, 2, 2]}
VIDEO = ENCODER | {"image_size": 32, "patch_size": 16, "num_frames": 4}

TEXT_MODELS = {
    "bart": PAIRED,
    "falcon": TEXT | {"use_cache": False},
    "gptj": {"vocab_size": 100, "n_embd": 32, "n_layer": 2, "n_head": 2, "rotary_dim": 8, "use_cache": False},
    "gemma3_text": DECODER | {"sliding_window": 8},
    "mpt": {"vocab_size": 100, "d_model": 32, "n_heads": 2, "n_layers": 2, "max_seq_len": 40, "use_cache": False},
    "lfm2": DECODER | {"layer_types": ["conv", "full_attention"], "block_auto_adjust_ff_dim": False},
    "xlnet": {"vocab_size": 100, "d_model": 32, "n_layer": 2, "n_head": 2, "d_inner": 48, "use_mems_eval": False},
    "deberta": TEXT | {"relative_attention": True, "pos_att_type": ["p2c", "c2p"]},
    "xglm": {"vocab_size": 100, "d_model": 32, "num_layers": 2, "attention_heads": 2, "use_cache": False},
    "codegen": {"vocab_size": 100, "n_embd": 64, "n_layer": 2, "n_head": 4, "rotary_dim": 8, "use_cache": False},
    "cohere": DECODER,
    "olmo2": DECODER,
    "xlm": {"vocab_size": 100, "emb_dim": 32, "n_layers": 2, "n_heads": 2},
    "layoutlm": TEXT,
    "nystromformer": TEXT | {"conv_kernel_size": 5},
    "esm": TEXT | {"position_embedding_type": "rotary", "token_dropout": True, "mask_token_id": 5},
}
ANY_SIZE_MODELS = {
    "yolos": ENCODER | {"image_size": [64, 64], "num_detection_tokens": 4},
    "glpn": PYRAMID,
    "pvt_v2": PYRAMID,
    "dinov2_with_registers": PATCHES,
    "swiftformer": {"embed_dims": [8, 16, 24, 32], "depths": [1, 1, 1, 2]},
    "dinov3_vit": PATCHES,
}
IMAGE_MODELS = {
    "clip_vision_model": PATCHES,
    "mobilevitv2": {"width_multiplier": 0.125, "n_attn_blocks": [1, 1, 1], "image_size": 64},
    "pvt": PYRAMID | {"image_size": 64},
    "donut-swin": WINDOWS,
    "data2vec-vision": PATCHES | {"use_relative_position_bias": True},
    "hiera": {"image_size": [64, 64], "embed_dim": 8, "depths": [1, 1, 1, 1], "num_heads": [1, 2, 2, 2]},
    "swin2sr": WINDOWS | {"depths": [2], "num_heads": [2]},
    "vitdet": PATCHES | {"window_size": 3, "window_block_indices": [0], "use_relative_position_embeddings": True},
}
SPEECH_MODELS = {
    "wav2vec2-conformer": SPEECH | {"max_source_positions": 100, "conv_depthwise_kernel_size": 7},
    "sew-d": SPEECH | {"position_buckets": 8},
}
SPECTROGRAM_MODELS = {"audio-spectrogram-transformer": ENCODER | {"num_mel_bins": 32, "max_length": 48}}

KINDS = (
    Kind(TEXT_MODELS, padded_text, ("batch", "sequence")),
    Kind({"fnet": TEXT}, lambda: {"input_ids": torch.randint(4, 100, (2, 12))}),
    Kind(ANY_SIZE_MODELS, noise("pixel_values", 2, 3, 64, 96), ("batch", "", "height", "width")),
    Kind(IMAGE_MODELS, noise("pixel_values", 2, 3, 64, 64)),
    Kind({"videomae": VIDEO, "timesformer": VIDEO}, noise("pixel_values", 2, 4, 3, 32, 32)),
    Kind(SPEECH_MODELS, noise("input_values", 2, 400), ("batch", "samples")),
    Kind(SPECTROGRAM_MODELS, noise("input_values", 2, 48, 32)),
)

if __name__ == "__main__":
    main(KINDS)
