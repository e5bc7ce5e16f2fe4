"""The rules that size a joint training from its data."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from s4tc_jax.cascade import Architecture
from s4tc_jax.checks import AUTO
from s4tc_jax.data.statistics import class_counts
from s4tc_jax.errors import InputError
from s4tc_jax.scalespace.geometry import APART, GRIDS
from s4tc_jax.slabs import slabs
from s4tc_jax.training.config import Config
from s4tc_jax.training.problem import Problem, architecture_for

STAGES = 3
THICK = 3  # slices this many pixels thick are labelled one by one
MEASURED = 12  # files whose objects are measured
FEWEST_RUNS = 16  # of pixels, that show the spread of their values
EPOCHS, FEWEST_STEPS = 400, 200  # for small data
SOLVED, SOLVED_SMALL = (
    0.99,
    0.96,
)  # every class's Dice at which training is cut short; small data is a first try


class Usual(NamedTuple):
    """What suits a number of space axes."""

    thinnest: int  # the grid's pixels that the thinnest class must keep along a line,
    typical: int  # and those that a typical one must
    levels: int
    side: int  # of a crop, in the grid's pixels
    batch: int
    steps: int
    tile: int  # the side of the pieces that are scored


USUAL = {
    1: Usual(32, 64, 7, 1024, 4, 8000, 8192),
    2: Usual(10, 16, 4, 96, 4, 5200, 256),
    3: Usual(6, 10, 3, 32, 2, 3600, 56),
}
# Where only the edges in images are left to learn, many small crops teach more than a few large ones.
EDGES = USUAL | {2: USUAL[2]._replace(levels=2, side=32, batch=32, tile=96)}


class Plan(NamedTuple):
    """A joint training's architecture, and the amount and the shape of its work."""

    architecture: Architecture
    stages: int
    crop: tuple[int, ...]  # in the grid's pixels
    batch: int
    steps: int
    tile: int
    jitter: float  # the strength of changes of intensity
    solved: float

    @property
    def informed(self) -> bool:
        """Whether the first stage reads a given posterior or stored maps."""
        architecture = self.architecture
        return architecture.geometry.given > 0 or any(part.cached for part in architecture.features)

    def __str__(self) -> str:
        geometry, stencil = self.architecture.geometry, self.architecture.stencil
        crop = "×".join(map(str, np.multiply(self.crop, geometry.strides(geometry.grid))))
        sliced = "".join(
            f", slice by slice along axis {a}" for a in range(geometry.ndim) if a not in geometry.spanned
        )
        return (
            f"Training {self.stages} stage(s) jointly{sliced}: grid={geometry.grid}, "
            f"context.scales={stencil.scales}, up to {self.steps} steps of {self.batch} crops of {crop}, "  # type: ignore[attr-defined]
            f"intensity jitter ×{self.jitter:g}."
        )


def chords(problem: Problem) -> np.ndarray:
    """The mean length in pixels of a run of each class along each axis, as `(ndim, classes present)`."""
    classes, examples = problem.stats.counts.shape[1], problem.examples
    pixels, runs = np.zeros(classes), np.zeros((problem.stats.ndim, classes))
    for example in examples[:: -(-len(examples) // MEASURED)]:
        labels = example.labels()
        pixels += class_counts(labels, classes)
        for axis, starts in enumerate(runs):
            lines = np.atleast_2d(np.moveaxis(labels, axis, -1))
            for own in (lines[rows] for rows in slabs(lines.shape)):
                starts += class_counts(own[np.diff(own, prepend=np.int16(-1)) != 0], classes)
    return pixels[pixels > 0] / runs[:, pixels > 0]


def _aspect(problem: Problem, space: np.ndarray, lengths: np.ndarray) -> tuple[float, ...]:
    """An axis is set apart if its pixels are long, or, with no spacing, if objects are short along it."""
    aspect, stats = np.array(problem.stats.aspect), problem.stats
    apart = (space < 8) & (8 * space <= space.max())
    if stats.ndim == 3:
        typical = np.exp(np.log(lengths).mean(1))
        apart |= aspect >= THICK if stats.spacing else np.median(typical) >= THICK * typical
    return (
        tuple(np.where(apart, APART, aspect / aspect[~apart].min()).tolist())
        if not apart.all()
        else stats.aspect
    )


def most_scales(extent: float) -> int:
    """The scales whose cells are hardly larger than images with this longest side."""
    return max(4, int(extent).bit_length())


def _architecture(
    problem: Problem, config: Config, space: np.ndarray, table: dict[int, Usual]
) -> Architecture:
    """Settles the grid and the scales, for images of about this size."""
    lengths = chords(problem)
    aspect = _aspect(problem, space, lengths)
    spanned = np.array(aspect) < APART
    usual, extent = table[spanned.sum()], (space * aspect)[spanned].max()
    grid, scales = config.grid, config.context.scales
    if grid == AUTO:  # large objects need a long reach and no fine detail, and the grid trades the two
        sizes = np.sort((lengths.T * aspect)[:, spanned].mean(1))
        typical = np.median(sizes[:-1] if len(sizes) > 1 else sizes)  # the widest is the background
        most = min(sizes[0] / usual.thinnest, typical / usual.typical, extent / usual.side)
        grid = max(own for own in GRIDS if own <= max(1, most))
    fitting = most_scales(extent)
    if scales == AUTO:
        scales = min(usual.levels + grid.bit_length() - 1, fitting - 3)
    elif scales > fitting:
        raise InputError(
            f"context.scales={scales} reaches past these images; training=joint takes up to {fitting}"
        )
    stencil = replace(config.context, scales=scales)
    architecture = architecture_for(problem, replace(config, grid=grid, context=stencil), aspect)
    geometry = architecture.geometry
    top = max(stencil.levels(geometry)[-1], geometry.coarsest * (len(config.features) > 1))
    return replace(architecture, geometry=replace(geometry, top=top))


def _jitter(problem: Problem) -> float:
    """Jitter follows the whole image's spread, which in CT is the air's, and would drown the organs'."""
    stats, intensity = problem.stats, problem.intensity
    usual = 1 if stats.channels == 1 else 0.5
    if intensity.mode != "fixed":
        return usual
    background = stats.counts.sum(0).argmax()
    runs = [file.runs[(file.run_labels >= 0) & (file.run_labels != background)] for file in stats.files]
    objects = np.concatenate(runs)[..., : stats.channels]
    if len(objects) < FEWEST_RUNS:
        return usual
    return round(usual * min(1, 3 * float((objects.std((0, 1), float) / intensity.deviation).max())), 2)


def plan_for(problem: Problem, config: Config) -> Plan:
    """Settles all that is left open in a config from `joint_options`."""
    spaces = np.array([file.space for file in problem.stats.files])
    stored = any(part.cached for part in config.features)
    knowing = any(part.pretrained for part in config.features) or problem.stats.wrong_at_edges
    table = EDGES if knowing and config.context.scales == AUTO else USUAL
    architecture = _architecture(problem, config, np.median(spaces, 0), table)
    geometry = architecture.geometry
    usual, grid, aspect, top = (
        table[len(geometry.spanned)],
        geometry.grid,
        np.array(geometry.aspect),
        geometry.top,
    )
    pixel = np.array(geometry.strides(grid))
    unit = np.array(geometry.strides(top)) // pixel
    side = np.minimum(usual.side * grid / aspect, np.quantile(spaces, 0.75, 0)) / pixel
    crop = tuple((np.ceil(side / unit) * unit).astype(int).tolist())
    # Wide inputs and many classes make a step dearer, and small data needs fewer.
    inputs = geometry.channels / 50 + geometry.given / 15 + stored
    affordable = usual.steps / max(1, 0.8 + inputs + geometry.classes / 30)
    enough = EPOCHS * spaces.prod(1).sum() / (usual.batch * (pixel * crop).prod())
    return Plan(
        architecture,
        STAGES if config.stages == AUTO else config.stages,
        crop,
        usual.batch,
        max(1, round(config.effort * min(affordable, max(FEWEST_STEPS, enough)))),
        usual.tile,
        _jitter(problem),
        SOLVED_SMALL if 2 * enough < affordable and config.effort <= 1 else SOLVED,
    )
