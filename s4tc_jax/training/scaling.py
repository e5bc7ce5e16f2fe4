"""Chooses how a model scales its input, from the training files."""

from dataclasses import replace

import numpy as np

from s4tc_jax.checks import AUTO
from s4tc_jax.data.statistics import DatasetStats, ImageStats
from s4tc_jax.exposure import Exposure, Points, describe_runs
from s4tc_jax.intensity import Intensity

POINTS, CLASSES = 384, 7  # runs that stand for a reference, and classes that get one
FEWEST = 8  # runs that show a class's level
MIXED = 1.0  # octaves between the files' exposures, from which every image is matched
Runs = tuple[np.ndarray, np.ndarray, np.ndarray]


def _fixed(files: list[ImageStats], factors: np.ndarray, channels: int) -> Intensity:
    """Standardises by the moments of all files, each divided by its factor."""
    means = np.array([file.mean[:channels] for file in files]) / factors[:, None]
    deviations = np.array([file.deviation[:channels] for file in files]) / factors[:, None]
    deviation = np.sqrt((deviations**2).mean(0) + means.var(0))
    deviation[deviation <= 1e-5 * abs(means).max(0) + 1e-14] = 1e30  # a flat channel taught nothing
    peak = max(max(file.high, -file.low) for file in files)
    return Intensity("fixed", tuple(means.mean(0).tolist()), tuple(deviation.tolist()), peak)


def _offsets(files: list[ImageStats], runs: list[Runs]) -> np.ndarray:
    """The octaves by which all of a file's classes are brighter than usual. NaN if it shows under two."""
    medians = np.ma.masked_all((len(files), len(files[0].counts)))
    for row, (file, (levels, _, lit)) in enumerate(zip(files, runs, strict=True)):
        for label in np.flatnonzero(file.counts):
            if len(own := levels[(file.run_labels == label) & (lit > 0)]) >= FEWEST:
                medians[row, label] = np.median(own)
    brighter = medians - np.ma.median(medians, 0)
    agreed = np.ma.maximum(brighter.min(1), 0) + np.ma.minimum(brighter.max(1), 0)
    return np.where(medians.count(1) >= min(2, medians.count(1).max()), agreed.filled(np.nan), np.nan)


def _references(files: list[ImageStats], runs: list[Runs], offsets: np.ndarray) -> tuple[Points, ...]:
    columns = [
        np.stack([levels - offset, ratios, file.run_labels])[:, lit > 0]
        for file, (levels, ratios, lit), offset in zip(files, runs, offsets, strict=True)
        if np.isfinite(offset)
    ]
    table = np.hstack(columns)
    table = table[:, np.argsort(table[0])]  # so that even steps take quantiles of the level
    sizes = np.bincount(table[2].astype(int) + 1)[1:]
    common = [label for label in np.argsort(-sizes)[:CLASSES] if sizes[label] >= 4 * FEWEST]
    groups = [table, *(table[:, table[2] == label] for label in common)]
    picked = [own[:2, ((np.arange(POINTS) + 0.5) * own.shape[1] / POINTS).astype(int)] for own in groups]
    return tuple((tuple(levels), tuple(ratios)) for levels, ratios in np.round(picked, 3).tolist())


def choose_intensity(stats: DatasetStats, mode: str) -> Intensity:
    """The scaling for a mode. "auto" is "8-bit" or "fixed", after an image's exposure is matched.

    Images are matched only where they are unlike every training file. All are matched if the training files'
    own exposures vary, and for volumes, as scanners share no scale, unless negative values show a unit.
    """
    files, channels = [file for file in stats.files if file.low < file.high] or stats.files, stats.channels
    plain = _fixed(files, np.ones(len(files)), channels)
    if mode != AUTO:
        return plain if mode == "fixed" else Intensity(mode)
    eight_bit = all(file.eight_bit for file in files) and plain.peak > 64
    weights = np.ones(channels) if eight_bit else min(plain.deviation) / np.array(plain.deviation)
    runs = [
        describe_runs(file.runs[..., :channels] / np.float32(255 if eight_bit else 1), weights)
        for file in files
    ]
    if not any(lit.any() for _, _, lit in runs):
        return Intensity() if eight_bit else plain
    offsets = _offsets(files, runs)
    known = offsets[np.isfinite(offsets)]
    scanned = stats.ndim == 3 and np.median([file.low + 0.1 * file.high for file in files]) > 0
    always = not eight_bit and len(known) > 0 and (scanned or np.ptp(known) > MIXED)
    references = _references(files, runs, offsets if always else np.zeros(len(files)))
    exposure = Exposure(stats.axis, tuple(weights.tolist()), references)
    if always:
        factors = np.array([exposure.factor(*own) for own in runs])
        return replace(_fixed(files, factors, channels), exposure=exposure)
    usual = min(float(exposure.similarity(*own)) for own in runs if own[2].any())
    return replace(
        Intensity() if eight_bit else plain, exposure=replace(exposure, usual=round(0.95 * usual, 3))
    )
