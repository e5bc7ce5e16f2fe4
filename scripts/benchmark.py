"""Speed beside the peers, in one run with the same threads. It needs neither data, Hydra nor wandb."""

import argparse
import os
from collections.abc import Callable
from functools import partial

import cv2
import jax
import numpy as np
from measuring import Timing, hardware, header, row, timed
from peers import basic_features
from scipy import ndimage

from s4tc_jax import taylor_jet
from s4tc_jax.core.features.local import Local
from s4tc_jax.core.gaussian import kernel
from s4tc_jax.core.jet import terms
from s4tc_jax.core.layout import Layout
from s4tc_jax.host.allocator import keep_freed_memory
from s4tc_jax.host.reader import read

RANDOM = np.random.default_rng(0)


def compare(work: str, ours: Timing, peer: str, seconds: float, note: str = "") -> None:
    compiling = max(ours.first - ours.median, 0.0)
    row(
        work, f"{1e3 * ours.median:.0f}", compiling, peer, f"{1e3 * seconds:.0f}", seconds / ours.median, note
    )


def opencv_term(field: np.ndarray, sigma: int, power: tuple[int, ...]) -> np.ndarray:
    down, across = (kernel(sigma, order, 4 * sigma).astype(np.float32) for order in power)
    return cv2.sepFilter2D(field, -1, across, down, borderType=cv2.BORDER_REFLECT)


def scipy_term(field: np.ndarray, sigma: int, power: tuple[int, ...]) -> np.ndarray:
    return sigma ** sum(power) * ndimage.gaussian_filter(field, sigma, power, axes=range(len(power)))


def jet(shape: tuple[int, ...], scales: int, peers: dict[str, Callable], floor: bool = False) -> None:
    """The peers cut their filters at 4σ, as they do by default, which accounts for the difference."""
    field, powers = RANDOM.random(shape, np.float32), terms(len(shape) - 1, 2)
    ours = timed(partial(taylor_jet, jax.device_put(field), 2, scales))
    work, result = f"jet, {'×'.join(map(str, shape))}, {scales} scales", np.asarray(ours.result)
    for name, term in peers.items():
        peer = timed(lambda term=term: [[term(field, 2**s, p) for p in powers] for s in range(scales)], 0)
        gap = max(
            abs(own - result[..., s, t, :]).max()
            for s, row in enumerate(peer.result)
            for t, own in enumerate(row)
        )
        compare(
            work,
            ours,
            name,
            peer.median,
            f"differ by {gap:.0e}; {1e9 * ours.median / result.size:.1f} ns a value",
        )
    if floor:
        fill = jax.jit(lambda value: jax.numpy.full(result.shape, value))
        compare(work, ours, "writing the output", timed(partial(fill, 1.0)).median)


def features() -> None:
    image = RANDOM.integers(256, size=(512, 512, 1), dtype=np.uint8)
    values, params = jax.device_put((np.float32(image / 255), {"axes": np.ones((1, 1), np.float32)}))
    ours = timed(partial(read, Local(), Layout((1, 1), 1, 2), params, values, 1))
    peer = timed(partial(basic_features, image), 3)
    counts = sum(block.values.shape[-1] for block in ours.result), peer.result.shape[-1]
    note = f"{counts[0]} features against {counts[1]}; our wide ones lie on coarser grids"
    compare("default features, 512×512", ours, "scikit-image", peer.median, note)


WORKS = {
    "jet": partial(jet, (213, 320, 21), 8, {"OpenCV": opencv_term, "SciPy": scipy_term}, floor=True),
    "jet-large": partial(jet, (2048, 2048, 4), 8, {"OpenCV": opencv_term}),
    "jet-volume": partial(jet, (128, 128, 128, 3), 4, {"SciPy": scipy_term}),
    "features": features,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--works", nargs="+", choices=WORKS, default=WORKS)
    options = parser.parse_args()
    keep_freed_memory()  # as the commands do; the peers gain from it too
    cv2.setNumThreads(len(os.sched_getaffinity(0)))
    print(hardware())
    header("work", "ours, ms", "compiling, s", "peer", "peer, ms", "times faster", "note")
    for chosen in options.works:
        WORKS[chosen]()
