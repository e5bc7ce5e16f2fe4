import json

import numpy as np
import PIL.Image
import pytest
from sklearn import metrics

from s4tc_jax.cli.evaluate import main
from s4tc_jax.errors import InputError
from s4tc_jax.metrics import confusion, overconfidence, scores


@pytest.mark.parametrize("seed", range(5))
def test_scores_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    true, predicted = rng.integers(-1, 3, (2, 9, 8, 7)).astype(np.int16)
    predicted[0] = 3
    result = scores(confusion(true, np.asfortranarray(predicted), 5), "abcde")
    kept = true[true >= 0], predicted[true >= 0]
    assert result["global"] == pytest.approx(100 * metrics.accuracy_score(*kept))
    assert result["average"] == pytest.approx(
        100 * metrics.recall_score(*kept, labels=range(3), average="macro")
    )
    assert result["miou"] == pytest.approx(
        100 * metrics.jaccard_score(*kept, labels=range(4), average="macro")
    )
    dice = [result["classes"][name]["dice"] for name in "abcd"]
    assert dice == pytest.approx(100 * metrics.f1_score(*kept, labels=range(4), average=None))
    assert result["classes"]["e"] == {"recall": None, "iou": None, "dice": None, "pixels": 0}


def test_nothing_to_score_gives_no_nan():
    result = scores(confusion([-1], [0], 1), "a")
    assert json.loads(json.dumps(result, allow_nan=False))["global"] is None


def save(path, row):
    path.parent.mkdir(exist_ok=True)
    PIL.Image.fromarray(np.uint8([row])).save(path)
    return path


@pytest.fixture
def evaluate(capsys):
    def run(*arguments):
        main([*map(str, arguments), "--json"])
        return json.loads(capsys.readouterr().out)

    return run


RED, BLACK, GREY = (200, 0, 0), (0, 0, 0), (128, 128, 128)


@pytest.mark.parametrize(
    ("true", "predicted", "options", "expected"),
    [
        ([0, 0, 255, 255], [0, 255, 255, 255], [], 75),
        ([0, 0, 255, 255], [0, 1, 1, 1], [], 75),
        ([0, 0, 1, 1], [0, 255, 255, 255], [], 75),
        ([0, 0, 255, 255], [0, 1, 1, 1], ["--void", "255"], 50),
        ([0, 0, 255, 255], [0, 1, 2, 2], [], 50),
        ([0, 0, 255, 255], [0, 0, 0, 0], [], 50),
        ([0, 1, 2, 255], [0, 1, 2, 0], [], 100),
        ([0, 1, 2, 255], [0, 1, 2, 0], ["--void", "none"], 75),
        ([0, 1, 2, 2], [0, 1, 7, 255], [], 50),
        ([0, 1, 1, 2], [1, 0, 1, 2], ["--void", "0", "--void", "2"], 50),
        ([BLACK, GREY, GREY], [RED, RED, GREY], ["--void", "0,0,0"], 50),
        ([BLACK, GREY, GREY], [RED, RED, GREY], ["--void", "0,0,0", "--void", "64,0,0"], 50),
    ],
)
def test_codings_of_truth_and_prediction(tmp_path, evaluate, true, predicted, options, expected):
    assert (
        evaluate(save(tmp_path / "p.png", predicted), save(tmp_path / "t.png", true), *options)["global"]
        == expected
    )


def test_table_for_part_of_a_folder(tmp_path, s4tc):
    save(tmp_path / "[p]" / "a.png", [0, 1, 1, 1])
    save(tmp_path / "t" / "a_GT.png", [0, 0, 1, 1])
    save(tmp_path / "t" / "b_GT.png", [5])
    done = s4tc("evaluate", tmp_path / "[p]", tmp_path / "t")
    assert "Scored 1 of 2" in done.stderr
    assert "global 75.0   class average 75.0   mean IoU 58.3" in done.stdout


def test_mistakes_name_the_files(tmp_path, evaluate):
    true = save(tmp_path / "t.png", [RED, GREY])
    with pytest.raises(InputError, match=r"p\.png is 1×1 but .*t\.png is 1×2"):
        evaluate(save(tmp_path / "p.png", [RED]), true)
    with pytest.raises(InputError, match=r"p\.png: holds class numbers"):
        evaluate(save(tmp_path / "p.png", [0, 1]), true)


@pytest.mark.data
@pytest.mark.parametrize(
    ("folder", "void", "classes"),
    [
        ("msrc/GroundTruth", ["0,0,0", "128,0,128", "64,0,0"], 21),
        ("etrims/annotations", ["0"], 8),
        ("camvid/valannot", ["11"], 11),
        ("isbi2012/labels", [], 2),
        ("hippocampus/labels", [], 3),
    ],
)
def test_public_masks_match_themselves(data, evaluate, folder, void, classes):
    result = evaluate(data / folder, data / folder, *(f"--void={value}" for value in void))
    assert (result["miou"], len(result["classes"])) == (100, classes)


def test_overconfidence_of_a_worked_example():
    excess = overconfidence(np.array([0, 1, 1, -1]), np.array([0, 0, 1, 1]), np.array([1, 0.95, 0.5, 0.9]))
    np.testing.assert_allclose(excess[[7, 14]], [-0.5, 0.95])
    assert np.count_nonzero(excess) == 2
