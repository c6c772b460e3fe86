"""Runs pretrained models from Hugging Face through bufferkit, and compares them with PyTorch.

pip install torch transformers
python examples/pretrained.py [resnet-50] [distilbert]
"""

import sys
import time

import numpy as np
import torch
import transformers

import bufferkit as bk

TOLERANCE = 1e-4


def resnet():
    model = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    return model, {"pixel_values": torch.randn(1, 3, 224, 224)}


def distilbert():
    name = "distilbert/distilbert-base-uncased"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokens = tokenizer("Buffers should be freed exactly once.", return_tensors="pt")
    inputs = {"input_ids": tokens.input_ids, "attention_mask": tokens.attention_mask}
    return transformers.AutoModel.from_pretrained(name), inputs


def compare(name, model, inputs):
    """Whether the outputs agree, to TOLERANCE of their scale."""
    with torch.no_grad():
        expected = model.eval()(**inputs)[0].numpy()
    program = bk.compile(bk.from_torch(model, **inputs))
    started = time.perf_counter()
    actual = program(*inputs.values())
    elapsed = time.perf_counter() - started
    error = np.abs(actual - expected).max() / np.abs(expected).max()
    peak = program.statistics.peak_bytes / 2**20
    print(f"{name}: off by {error:.1e} of the scale, in {peak:.2f} MiB and {elapsed * 1e3:.0f} ms")
    return error <= TOLERANCE


if __name__ == "__main__":
    torch.manual_seed(0)
    models = {"resnet-50": resnet, "distilbert": distilbert}
    agreed = [compare(name, *models[name]()) for name in sys.argv[1:] or models]
    sys.exit(0 if all(agreed) else 1)
