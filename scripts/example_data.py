"""Writes a small generated data set for each guide in docs/guides."""

import argparse
from pathlib import Path

import nibabel
import numpy as np
import tifffile
from PIL import Image
from scipy import ndimage, special

from s4tc_jax.data.sets import scenes, sequences
from s4tc_jax.io.masks import encode

FILES, NEW = 10, 2


def photos(random: np.random.Generator, image: Path, mask: Path) -> None:
    values, labels = scenes.scene(random, 96)
    Image.fromarray(values).save(image.with_suffix(".jpg"), quality=95)
    Image.fromarray(encode(labels, scenes.CODING)).save(mask.with_suffix(".png"))


def refining(random: np.random.Generator, image: Path, mask: Path) -> None:
    """The network is noisy, works at half size, and cannot tell the lookalikes apart."""
    values, labels = scenes.scene(random, 96)
    Image.fromarray(values).save(image.with_suffix(".png"))
    Image.fromarray(encode(labels, scenes.CODING)).save(mask.with_suffix(".png"))
    looks = np.array([look for look, _ in scenes.CLASSES.values()])
    logits = -np.linalg.norm(values[::2, ::2, None] - looks, axis=-1) / 20 + random.normal(size=(48, 48, 7))
    np.save(image.parents[1] / "probabilities" / image.name, special.softmax(logits, -1).astype(np.float16))


def _cells(
    random: np.random.Generator, shape: tuple[int, ...], sigma: object
) -> tuple[np.ndarray, np.ndarray]:
    field = ndimage.gaussian_filter(random.normal(size=shape), sigma)
    labels = np.digitize(field / field.std(), [0.4, 1.2]).astype(np.uint8)
    return (np.array([900, 1500, 2100])[labels] + random.normal(0, 300, shape)).clip(0, 4095), labels


def microscopy(random: np.random.Generator, image: Path, mask: Path) -> None:
    """12-bit images, of which a few lines are painted."""
    values, labels = _cells(random, (96, 96), 6)
    tifffile.imwrite(image.with_suffix(".tif"), values.astype(np.uint16))
    painted = np.zeros_like(labels)
    painted[4::12] = labels[4::12] + 1
    Image.fromarray(painted).save(mask.with_suffix(".png"))


def volumes(random: np.random.Generator, image: Path, mask: Path) -> None:
    values, labels = _cells(random, (32, 32, 16), (4, 4, 2))
    for array, path in ((np.float32(values * 10 ** random.uniform(-2, 1)), image), (labels, mask)):
        nibabel.save(nibabel.Nifti1Image(array, np.diag([1, 1, 2, 1])), path.with_suffix(".nii.gz"))


def signals(random: np.random.Generator, image: Path, mask: Path) -> None:
    for array, path in zip(sequences.sequence(random, 4096), (image, mask), strict=True):
        np.save(path, array)


KINDS = {
    "photos": photos,
    "microscopy": microscopy,
    "volumes": volumes,
    "sequences": signals,
    "refining": refining,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument(
        "root", type=Path, help="a new folder; new/ in it gets files that training never sees"
    )
    options = parser.parse_args()
    if options.root.exists():
        parser.error(f"{options.root} exists already")
    for root, numbers in ((options.root, range(FILES)), (options.root / "new", range(FILES, FILES + NEW))):
        for part in ["images", "labels", *["probabilities"] * (options.kind == "refining")]:
            (root / part).mkdir(parents=True)
        for i in numbers:
            KINDS[options.kind](np.random.default_rng(i), root / f"images/{i:02}", root / f"labels/{i:02}")
