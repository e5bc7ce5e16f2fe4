"""The report, on runs whose scores are made up so that every answer is known."""

import csv
import itertools
import json
import random

import pytest
import yaml

from s4tc_jax.errors import InputError
from s4tc_jax.experiments import comparison, paper, run_page
from s4tc_jax.experiments.records import find_runs
from s4tc_jax.experiments.report import write_report
from s4tc_jax.experiments.results import as_csv, factors, tabulate


def scores(value, name="cell"):
    classes = {name: {"recall": value, "iou": value, "dice": value + 1, "pixels": 9}}
    return {"global": value + 2, "average": value + 1, "miou": value, "classes": classes}


def put(runs, settings, test=None, held_out=None, sweep=None, asked=None, code="c", name="cell"):
    """A run of two stages, the first 10 points worse. With no `asked` it is as version 0.1 wrote it."""
    config = {"stages": 2, "seed": 0, "sweep": sweep, "bayes": None, "data": {"kind": "scenes"}}
    config |= {"context": {"kind": "jet", "order": 2, "scales": 3}, "classifier": {"kind": "mlp"}}
    for key, value in settings.items():
        group, _, leaf = key.rpartition(".")
        (config[group] if group else config)[leaf] = value
    run = runs / f"run{random.getrandbits(40)}"
    (run / "sweeps").mkdir(parents=True)
    (run / "sweeps" / (sweep or "unnamed")).touch()
    (run / "config.yaml").write_text(yaml.safe_dump(config))
    if asked is not None:
        origin = {
            "overrides": [f"{key}=x" for key in asked],
            "choices": {},
            "data_hash": "d",
            "code_hash": code,
        }
        (run / "origin.json").write_text(json.dumps(origin))
    if test is not None:
        metrics = {
            "stages": [scores(test - 10, name), scores(test, name)],
            "held_out": [] if held_out is None else [scores(held_out - 10, name), scores(held_out, name)],
            "cpu_seconds": {"train": 3.0, "test": 1.0},
        }
        (run / "metrics.json").write_text(json.dumps(metrics))
    return run


def table_of(runs):
    return tabulate(find_runs(runs))


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    """Order is worth 20 points and scales 2. Held-out files favour few scales, and the test many."""
    runs = tmp_path_factory.mktemp("grid")
    for order, scales, seed in itertools.product([2, 0], [10, 2], [1, 0]):
        base, wide = 50 + 10 * order + 2 * seed, scales == 10
        settings = {"context.order": order, "context.scales": scales, "seed": seed}
        put(runs, settings, base + 2 * wide, base - 2 * wide, name="=<b>$x_{$|")
    return runs, write_report(runs, runs / "report")


def test_the_csv_is_sorted_and_holds_plain_numbers(grid):
    with (grid[0] / "report/runs.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    keys = ["context.order", "context.scales", "seed", "stage"]
    found = [tuple(int(row[key]) for key in keys) for row in rows]
    assert found == list(itertools.product([0, 2], [2, 10], [0, 1], [1, 2]))
    figures = ["miou", "global", "dice", "held_out.miou", "train_cpu_seconds"]
    assert [float(rows[-1][key]) for key in figures] == [74, 76, 75, 70, 3]
    assert "stages" not in rows[0]


def test_the_best_settings_are_the_held_out_files_and_not_the_tests(grid):
    assert (
        "Best on held-out files: context.order=2 context.scales=2, "
        "with a mean IoU of 71.0 ± 1.4 there and 71.0 ± 1.4 on the test split."
    ) in grid[1]
    assert "| context.order | 98 | 20.0 | 20.0 |\n| context.scales | 0 | 2.0 | 2.0 |" in grid[1]
    assert "seeds alone move the held-out mean IoU by ± 1.4" in grid[1]


def test_one_page_holds_every_plot_and_names_stay_text(grid):
    page = (grid[0] / "report/index.html").read_text(encoding="utf-8")
    plots = {path.stem.removeprefix("runs-scenes-") for path in grid[0].glob("report/*.png")}
    assert plots == {"curves", "heat-map", "stages", "time"}
    assert page.count('src="data:image/png;base64,') == len(plots)
    assert "<b>" not in page + grid[1]
    assert "\n'=<b>" in (grid[0] / "report/runs-scenes-classes-1.csv").read_text(encoding="utf-8")


def test_a_report_replaces_its_own_files_and_no_others(tmp_path):
    put(tmp_path, {"seed": 1})
    out = tmp_path / "report"
    write_report(tmp_path, out)
    (out / "mine.csv").write_text("mine")
    put(tmp_path, {"seed": 2})
    assert "0 (2 missing)" in write_report(tmp_path, out)
    (out / "report.md").write_text("my notes")
    with pytest.raises(InputError, match=r"report\.md"):
        write_report(tmp_path, out)
    assert [(out / name).read_text() for name in ("report.md", "mine.csv")] == ["my notes", "mine"]


def test_without_held_out_scores_nothing_is_picked(tmp_path):
    for order in (0, 1):
        put(tmp_path, {"context.order": order}, 50 + order)
    assert comparison.best_settings(table_of(tmp_path), ["context.order"]) == []


def test_each_size_of_data_has_its_own_best(tmp_path):
    for train, order in itertools.product([5, 50], [0, 1]):
        put(tmp_path, {"data.train": train, "context.order": order}, 1, train + order * (20 - train))
    assert comparison.best_settings(table_of(tmp_path), ["data.train", "context.order"]) == [(5, 1), (50, 0)]


def test_a_search_keeps_every_setting_that_it_drew_and_bins_its_numbers(tmp_path):
    for i in range(20):
        settings = {"classifier.rate": (i + 1) / 100, "context.order": i % 2, "grid": 1 + i % 2}
        put(tmp_path, settings, 50 + i, 50 + i, asked=["classifier.rate", "context.order"])
    rows = table_of(tmp_path)
    assert factors(rows) == ["classifier.rate", "context.order"]
    assert list(comparison.levels(rows, "classifier.rate")) == [
        "0.01–0.05",
        "0.06–0.1",
        "0.11–0.15",
        "0.16–0.2",
    ]
    assert comparison.effect(rows, "classifier.rate", "miou") == 15


def test_a_value_drawn_once_does_not_make_its_setting_the_most_important(tmp_path):
    for scales, order, score in [(5, 0, 40), (2, 0, 44), (3, 0, 45), (2, 2, 60), (3, 2, 61), (4, 2, 62)]:
        put(tmp_path, {"context.order": order, "context.scales": scales}, score)
    rows = table_of(tmp_path)
    assert [comparison.effect(rows, f"context.{name}", "miou") for name in ("order", "scales")] == [18, 22]
    # The variance is 502 / 5 in all, 16 / 4 within the orders, and 256 / 2 within the scales.
    shares = [comparison.share(rows, f"context.{name}", "miou") for name in ("order", "scales")]
    assert shares == pytest.approx([100 * (1 - 4 / 100.4), 100 * (1 - 128 / 100.4)])


def test_runs_by_other_code_are_not_taken_for_seeds(tmp_path):
    for seed, code in enumerate("aab"):
        put(tmp_path, {"seed": seed}, 50, 50, asked=["seed"], code=code)
    rows = table_of(tmp_path)
    assert factors(rows) == ["code_hash"]
    assert "more than one version of the code" in " ".join(comparison.state(rows))


def test_values_of_mixed_types_sort_and_none_is_a_value(tmp_path):
    for prior in ("auto", None, 0.5, [1, 2], 0):
        put(tmp_path, {"prior": prior})
    header, *lines = as_csv(table_of(tmp_path))
    assert [line[header.index("prior")] for line in lines] == [0, 0.5, "[1,2]", "auto", "none"]


def test_the_papers_table_is_a_view_with_what_is_missing(tmp_path):
    for seed, test in enumerate([80, 82, None]):
        put(tmp_path, {"data.kind": "msrc", "context.scales": 8, "seed": seed}, test, sweep="table3")
    table = list(
        itertools.islice(paper.beside_published(paper.SWEEPS["table3"], table_of(tmp_path), "t"), 3)
    )[-1]
    assert table.rows[0][:5] == ["1", "0", "missing", "missing", "67.4/60.2"]
    assert table.rows[-1][:2] == ["128", "2 (1 missing)"]
    assert table.rows[-1][3:] == ["83.0 ± 1.4/82.0 ± 1.4", "84.0/80.5", "", "3", "1"]


def test_other_programs_files_are_no_runs_and_a_damaged_run_is_named(tmp_path):
    run = put(tmp_path, {}, 50)
    (tmp_path / "config.yaml").write_text("mine: !tag [")
    (run / "wandb").mkdir()
    (run / "wandb/config.yaml").write_text("data:\n  value: 1\nsweep:\n  value: null")
    assert len(find_runs(tmp_path)) == 1
    (run / "metrics.json").write_text("{")
    with pytest.raises(InputError, match=f"{run.name}.*damaged"):
        find_runs(tmp_path)


@pytest.mark.parametrize(("split", "before"), [("stages", "given"), ("held_out", "given_held_out")])
def test_a_refiner_shows_the_score_before(split, before):
    metrics = {"stages": [], "images": {}, "colours": [[0, 0, 0]], "confusion": [[9]]}
    metrics |= {split: [scores(80)], before: scores(70)}
    assert run_page.stage_table(metrics).rows == [
        ["given", "72.0", "71.0", "70.0"],
        ["1", "82.0", "81.0", "80.0"],
    ]
    assert "<td>given</td><td>72.0</td>" in run_page.render("run", metrics, {}, {})
