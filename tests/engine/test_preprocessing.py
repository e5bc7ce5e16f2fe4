"""Exposure, nodata and orientation."""

import itertools

import jax
import nibabel
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from s4tc_jax import Config, label, train
from s4tc_jax.data.arrays import array_dataset
from s4tc_jax.data.dataset import Dataset, from_arrays
from s4tc_jax.data.orientation import reoriented
from s4tc_jax.data.sets import folder
from s4tc_jax.data.statistics import dataset_stats
from s4tc_jax.features import Local
from s4tc_jax.io.coding import Coding
from s4tc_jax.training.scaling import choose_intensity
from s4tc_jax.training.train import fit_dataset


def field(seed, share=0.3, shape=(64, 80), dark=600, bright=1500, noise=150):
    random = np.random.default_rng(seed)
    smooth = gaussian_filter(random.normal(size=shape), 4)
    labels = np.uint8(smooth.argsort(None).argsort().reshape(shape) < share * smooth.size)
    return (dark + (bright - dark) * labels.astype(float) + random.normal(0, noise, shape))[..., None], labels


def intensity_of(pairs):
    images, masks = zip(*pairs, strict=True)
    return choose_intensity(dataset_stats(array_dataset(images, masks, None, None, None)), "auto")


def factor(intensity, image, usual):
    """How much brighter than a usual image this one is taken to be."""
    return float(intensity.scaling(image)[1][0] / intensity.scaling(usual)[1][0])


TRAINING = {
    "plain": [field(i) for i in range(4)],
    "with a black frame": [field(0), field(1), (np.zeros((64, 80, 1)), np.zeros((64, 80), "u1"))],
    "with an empty field": [field(0), field(1), field(2, 0)],
    "at mixed exposures": [(field(i)[0] * 10**i, field(i)[1]) for i in range(4)],
    "of one file": [field(0)],
}


@pytest.mark.parametrize("training", TRAINING)
def test_exposure_is_found_whatever_the_field_of_view(training):
    intensity, usual = intensity_of(TRAINING[training]), field(8)[0]
    for share, exposure in itertools.product([0, 0.03, 0.3, 0.7, 1], [1, 0.5, 2.5, 1 / 16, 1000]):
        found = factor(intensity, exposure * field(9, share)[0], usual)
        assert found == pytest.approx(exposure, rel=0.07), (share, exposure)


def test_eight_bit_training_takes_any_depth_and_a_trace_agrees():
    intensity = intensity_of([(np.uint8(image / 10), mask) for image, mask in TRAINING["plain"]])
    usual = np.uint8(field(8)[0] / 10)
    for exposure, dtype in [(0.5, "u1"), (0.5, "u2"), (2, "u2"), (16, "u2"), (257, "u2"), (1 / 255, "f4")]:
        image = (usual * float(exposure)).astype(dtype)
        intensity.check(image)
        assert factor(intensity, image, usual) == pytest.approx(exposure, rel=0.02)
        np.testing.assert_allclose(jax.jit(intensity.scaling)(image), intensity.scaling(image), rtol=1e-3)


def test_hounsfield_units_mean_the_same_with_or_without_air():
    def scan(seed, air):
        image, labels = field(seed, 0.15, (24, 24, 24), 40, 100, 15)
        image[:air], labels[:air] = -1000, 0
        return image, labels

    intensity = intensity_of([scan(i, 6 + 4 * i) for i in range(3)])
    for air in (0, 10, 24):
        np.testing.assert_array_equal(intensity.scaling(scan(9, air)[0]), intensity.scaling(scan(0, 6)[0]))


def test_nodata_enters_no_statistic_and_gets_the_void_value():
    def holed(seed, value):
        image, labels = field(seed, shape=(400,))
        image[:90] = value
        return np.ma.masked_array(image, image == value), labels

    config = Config([Local(2)], stages=1, samples=100, void=9)
    first, second = (
        train(jax.random.key(0), *zip(holed(0, value), holed(1, value), strict=True), config)[0]
        for value in (-9999, 3e38)
    )
    jax.tree.map(np.testing.assert_array_equal, first, second)
    image, truth = holed(2, -1)
    assert (label(first, image)[:90] == 9).all()
    assert (label(first, image)[90:] == truth[90:]).mean() > 0.97


CODES = [
    "".join(signs)
    for axes in itertools.permutations(["RL", "AP", "SI"])
    for signs in itertools.product(*axes)
]


def test_reorienting_agrees_with_nibabel():
    volume, turns = np.arange(24).reshape(2, 3, 4), nibabel.orientations
    for own, target in np.random.default_rng(0).choice(CODES, (40, 2)):
        expected = turns.apply_orientation(
            volume, turns.ornt_transform(*map(turns.axcodes2ornt, (own, target)))
        )
        np.testing.assert_array_equal(reoriented(volume, own, target), expected)


def test_labels_do_not_depend_on_orientation():
    random = np.random.default_rng(0)

    def scan(code):
        offset = (
            np.indices((16, 14, 8))
            - random.uniform(-1, 1, (3, 1, 1, 1))
            - np.reshape([8, 7, 4], (3, 1, 1, 1))
        )
        ball = (offset**2 * np.reshape([1, 1, 4], (3, 1, 1, 1))).sum(0) < 30
        arrays = np.float32(ball + random.normal(0, 0.1, ball.shape))[..., None], ball * (1 + (offset[0] > 0))
        return [reoriented(own, "RAS", code) for own in arrays]

    def spacing(code):
        return tuple(2.0 if letter in "SI" else 1.0 for letter in code)

    examples = [
        from_arrays(code, *scan(code), spacing=spacing(code), orientation=code)
        for code in ("LPS", "RAS", "SLA")
    ]
    dataset = Dataset(Coding.of_values("abc", range(3)), examples, [])
    model, _ = fit_dataset(jax.random.key(0), dataset, Config([Local(3)], stages=1, samples=500))
    image, truth = scan("RAS")
    labels = label(model, image, spacing=spacing("RAS"), orientation="RAS")
    assert (labels == truth)[truth > 0].mean() > 0.85
    for code in random.choice(CODES, 8):
        turned = label(model, reoriented(image, "RAS", code), spacing=spacing(code), orientation=code)
        np.testing.assert_array_equal(reoriented(turned, code, "RAS"), labels)


@pytest.mark.data
@pytest.mark.parametrize("exposure", [0.5, 2, 16, 3])
def test_sharper_micrographs_are_not_taken_for_their_darker_class(data, exposure):
    (dataset,) = folder.load(data / "isbi2012")
    intensity = choose_intensity(dataset_stats(dataset), "auto")
    images = [example.input().values for example in dataset.test]
    found = [factor(intensity, np.uint16(image * float(exposure)), image) for image in images]
    # The slices' own brightness varies by a quarter of an octave, and the darker class is half an octave off.
    assert abs(np.log2(np.median(found) / exposure)) < 0.25
    assert abs(np.log2(found) - np.log2(exposure)).max() < 0.45
