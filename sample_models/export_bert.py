"""Writes tiny_bert.onnx beside this file: Hugging Face's BERT, randomly initialised, as PyTorch exports it by default.

Needs torch, transformers and onnxscript. The file was made with torch 2.13 and transformers 5.
"""

from pathlib import Path

import torch
from transformers import BertConfig, BertModel

SIZES = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 48}

if __name__ == "__main__":
    torch.manual_seed(0)
    model = BertModel(BertConfig(vocab_size=100, max_position_embeddings=128, **SIZES), add_pooling_layer=False).eval()
    inputs = {"input_ids": torch.randint(100, (2, 16)), "attention_mask": torch.ones(2, 16, dtype=torch.int64)}
    free = {name: {0: "batch", 1: "sequence"} for name in inputs}
    program = torch.onnx.export(model, kwargs=inputs, dynamic_shapes=free, output_names=["hidden_states"])
    for node in program.model.graph:
        node.metadata_props.pop("pkg.torch.onnx.stack_trace", None)  # it holds the exporting machine's paths
    program.save(Path(__file__).with_name("tiny_bert.onnx"))
