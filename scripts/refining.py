"""`features=given` beside DenseCRF, from the same probabilities of a weak and of a strong first stage."""

import argparse
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from measuring import hardware, header, row
from peers import dense_crf
from scipy.ndimage import distance_transform_edt
from studies import kept, trained
from studies import settings as parsed

from s4tc_jax.cascade import Model
from s4tc_jax.cli.runtime import speed_up
from s4tc_jax.data.dataset import Dataset, Example, Input
from s4tc_jax.data.sets import load_splits
from s4tc_jax.inference.labelling import Labeller
from s4tc_jax.keys import split
from s4tc_jax.metrics import confusion, scores
from s4tc_jax.training.config import STAGEWISE
from s4tc_jax.training.fitting import fit_stage, standardised
from s4tc_jax.training.monitor import QUIET
from s4tc_jax.training.problem import Workspace, problem_of
from s4tc_jax.training.sampling import deal
from s4tc_jax.training.stagewise import weights_by_file
from s4tc_jax.training.training_set import features_of, rows_of, training_set

FIRST = {
    "weak": "data={} stages=1 folds=3 unseen=1 prior=0.8",
    "strong": "data=folder preset=pretrained features.local=null stages=1",
}
REFINER = "data=folder preset=refine seed=1"  # so that its folds are not the first stage's
SLOWER = {
    "weak": "stages=3 +features.fisher={} first_only=[fisher] classifier.epochs=4",
    "strong": "stages=3 grid=2 context.finest=4 context.sigmas=[4,8,32]",
}
CRF = {
    "weight": [0.25, 0.5, 1, 2, 4, 8, 16, 32],
    "reach": [5, 10, 20, 40, 80, 160],
    "colour": [2, 4, 8, 16, 32],
}
BAND, TUNING_IMAGES = 4, 30

Method = Callable[[Input], np.ndarray]


def write_probabilities(dataset: Dataset, overrides: str, folder: Path, features: Path) -> None:
    """Each training image's come from a model that never saw it."""
    key, config = parsed(overrides)
    config = config.filled(STAGEWISE)
    setup_key, dealing_key, fitting_key = split(key, 3)
    files, images = training_set(setup_key, problem_of(dataset, config), config, Workspace(cache=features))
    architecture, folds = files.extractor.architecture, deal(dealing_key, files.groups, config.folds)
    table, rows = standardised(features_of(files, images, QUIET)), rows_of(files, images, folds, config)
    fitted = fit_stage(fitting_key, architecture.classifier, table, rows, config)
    weights = weights_by_file(files, fitted, folds) + [fitted.stage] * len(dataset.test)
    params = tuple(files.extractor.params[part] for part in architecture.features)
    folder.mkdir(parents=True, exist_ok=True)
    for example, own in zip(dataset.train + dataset.test, weights, strict=True):
        posterior = Labeller(Model(params, (own,), architecture), features).posterior(example.input())
        np.save(folder / f"{example.name}.npy", posterior.astype(np.float16))


def with_first_stage(name: str, first: str, data: Path, out: Path) -> Dataset:
    (dataset,), folder = load_splits({"kind": name, "root": data / name}), out / f"{name}-{first}"
    dataset = replace(dataset, train=[example for example in dataset.train if example.labels().max() >= 0])
    kept(
        folder / "written.json",
        partial(write_probabilities, dataset, FIRST[first].format(name), folder, out / "cache"),
    )

    def joined(example: Example) -> Example:
        path = folder / f"{example.name}.npy"
        return replace(
            example, input=lambda: example.input()._replace(given=np.load(path).astype(np.float32))
        )

    return replace(dataset, train=list(map(joined, dataset.train)), test=list(map(joined, dataset.test)))


def near_boundaries(labels: np.ndarray) -> np.ndarray:
    """Within BAND pixels of another label. Void counts as one, since MSRC leaves its boundaries void."""
    near = np.zeros(labels.shape, bool)
    for label in np.unique(labels):
        near |= (labels == label) & (distance_transform_edt(labels == label) <= BAND)
    return near & (labels.min() < labels.max())


def measure(
    method: Method, examples: Sequence[Example], names: Sequence[str], band: bool = True
) -> list[float]:
    """Global accuracy, mean IoU, accuracy near boundaries, and the median milliseconds for an image."""
    whole, near, seconds = 0, 0, []
    for example in examples:
        source, truth, start = example.input(), example.labels(), time.perf_counter()
        labels = method(source)
        seconds.append(time.perf_counter() - start)
        whole += confusion(truth, labels, len(names))
        near += confusion(np.where(band and near_boundaries(truth), truth, -1), labels, len(names))
    overall = scores(whole, names)
    return [overall["global"], overall["miou"], scores(near, names)["global"], 1e3 * np.median(seconds)]


def crf(settings: dict[str, float]) -> Method:
    return lambda source: dense_crf(source.values, source.given, **settings).argmax(-1)


def tune_crf(dataset: Dataset) -> dict[str, float]:
    """Climbs to the best sum of global accuracy and mean IoU on validation images."""
    validation = [example for example in dataset.train if example.validation]
    validation = validation[:: round(len(validation) / TUNING_IMAGES)]

    def settings(place: tuple[int, ...]) -> dict[str, float]:
        return {name: values[i] for (name, values), i in zip(CRF.items(), place, strict=True)}

    @cache
    def merit(place: tuple[int, ...]) -> float:
        if not all(0 <= i < len(values) for i, values in zip(place, CRF.values(), strict=True)):
            return 0
        return sum(measure(crf(settings(place)), validation, dataset.names, band=False)[:2])

    place, last = (3, 3, 2), None
    while place != last:
        last = place
        for step in [sign * axis for axis in np.eye(3, dtype=int) for sign in (1, -1)]:
            while merit(moved := tuple((place + step).tolist())) > merit(place):
                place = moved
    return settings(place)


def compare(name: str, first: str, data: Path, out: Path) -> None:
    dataset, case = with_first_stage(name, first, data, out), f"{name}-{first}"
    settings = kept(out / f"{case}-tuning.json", partial(tune_crf, dataset))

    def refiner(overrides: str) -> Method:
        labeller = Labeller(trained(dataset, f"{REFINER} {overrides}"))
        return lambda source: labeller(source).labels

    methods = {
        "alone": lambda: lambda source: source.given.argmax(-1),
        "crf": partial(crf, settings),
        "refine": partial(refiner, ""),
        "slower": partial(refiner, SLOWER[first]),
    }
    for method, make in methods.items():
        figures = kept(
            out / f"{case}-{method}.json", lambda make=make: measure(make(), dataset.test, dataset.names)
        )
        row(name, first, method, *figures, settings if method == "crf" else "")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with msrc/ and camvid/")
    parser.add_argument("out", type=Path, help="takes 12 GB")
    parser.add_argument("--sets", nargs="+", choices=["msrc", "camvid"], default=["msrc", "camvid"])
    parser.add_argument("--first", nargs="+", choices=FIRST, default=FIRST)
    options = parser.parse_args()
    speed_up()
    print(hardware())
    header("data", "first stage", "method", "global", "mean IoU", f"within {BAND} px", "ms", "settings")
    for each in options.sets:
        for stage in options.first:
            compare(each, stage, options.data, options.out)
