"""A peer for joint training: a small U-Net in PyTorch, trained on one thread for a budget of CPU seconds.

The loss and the augmentation follow nnU-Net's. Batch normalisation and AdamW stand in for its instance
normalisation and SGD, which are meant for large patches and days of training. The peer is told which sets
must not be mirrored, and its budget covers the training steps alone.
"""

import argparse
import math
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from public_sets import SETS, add_result, lay_out, mean_dice, read_results
from torch import Tensor, nn
from torch.nn import functional

from s4tc_jax.data.dataset import Example
from s4tc_jax.data.sets import load_splits
from s4tc_jax.metrics import confusion
from s4tc_jax.scalespace.allocator import keep_freed_memory

# By the number of space axes: the widths of the levels, a patch's side, and the patches in a batch.
PLANS = {1: ((16, 24, 32, 48, 64, 64, 64), 1024, 8), 2: ((16, 32, 64, 128), 96, 4), 3: ((16, 32, 64), 24, 2)}
RATE, FOREGROUND, THICK = 3e-3, 1 / 3, 3


class UNet(nn.Module):
    def __init__(self, ndim: int, channels: int, classes: int) -> None:
        super().__init__()
        conv, up, norm = (getattr(nn, f"{kind}{ndim}d") for kind in ("Conv", "ConvTranspose", "BatchNorm"))
        widths = PLANS[ndim][0]

        def block(reads: int, width: int, stride: int = 1) -> nn.Module:
            first, second = (
                conv(reads, width, 3, stride, 1, bias=False),
                conv(width, width, 3, 1, 1, bias=False),
            )
            return nn.Sequential(
                first, norm(width), nn.LeakyReLU(0.01, True), second, norm(width), nn.LeakyReLU(0.01, True)
            )

        self.down = nn.ModuleList(
            [block(channels, widths[0]), *(block(a, b, 2) for a, b in pairwise(widths))]
        )
        self.up = nn.ModuleList(up(b, a, 2, 2) for a, b in pairwise(widths))
        self.merge = nn.ModuleList(block(2 * width, width) for width in widths[:-1])
        self.head = conv(widths[0], classes, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for block in self.down:
            skips.append(x := block(x))
        for up, merge, skip in reversed(list(zip(self.up, self.merge, skips, strict=False))):
            x = merge(torch.cat([up(x), skip], 1))
        return self.head(x)


def tensors(examples: list[Example]) -> list[tuple[Tensor, Tensor]]:
    """Z-scored images (channels, *space) and their labels. Thick slices become 2-D images."""
    pairs = []
    for example in examples:
        source, labels = example.input(), torch.from_numpy(example.labels().astype(np.int16))
        image = torch.from_numpy(source.values.astype(np.float32)).movedim(-1, 0)
        space = tuple(range(1, image.ndim))
        if source.values.dtype == np.uint8:
            image = (image - 128) / 64
        else:
            image = (image - image.mean(space, keepdim=True)) / (image.std(space, keepdim=True) + 1e-8)
        if source.spacing and max(source.spacing) > THICK * min(source.spacing):
            axis = int(np.argmax(source.spacing))
            pairs += zip(image.unbind(axis + 1), labels.unbind(axis), strict=True)
        else:
            pairs.append((image, labels))
    return pairs


def patch(
    image: Tensor, labels: Tensor, centre: np.ndarray, random: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """A patch near `centre`, one time in five rotated and one time in five zoomed."""
    ndim, side, space = labels.ndim, PLANS[labels.ndim][1], np.array(labels.shape)
    matrix = np.eye(ndim) * (random.uniform(0.7, 1.4) if random.random() < 0.2 else 1)
    if ndim > 1 and random.random() < 0.2:
        turns = np.triu(random.uniform(-1, 1, (ndim, ndim)), 1) * math.radians(30)
        matrix = matrix @ torch.linalg.matrix_exp(torch.from_numpy(turns - turns.T)).numpy()
    centre = np.clip(centre, np.minimum(side // 2, space // 2), np.maximum(space - side // 2, space // 2))
    offsets = torch.stack(torch.meshgrid(*[torch.arange(side) - side // 2] * ndim, indexing="ij"), -1).float()
    at = offsets @ torch.from_numpy(matrix).float() + torch.from_numpy(centre)
    grid = ((2 * at + 1) / torch.from_numpy(space) - 1).flip(-1)
    if ndim == 1:  # grid_sample needs two axes
        image, grid = image[:, None], functional.pad(grid, (0, 1))[None]
    pixels = functional.grid_sample(image[None], grid[None], align_corners=False)
    nearest = at.round().long()
    inside = torch.minimum(nearest.clamp(0), torch.from_numpy(space - 1))
    truth = labels[inside.unbind(-1)].masked_fill((nearest != inside).any(-1), -1)
    return pixels.reshape(-1, *truth.shape), truth


def jitter(x: Tensor, random: np.random.Generator) -> Tensor:
    """Noise, blur, brightness, contrast and gamma, each at nnU-Net's rate."""
    if random.random() < 0.1:
        x = x + torch.randn_like(x) * random.uniform(0, 0.1)
    if random.random() < 0.2:
        weight = math.exp(-0.5 / random.uniform(0.5, 1) ** 2)
        for axis in range(1, x.ndim):
            x = (x + weight * (x.roll(1, axis) + x.roll(-1, axis))) / (1 + 2 * weight)
    if random.random() < 0.15:
        x = x * random.uniform(0.75, 1.25)
    if random.random() < 0.15:
        x = (x - x.mean()) * random.uniform(0.75, 1.25) + x.mean()
    if random.random() < 0.3:
        bent = ((x - x.min()) / (x.max() - x.min() + 1e-7)) ** random.uniform(0.7, 1.5)
        x = (bent - bent.mean()) / (bent.std() + 1e-7) * x.std() + x.mean()
    return x


def dice_and_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    known = (labels >= 0)[:, None]
    truth = functional.one_hot(labels.clamp(0), logits.shape[1]).movedim(-1, 1) * known
    log_posterior, axes = logits.log_softmax(1), (0, *range(2, logits.ndim))
    posterior = log_posterior.exp() * known
    dice = (2 * (posterior * truth).sum(axes) + 1e-5) / ((posterior + truth).sum(axes) + 1e-5)
    return -(log_posterior * truth).sum() / known.sum().clamp(1) - dice.mean()


def fit(pairs: list[tuple[Tensor, Tensor]], classes: int, mirror: bool, seconds: float) -> tuple[UNet, int]:
    """The network after so many CPU seconds, and the number of steps that it took."""
    random, ndim = np.random.default_rng(0), pairs[0][1].ndim
    torch.manual_seed(0)
    net = UNet(ndim, len(pairs[0][0]), classes)
    if ndim > 1:
        net = net.to(memory_format=torch.channels_last if ndim == 2 else torch.channels_last_3d)
    optimizer = torch.optim.AdamW(net.parameters(), RATE, fused=True)
    places = [
        [random.choice(at, 1000) for c in range(classes) if len(at := np.argwhere(labels.numpy() == c))]
        for _, labels in pairs
    ]

    def draw() -> tuple[Tensor, Tensor]:
        index = random.integers(len(pairs))
        centre = random.integers(pairs[index][1].shape)
        if places[index] and random.random() < FOREGROUND:
            centre = random.choice(places[index][random.integers(len(places[index]))])
        pixels, truth = patch(*pairs[index], centre, random)
        axes = [-1 - axis for axis in range(ndim) if mirror and random.random() < 0.5]
        return jitter(pixels, random).flip(axes), truth.flip(axes).long()

    start, steps = time.process_time(), 0
    while (done := (time.process_time() - start) / seconds) < 1:
        optimizer.param_groups[0]["lr"] = RATE * min(done / 0.02, (1 - done) ** 0.9)
        pixels, truth = map(torch.stack, zip(*[draw() for _ in range(PLANS[ndim][2])], strict=True))
        optimizer.zero_grad()
        dice_and_cross_entropy(net(pixels), truth).backward()
        nn.utils.clip_grad_norm_(net.parameters(), 12)
        optimizer.step()
        steps += 1
    return net.eval(), steps


@torch.inference_mode()
def tested(net: UNet, pairs: list[tuple[Tensor, Tensor]], classes: int) -> np.ndarray:
    counts = np.zeros((classes, classes), int)
    for image, labels in pairs:
        margins = [n for size in reversed(labels.shape) for n in (0, -size % 2 ** len(net.up))]
        guess = net(functional.pad(image[None], margins))[0].argmax(0)[tuple(map(slice, labels.shape))]
        counts += confusion(labels.numpy(), guess.numpy(), classes)[:, :-1]
    return counts


def measure(name: str, root: Path, seconds: float) -> dict:
    (dataset,) = load_splits({"kind": "folder", "root": root})
    classes, test = len(dataset.names), tensors(dataset.test)
    net, steps = fit(tensors(dataset.train), classes, not SETS[name].oriented, seconds)
    start = time.process_time()
    counts = tested(net, test, classes)
    speed = sum(labels.numel() for _, labels in test) / (time.process_time() - start) / 1e6
    dice = dict(zip(dataset.names, 200 * counts.diagonal() / (counts.sum(0) + counts.sum(1)), strict=True))
    return {
        "set": name,
        "dice": mean_dice(name, dice),
        "seconds": seconds,
        "steps": steps,
        "megapixels_a_second": speed,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds the sets")
    parser.add_argument("out", type=Path, help="gets unet.json; runs that it lists are not repeated")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--seconds", nargs="+", type=int, default=[140, 700])
    options = parser.parse_args()
    keep_freed_memory()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    results = options.out / "unet.json"
    for budget in options.seconds:
        for each in options.sets:
            if (run := f"{each}-{budget}s") not in read_results(results):
                add_result(results, run, measure(each, lay_out(each, options.data, options.out), budget))
