import nibabel
import numpy as np
import pytest
from PIL import Image

from s4tc_jax.cli.denoise import main
from s4tc_jax.errors import InputError
from s4tc_jax.experiments.bayes.simulation import (
    lopsided_channel,
    markov_chain,
    regions,
    symmetric_channel,
    through,
)
from s4tc_jax.io.confusion import read_confusion, write_csv

CHANNEL = lopsided_channel(np.random.default_rng(0), 4)
TRUTH = regions(np.random.default_rng(1), (96, 96), 4, 10)
SEEN = through(np.random.default_rng(2), TRUTH, CHANNEL)
NUMBERS = np.arange(4, dtype=np.uint8)
COLOURS = np.uint8([[0, 0, 128], [0, 128, 0], [128, 0, 0], [128, 128, 0]])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("maps", "guess", "true", "soft"):
        (tmp_path / name).mkdir()
    np.savetxt("q.csv", CHANNEL, "%.5f", ",")
    save("maps/a.png", NUMBERS[SEEN])
    return tmp_path


def save(path, values):
    Image.fromarray(values).save(path)


def denoised(*more, source=("--confusion", "q.csv")):
    main(["maps", *source, "--out", "out", *more])
    return np.array(Image.open("out/labels/a.png"))


def test_the_script_cleans_a_folder_and_names_a_broken_file(s4tc, folder):
    (folder / "maps/broken.png").write_bytes(b"not a picture")
    (folder / "maps/.DS_Store").touch()
    done = s4tc("denoise", "maps", "--confusion", "q.csv", "--out", "out", check=False)
    assert "broken.png" in done.stderr
    assert "Pooling 1 map" in done.stdout
    assert np.mean(np.array(Image.open("out/labels/a.png")) == TRUTH) > 0.93


@pytest.mark.parametrize("values", [np.uint8([3, 7, 42, 128]), np.uint16([1, 2, 3, 4000]), COLOURS])
def test_the_coding_is_kept(values):
    plain = denoised()
    save("maps/a.png", values[SEEN])
    np.testing.assert_array_equal(denoised("--overwrite"), values[plain])


def test_a_palette_and_void_are_kept():
    picture = Image.fromarray(np.where(np.arange(96) < 10, np.uint8(255), NUMBERS[SEEN]))
    picture.putpalette(np.resize(COLOURS[::-1], (4, 3)).tobytes() + bytes(range(252)) * 3)
    picture.save("maps/a.png")
    found = denoised()
    assert (found[:, :10] == 255).all()
    assert np.mean(found[:, 10:] == TRUTH[:, 10:]) > 0.93
    assert Image.open("out/labels/a.png").getpalette()[:12] == picture.getpalette()[:12]


def test_sequences_and_volumes_keep_their_format():
    rng = np.random.default_rng(3)
    chain, volume = markov_chain(rng, symmetric_channel(4, 0.02), 16_000), regions(rng, (20, 20, 20), 4, 6)
    np.save("chain.npy", through(rng, chain, CHANNEL))
    affine = np.diag([1, 1, 2.5, 1])
    nibabel.save(nibabel.Nifti1Image(NUMBERS[through(rng, volume, CHANNEL)], affine), "volume.nii.gz")
    for name in ("chain.npy", "volume.nii.gz"):
        main([name, "--confusion", "q.csv", "--out", "out"])
    written = nibabel.load("out/labels/volume.nii.gz")
    assert np.mean(np.load("out/labels/chain.npy") == chain) > 0.95
    assert np.mean(written.get_fdata() == volume) > 0.9
    np.testing.assert_array_equal(written.affine, affine)


@pytest.mark.parametrize(
    ("values", "more"),
    [([0, 1, 3, 4], []), ([1, 2, 4, 5], []), ([9, 20, 40, 50], ["--classes", "9", "20", "30", "40", "50"])],
)
def test_maps_may_lack_a_class_of_the_matrix(values, more):
    wider = np.insert(np.insert(CHANNEL, 2, 0, axis=1), 2, np.eye(5)[2], axis=0)
    np.savetxt("q.csv", wider, "%.5f", ",")
    save("maps/a.png", np.uint8(values)[SEEN])
    assert np.mean(denoised(*more) == np.uint8(values)[TRUTH]) > 0.93


def test_calibration_pairs_with_probabilities():
    save("guess/b.png", NUMBERS[SEEN.T])
    save("true/b_mask.png", NUMBERS[TRUTH.T])
    source = ("--calibrate", "guess", "true")
    assert np.mean(denoised(source=source) == TRUTH) > 0.93
    # These know the truth, so they can only help.
    np.save("soft/a.npy", np.moveaxis(np.eye(4, dtype=np.float16)[TRUTH], -1, 0))
    np.save("soft/b.npy", np.eye(4)[TRUTH.T])
    more = ("--probabilities", "soft", "--calibration-probabilities", "soft", "--overwrite")
    assert np.mean(denoised(*more, source=source) == TRUTH) > 0.99


@pytest.mark.parametrize(
    ("columns", "rows", "values"),
    [("", "", [0, 1]), ("1234", "58", [5, 8]), ("abcd", "xy", [0, 1]), ("abcd", "ac", [1, 3])],
)
def test_a_rectangular_matrix_gives_its_rows_classes(columns, rows, values):
    channel, truth = np.array([[4, 3, 2, 1], [1, 2, 4, 3]]) / 10, TRUTH // 2
    save("maps/a.png", 1 + NUMBERS[through(np.random.default_rng(4), truth, channel)])
    headed = [["", *columns], *([name, *row] for name, row in zip(rows, channel, strict=False))]
    write_csv("q.csv", headed if rows else channel)
    assert np.mean(denoised() == np.array(values)[truth]) > 0.9


def test_the_posterior_is_written_when_asked_and_never_left_stale(folder):
    found = denoised("--posterior")
    np.testing.assert_array_equal(np.load("out/posterior/a.npy").argmax(-1), found)
    denoised("--overwrite")
    assert not (folder / "out/posterior/a.npy").exists()


def test_percentages_are_read_as_such_and_it_is_said(capsys):
    np.save("soft/a.npy", (60 * np.eye(4)[TRUTH] + 10).astype(np.uint8))
    assert np.mean(denoised("--probabilities", "soft") == TRUTH) > 0.98
    assert "read as percentages" in capsys.readouterr().out


def test_a_file_of_the_users_survives_overwrite(folder):
    (folder / "out/labels").mkdir(parents=True)
    save("out/labels/a.png", NUMBERS[TRUTH])
    with pytest.raises(InputError, match="no record of writing it"):
        denoised("--overwrite")
    np.testing.assert_array_equal(Image.open("out/labels/a.png"), TRUTH)


def test_refining_writes_the_channel_it_found():
    np.savetxt("q.csv", symmetric_channel(4, 0.2), "%.5f", ",")
    assert np.mean(denoised("--refine") == TRUTH) > 0.9
    np.testing.assert_allclose(read_confusion("out/confusion.csv").counts, CHANNEL, atol=0.08)


def test_the_published_preset():
    assert (
        np.mean(denoised("--published", "--patch", "2", "--size", "1", "--neighbours", "50") == TRUTH) > 0.85
    )


def test_an_empty_row_is_named_and_survived(capsys):
    np.savetxt("q.csv", CHANNEL * [[1], [1], [0], [1]], "%.5f", ",")
    assert np.mean(denoised() == TRUTH) > np.mean(SEEN == TRUTH)
    assert "empty row for: 2" in capsys.readouterr().out


def test_nothing_is_overwritten_unasked(folder):
    denoised()
    with pytest.raises(InputError, match="--overwrite"):
        denoised()
    with pytest.raises(InputError, match="is an input"):
        main(["out/labels", "--confusion", "q.csv", "--out", "out", "--overwrite"])


@pytest.mark.parametrize(
    ("matrix", "more", "cause"),
    [
        (np.eye(3), [], r"q.csv: has 3 columns, but the maps contain 4 labels"),
        (symmetric_channel(6, 0.3), [], r"q.csv: has 6 columns, but the maps contain only 4 .* --classes"),
        (CHANNEL[:1], [], "q.csv: has 1 rows of 4"),
        (CHANNEL - 0.1, [], "q.csv, row .* negative"),
        (CHANNEL * [1, 0, 1, 1], [], "label 1, but its column in q.csv is all zeros"),
        (CHANNEL, ["--classes", "0", "1", "2", "9"], "label 3, which --classes lacks"),
        (CHANNEL, ["--classes", "0", "1", "2", "3", "4"], "--classes names 5"),
        (CHANNEL, ["--classes", "sky"], "--classes takes values"),
        (CHANNEL, ["--size", "3"], "add --published"),
        (CHANNEL, ["--probabilities", "soft"], "a.npy: no such file"),
        (CHANNEL, ["--calibration-probabilities", "soft"], "give all three"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(folder, matrix, more, cause):
    np.savetxt("q.csv", matrix, "%.5f", ",")
    with pytest.raises(InputError, match=cause):
        denoised(*more)
    assert not (folder / "out").exists()


def test_calibration_pairs_of_different_sizes_are_named():
    save("guess/b.png", NUMBERS[SEEN])
    save("true/b.png", NUMBERS[TRUTH[:50]])
    with pytest.raises(InputError, match=r"guess.b.png is .* true.b.png"):
        denoised(source=("--calibrate", "guess", "true"))
