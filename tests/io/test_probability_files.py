import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

from s4tc_jax.errors import InputError
from s4tc_jax.io.probabilities import ProbabilityFiles, read_probabilities
from s4tc_jax.probabilities import as_posterior, kind_of

POSTERIOR = np.random.default_rng(0).dirichlet(np.ones(3), (12, 8))


@pytest.fixture
def read(tmp_path):
    def saved(values, *arguments, **options):
        np.save(tmp_path / "a.npy", values)
        return read_probabilities(tmp_path / "a.npy", *arguments, **options)

    return saved


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("values", [POSTERIOR, POSTERIOR.transpose(2, 0, 1), POSTERIOR[None]])
def test_layouts(read, values, dtype):
    result = read(values.astype(dtype), (12, 8))
    assert result.dtype == np.float32
    assert kind_of(result) == "probabilities"
    assert_allclose(as_posterior(result), POSTERIOR, atol=1e-3)


def test_both_layouts_fit(read):
    cube = POSTERIOR[:3, :3].astype(np.float32)
    with pytest.raises(InputError, match=r"data\.given_layout=.*--given-layout"):
        read(cube, (3, 3), 3)
    assert_array_equal(read(cube.transpose(2, 0, 1), (3, 3), layout="first"), cube)


@pytest.mark.parametrize("shape", [(12, 8), (12, 8, 1), (1, 12, 8)])
def test_sigmoid(read, shape):
    p = POSTERIOR[..., 0]
    for values, logits in ((p, False), (np.log(p / (1 - p)), True)):
        result = read(values.reshape(shape), (12, 8), 2)
        assert (kind_of(result) == "logits") == logits
        assert_allclose(as_posterior(result), np.dstack([1 - p, p]), atol=1e-6)


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (np.float32(POSTERIOR), {"photometric": "rgb"}),
        (np.float32(POSTERIOR), {"photometric": "minisblack"}),
        (np.float32(POSTERIOR).transpose(2, 0, 1), {"imagej": True, "metadata": {"axes": "CYX"}}),
        (np.float32(POSTERIOR).transpose(2, 0, 1), {"photometric": "rgb", "planarconfig": "separate"}),
        (np.uint8(255 * POSTERIOR + 0.5)[None, None], {"photometric": "minisblack"}),
    ],
)
def test_tiff_as_ilastik_names_it(tmp_path, values, options):
    tifffile.imwrite(tmp_path / "a_Probabilities.tiff", values, **options)
    (tmp_path / "a.png").touch()
    files = ProbabilityFiles(tmp_path, ["a", "b"])
    assert_allclose(as_posterior(read_probabilities(files["a"], (12, 8))), POSTERIOR, atol=5e-3)
    with pytest.raises(InputError, match=r"b\.npy: no such file"):
        files["b"]


@pytest.mark.parametrize("shape", [(80, 64, 3), (3, 80, 64), (40, 32, 3), (80, 64), (80, 64, 1)])
def test_height_and_width_exchanged(read, shape):
    with pytest.raises(InputError, match=r"a\.npy.*exchanged"):
        read(np.zeros(shape), (64, 80))


@pytest.mark.parametrize("shape", [(28, 28, 3), (3, 28, 28)])
def test_a_square_output_is_stretched(read, shape):
    assert read(np.zeros(shape), (64, 80)).shape == (64, 80, 3)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
def test_coarser_maps_are_resized_about_pixel_centres(read, order):
    ramp = np.broadcast_to(np.arange(12.0)[:, None, None], (12, 8, 3))
    result = read(ramp.transpose(order), (48, 32))
    assert result.shape == (48, 32, 3)
    assert_allclose(result[:, 0, 0], ((np.arange(48) + 0.5) / 4 - 0.5).clip(0, 11))


@pytest.mark.parametrize(
    ("values", "space", "message"),
    [
        (POSTERIOR, (12, 8), "3 classes, but 4"),
        (POSTERIOR, (6, 2), "does not fit"),
        (POSTERIOR * np.nan, (12, 8), "NaN"),
    ],
)
def test_mistakes(read, values, space, message):
    with pytest.raises(InputError, match=rf"a\.npy.*{message}"):
        read(values, space, 4)
