"""Compares our DINOv2 with Hugging Face's. Run it with `uv run --with torch --with transformers python`."""

import numpy as np
import torch
from transformers import Dinov2Model

from s4tc_jax.features.dinov2 import REVISION, Dinov2
from s4tc_jax.features.transformer import patch_features
from s4tc_jax.io.pretrained import load_pretrained

part, params = load_pretrained(Dinov2(revision=REVISION))
reference = Dinov2Model.from_pretrained(part.weights, revision=part.revision).eval()
pixels = np.random.default_rng(0).normal(size=(196, 280, 3)).astype(np.float32)
with torch.no_grad():
    theirs = reference(torch.from_numpy(pixels).permute(2, 0, 1)[None]).last_hidden_state[0, 1:].numpy()
ours = np.reshape(patch_features(params, pixels), theirs.shape)
print(f"Largest difference {abs(ours - theirs).max():.1e}, in features with a spread of {theirs.std():.1f}")
