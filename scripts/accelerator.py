"""The default device beside the CPU, PyTorch and its own memory, on generated images.

It needs `torch`, and neither Hydra nor wandb.
"""

import argparse
from functools import partial

import jax
import numpy as np
import torch
from measuring import hardware, header, row, timed
from unet import UNet

from s4tc_jax import Segmenter, predict, taylor_jet
from s4tc_jax.experiments.bayes.simulation import regions
from s4tc_jax.scalespace.allocator import keep_freed_memory
from s4tc_jax.scalespace.gaussian import kernel, reflected
from s4tc_jax.scalespace.jet import terms

SPACE, CLASSES, SCALES = (213, 320), 21, 8
TORCH_DEVICE = "cuda" if jax.default_backend() == "gpu" else "cpu"


def torch_filter(planes: torch.Tensor, sigma: int, order: int, axis: int) -> torch.Tensor:
    """A depthwise convolution, cut at 4σ."""
    size, radius = planes.shape[axis], 4 * sigma
    index = torch.tensor(reflected(np.arange(-radius, size + radius), size), device=TORCH_DEVICE)
    taps = torch.tensor(kernel(sigma, order, radius), dtype=planes.dtype, device=TORCH_DEVICE)
    weights = taps.reshape((-1, 1) if axis == 2 else (1, -1)).repeat(CLASSES, 1, 1, 1)
    return torch.nn.functional.conv2d(planes.index_select(axis, index), weights, groups=CLASSES)


def torch_jet(planes: torch.Tensor) -> list[torch.Tensor]:
    jet = []
    for sigma in (2**scale for scale in range(SCALES)):
        columns = [torch_filter(planes, sigma, order, 2) for order in range(3)]
        jet += [torch_filter(columns[down], sigma, across, 3) for down, across in terms(2, 2)]
    getattr(torch, TORCH_DEVICE).synchronize()
    return jet


def show(work: str, batch: int, seconds: float, found: object = None, expected: object = None) -> None:
    gap = "" if found is None else f"{abs(np.subtract(found, expected)).max():.0e}"
    row(work, batch / seconds, gap)


def jets(batch: int, random: np.random.Generator) -> None:
    fields, jet = (
        random.random((batch, *SPACE, CLASSES), np.float32),
        partial(taylor_jet, order=2, n_scales=SCALES),
    )
    expected = np.asarray(jet(jax.device_put(fields[0], jax.devices("cpu")[0])))
    ours = timed(partial(jax.jit(jax.vmap(jet)), jax.device_put(fields)))
    show("jet", batch, ours.median, np.asarray(ours.result[0]), expected)
    peer = timed(partial(torch_jet, torch.tensor(fields, device=TORCH_DEVICE).movedim(-1, 1).contiguous()), 1)
    found = np.stack([term[0].movedim(0, -1).cpu().numpy() for term in peer.result], -2)
    show("jet by PyTorch's convolutions", batch, peer.median, found.reshape(expected.shape), expected)
    fill = jax.jit(lambda value: jax.numpy.full((batch, *expected.shape), value))
    show("writing the jet's output", batch, timed(partial(fill, 1.0)).median)


def predictions(batch: int, random: np.random.Generator) -> None:
    """On grey 512² images, whose regions are so small that the model keeps its finest grid."""
    masks = [regions(random, (512, 512), 3, 4) for _ in range(6)]
    images = [np.uint8(40 * mask + random.integers(20, 140, mask.shape))[..., None] for mask in masks]
    training = timed(partial(Segmenter(effort=0.05).fit, images, masks), 1)
    row("a twentieth of a training, in seconds with and without compiling", training.first, training.median)
    model, stack = training.result.model_, np.resize(images, (batch, 512, 512, 1))
    expected = np.asarray(predict(*jax.device_put((model, images[0]), jax.devices("cpu")[0])))
    ours = timed(partial(jax.jit(jax.vmap(predict, (None, 0))), model, jax.device_put(stack)), 15)
    show("`predict`, default model", batch, ours.median, np.asarray(ours.result[0]), expected)
    net = UNet(2, 1, 3).eval().to(TORCH_DEVICE, memory_format=torch.channels_last)
    planes = torch.tensor(stack, dtype=torch.float32, device=TORCH_DEVICE).movedim(-1, 1)
    with torch.inference_mode():
        show("unet.py's U-Net", batch, timed(lambda: net(planes).softmax(1)[0, 0, 0, 0].item(), 15).median)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=16, help="a jet takes 275 MB for each image")
    options = parser.parse_args()
    keep_freed_memory()
    print(hardware())
    header("work", "images a second", "differs from our CPU result by")
    for work in (jets, predictions):
        work(options.batch, np.random.default_rng(0))
