"""Generated scenes in which two pairs of classes look alike.

A grey blob is a sheep on grass and a rock on sand. Blue is sky above a hedge and water below it. Everything
lands at a random place, so position tells nothing.
"""

import numpy as np
from scipy.ndimage import gaussian_filter

from s4tc_jax import checks
from s4tc_jax.data.dataset import Dataset, generated
from s4tc_jax.io.coding import Coding

GREY, BLUE = (170, 170, 170), (90, 140, 220)
CLASSES = {  # how it looks, and its colour in masks
    "grass": ((80, 150, 70), (60, 160, 60)),
    "sand": ((205, 180, 120), (220, 190, 110)),
    "sheep": (GREY, (255, 255, 255)),
    "rock": (GREY, (90, 90, 90)),
    "hedge": ((40, 70, 35), (20, 80, 20)),
    "sky": (BLUE, (150, 210, 255)),
    "water": (BLUE, (20, 60, 200)),
}
GRASS, SAND, SHEEP, ROCK, HEDGE, SKY, WATER = range(7)
CODING = Coding.of_colours(CLASSES, [colour for _, colour in CLASSES.values()])


def scene(random: np.random.Generator, size: int) -> tuple[np.ndarray, np.ndarray]:
    """A colour image `(size, size, 3)` and its labels `(size, size)`."""
    y, x = np.indices((size, size))
    ground = np.where(gaussian_filter(random.normal(size=(size, size)), 20, mode="wrap") > 0, GRASS, SAND)
    labels = ground.astype(np.int16)
    for _ in range(size**2 // 2500 + 1):
        (row, column), radii = random.integers(size, size=2), random.uniform(7, 12, 2)
        blob = np.hypot((y - row) / radii[0], (x - column) / radii[1]) < 1
        labels[blob] = SHEEP if ground[row, column] == GRASS else ROCK
    for _ in range(size**2 // 12000 + 1):
        (row, column), radii = random.integers(size, size=2), random.uniform(16, 26, 2)
        # Wrapping round keeps sky as likely as water at the top and the bottom.
        down, right = (y - row + size // 2) % size - size // 2, x - column
        view = np.hypot(down / radii[0], right / radii[1]) < 1
        labels[view] = np.select([down < -2, down > 2], [SKY, WATER], HEDGE)[view]
    looks = np.array([look for look, _ in CLASSES.values()])[labels]
    image = looks * random.uniform(0.85, 1.1) + random.normal(0, 18, looks.shape)
    return image.clip(0, 255).astype(np.uint8), labels


def load(train: int = 48, test: int = 16, size: int = 128) -> list[Dataset]:
    """One split, with so many scenes to `train` and to `test` on."""
    checks.whole("data.size", size, 16, 2048)
    return [generated(CODING, lambda random: scene(random, size), train, test)]
